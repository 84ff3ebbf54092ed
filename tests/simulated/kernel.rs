//! A simulated kernel with a clock that tests drive, a core PMU, and IOMMUs with device filters.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use collect::count::kernel::{Attachment, Counters, Kernel, OpenFailure};
use model::sample::Reading;
use sys::perf::bindings::perf_event_attr;

pub const CORE_TYPE: u32 = 4;
pub const FIRST_IOMMU_TYPE: u32 = 20;
pub const CORE_COUNTERS: usize = 6;
const IOMMU_COUNTERS: usize = 8;

/// What a call on a group takes.
const CALL_NS: u64 = 5_000;

/// What the tests set and watch.
#[derive(Debug)]
pub struct Hardware {
    epoch: Instant,
    now_ns: Cell<u64>,
    pub flows: RefCell<Vec<Flow>>,
    pub filter: Cell<Filter>,
    /// Counters that others have pinned on CPU 1.
    pub pinned: Cell<usize>,
    /// From this time on, others have pinned a counter of the first IOMMU.
    pub iommu_pinned_ns: Cell<u64>,
    /// A config that the core PMU does not have.
    pub lacked: Cell<Option<u64>>,
    /// The process is held up for this long, before the call with this number.
    pub hold_up: Cell<Option<(usize, Duration)>>,
    pub calls: Cell<usize>,
    pub opened_events: Cell<usize>,
    pub open_events: Cell<usize>,
    pub reads_of_running_iommus: Cell<usize>,
    /// How many counters of each IOMMU are taken.
    taken: [Cell<usize>; 8],
    pub overbookings: Cell<usize>,
    pub fewest_running_iommus: Cell<usize>,
}

/// One device's events of one kind: `count` of them every `period_ns`, within a time.
#[derive(Clone, Debug)]
pub struct Flow {
    pub iommu: u32,
    pub device_id: u16,
    pub event: u8,
    pub count: u64,
    pub period_ns: u64,
    pub during_ns: std::ops::Range<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Filter {
    #[default]
    Works,
    IgnoresMask,
    Ignored,
    InvertsMask,
}

impl Default for Hardware {
    fn default() -> Self {
        Self {
            epoch: Instant::now(),
            now_ns: Cell::default(),
            flows: RefCell::default(),
            filter: Cell::default(),
            pinned: Cell::default(),
            iommu_pinned_ns: Cell::new(u64::MAX),
            lacked: Cell::default(),
            hold_up: Cell::default(),
            calls: Cell::default(),
            opened_events: Cell::default(),
            open_events: Cell::default(),
            reads_of_running_iommus: Cell::default(),
            taken: Default::default(),
            overbookings: Cell::default(),
            fewest_running_iommus: Cell::default(),
        }
    }
}

impl Hardware {
    pub fn now(&self) -> Instant {
        self.epoch + Duration::from_nanos(self.now_ns.get())
    }

    pub fn sleep(&self, length: Duration) {
        self.now_ns.update(|now| now + length.as_nanos() as u64);
    }

    pub fn sleep_until(&self, deadline: Instant) {
        self.now_ns.update(|now| now.max((deadline - self.epoch).as_nanos() as u64));
    }

    fn call(&self) {
        self.calls.update(|calls| calls + 1);
        self.now_ns.update(|now| now + CALL_NS);
        let hold_up = self.hold_up.get().filter(|(call, _)| *call == self.calls.get());
        hold_up.into_iter().for_each(|(_, length)| self.sleep(length));
    }

    /// What an IOMMU's counter would hold, had it always run.
    fn events(&self, attr: &perf_event_attr, until_ns: u64) -> u64 {
        let (id, mask) = ((attr.config >> 8) as u16, attr.config1 as u16);
        let passes = |device_id: u16| match self.filter.get() {
            _ if mask == 0 => true,
            Filter::Works => device_id & mask == id,
            Filter::IgnoresMask => device_id == id,
            Filter::Ignored => true,
            Filter::InvertsMask => device_id & !mask == id & !mask,
        };
        let is_counted = |flow: &&Flow| {
            (flow.iommu + FIRST_IOMMU_TYPE, flow.event) == (attr.type_, attr.config as u8)
                && passes(flow.device_id)
        };
        let so_far = |flow: &Flow| {
            let time =
                until_ns.clamp(flow.during_ns.start, flow.during_ns.end) - flow.during_ns.start;
            flow.count * (time / flow.period_ns)
        };
        self.flows.borrow().iter().filter(is_counted).map(so_far).sum()
    }
}

#[derive(Debug)]
pub struct Simulated(pub Rc<Hardware>);

impl Kernel for Simulated {
    fn now(&self) -> Instant {
        self.0.now()
    }

    fn open(
        &self,
        attrs: &[perf_event_attr],
        attachment: Attachment,
        with_dummy: bool,
    ) -> Result<Box<dyn Counters>, OpenFailure> {
        let hardware = &self.0;
        attrs.iter().for_each(|_| hardware.call());
        hardware.opened_events.update(|events| events + attrs.len());
        let refuse =
            |position| OpenFailure { position, error: io::Error::from_raw_os_error(libc::EINVAL) };
        let iommu = attrs.first().ok_or(refuse(0))?.type_.checked_sub(FIRST_IOMMU_TYPE);
        let lacked = attrs.iter().position(|attr| Some(attr.config) == hardware.lacked.get());
        // As on x86, a group that could never fit is refused at once.
        let excess = (iommu.is_none() && attrs.len() > CORE_COUNTERS).then_some(CORE_COUNTERS);
        lacked.or(excess).map_or(Ok(()), |position| Err(refuse(position)))?;
        hardware.open_events.update(|events| events + attrs.len());
        Ok(Box::new(Group {
            hardware: hardware.clone(),
            iommu: iommu.map(|number| number as usize),
            attrs: attrs.to_vec(),
            attachment,
            with_dummy,
            since_ns: None,
            has_counters: false,
            totals: Reading::zeros(attrs.len()),
        }))
    }
}

/// A core event happens once a nanosecond, and an IOMMU's as its flows say.
#[derive(Debug)]
struct Group {
    hardware: Rc<Hardware>,
    iommu: Option<usize>,
    attrs: Vec<perf_event_attr>,
    attachment: Attachment,
    with_dummy: bool,
    since_ns: Option<u64>,
    has_counters: bool,
    totals: Reading,
}

impl Group {
    fn catch_up(&mut self) {
        let (hardware, Some(since)) = (&self.hardware, &mut self.since_ns) else { return };
        let (before, now) = (std::mem::replace(since, hardware.now_ns.get()), *since);
        let pinned = if self.attachment == Attachment::Cpu(1) { hardware.pinned.get() } else { 0 };
        let runs =
            self.iommu.map_or(self.attrs.len() <= CORE_COUNTERS - pinned, |_| self.has_counters);
        self.totals.enabled_ns += now - before;
        if runs {
            let is_full = self.iommu == Some(0) && self.attrs.len() == IOMMU_COUNTERS;
            let until =
                if is_full { hardware.iommu_pinned_ns.get().clamp(before, now) } else { now };
            self.totals.running_ns += until - before;
            let events = |attr, ns| self.iommu.map_or(ns, |_| hardware.events(attr, ns));
            for (count, attr) in self.totals.counts.iter_mut().zip(&self.attrs) {
                *count += events(attr, until) - events(attr, before);
            }
            // The leader counts while the kernel tries the group in vain.
            let strays = events(&self.attrs[0], now) - events(&self.attrs[0], until);
            self.totals.counts[0] += strays / 100;
        }
    }

    fn release(&mut self) {
        if let (Some(iommu), true) = (self.iommu, std::mem::take(&mut self.has_counters)) {
            let Hardware { taken, fewest_running_iommus, .. } = &*self.hardware;
            taken[iommu].update(|taken| taken - self.attrs.len());
            let running = taken.iter().filter(|taken| taken.get() > 0).count();
            fewest_running_iommus.update(|fewest| fewest.min(running));
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.release();
        self.hardware.open_events.update(|events| events - self.attrs.len());
    }
}

impl Counters for Group {
    fn start(&mut self) -> io::Result<()> {
        self.hardware.call();
        self.since_ns = Some(self.hardware.now_ns.get());
        if let Some(taken) = self.iommu.map(|iommu| &self.hardware.taken[iommu]) {
            self.has_counters = taken.get() + self.attrs.len() <= IOMMU_COUNTERS;
            taken.update(|taken| taken + if self.has_counters { self.attrs.len() } else { 0 });
            let is_overbooked = !self.has_counters && self.attrs[0].pinned() == 0;
            self.hardware.overbookings.update(|count| count + usize::from(is_overbooked));
        }
        Ok(())
    }

    fn stop(&mut self) -> io::Result<()> {
        self.hardware.call();
        self.catch_up();
        self.since_ns = None;
        self.release();
        Ok(())
    }

    fn read(&mut self, totals: &mut Reading) -> io::Result<()> {
        self.hardware.call();
        let harmful =
            self.iommu.is_some() && self.since_ns.is_some() && self.attrs[0].pinned() == 0;
        self.hardware.reads_of_running_iommus.update(|reads| reads + usize::from(harmful));
        self.catch_up();
        (totals.enabled_ns, totals.running_ns) = (self.totals.enabled_ns, self.totals.running_ns);
        totals.counts.clone_from(&self.totals.counts);
        Ok(())
    }

    fn has_waited(&mut self) -> Option<u64> {
        self.catch_up();
        self.with_dummy.then(|| self.totals.enabled_ns - self.totals.running_ns)
    }
}
