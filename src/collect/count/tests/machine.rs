//! A made-up Zen 4 host, for what the rig lacks: a core PMU, and hundreds of CPUs.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Instant;

use crate::collect::count::kernel::{Counters, Kernel, OpenFailure, Place};
use crate::collect::count::{Request, Session};
use crate::collect::event::Resolver;
use crate::collect::host::Sysfs;
use crate::collect::sys::perf::bindings::perf_event_attr;
use crate::model::host::Host;
use crate::model::sample::Reading;
use crate::model::select::Selection;
use crate::store::definitions::builtin;

const CORE_TYPE: u32 = 4;
pub const CORE_COUNTERS: usize = 6;
const IOMMU_COUNTERS: usize = 8;
pub const IOMMUS: usize = 4;

/// What the tests set and watch.
#[derive(Debug, Default)]
pub struct Hardware {
    /// Counters that others have pinned on CPU 1.
    pub pinned: Cell<usize>,
    /// A config that the core PMU does not have.
    pub lacked: Cell<Option<u64>>,
    pub opened_events: Cell<usize>,
    pub reads_of_running_iommus: Cell<usize>,
    pub running_iommus: Cell<usize>,
    pub fewest_running_iommus: Cell<usize>,
}

pub struct Machine {
    pub hardware: Rc<Hardware>,
    pub host: Host,
    sysfs: Sysfs,
    _tree: tempfile::TempDir,
}

impl Machine {
    pub fn new(cpus: u32) -> Self {
        let tree = tempfile::tempdir().unwrap();
        let write = |name: String, content: &str| {
            std::fs::create_dir_all(tree.path().join(&name).parent().unwrap()).unwrap();
            std::fs::write(tree.path().join(name), content).unwrap();
        };
        write("cpuinfo".into(), "vendor_id : AuthenticAMD\ncpu family : 25\nmodel : 17\n");
        write("devices/system/cpu/online".into(), &format!("0-{}", cpus - 1));
        for cpu in 0..cpus {
            let socket = (2 * cpu / cpus).to_string();
            write(format!("devices/system/cpu/cpu{cpu}/topology/physical_package_id"), &socket);
        }
        let pmu = |name: &str, file: &str| format!("bus/event_source/devices/{name}/{file}");
        write(pmu("cpu", "type"), &CORE_TYPE.to_string());
        write(pmu("cpu", "format/event"), "config:0-7,32-35");
        write(pmu("cpu", "format/umask"), "config:8-15");
        for number in 0..IOMMUS {
            let name = format!("amd_iommu_{number}");
            write(pmu(&name, "type"), &(20 + number).to_string());
            write(pmu(&name, "cpumask"), "0");
            write(pmu(&name, "format/csource"), "config:0-7");
            let events = builtin().events.iter().filter_map(|e| e.name.strip_prefix("amd_iommu/"));
            for (source, event) in (1..).zip(events) {
                let file = format!("events/{}", event.trim_end_matches('/'));
                write(pmu(&name, &file), &format!("csource={source}"));
            }
        }
        let sysfs = Sysfs::at(tree.path(), tree.path());
        Self { hardware: Rc::default(), host: Host::outline(&sysfs).unwrap(), sysfs, _tree: tree }
    }

    pub fn resolver(&self) -> Resolver<'static> {
        Resolver::new(self.sysfs.clone(), builtin(), self.host.cpu.zen(builtin()))
    }

    pub fn select(&self, names: &[&str]) -> Selection {
        let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
        Selection::named(builtin(), &self.host.cpu, &names).unwrap()
    }

    pub fn open(&self, selection: &Selection) -> Session {
        let kernel = Box::new(self.hardware.clone());
        Session::open_with(kernel, self.resolver(), &self.host, selection, Request::default())
            .unwrap()
    }
}

impl Kernel for Rc<Hardware> {
    fn open(
        &self,
        attrs: &[perf_event_attr],
        place: Place,
        _: bool,
    ) -> Result<Box<dyn Counters>, OpenFailure> {
        self.opened_events.update(|events| events + attrs.len());
        let iommu = attrs[0].type_ >= 20;
        let lacked = attrs.iter().position(|attr| Some(attr.config) == self.lacked.get());
        // As on x86, a group that could never fit is refused at once.
        if let Some(position) =
            lacked.or((!iommu && attrs.len() > CORE_COUNTERS).then_some(CORE_COUNTERS))
        {
            return Err(OpenFailure {
                position,
                error: io::Error::from_raw_os_error(libc::EINVAL),
            });
        }
        let totals = Reading { counts: vec![0; attrs.len()], ..Reading::default() };
        Ok(Box::new(Group { hardware: self.clone(), iommu, place, since: None, totals }))
    }
}

/// Counts one of each event a nanosecond, while it is started and fits.
#[derive(Debug)]
struct Group {
    hardware: Rc<Hardware>,
    iommu: bool,
    place: Place,
    since: Option<Instant>,
    totals: Reading,
}

impl Group {
    fn catch_up(&mut self) {
        let Some(since) = &mut self.since else { return };
        let before = std::mem::replace(since, Instant::now());
        let enabled = 1 + since.duration_since(before).as_nanos() as u64;
        let pinned = if self.place == Place::Cpu(1) { self.hardware.pinned.get() } else { 0 };
        let free = if self.iommu { IOMMU_COUNTERS } else { CORE_COUNTERS - pinned };
        let running = if self.totals.counts.len() <= free { enabled } else { 0 };
        self.totals.enabled_ns += enabled;
        self.totals.running_ns += running;
        self.totals.counts.iter_mut().for_each(|count| *count += running);
    }
}

impl Counters for Group {
    fn start(&mut self) -> io::Result<()> {
        self.since = Some(Instant::now());
        self.hardware.running_iommus.update(|running| running + usize::from(self.iommu));
        Ok(())
    }

    fn stop(&mut self) -> io::Result<()> {
        self.catch_up();
        self.since = None;
        let Hardware { running_iommus, fewest_running_iommus, .. } = &*self.hardware;
        running_iommus.update(|running| running - usize::from(self.iommu));
        fewest_running_iommus.update(|fewest| fewest.min(running_iommus.get()));
        Ok(())
    }

    fn read(&mut self, totals: &mut Reading) -> io::Result<()> {
        let harmful = self.iommu && self.since.is_some();
        self.hardware.reads_of_running_iommus.update(|reads| reads + usize::from(harmful));
        self.catch_up();
        (totals.enabled_ns, totals.running_ns) = (self.totals.enabled_ns, self.totals.running_ns);
        totals.counts.clone_from(&self.totals.counts);
        Ok(())
    }

    fn has_waited(&mut self) -> Option<u64> {
        None
    }
}
