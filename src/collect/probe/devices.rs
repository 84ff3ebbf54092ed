//! The `device` events: statistics and facts, for each device and summed for each IOMMU.

use std::fs;

use metrics_dsl::Missing;

use super::statistics::{self, Statistics};
use super::{Probe, exact, is_in_use, listed, of_device, of_host, owned};
use crate::collect::host::{Sysfs, sysfs};
use crate::model::event::{Fact, Refusal};
use crate::model::host::{Device, Host, PciAddress};
use crate::model::sample::{Gap, Group, Plan, Reading, Source};

/// How many devices have their driver and domain read again in one interval.
const REFRESHED: usize = 64;

/// Whether the event can be counted on this kernel.
pub(super) fn counts(event: &str, kernel: &str) -> Result<(), Refusal> {
    match Fact::of_event(event) {
        Some(fact) if fact.is_told_by(kernel) => Ok(()),
        Some(_) => Err(Refusal::new(
            Missing::Unsupported,
            "before Linux 5.15, sysfs does not tell a strict domain from a lazy one",
        )),
        None => listed(&statistics::EVENTS, event),
    }
}

#[derive(Debug)]
pub(super) struct Devices {
    sysfs: Sysfs,
    statistics: Option<Statistics>,
    facts: Vec<Fact>,
    /// Each device, and whether its holder's memory is mostly on small pages.
    devices: Vec<(Device, bool)>,
    next_refreshed: usize,
    sums: Vec<Sum>,
}

/// One device, or those behind one IOMMU.
#[derive(Debug)]
struct Sum {
    source: Source,
    members: Vec<usize>,
    has_statistics: bool,
}

impl Devices {
    pub fn new(sysfs: &Sysfs, host: &Host, events: &[&str], apart: &[PciAddress]) -> Self {
        let facts: Vec<Fact> = events.iter().filter_map(|event| Fact::of_event(event)).collect();
        let statistics = (facts.len() < events.len()).then(|| Statistics::new(sysfs));
        let with_statistics = statistics.as_ref().map(Statistics::totals).unwrap_or_default();
        let behind = host.iommus.iter().map(|it| (Source::devices_of(it), &it.devices));
        let others =
            (!host.other_devices.is_empty()).then(|| (of_host("device"), &host.other_devices));
        let (mut devices, mut sums) = (Vec::new(), Vec::new());
        for (source, members) in behind.chain(others) {
            let first = devices.len();
            for device in members.iter().filter(|device| is_in_use(device)) {
                if apart.contains(&device.address) {
                    sums.push(Sum {
                        source: of_device("device", device.address),
                        members: vec![devices.len()],
                        has_statistics: with_statistics.contains_key(&device.address),
                    });
                }
                let small = facts.contains(&Fact::SmallPages)
                    && has_small_pages(sysfs, device) == Some(true);
                devices.push((device.clone(), small));
            }
            sums.push(Sum {
                source,
                members: (first..devices.len()).collect(),
                has_statistics: true,
            });
        }
        Self { sysfs: sysfs.clone(), statistics, facts, devices, next_refreshed: 0, sums }
    }

    fn refresh(&mut self) {
        for _ in 0..self.devices.len().min(REFRESHED) {
            self.next_refreshed = (self.next_refreshed + 1) % self.devices.len();
            let (device, small_pages) = &mut self.devices[self.next_refreshed];
            let folder = self.sysfs.sys(format!("bus/pci/devices/{}", device.address));
            device.driver = sysfs::link_name(folder.join("driver"));
            device.domain = sysfs::read(folder.join("iommu_group/type"));
            *small_pages &=
                device.holder_pid().is_some_and(|pid| self.sysfs.proc(pid.to_string()).exists());
        }
    }
}

impl Probe for Devices {
    fn enter_in(&self, plan: &mut Plan) {
        for Sum { source, has_statistics, .. } in &self.sums {
            if !self.facts.is_empty() {
                let events = self.facts.iter().map(|fact| fact.event().to_owned());
                plan.groups.push(Group::new(source.clone(), events.collect()));
            }
            match self.statistics {
                Some(_) if *has_statistics => {
                    plan.groups.push(Group::new(source.clone(), owned(&statistics::EVENTS)));
                }
                Some(_) => plan.gaps.extend(statistics::EVENTS.map(|event| Gap {
                    event: event.to_owned(),
                    source: Some(source.clone()),
                    refusal: Refusal::new(
                        Missing::NoPmu,
                        "the device has no interface or disk here",
                    ),
                })),
                None => {}
            }
        }
    }

    fn start(&mut self) {
        self.statistics.as_mut().map(Statistics::advance);
    }

    fn read(&mut self, wall_ns: u64, readings: &mut Vec<Option<Reading>>) -> bool {
        let work = self.statistics.as_mut().map(Statistics::advance);
        if !self.facts.is_empty() {
            self.refresh();
        }
        for Sum { source, members, has_statistics } in &self.sums {
            let members = || members.iter().map(|member| &self.devices[*member]);
            let milliseconds = |fact: &Fact| {
                let holding = members().filter(|(device, small_pages)| match fact {
                    Fact::SmallPages => *small_pages,
                    _ => fact.holds(device),
                });
                holding.count() as u64 * wall_ns.div_ceil(1_000_000)
            };
            if !self.facts.is_empty() {
                readings.push(Some(exact(wall_ns, self.facts.iter().map(milliseconds))));
            }
            if let Some(work) = work.as_ref().filter(|_| *has_statistics) {
                let parts = members().filter_map(|(device, _)| work.get(&device.address).copied());
                // A device whose interface has left our namespace does work that we cannot see.
                let of_none = source.device.is_none().then_some([0; 3]);
                let total = parts.reduce(statistics::sum).unwrap_or(of_none);
                readings.push(total.map(|total| exact(wall_ns, total)));
            }
        }
        false
    }
}

/// Whether less than half of the memory of the device's holder is on huge pages. The kernel walks
/// the holder's page tables to tell, so this is asked once.
fn has_small_pages(sysfs: &Sysfs, device: &Device) -> Option<bool> {
    let rollup =
        fs::read_to_string(sysfs.proc(format!("{}/smaps_rollup", device.holder_pid()?))).ok()?;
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
