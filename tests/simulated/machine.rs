//! A made-up Zen 4 host on the simulated kernel.

use std::fs;
use std::rc::Rc;
use std::time::Duration;

use super::kernel::{CORE_TYPE, FIRST_IOMMU_TYPE, Flow, Hardware, Simulated};
use analyze::evaluate::{Evaluator, Row, ScopeRows};
use collect::count::{Request, Session, Traffic};
use collect::event::Resolver;
use collect::scheduler::Scheduler;
use metric_eval::builtin;
use model::host::{Host, PciAddress};
use model::sample::Sample;
use model::scope::AggrMode;
use model::select::Selection;
use sys::sysfs::Sysfs;

pub const IOMMUS: usize = 4;

/// The IOMMU's events, in the order of their numbers from 1.
const EVENTS: &str = "mem_pass_untrans mem_pass_pretrans mem_pass_excl mem_target_abort \
    mem_trans_total mem_iommu_tlb_pte_hit mem_iommu_tlb_pte_mis mem_iommu_tlb_pde_hit \
    mem_iommu_tlb_pde_mis mem_dte_hit mem_dte_mis page_tbl_read_tot page_tbl_read_nst \
    page_tbl_read_gst int_dte_hit int_dte_mis cmd_processed cmd_processed_inv tlb_inv \
    ign_rd_wr_mmio_1ff8h";

pub struct Machine {
    pub hardware: Rc<Hardware>,
    pub host: Host,
    pub sysfs: Sysfs,
    _tree: tempfile::TempDir,
}

impl Machine {
    pub fn new(cpus: u32) -> Self {
        let tree = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let sysfs = Sysfs::at(tree.path(), tree.path());
        let mut machine =
            Self { hardware: Rc::default(), host: Host::default(), sysfs, _tree: tree };
        machine.write("cpuinfo", "vendor_id : AuthenticAMD\ncpu family : 25\nmodel : 17\n");
        machine.write("devices/system/cpu/online", &format!("0-{}", cpus - 1));
        for cpu in 0..cpus {
            let file = format!("devices/system/cpu/cpu{cpu}/topology/physical_package_id");
            machine.write(&file, &(2 * cpu / cpus).to_string());
        }
        let formats = [("format/event", "config:0-7,32-35"), ("format/umask", "config:8-15")];
        machine.add_pmu("cpu", CORE_TYPE, &formats);
        for number in 0..IOMMUS as u32 {
            let name = format!("amd_iommu_{number}");
            let files = [
                ("cpumask", "0"),
                ("format/csource", "config:0-7"),
                ("format/devid", "config:8-23"),
                ("format/devid_mask", "config1:0-15"),
            ];
            machine.add_pmu(&name, FIRST_IOMMU_TYPE + number, &files);
            for (source, event) in (1..).zip(EVENTS.split(' ')) {
                let file = format!("bus/event_source/devices/{name}/events/{event}");
                machine.write(&file, &format!("csource={source}"));
            }
            let near = (number % 2 * (cpus - 1)).to_string();
            machine.write(&format!("class/iommu/ivhd{number}/device/local_cpulist"), &near);
        }
        machine.discover();
        machine
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.sysfs.sys(name).parent().unwrap()).unwrap();
        fs::write(self.sysfs.sys(name), content).unwrap();
    }

    pub fn add_pmu(&self, name: &str, pmu_type: u32, files: &[(&str, &str)]) {
        for (file, content) in [("type", &*pmu_type.to_string())].iter().chain(files) {
            self.write(&format!("bus/event_source/devices/{name}/{file}"), content);
        }
    }

    /// Begins again, at time 0 and without traffic.
    pub fn reboot(&mut self) {
        self.hardware = Rc::default();
    }

    pub fn discover(&mut self) {
        self.host = collect::host::discover(&self.sysfs).unwrap();
    }

    pub fn plug(&self, iommu: u32, device_ids: impl IntoIterator<Item = u16>) {
        for id in device_ids {
            self.write(
                &format!("class/iommu/ivhd{iommu}/devices/{}/class", address(id)),
                "0x020000",
            );
        }
    }

    pub fn unplug(&self, iommu: u32, id: u16) {
        let folder = format!("class/iommu/ivhd{iommu}/devices/{}", address(id));
        fs::remove_dir_all(self.sysfs.sys(folder)).unwrap();
    }

    /// Has a device make these events every `period`, between two times in seconds.
    pub fn send(
        &self,
        (iommu, device_id): (u32, u16),
        period: Duration,
        during: [f64; 2],
        events: &[(&str, u64)],
    ) {
        self.hardware.flows.borrow_mut().extend(events.iter().map(|(name, count)| Flow {
            iommu,
            device_id,
            event: 1 + EVENTS.split(' ').position(|event| event.ends_with(name)).unwrap() as u8,
            count: *count,
            period_ns: period.as_nanos() as u64,
            during_ns: (during[0] * 1e9) as u64..(during[1] * 1e9) as u64,
        }));
    }

    pub fn resolver(&self) -> Resolver<'static> {
        Resolver::new(self.sysfs.clone(), builtin(), self.host.cpu.model_in(builtin()))
    }

    pub fn select(&self, names: &[&str]) -> Selection {
        let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
        Selection::named(builtin(), &self.host.cpu, &names).unwrap()
    }

    pub fn open(&self, selection: &Selection) -> Session {
        self.open_for(selection, Request::default())
    }

    fn open_for(&self, selection: &Selection, request: Request) -> Session {
        let kernel = Box::new(Simulated(self.hardware.clone()));
        Session::open_with(kernel, self.resolver(), &self.host, selection, request).unwrap()
    }

    pub fn start(
        &self,
        selection: &Selection,
        traffic: Traffic,
        period_ms: Option<u64>,
    ) -> Scheduler {
        let period = period_ms.map(Duration::from_millis);
        let mut scheduler = Scheduler::new(
            self.open_for(selection, Request { traffic, period, ..Request::default() }),
        );
        self.hardware.overbookings.set(0);
        scheduler.start();
        scheduler
    }

    /// Lets time pass, and gives the samples that came of it.
    pub fn run(&self, scheduler: &mut Scheduler, seconds: f64) -> Vec<Sample> {
        let (end, mut samples) =
            (self.hardware.now() + Duration::from_secs_f64(seconds), Vec::new());
        while scheduler.next_due() <= end {
            self.hardware.sleep_until(scheduler.next_due());
            samples.extend(scheduler.advance().unwrap().cloned());
        }
        self.hardware.sleep_until(end);
        assert_eq!(
            (self.hardware.overbookings.get(), self.hardware.reads_of_running_iommus.get()),
            (0, 0)
        );
        samples
    }

    pub fn evaluate(
        &self,
        selection: &Selection,
        aggr_mode: AggrMode,
        samples: &[Sample],
    ) -> Values {
        let mut evaluator = Evaluator::new(selection, &self.host, aggr_mode);
        samples.iter().for_each(|sample| evaluator.add(sample));
        let rows = evaluator.rows();
        let metrics = rows.metrics.iter().map(|metric| metric.name.to_string()).collect();
        Values { metrics, scopes: rows.scopes.to_vec() }
    }
}

pub fn address(id: u16) -> PciAddress {
    format!("{:x}:{:x}.{}", id >> 8, id >> 3 & 0x1f, id & 7).parse().unwrap()
}

#[derive(Debug)]
pub struct Values {
    metrics: Vec<String>,
    pub scopes: Vec<ScopeRows>,
}

impl Values {
    pub fn names(&self) -> Vec<&str> {
        self.scopes.iter().map(|scope| &*scope.name).collect()
    }

    /// The row of the metric whose name ends so.
    #[track_caller]
    pub fn row(&self, scope: &str, metric: &str) -> &Row {
        let scope = self
            .scopes
            .iter()
            .find(|it| it.name == scope)
            .unwrap_or_else(|| panic!("{scope}: {:?}", self.names()));
        scope.row(self.metrics.iter().position(|name| name.ends_with(metric)).unwrap()).unwrap()
    }

    #[track_caller]
    pub fn assert_near(&self, scope: &str, metric: &str, expected: f64, share: f64) {
        let row = self.row(scope, metric);
        assert!(
            row.value.is_ok_and(|it| (it - expected).abs() <= share * expected),
            "{scope} {metric}: {row:?}"
        );
    }
}
