//! Counts the tracepoints that name a device once more, for each of the busiest devices.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use metrics_dsl::Missing;

use super::filtered::Filtered;
use super::statistics::{Statistics, Work};
use super::{Probe, of_device};
use crate::event::{Event, Resolver, Tracefs};
use model::event::OpenError;
use model::host::PciAddress;
use model::refill::Refill;
use model::sample::{Group, Plan, Reading, UncountedEvent};
use sys::sysfs::Sysfs;

/// The kernel tries every device's filter each time that the tracepoint fires.
const MOST_DEVICES: usize = 8;
/// Following another device reopens every counter. So it must do this many times the operations of
/// the quietest followed device, plus this margin, and changes are at least this far apart.
const BUSIER_FACTOR: u64 = 2;
const BUSIER_MARGIN: u64 = 100;
const SETTLING_NS: u64 = 10_000_000_000;

#[derive(Debug)]
pub(super) struct ByDevice {
    sysfs: Sysfs,
    /// Each tracepoint, and its field that holds the device's name.
    events: Vec<(Event, &'static str)>,
    /// The first [`MOST_DEVICES`] are counted.
    devices: Vec<PciAddress>,
    statistics: Statistics,
    settling_ns: u64,
    counters: Result<Filtered, OpenError>,
}

impl ByDevice {
    /// `None` if there is no such tracepoint among `events`, or no device.
    pub fn open(
        resolver: &mut Resolver<'_>,
        events: &BTreeSet<&str>,
        devices: &[PciAddress],
    ) -> Option<Self> {
        devices.first()?;
        let tracefs = Tracefs::find(resolver.sysfs()).ok()?;
        let with_field = |name: &&str| tracefs.device_field(name).zip(resolver.resolve(name).ok());
        let events = events.iter().filter_map(with_field).map(|(field, event)| (event, field));
        let events = Some(Vec::from_iter(events)).filter(|events| !events.is_empty())?;
        let sysfs = resolver.sysfs().clone();
        let (statistics, mut devices) = (Statistics::new(&sysfs), devices.to_vec());
        let totals = statistics.totals();
        devices.sort_by_key(|device| Reverse(operations(&totals, device)));
        let counters = counters(&sysfs, &events, &devices);
        Some(Self { sysfs, events, devices, statistics, settling_ns: 0, counters })
    }

    /// Puts the busiest devices first if one that is left out is clearly among them.
    fn rank(&mut self, wall_ns: u64) -> bool {
        self.settling_ns = self.settling_ns.saturating_sub(wall_ns);
        if self.devices.len() <= MOST_DEVICES {
            return false;
        }
        let work = self.statistics.advance();
        let busy = |device: &PciAddress| operations(&work, device).unwrap_or(0);
        let (followed, others) = self.devices.split_at(MOST_DEVICES);
        let bar = BUSIER_FACTOR * followed.iter().map(busy).min().unwrap_or(0) + BUSIER_MARGIN;
        let is_due = self.settling_ns == 0 && others.iter().any(|device| busy(device) > bar);
        if is_due {
            self.devices.sort_by_key(|device| Reverse(busy(device)));
            self.settling_ns = SETTLING_NS;
        }
        is_due
    }
}

fn counters(
    sysfs: &Sysfs,
    events: &[(Event, &str)],
    devices: &[PciAddress],
) -> Result<Filtered, OpenError> {
    let of_each = |device: &PciAddress| {
        let name = device.to_string();
        events.iter().map(move |(event, field)| (event, *field, name.clone()))
    };
    Filtered::open(sysfs, devices.iter().take(MOST_DEVICES).flat_map(of_each))
}

fn operations(work: &BTreeMap<PciAddress, Option<Work>>, device: &PciAddress) -> Option<u64> {
    work.get(device)?.map(|[_, operations, _]| operations)
}

impl Probe for ByDevice {
    fn enter_in(&self, plan: &mut Plan) {
        let names = || self.events.iter().map(|(event, _)| event.name.clone());
        for (at, device) in self.devices.iter().enumerate() {
            let source = of_device("tracepoint", *device);
            let open_error = match &self.counters {
                Ok(_) if at < MOST_DEVICES => {
                    plan.groups.push(Group::new(source, names().collect()));
                    continue;
                }
                Ok(_) => OpenError::new(
                    Missing::NeverScheduled,
                    format!("tracepoints are counted for the {MOST_DEVICES} busiest devices"),
                ),
                Err(error) => error.clone(),
            };
            let uncounted = |event| UncountedEvent {
                event,
                source: Some(source.clone()),
                open_error: open_error.clone(),
            };
            plan.uncounted.extend(names().map(uncounted));
        }
    }

    fn start(&mut self) {
        self.counters.iter_mut().for_each(Filtered::start);
    }

    fn read(&mut self, wall_ns: u64, readings: &mut Refill<'_>) -> bool {
        let Ok(open) = &mut self.counters else { return false };
        let sum = open.advance(&self.sysfs);
        match &sum {
            Some(Reading { enabled_ns, counts, .. }) => (counts.chunks(self.events.len()))
                .for_each(|counts| readings.exact(*enabled_ns, Some(counts.iter().copied()))),
            None => self.devices.iter().take(MOST_DEVICES).for_each(|_| readings.copy(None)),
        }
        let changes = self.rank(wall_ns) || sum.is_none();
        if changes {
            self.counters = counters(&self.sysfs, &self.events, &self.devices);
            self.start();
        }
        changes
    }
}
