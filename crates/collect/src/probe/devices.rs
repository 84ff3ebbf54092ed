//! The `device` events: statistics and facts, for each device and summed for each IOMMU.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;

use metrics_dsl::Missing;

use super::statistics::{self, Statistics};
use super::unmetered::Unmetered;
use super::{Probe, is_in_use, listed, of_device, of_host, owned};
use crate::event::open_error::denied;
use crate::host::{read_binding, read_silent_domain, sees_holders, uevents};
use model::event::{Fact, Gauge, OpenError};
use model::host::{Device, Host, PciAddress, Platform};
use model::refill::Refill;
use model::sample::{Group, Plan, Source, UncountedEvent};
use sys::sysfs::Sysfs;

/// How many devices have their driver and domain read again in one interval.
const REFRESHED: usize = 64;

pub(super) fn counts(event: &str) -> Result<(), OpenError> {
    Fact::of_event(event).map_or_else(|| listed(&statistics::EVENTS, event), |_| Ok(()))
}

#[derive(Debug)]
pub struct Devices {
    sysfs: Sysfs,
    platform: Platform,
    statistics: Option<Statistics>,
    facts: Vec<Fact>,
    /// The devices that have groups of their own; `None` for all.
    apart: Option<Vec<PciAddress>>,
    devices: Vec<Device>,
    /// For each holder, whether its memory is mostly on small pages.
    small_pages: BTreeMap<u32, bool>,
    sees_holders: bool,
    unmetered: Unmetered,
    next_refreshed: usize,
    /// How many devices have not been read again since the last uevent.
    unread: usize,
    uevents: Option<u64>,
    sums: Vec<Sum>,
    /// For each sum, of how many members each of its facts is true.
    holding: Vec<Option<Vec<Gauge>>>,
}

/// One device, or those behind one IOMMU.
#[derive(Debug, PartialEq)]
struct Sum {
    source: Source,
    members: Range<usize>,
    /// The facts that can be told of every member.
    facts: Vec<Fact>,
    /// How many of [`statistics::EVENTS`] it counts, if it has a group for them.
    statistics: Option<usize>,
    uncounted: Vec<(&'static str, OpenError)>,
}

impl Devices {
    pub fn new(
        sysfs: &Sysfs,
        host: &Host,
        events: &[&str],
        apart: Option<Vec<PciAddress>>,
    ) -> Self {
        let facts: Vec<Fact> = events.iter().filter_map(|event| Fact::of_event(event)).collect();
        let needs_statistics = facts.len() < events.len() || facts.contains(&Fact::Unmetered);
        let mut devices = Self {
            sysfs: sysfs.clone(),
            platform: host.platform,
            statistics: needs_statistics.then(|| Statistics::new(sysfs)),
            facts,
            apart,
            devices: Vec::new(),
            small_pages: BTreeMap::new(),
            sees_holders: sees_holders(sysfs),
            unmetered: Unmetered::default(),
            next_refreshed: 0,
            unread: 0,
            uevents: None,
            sums: Vec::new(),
            holding: Vec::new(),
        };
        devices.describe(host);
        devices
    }

    fn refresh(&mut self, wall_ns: u64) {
        let uevents = uevents(&self.sysfs);
        if std::mem::replace(&mut self.uevents, uevents) != uevents || uevents.is_none() {
            self.unread = self.devices.len();
        }
        let links = self.sysfs.sys("bus/pci/devices");
        let mut has_changed = self.unmetered.advance(wall_ns);
        for _ in 0..self.devices.len().min(REFRESHED) {
            self.next_refreshed = (self.next_refreshed + 1) % self.devices.len();
            let read = if self.unread > 0 { read_binding } else { read_silent_domain };
            has_changed |= read(&links, &mut self.devices[self.next_refreshed]);
            self.unread = self.unread.saturating_sub(1);
        }
        for (pid, is_small) in &mut self.small_pages {
            if *is_small && !self.sysfs.proc(pid.to_string()).exists() {
                (*is_small, has_changed) = (false, true);
            }
        }
        if has_changed {
            self.count_facts();
        }
    }

    fn count_facts(&mut self) {
        let of = |sum: &Sum| sum.facts.iter().map(|it| self.count(*it, &sum.members)).collect();
        self.holding = self.sums.iter().map(of).collect();
    }

    /// Of how many of these devices a fact holds, if it can be told of all.
    fn count(&self, fact: Fact, members: &Range<usize>) -> Option<Gauge> {
        let holds = |device: &Device| match (fact, device.holder_pid()) {
            (Fact::SmallPages, Some(pid)) => self.small_pages.get(&pid).copied(),
            (Fact::SmallPages, None) => {
                (self.sees_holders || !device.is_passed_through()).then_some(false)
            }
            (Fact::Unmetered, _) => Some(self.unmetered.holds(device.address)),
            _ => fact.holds(device, self.platform),
        };
        self.devices[members.clone()]
            .iter()
            .map(|it| holds(it).map(u64::from))
            .sum::<Option<_>>()
            .map(Gauge)
    }

    fn sum(&self, source: Source, members: Range<usize>, metering: &Metering) -> Sum {
        let (facts, untold): (Vec<Fact>, Vec<Fact>) =
            self.facts.iter().partition(|fact| self.count(**fact, &members).is_some());
        let mut uncounted =
            Vec::from_iter(untold.into_iter().map(|it| (it.event(), why_untold(it))));
        let any = |test: &dyn Fn(&Device) -> bool| self.devices[members.clone()].iter().any(test);
        let unsupported = |cause, help| OpenError::new(Missing::Unsupported, cause).with_help(help);
        let (statistics, open_error) = match () {
            () if self.statistics.is_none() => (None, None),
            () if any(&|it| metering.frozen.contains(&it.address)) => {
                let help = "write 1 to its /sys/block/DISK/queue/iostats";
                (None, Some(unsupported("a disk's statistics are turned off", help)))
            }
            () if any(&|it| metering.has(it) && it.driver.as_deref() == Some("mlx5_core")) => {
                let cause = "mlx5 leaves the drops that slow DMA causes out of /proc/net/dev";
                (Some(2), Some(unsupported(cause, "`ethtool -S` shows them as rx_discards_phy")))
            }
            () if any(&|it| metering.has(it)) => (Some(3), None),
            // An empty group gives the IOMMU a missing value, and leaves it out of its socket's
            // sum. An uncounted event would make that sum missing too, on nearly every server.
            () if source.summed_iommu().is_some() => (Some(0), None),
            () => {
                let cause = "some devices have no interface or disk";
                (None, source.device.map(|_| OpenError::new(Missing::NoPmu, cause)))
            }
        };
        let lacking = &statistics::EVENTS[statistics.unwrap_or(0)..];
        uncounted.extend(lacking.iter().filter_map(|event| Some((*event, open_error.clone()?))));
        Sum { source, members, facts, statistics, uncounted }
    }
}

/// The devices that have an interface or a disk, and those with a disk that keeps no statistics.
#[derive(Default)]
struct Metering {
    owners: BTreeSet<PciAddress>,
    frozen: BTreeSet<PciAddress>,
}

impl Metering {
    fn has(&self, device: &Device) -> bool {
        self.owners.contains(&device.address)
    }
}

fn why_untold(fact: Fact) -> OpenError {
    match fact {
        Fact::SmallPages => denied(
            "no permission to see the process that holds a device under VFIO",
            "run as root, or give the service kernel-access.conf",
        ),
        _ => OpenError::new(
            Missing::Unsupported,
            "this kernel shows no DMA-FQ, so a domain of the type DMA may be strict or lazy",
        ),
    }
}

impl Probe for Devices {
    fn enter_in(&self, plan: &mut Plan) {
        let entry = |event: &str, source, open_error| UncountedEvent {
            event: event.into(),
            source,
            open_error,
        };
        for Sum { source, facts, statistics, uncounted, .. } in &self.sums {
            if !facts.is_empty() {
                let events = facts.iter().map(|fact| fact.event().to_owned());
                plan.groups.push(Group::new(source.clone(), events.collect()));
            }
            let events = statistics.map(|count| owned(&statistics::EVENTS[..count]));
            plan.groups.extend(events.map(|events| Group::new(source.clone(), events)));
            plan.uncounted
                .extend(uncounted.iter().map(|it| entry(it.0, Some(source.clone()), it.1.clone())));
        }
        if self.statistics.as_ref().is_some_and(|it| it.totals().is_empty()) {
            let open_error =
                OpenError::new(Missing::NoPmu, "no PCI device has an interface or a disk");
            plan.uncounted
                .extend(statistics::EVENTS.map(|event| entry(event, None, open_error.clone())));
        }
    }

    fn start(&mut self) {
        self.statistics.as_mut().map(Statistics::advance);
        self.unmetered.advance(0);
    }

    fn read(&mut self, wall_ns: u64, readings: &mut Refill<'_>) -> bool {
        let work = self.statistics.as_mut().map(Statistics::advance).unwrap_or_default();
        if !self.facts.is_empty() {
            self.refresh(wall_ns);
        }
        for (sum, holding) in self.sums.iter().zip(&self.holding) {
            if !sum.facts.is_empty() {
                readings.gauges(wall_ns, holding.as_deref());
            }
            if let Some(count) = sum.statistics {
                // No part is left where the only interface has moved to another namespace.
                let members = self.devices[sum.members.clone()].iter();
                let parts = members.filter_map(|device| work.get(&device.address).copied());
                let total =
                    parts.reduce(statistics::sum).flatten().or((count == 0).then_some([0; 3]));
                readings.exact(wall_ns, total.map(|total| total.into_iter().take(count)));
            }
        }
        false
    }

    fn describe(&mut self, host: &Host) -> bool {
        let metering = self.statistics.as_ref().map_or_else(Metering::default, |it| Metering {
            owners: it.totals().into_keys().collect(),
            frozen: it.frozen(),
        });
        self.platform = host.platform;
        self.devices = host.all_devices().filter(|it| is_in_use(it)).cloned().collect();
        if self.facts.contains(&Fact::SmallPages) {
            let holders = BTreeSet::from_iter(self.devices.iter().filter_map(Device::holder_pid));
            let known = |pid| self.small_pages.get(&pid).copied();
            let told = |pid| Some((pid, known(pid).or_else(|| has_small_pages(&self.sysfs, pid))?));
            self.small_pages = holders.into_iter().filter_map(told).collect();
        }
        if self.facts.contains(&Fact::Unmetered) {
            let devices = self.devices.iter().map(|device| (device, metering.has(device)));
            self.unmetered = Unmetered::new(&self.sysfs, devices);
        }

        let behind = host.iommus.iter().map(|it| (Source::devices_of(it), &it.devices));
        let others = Some((of_host("device"), &host.other_devices)).filter(|it| !it.1.is_empty());
        let (mut sums, mut first) = (Vec::new(), 0);
        for (source, devices) in behind.chain(others) {
            let members = first..first + devices.iter().filter(|it| is_in_use(it)).count();
            first = members.end;
            for (at, device) in members.clone().zip(&self.devices[members.clone()]) {
                if self.apart.as_ref().is_none_or(|apart| apart.contains(&device.address)) {
                    sums.push(self.sum(of_device("device", device.address), at..at + 1, &metering));
                }
            }
            // An IIO stack has devices that we do not know of.
            if source.iommu.is_none() || !devices.is_empty() {
                sums.push(self.sum(source, members, &metering));
            }
        }
        let has_changed = std::mem::replace(&mut self.sums, sums) != self.sums;
        self.count_facts();
        has_changed
    }
}

/// Whether less than half of a process's memory is on huge pages. The kernel walks its page tables
/// to tell, so this is asked once.
fn has_small_pages(sysfs: &Sysfs, pid: u32) -> Option<bool> {
    let rollup = fs::read_to_string(sysfs.proc(format!("{pid}/smaps_rollup"))).ok()?;
    let kib = |names: &[&str]| -> u64 {
        let fields = rollup.lines().filter_map(|line| line.split_once(':'));
        let named = fields.filter(|(name, _)| names.contains(name));
        named.filter_map(|(_, size)| size.trim_end_matches("kB").trim().parse::<u64>().ok()).sum()
    };
    // `Rss` leaves hugetlbfs out.
    let hugetlb = kib(&["Shared_Hugetlb", "Private_Hugetlb"]);
    let huge = hugetlb + kib(&["AnonHugePages", "ShmemPmdMapped"]);
    Some(2 * huge < kib(&["Rss"]) + hugetlb)
}

#[cfg(test)]
mod tests {
    use test_support::Scratch;

    use super::*;
    use model::sample::Reading;

    #[test]
    fn a_guest_that_starts_later_is_found_with_the_size_of_its_pages() {
        let tree = Scratch::new("");
        let sysfs = Sysfs::at(tree.path("sys"), tree.path("proc"));
        let host_with = |driver: Option<&str>, holder: Option<&str>| Host {
            other_devices: vec![Device {
                driver: driver.map(str::to_owned),
                holder: holder.map(str::to_owned),
                ..Device::at("0000:21:00.1".parse().unwrap())
            }],
            ..Host::default()
        };
        let events = [Fact::Vfio, Fact::SmallPages].map(Fact::event);
        let mut devices = Devices::new(&sysfs, &host_with(None, None), &events, None);
        tree.link("sys/bus/pci/devices/0000:21:00.1/driver", "vfio-pci");
        for (pid, rollup, small_ms) in [
            (7, "Rss: 9000 kB\nAnonHugePages: 4096 kB\n", 1000),
            (8, "Rss: 9000 kB\nAnonHugePages: 6144 kB\n", 0),
            (9, "Rss: 9000 kB\nPrivate_Hugetlb: 10240 kB\n", 0),
        ] {
            tree.write(&format!("proc/{pid}/smaps_rollup"), rollup);
            let host = host_with(Some("vfio-pci"), Some(&format!("qemu[{pid}]")));
            assert_eq!(devices.describe(&host), pid == 7);
            let mut readings = Vec::new();
            devices.read(1_000_000_000, &mut Refill::new(&mut readings));
            let (ns, counts) = (1_000_000_000, vec![1000, small_ms]);
            let exact = Reading { enabled_ns: ns, running_ns: ns, counts };
            assert_eq!(readings, vec![Some(exact); 2], "{rollup}");
        }
    }
}
