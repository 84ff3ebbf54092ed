//! Where a session's events are opened.

use super::bank::{Bank, Filter};
use super::{Session, Subject, Traffic};
use crate::Result;
use crate::collect::event::{Instance, Reach, Resolver};
use crate::model::host::{Cpu, Host, Location, PciAddress, location_of};
use crate::model::sample::{Source, Target};

impl Session {
    fn instances(&self) -> impl Iterator<Item = (usize, &Instance)> {
        let demands = self.demands.iter().enumerate();
        demands.flat_map(|(number, demand)| demand.pmu.instances.iter().map(move |i| (number, i)))
    }

    /// A bank for each CPU or thread of the subject.
    pub(super) fn core_banks(&self) -> Vec<Bank> {
        let on_cpu = |cpu: &Cpu| (Target::Cpu(cpu.id), cpu.location);
        let on_thread = |thread: &u32| (Target::Task(*thread), Location::default());
        let targets: Vec<_> = match &self.request.subject {
            Subject::System => self.cpus.iter().map(on_cpu).collect(),
            Subject::Cpus(list) => {
                self.cpus.iter().filter(|c| list.contains(c.id)).map(on_cpu).collect()
            }
            Subject::Command => vec![on_thread(&0)],
            Subject::Threads(threads) => threads.iter().map(on_thread).collect(),
        };
        let mut banks = Vec::new();
        for (demand, instance) in self.instances() {
            let Reach::Core(reach) = &instance.reach else { continue };
            for (target, location) in &targets {
                if !matches!((target, reach), (Target::Cpu(cpu), Some(cpus)) if !cpus.contains(*cpu))
                {
                    let source = Source::new(&instance.name, *target, *location);
                    banks.push(Bank::new(demand, source, instance.kind, vec![None]));
                }
            }
        }
        banks
    }

    /// A bank for each uncore instance, once on each CPU of its `cpumask`, whatever the subject.
    pub(super) fn uncore_banks(
        &self,
        host: &Host,
        resolver: &mut Resolver<'_>,
    ) -> Result<Vec<Bank>> {
        let mut banks = Vec::new();
        for (demand, instance) in self.instances() {
            let Reach::Uncore(cpus) = &instance.reach else { continue };
            for cpu in cpus.iter() {
                let (location, filters) = if self.demands[demand].pmu.is_iommu() {
                    let iommu = host.iommus.iter().find(|iommu| iommu.name == instance.name);
                    let behind = |address: &&PciAddress| {
                        iommu.is_some_and(|i| i.devices.iter().any(|d| d.address == **address))
                    };
                    let (whole, devices) = self.request.traffic.parts();
                    let mut filters: Vec<Filter> = whole.then_some(None).into_iter().collect();
                    for device in devices.iter().filter(behind) {
                        let bits = resolver.device_filter(*device)?;
                        filters.push(Some((*device, bits)));
                    }
                    (iommu.map(|iommu| iommu.location), filters)
                } else {
                    (location_of(&self.cpus, cpu), vec![None])
                };
                if !filters.is_empty() {
                    let location = location.unwrap_or_default();
                    let source = Source::new(&instance.name, Target::Uncore(cpu), location);
                    banks.push(Bank::new(demand, source, instance.kind, filters));
                }
            }
        }
        Ok(banks)
    }
}

impl Traffic {
    /// Whether the whole is counted, and which devices.
    fn parts(&self) -> (bool, &[PciAddress]) {
        match self {
            Self::Whole => (true, &[]),
            Self::Only(devices) => (false, devices),
            Self::WholeAnd(devices) => (true, devices),
        }
    }
}
