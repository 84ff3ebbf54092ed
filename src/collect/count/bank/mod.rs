//! A bank: one PMU instance on one target, with the groups that are open on it.

use std::collections::BTreeMap;
use std::time::Instant;

use super::demand::Demand;
use super::kernel::{Counters, Kernel, Place};
use super::pack::Events;
use crate::collect::event::Config;
use crate::collect::host::Sysfs;
use crate::model::event::Refusal;
use crate::model::host::PciAddress;
use crate::model::sample::{Gap, Group, Plan, Reading, Source, Target};

mod open;
mod read;

pub(super) use read::Tick;

/// What a bank works with.
pub(super) struct Tools<'a> {
    pub kernel: &'a dyn Kernel,
    pub sysfs: &'a Sysfs,
    pub demand: &'a mut Demand,
    /// Whether an IOMMU's groups get a witness.
    pub witness: bool,
}

/// Whose traffic an IOMMU counts: one device's, with the config bits that say so, or everyone's.
pub(super) type Filter = Option<(PciAddress, Config)>;

#[derive(Debug)]
pub(super) struct Bank {
    /// The number of its demand.
    pub demand: usize,
    pub source: Source,
    /// Its `perf_event_attr.type`.
    kind: u32,
    filters: Vec<Filter>,
    refused: BTreeMap<usize, Refusal>,
    user_only: bool,
    /// How many counters were free when it last tried.
    pub capacity: usize,
    groups: Vec<OpenGroup>,
    /// How many turns its groups take, and whose turn it is. On an IOMMU we multiplex; elsewhere
    /// the kernel does, and all groups are of one turn.
    turns: usize,
    turn: usize,
    probed: Option<Instant>,
    /// Time that a probe took out of the interval under way.
    stood_still_ns: u64,
    /// Whether its counters have died, as they do when their CPU goes offline.
    pub dead: bool,
}

#[derive(Debug)]
struct OpenGroup {
    device: Option<PciAddress>,
    events: Events,
    turn: usize,
    counters: Box<dyn Counters>,
    /// Its totals at the last read. `None` after a failure, since what follows has no known start.
    totals: Option<Reading>,
    /// Where the next totals are read to.
    spare: Reading,
}

impl Bank {
    pub fn new(demand: usize, source: Source, kind: u32, filters: Vec<Filter>) -> Self {
        Self {
            demand,
            source,
            kind,
            filters,
            refused: BTreeMap::new(),
            user_only: false,
            capacity: 0,
            groups: Vec::new(),
            turns: 1,
            turn: 0,
            probed: None,
            stood_still_ns: 0,
            dead: false,
        }
    }

    /// The most descriptors that it can need.
    pub fn descriptors(&self, demand: &Demand) -> usize {
        self.filters.len()
            * demand.metrics.iter().map(|(_, events)| events.len() + 1).sum::<usize>()
    }

    pub fn group_count(&self) -> usize {
        self.groups.len()
    }

    pub fn turns(&self) -> usize {
        self.turns
    }

    /// Adds its groups, in the order in which it reads them, and its gaps.
    pub fn enter_in(&self, plan: &mut Plan, demand: &Demand) {
        let name = |event: &usize| demand.events[*event].name.clone();
        let source = |device| Source { device, ..self.source.clone() };
        plan.groups.extend(self.groups.iter().map(|group| Group {
            user_only: self.user_only,
            ..Group::new(source(group.device), group.events.iter().map(name).collect())
        }));
        for filter in &self.filters {
            plan.gaps.extend(self.refused.iter().map(|(event, refusal)| Gap {
                event: name(event),
                source: Some(source(filter.map(|(device, _)| device))),
                refusal: refusal.clone(),
            }));
        }
    }

    /// The metrics whose events had to be split over groups.
    pub fn split_metrics<'d>(&self, demand: &'d Demand) -> impl Iterator<Item = &'d str> {
        let is_split = move |events: &Events| {
            let counted = !events.iter().any(|event| self.refused.contains_key(event));
            counted && !demand.pmu.is_software() && events.len() > self.capacity.max(1)
        };
        demand.metrics.iter().filter(move |(_, events)| is_split(events)).map(|(name, _)| &**name)
    }

    /// How many counters would let it count everything at once.
    pub fn wanted(&self, demand: &Demand) -> usize {
        (demand.events.len() - self.refused.len()) * self.filters.len()
    }

    fn place(&self) -> Place {
        match self.source.target {
            Target::Cpu(cpu) | Target::Uncore(cpu) | Target::Merged(cpu) => Place::Cpu(cpu),
            Target::Task(0) => Place::Command,
            Target::Task(thread) => Place::Thread(thread),
        }
    }

    fn is_task(&self) -> bool {
        matches!(self.source.target, Target::Task(_))
    }
}
