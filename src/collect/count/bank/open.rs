//! Finds out what a bank can count, and opens its groups.

use std::time::Instant;

use super::{Bank, Filter, OpenGroup, Tools};
use crate::collect::count::kernel::{OpenFailure, Place};
use crate::collect::count::pack::Events;
use crate::collect::event::Event;
use crate::collect::sys::perf::bindings::perf_event_attr;
use crate::model::event::{Access, Refusal};
use crate::model::sample::Reading;
use crate::{Error, Result};

/// Where the first search for a PMU's capacity starts, and where any search ends.
const LIKELY_CAPACITY: usize = 8;
const MOST_CAPACITY: usize = 64;

impl Bank {
    /// Opens the best plan that there is room for now. The groups are left stopped.
    pub fn open(&mut self, tools: &mut Tools<'_>) -> Result<()> {
        let (pmu, best) = (tools.demand.pmu.clone(), tools.demand.best_capacity);
        self.capacity = match best {
            // These never wait for a counter, and a task's are more robust alone than in a group.
            _ if pmu.is_software() && self.is_task() => 1,
            Some(best) => best,
            None => self.wanted(tools.demand),
        };
        self.open_groups(tools)?;
        // One CPU or thread stands for the others, until one of them is starved.
        if pmu.is_software() || self.groups.is_empty() || (best.is_some() && !pmu.is_uncore()) {
            return Ok(());
        }
        if pmu.is_iommu() && self.runs_whole() {
            tools.demand.best_capacity = best.max(Some(self.wanted(tools.demand)));
            return Ok(());
        }
        self.fit(tools).map(drop)
    }

    /// Whether a lone group gets onto the PMU. This spares the usual run a probe.
    fn runs_whole(&mut self) -> bool {
        let [group] = self.groups.as_mut_slice() else { return false };
        let mut totals = Reading::default();
        let tried = (group.counters.start())
            .and_then(|()| group.counters.stop())
            .and_then(|()| group.counters.read(&mut totals));
        let ran = totals.running_ns > 0;
        group.totals = tried.ok().map(|()| totals);
        ran
    }

    /// Tries how many counters are free, and plans again if that has changed. Tells whether it has.
    pub(super) fn fit(&mut self, tools: &mut Tools<'_>) -> Result<bool> {
        let planned = self.capacity.min(self.wanted(tools.demand));
        let free = self.free_counters(tools);
        self.probed = Some(Instant::now());
        tools.demand.best_capacity = tools.demand.best_capacity.max(Some(free));
        self.capacity = free;
        if free == planned {
            return Ok(false);
        }
        self.open_groups(tools).map(|()| true)
    }

    /// The largest group that runs. A pinned one goes before others' flexible ones, and fails
    /// at once where it does not fit, so this counts what nobody else has pinned.
    fn free_counters(&self, tools: &Tools<'_>) -> usize {
        let events = (0..).zip(&tools.demand.events);
        let events = events.filter(|(number, _)| !self.refused.contains_key(number));
        let attrs = events.map(|(_, event)| self.attr(event, None)).cycle();
        let mut attrs: Vec<_> = attrs.take(self.wanted(tools.demand).min(MOST_CAPACITY)).collect();
        attrs.iter_mut().for_each(|attr| attr.set_pinned(1));
        let place = if self.is_task() { Place::Myself } else { self.place() };
        let fits = |size: &usize| {
            let Ok(mut group) = tools.kernel.open(&attrs[..*size], place, false) else {
                return false;
            };
            let mut totals = Reading::default();
            let read = group.start().and_then(|()| group.read(&mut totals));
            group.stop().is_ok() && read.is_ok() && totals.running_ns > 0
        };
        let guess = tools.demand.best_capacity.unwrap_or(LIKELY_CAPACITY).max(1).min(attrs.len());
        let upwards = (guess..=attrs.len()).take_while(fits).last();
        upwards.or_else(|| (1..guess).rev().find(fits)).unwrap_or(0)
    }

    /// Opens groups for the present capacity, leaving out the events that the kernel refuses.
    fn open_groups(&mut self, tools: &mut Tools<'_>) -> Result<()> {
        // Each failure lowers the capacity or refuses an event, so this ends.
        while let Err((event, failure)) = self.try_groups(tools) {
            self.groups.clear();
            match failure.error.raw_os_error() {
                Some(libc::EMFILE | libc::ENFILE) => {
                    return Err(Error::new(format!("cannot open a counter: {}", failure.error))
                        .with_help("raise the hard limit with `ulimit -n`, or count less"));
                }
                // The thread has ended, and has nothing more to count.
                Some(libc::ESRCH) => return Ok(()),
                Some(libc::EACCES | libc::EPERM) if self.is_task() && !self.user_only => {
                    self.keep_to_user_space(&failure, tools);
                }
                // A core PMU refuses at once a group that could never fit.
                _ if failure.position > 0 && self.opens_alone(event, tools) => {
                    self.capacity = failure.position;
                }
                _ => {
                    let access =
                        if self.is_task() { Access::UserSpace } else { Access::SystemWide };
                    self.refused
                        .insert(event, Refusal::of_open(&failure.error, access, tools.sysfs));
                }
            }
        }
        Ok(())
    }

    fn try_groups(
        &mut self,
        tools: &mut Tools<'_>,
    ) -> std::result::Result<(), (usize, OpenFailure)> {
        self.groups.clear();
        (self.turns, self.turn) = (1, 0);
        let packing = tools.demand.packing(self.capacity, self.refused.keys().copied().collect());
        let is_iommu = tools.demand.pmu.is_iommu();
        // The counters that each turn has left.
        let mut room: Vec<usize> = Vec::new();
        for (filter, events) in
            self.filters.iter().flat_map(|f| packing.iter().map(move |e| (f, e)))
        {
            let attr = |event: &usize| self.attr(&tools.demand.events[*event], *filter);
            let attrs: Vec<_> = events.iter().map(attr).collect();
            let counters = tools.kernel.open(&attrs, self.place(), is_iommu && tools.witness);
            let blamed = |position| events.iter().nth(position).copied().unwrap_or_default();
            let counters = counters.map_err(|failure| (blamed(failure.position), failure))?;
            let zero = Reading { counts: vec![0; events.len()], ..Reading::default() };
            self.groups.push(OpenGroup {
                device: filter.map(|(device, _)| device),
                events: events.clone(),
                turn: if is_iommu { take_room(&mut room, events, self.capacity) } else { 0 },
                counters,
                spare: zero.clone(),
                totals: Some(zero),
            });
        }
        self.turns = room.len().max(1);
        Ok(())
    }

    fn keep_to_user_space(&mut self, failure: &OpenFailure, tools: &Tools<'_>) {
        self.user_only = true;
        let refusal = Refusal::of_open(&failure.error, Access::Kernel, tools.sysfs);
        let events = (0..).zip(&tools.demand.events);
        let in_kernel = events.filter(|(_, event)| !event.happens_in_user_space());
        self.refused.extend(in_kernel.map(|(number, _)| (number, refusal.clone())));
    }

    fn opens_alone(&self, event: usize, tools: &Tools<'_>) -> bool {
        let attr = self.attr(&tools.demand.events[event], None);
        tools.kernel.open(&[attr], self.place(), false).is_ok()
    }

    fn attr(&self, event: &Event, filter: Filter) -> perf_event_attr {
        let mut attr = event.attr_on(self.kind, filter.map(|(_, bits)| bits).unwrap_or_default());
        if self.user_only {
            attr.set_exclude_kernel(1);
            attr.set_exclude_hv(1);
        }
        attr
    }
}

/// The first turn that has room for `events`, which may be a new one.
fn take_room(room: &mut Vec<usize>, events: &Events, capacity: usize) -> usize {
    let turn = room.iter().position(|left| *left >= events.len()).unwrap_or_else(|| {
        room.push(capacity);
        room.len() - 1
    });
    room[turn] = room[turn].saturating_sub(events.len());
    turn
}
