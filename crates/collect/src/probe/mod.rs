//! Counts what no PMU does: device statistics and facts, the kernel's log and its call chains, and
//! tracepoints by device. Each gives groups and readings, as a counter would.

use std::collections::BTreeSet;
use std::fmt::Debug;

use metrics_dsl::Missing;

pub mod devices;
mod filtered;
mod log;
mod profile;
mod queues;
mod statistics;
mod symbols;
mod tracepoints;
mod unmetered;

use crate::event::Resolver;
use metrics_dsl::EventId;
use model::driver::is_iommu_event;
use model::event::OpenError;
use model::host::{Device, Host, Location, PciAddress};
use model::kernel_log::{Message, Messages};
use model::refill::Refill;
use model::sample::{Plan, Source, Target, UncountedEvent};

pub trait Probe: Debug {
    /// Adds its groups, in the order in which it reads them.
    fn enter_in(&self, plan: &mut Plan);

    fn start(&mut self);

    /// Adds a reading for each group. Tells whether the next interval has other groups.
    fn read(&mut self, wall_ns: u64, readings: &mut Refill<'_>) -> bool;

    /// The kernel's messages that the last reading counted.
    fn take_logged(&mut self) -> Messages {
        Messages::new()
    }

    /// Takes a host that has changed. Tells whether the next interval has other groups.
    fn describe(&mut self, _host: &Host) -> bool {
        false
    }
}

/// The probes of a session.
#[derive(Debug, Default)]
pub struct Probes {
    open: Vec<Box<dyn Probe>>,
    uncounted: Vec<UncountedEvent>,
}

impl Probes {
    /// Whether `events` are counted from the host's list of devices.
    pub fn need_devices(events: &BTreeSet<&str>) -> bool {
        events.iter().any(|event| event.starts_with("device/"))
    }

    /// Opens what `events` need, for the whole host and for each device that `is_apart`.
    pub fn open(
        resolver: &mut Resolver<'_>,
        host: &Host,
        events: &BTreeSet<&str>,
        is_apart: impl Fn(PciAddress) -> bool,
    ) -> Self {
        let mut probes = Self::default();
        let sysfs = resolver.sysfs().clone();
        let apart =
            host.all_devices().filter(|device| is_in_use(device) && is_apart(device.address));
        let apart: Vec<PciAddress> = apart.map(|device| device.address).collect();

        let wanted = probes.known(events, "device", devices::counts);
        if !wanted.is_empty() {
            let named = host.all_devices().any(|it| !is_apart(it.address)).then(|| apart.clone());
            probes.open.push(Box::new(devices::Devices::new(&sysfs, host, &wanted, named)));
        }
        let wanted = probes.known(events, "log", |it| listed(&Message::EVENTS.map(|it| it.1), it));
        probes.add(&wanted, || log::Log::open(&sysfs, &wanted, &apart));
        let wanted = probes.known(events, "profile", |event| listed(&symbols::EVENTS, event));
        probes.add(&wanted, || profile::Profile::open(&sysfs, host));
        for event in
            events.iter().filter(|it| EventId::new(it).is_tracepoint() && is_iommu_event(it))
        {
            probes.add(&[event], || queues::Queues::open(resolver, host, event));
        }
        if let Some(by_device) = tracepoints::ByDevice::open(resolver, events, &apart) {
            probes.open.push(Box::new(by_device));
        }
        probes
    }

    /// The events of `pmu` that pass `check`. The others are listed as uncounted.
    fn known<'e>(
        &mut self,
        events: &BTreeSet<&'e str>,
        pmu: &str,
        check: impl Fn(&str) -> Result<(), OpenError>,
    ) -> Vec<&'e str> {
        let is_its = |event: &&str| EventId::new(event).pmu() == Some(pmu);
        let passes = |event: &&str| check(event).map_err(|it| self.refuse(event, it)).is_ok();
        events.iter().copied().filter(is_its).filter(passes).collect()
    }

    fn add<P: Probe + 'static>(
        &mut self,
        events: &[&str],
        open: impl FnOnce() -> Result<P, OpenError>,
    ) {
        match (!events.is_empty()).then(open) {
            Some(Ok(probe)) => self.open.push(Box::new(probe)),
            Some(Err(open_error)) => {
                events.iter().for_each(|it| self.refuse(it, open_error.clone()))
            }
            None => {}
        }
    }

    fn refuse(&mut self, event: &str, open_error: OpenError) {
        self.uncounted.push(UncountedEvent { event: event.to_owned(), source: None, open_error });
    }

    pub fn enter_in(&self, plan: &mut Plan) {
        self.open.iter().for_each(|probe| probe.enter_in(plan));
        plan.uncounted.extend_from_slice(&self.uncounted);
    }

    pub fn start(&mut self) {
        self.open.iter_mut().for_each(|probe| probe.start());
    }

    /// Adds a reading for each group. Tells whether the next interval has other groups.
    pub fn read(&mut self, wall_ns: u64, readings: &mut Refill<'_>) -> bool {
        self.open.iter_mut().fold(false, |changed, probe| probe.read(wall_ns, readings) | changed)
    }

    pub fn take_logged(&mut self) -> Messages {
        self.open.iter_mut().flat_map(|probe| probe.take_logged()).collect()
    }

    /// Takes a host that has changed. Tells whether the next interval has other groups.
    pub fn describe(&mut self, host: &Host) -> bool {
        self.open.iter_mut().fold(false, |changed, probe| probe.describe(host) | changed)
    }
}

/// Most functions of a server have no driver, and make no DMA.
fn is_in_use(device: &Device) -> bool {
    device.driver.is_some() || !device.names.is_empty()
}

fn listed(events: &[&str], event: &str) -> Result<(), OpenError> {
    let unknown = || OpenError::new(Missing::Unsupported, "metric-eval counts no such event");
    events.contains(&event).then_some(()).ok_or_else(unknown)
}

fn of_host(pmu: &str) -> Source {
    Source::new(pmu, Target::Host, Location::default())
}

fn of_device(pmu: &str, device: PciAddress) -> Source {
    Source { device: Some(device), ..Source::new(pmu, Target::Probe, Location::default()) }
}

fn owned(events: &[&str]) -> Vec<String> {
    events.iter().map(|event| (*event).to_owned()).collect()
}
