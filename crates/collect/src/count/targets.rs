//! Where a session's events are opened.

use std::os::fd::AsRawFd;

use super::context::{Context, Devices};
use super::follower::Follower;
use super::groups::Groups;
use super::kernel::Attachment;
use super::tracker::{CountedDevice, Tracker};
use super::{Session, Subject, Traffic};
use crate::event::{Instance, Reach, Resolver};
use crate::host::iommus::{class_folder, unit_of};
use crate::host::topology::locate_uncore;
use model::driver::{Driver, Placement};
use model::host::{Cpu, Device, Host, Location};
use model::sample::{Source, Target};
use sys::process::threads;

impl Session {
    fn instances(&self) -> impl Iterator<Item = (usize, &Instance)> {
        let demands = self.demands.iter().enumerate();
        demands.flat_map(|(number, demand)| demand.pmu.instances.iter().map(move |i| (number, i)))
    }

    /// A context for each CPU or thread of the subject.
    pub(super) fn core_contexts(&self) -> Vec<Context> {
        let on_cpu = |cpu: &Cpu| (Target::Cpu(cpu.id), Attachment::Cpu(cpu.id), cpu.location);
        let on_thread = |&thread: &u32| {
            let attachment =
                if thread == 0 { Attachment::Command } else { Attachment::Thread(thread) };
            (Target::Task(thread), attachment, Location::default())
        };
        let targets: Vec<_> = match &self.request.subject {
            Subject::System => self.cpus.iter().map(on_cpu).collect(),
            Subject::Cpus(list) => {
                self.cpus.iter().filter(|c| list.contains(c.id)).map(on_cpu).collect()
            }
            Subject::Command => vec![on_thread(&0)],
            Subject::Threads(threads) => threads.iter().map(on_thread).collect(),
        };
        let mut contexts = Vec::new();
        for (demand, instance) in self.instances() {
            let Reach::Core(reach) = &instance.reach else { continue };
            for (target, attachment, location) in &targets {
                if !matches!((target, reach), (Target::Cpu(cpu), Some(cpus)) if !cpus.contains(*cpu))
                {
                    let source = Source::new(&instance.name, *target, *location);
                    contexts.extend(self.divide_tasks(demand, source, instance.kind, *attachment));
                }
            }
        }
        contexts
    }

    /// The contexts of one CPU or thread: its own, or one for each cgroup, or both.
    fn divide_tasks(
        &self,
        demand: usize,
        mut source: Source,
        pmu_type: u32,
        attachment: Attachment,
    ) -> Vec<Context> {
        let context = |source, attachment, folder| {
            Context::new(demand, Groups::new(source, pmu_type, attachment, folder), Devices::NONE)
        };
        let mut contexts = Vec::new();
        match source.target {
            Target::Task(thread) if self.request.per_thread => {
                source.comm = Some(threads::comm(thread).into())
            }
            Target::Cpu(cpu) => contexts.extend(self.cgroups.iter().map(|found| {
                let (target, cgroup) = (Target::Cgroup(cpu), Some(found.cgroup.clone().into()));
                let source = Source { target, cgroup, ..source.clone() };
                context(
                    source,
                    Attachment::Cgroup(found.folder.as_raw_fd(), cpu),
                    Some(found.folder.clone()),
                )
            })),
            _ => {}
        }
        if self.request.cgroups.as_ref().is_none_or(|query| query.always_on) {
            contexts.insert(0, context(source, attachment, None));
        }
        contexts
    }

    /// A context for each uncore instance, once on each CPU of its `cpumask`, whatever the subject.
    pub(super) fn uncore_contexts(&self, host: &Host, resolver: &mut Resolver<'_>) -> Vec<Context> {
        let mut contexts = Vec::new();
        for (demand, instance) in self.instances() {
            let Reach::Uncore(mask) = &instance.reach else { continue };
            let iommu = host.iommus.iter().find(|iommu| iommu.name == instance.name);
            let driver = Driver::of(&instance.name);
            for cpu in mask.iter() {
                let location = match driver.placement {
                    Placement::PciDevice => iommu.map(|iommu| iommu.location).unwrap_or_default(),
                    placement => locate_uncore(&self.cpus, mask, cpu, placement),
                };
                let source = Source::new(&instance.name, Target::Uncore(cpu), location);
                let source = Source { iommu: unit_of(&self.sysfs, &source), ..source };
                let devices = match driver.device_filter() {
                    Some(_) => self.devices(&instance.name, iommu.map_or(&[], |it| &it.devices)),
                    None => Some(Devices::NONE),
                };
                let mut groups = Groups::new(source, instance.kind, Attachment::Cpu(cpu), None);
                let events = self.demands[demand].events.iter().enumerate();
                groups.refused.extend(
                    events.filter_map(|(at, event)| {
                        Some((at, resolver.lacks(event, &instance.name)?))
                    }),
                );
                contexts.extend(devices.map(|devices| Context::new(demand, groups, devices)));
            }
        }
        contexts
    }

    /// Whose traffic an IOMMU counts. `None` if it has nothing to count.
    fn devices(&self, iommu: &str, behind: &[Device]) -> Option<Devices> {
        let behind = Vec::from_iter(behind.iter().map(|device| device.address));
        let traffic = &self.request.traffic;
        let named = traffic.named().iter().filter(|it| behind.contains(it));
        let devices = Vec::from_iter(named.map(|it| CountedDevice::new(*it, None)));
        let most = traffic.most_followed();
        if most > 0 && self.request.only_search.as_ref().is_none_or(|it| it == iommu) {
            let tracker = Tracker::new(devices, most, behind, self.now());
            let folder = class_folder(&self.sysfs, iommu).join("devices");
            return Some(Devices::Followed(Box::new(Follower::new(tracker, folder))));
        }
        let counts_whole = !matches!(traffic, Traffic::Only(_));
        (counts_whole || !devices.is_empty()).then_some(Devices::Named { devices, counts_whole })
    }
}
