//! Runs the self-test's trials: reads from a disk while its IOMMU counts.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use metrics_dsl::{Definitions, EventId, Role, Roles};

mod disk;

use crate::count::kernel::{Attachment, Counters, Kernel, Linux};
use crate::event::{Reach, Resolver};
use crate::host::{PMU_FOLDER, iommus};
use disk::Disk;
use model::driver::{Driver, pmu_family};
use model::event::{Access, OpenError};
use model::host::{Device, Domain, Host};
use model::sample::Reading;
use model::selftest::{Bench, Counter, Load, Subject, Trial};
use model::{Context, Error, Result};
use sys::sysfs;
use sys::sysfs::Sysfs;

/// How long a trial reads, in equal parts, and the fewest reads in each part.
const TRIAL: Duration = Duration::from_millis(160);
const PARTS: u32 = 4;
const LEAST_READS: u64 = 50;
/// A pause for the DMA and the invalidations that follow the last read.
const SETTLE: Duration = Duration::from_millis(40);
/// More than the driver's 64 cannot fit.
const MOST_COUNTERS: usize = 64;

/// A disk, with the PCI function and the IOMMU that serve it.
#[derive(Debug)]
pub struct DiskBench<'a> {
    /// The PMU instance that counts, and for an IIO stack the CPU that selects its socket.
    pub pmu: (String, Option<u32>),
    pub device: &'a Device,
    pub subject: Subject,
    sysfs: &'a Sysfs,
    resolver: Resolver<'a>,
    disk: Disk,
}

impl<'a> DiskBench<'a> {
    pub fn open(
        sysfs: &'a Sysfs,
        host: &'a Host,
        catalogue: &'a Definitions,
        disk: &Path,
    ) -> Result<Self> {
        let disk = Disk::open(sysfs, disk)?;
        if host.iommus.is_empty() {
            return Err(OpenError::no_iommu(host.platform).into());
        }
        let addresses = crate::host::find_devices(host, std::slice::from_ref(&disk.name))?;
        let mut serving = host.devices().filter(|(_, device)| addresses.contains(&device.address));
        let (Some((iommu, device)), None) = (serving.next(), serving.next()) else {
            return Err(Error::usage(format!("{} has several PCI functions", disk.name))
                .with_help("name a disk that has one path"));
        };

        let device_id = device.address.device_id();
        let ids: Vec<u16> = iommu.devices.iter().map(|it| it.address.device_id()).collect();
        let mut nearest_first = (1..=u16::MAX).map(|bits| device_id ^ bits);
        let role = match device.domain() {
            Some(Domain::Identity) => Role::Untranslated,
            _ => Role::Translated,
        };
        let has_own_pmu = sysfs.sys(PMU_FOLDER).join(&iommu.name).exists();
        let mut stacks = iommus::stacks(sysfs, &host.cpus);
        stacks.retain(|(it, _)| {
            !has_own_pmu && it.iommu.as_deref().is_none_or(|it| it == iommu.name)
        });
        let pmu = stacks.first().map_or(&iommu.name, |(stack, _)| &stack.pmu).clone();
        let (driver, roles) = (Driver::of(&pmu), Roles::of(catalogue));
        let events = sysfs::entries(sysfs.sys(PMU_FOLDER).join(&pmu).join("events"));
        let with_role = |role| {
            let own = roles
                .events_with(role)
                .map(EventId::new)
                .filter(|it| it.pmu() == Some(pmu_family(&pmu)));
            Vec::from_iter(own.filter_map(|it| Some(it.name()?.to_owned())))
        };
        let lacking = || {
            Error::new(format!("{pmu} has no event that counts untranslated DMA"))
                .with_help("name a disk that is not in an identity domain")
        };
        let subject = Subject {
            device_id,
            neighbour_id: nearest_first.clone().find(|id| ids.contains(id)),
            unused_id: nearest_first.find(|id| !ids.contains(id)).unwrap_or_default(),
            requests: with_role(role).pop().ok_or_else(lacking)?,
            unattributable: with_role(Role::Unattributable),
            impossible_count: driver.impossible_count,
            has_filter: driver.device_filter().is_some(),
            usual_counters: driver.iommu.and_then(|it| it.usual_counters),
            events,
        };
        let resolver = Resolver::new(sysfs.clone(), catalogue, host.cpu.model_in(catalogue));
        let mut bench = Self { pmu: (pmu, None), device, subject, sysfs, resolver, disk };
        // Where sysfs does not tell the disk's stack, it is the one that the reads move most.
        let mut moved = Vec::new();
        for (stack, cpu) in stacks {
            bench.pmu = (stack.pmu, Some(cpu));
            let rise = bench.request_rate(Load::Reads)? - bench.request_rate(Load::Idle)?;
            moved.push((rise, bench.pmu.clone()));
        }
        if let Some((_, pmu)) = moved.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
            bench.pmu = pmu;
        }
        Ok(bench)
    }

    fn request_rate(&mut self, load: Load) -> Result<f64> {
        let trial =
            self.run(&[Counter { event: self.subject.requests.clone(), filter: None }], load)?;
        Ok(trial.map_or(0.0, |it| it.counts.iter().sum::<u64>() as f64 / it.seconds))
    }

    /// Starts a pinned group, so that the kernel runs it all the time or not at all.
    fn start(&mut self, counters: &[Counter]) -> Result<Box<dyn Counters>> {
        let (mut attrs, mut cpu) = (Vec::new(), 0);
        for Counter { event, filter } in counters {
            let terms = Driver::of(&self.pmu.0).device_filter().zip(*filter);
            let terms = terms.map(|(terms, it)| format!(",{}", terms(it.devid, it.devid_mask)));
            let name = format!("{}/{event}{}/", self.pmu.0, terms.unwrap_or_default());
            let event = self.resolver.resolve(&name)?;
            if let Some(Reach::Uncore(cpus)) = event.pmu.instances.first().map(|it| &it.reach) {
                cpu = self.pmu.1.or(cpus.iter().next()).unwrap_or_default();
            }
            let mut attr = event.attr();
            attr.set_pinned(1);
            attrs.push(attr);
        }
        let open_error =
            |error| crate::event::open_error::explain(&error, Access::SystemWide, self.sysfs);
        let mut group =
            Linux.open(&attrs, Attachment::Cpu(cpu), false).map_err(|it| open_error(it.error))?;
        group.start().context(|| "cannot start the counters")?;
        Ok(group)
    }

    fn read_disk(&mut self) -> Result<u64> {
        let (start, mut reads) = (Instant::now(), 0);
        while reads < LEAST_READS || start.elapsed() < TRIAL / PARTS {
            self.disk.read()?;
            reads += 1;
        }
        Ok(reads)
    }
}

/// The totals of a group that has run for all the time that it was enabled.
fn stop_and_read(group: &mut dyn Counters, size: usize) -> Option<Vec<u64>> {
    let mut totals = Reading::zeros(size);
    group.stop().and_then(|()| group.read(&mut totals)).ok()?;
    (totals.running_ns > 0 && totals.running_ns == totals.enabled_ns).then_some(totals.counts)
}

impl Bench for DiskBench<'_> {
    fn capacity(&mut self) -> Result<usize> {
        let counter = Counter { event: self.subject.requests.clone(), filter: None };
        for size in 1..=MOST_COUNTERS {
            let counts = match self.start(&vec![counter.clone(); size]) {
                // Some drivers refuse at once a group that can never fit.
                Err(_) if size > 1 => None,
                group => stop_and_read(&mut *group?, size),
            };
            if counts.is_none() {
                return Ok(size - 1);
            }
        }
        Ok(MOST_COUNTERS)
    }

    fn run(&mut self, counters: &[Counter], load: Load) -> Result<Option<Trial>> {
        let steady = if load == Load::ReadsAndRestarts { 1 } else { counters.len() };
        let mut groups = Vec::new();
        for part in [&counters[..steady], &counters[steady..]] {
            if !part.is_empty() {
                groups.push((self.start(part)?, part.len()));
            }
        }
        let (start, mut reads) = (Instant::now(), 0);
        for _ in 0..PARTS {
            match load {
                Load::Idle => sleep(TRIAL / PARTS),
                _ => reads += self.read_disk()?,
            }
            if let Some((group, size)) = groups.get_mut(1) {
                sleep(SETTLE);
                stop_and_read(&mut **group, *size);
                group.start().context(|| "cannot start the counters")?;
            }
        }
        sleep(SETTLE);
        let seconds = start.elapsed().as_secs_f64();
        let counts: Option<Vec<_>> =
            groups.iter_mut().map(|(group, size)| stop_and_read(&mut **group, *size)).collect();
        let counters = counters.to_vec();
        Ok(counts.map(|counts| Trial { load, reads, seconds, counters, counts: counts.concat() }))
    }
}
