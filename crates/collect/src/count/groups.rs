//! The groups that are open on one PMU instance and target: finds out what can be counted there,
//! and opens it.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::context::Shared;
use super::demand::Demand;
use super::group::{Contention, OpenGroup, Schedule};
use super::kernel::{Attachment, OpenFailure};
use super::layout::{Filters, Layout, Wanted};
use super::tracker::Rate;
use crate::event::Config;
use crate::event::open_error::explain;
use model::driver::Driver;
use model::event::{Access, OpenError};
use model::host::PciAddress;
use model::sample::{Reading, Source, Target};
use model::{Error, Result};
use sys::perf::bindings::perf_event_attr;

/// Where the first search for a PMU's capacity starts, and where any search ends.
pub(super) const LIKELY_CAPACITY: usize = 8;
const MOST_CAPACITY: usize = 64;

#[derive(Debug)]
pub(super) struct Groups {
    pub source: Source,
    pub driver: &'static Driver,
    /// Its `perf_event_attr.type`.
    pmu_type: u32,
    pub attachment: Attachment,
    /// Keeps the descriptor of [`Attachment::Cgroup`] open.
    _cgroup_folder: Option<Arc<File>>,
    pub refused: BTreeMap<usize, OpenError>,
    pub user_only: bool,
    /// How many counters were free when that was last tried.
    pub capacity: usize,
    pub list: Vec<OpenGroup>,
    /// Whether the session's plan is out of date.
    pub has_changed: bool,
    /// When the interval under way began here. `None` until counting starts.
    pub window_start: Option<Instant>,
}

impl Groups {
    pub fn new(
        source: Source,
        pmu_type: u32,
        attachment: Attachment,
        cgroup_folder: Option<Arc<File>>,
    ) -> Self {
        Self {
            driver: source.driver(),
            source,
            pmu_type,
            attachment,
            _cgroup_folder: cgroup_folder,
            refused: BTreeMap::new(),
            user_only: false,
            capacity: 0,
            list: Vec::new(),
            has_changed: false,
            window_start: None,
        }
    }

    pub fn layout<'a>(&'a self, filters: Filters<'a>) -> Layout<'a> {
        Layout { filters, refused: &self.refused, capacity: self.capacity }
    }

    pub fn is_task(&self) -> bool {
        matches!(self.source.target, Target::Task(_))
    }

    pub fn sliced(&mut self) -> impl Iterator<Item = &mut OpenGroup> {
        self.list.iter_mut().filter(|group| group.is_sliced())
    }

    /// The counters that the groups which always run leave free.
    pub fn shared_counters(&self) -> usize {
        let always = self.list.iter().filter(|group| group.schedule == Schedule::Always);
        self.capacity.saturating_sub(always.map(|group| group.events.len()).sum())
    }

    /// Brings the counts up to date in mid-interval.
    pub fn refresh(&mut self) {
        self.list.iter_mut().for_each(|group| group.refresh(self.driver.stop_to_read));
    }

    pub fn clear_recent(&mut self) {
        self.list.iter_mut().for_each(OpenGroup::clear_recent);
    }

    /// An event's rate since [`Self::clear_recent`], from the group that counted it longest.
    pub fn recent_rate(&self, device: Option<PciAddress>, event: usize) -> Option<Rate> {
        let groups =
            self.list.iter().filter(|it| it.device == device && it.events.contains(&event));
        let group = groups.max_by_key(|group| group.recent.running_ns)?;
        let count = *group.recent.counts.get(group.events.range(..event).count())? as f64;
        let seconds = group.recent.running_ns as f64 / 1e9;
        (seconds > 0.0).then_some(Rate {
            count,
            seconds,
            is_exact: group.schedule == Schedule::Always,
        })
    }

    pub fn contention(&self) -> Contention {
        self.list.iter().map(|group| group.contention).max().unwrap_or_default()
    }

    /// Ends each group's interval.
    ///
    /// The kernel finds that a group does not fit by starting its counters until one fails, and
    /// keeps what they counted meanwhile. Beside a pinned counter it does so at every tick, which
    /// can outweigh a short true count. Where groups only take turns, it does so once a turn.
    pub fn end_interval(&mut self, goes_on: bool, shared: &Shared<'_>) {
        self.window_start = Some(shared.kernel.now());
        for group in &mut self.list {
            group.end_interval(shared.kernel, self.driver.stop_to_read, goes_on);
        }
        let is_doubtful = |group: &OpenGroup| group.contention == Contention::MostlyWaited;
        if self.driver.user_multiplexing
            && self.list.iter().any(is_doubtful)
            && self.free_counters(self.capacity, shared) < self.capacity
        {
            self.list.iter_mut().filter(|group| is_doubtful(group)).for_each(OpenGroup::starve);
        }
    }

    /// Whether the groups get onto the PMU together.
    pub fn run_together(&mut self) -> bool {
        self.list.iter_mut().for_each(OpenGroup::start);
        // In reverse, or a group that waits would take the counters of one that has stopped.
        self.list.iter_mut().rev().for_each(OpenGroup::stop);
        self.list.iter_mut().all(OpenGroup::has_run)
    }

    /// How many of its events can be counted together, up to `useful`.
    pub fn free_counters(&self, useful: usize, shared: &Shared<'_>) -> usize {
        let events = (0..shared.demand.events.len()).filter(|it| !self.refused.contains_key(it));
        let events = Vec::from_iter(events);
        let together = self.largest_group(&events, useful, shared);
        if together >= useful || !self.driver.uneven_counters {
            return together;
        }
        // Where each event has N counters that take it, any N events fit.
        let each = events.iter().map(|event| self.largest_group(&[*event], useful, shared));
        each.filter(|counters| *counters > 0).min().unwrap_or(0)
    }

    /// The largest group of these events, in turn, that runs. A pinned one goes before others'
    /// flexible ones, and fails at once where it does not fit, so this counts what nobody has pinned.
    fn largest_group(&self, events: &[usize], useful: usize, shared: &Shared<'_>) -> usize {
        let attrs =
            events.iter().map(|it| self.attr(*it, Config::default(), shared.demand)).cycle();
        let mut attrs = Vec::from_iter(attrs.take(useful.min(MOST_CAPACITY)));
        attrs.iter_mut().for_each(|attr| attr.set_pinned(1));
        let attachment = match self.attachment {
            // Their counters run only while their tasks do.
            Attachment::Command | Attachment::Thread(_) => Attachment::Alone(0),
            Attachment::Cgroup(_, cpu) => Attachment::Cpu(cpu),
            attachment => attachment,
        };
        let fits = |size: &usize| {
            let Ok(mut group) = shared.kernel.open(&attrs[..*size], attachment, false) else {
                return false;
            };
            let mut totals = Reading::default();
            let read = group.start().and_then(|()| group.read(&mut totals));
            group.stop().is_ok() && read.is_ok() && totals.running_ns > 0
        };
        let guess = shared.demand.best_capacity.unwrap_or(LIKELY_CAPACITY).max(1).min(attrs.len());
        let upwards = (guess..=attrs.len()).filter(|size| *size > 0).take_while(fits).last();
        upwards.or_else(|| (1..guess).rev().find(fits)).unwrap_or(0)
    }

    /// Brings the groups in line with the filters and the capacity, leaving out the events that
    /// the kernel refuses. New groups are left stopped.
    pub fn open(&mut self, filters: Filters<'_>, shared: &mut Shared<'_>) -> Result<()> {
        // Each failure lowers the capacity or refuses an event, so this ends.
        while let Err((event, failure)) = self.try_open(filters, shared) {
            let opens_alone = |attachment| {
                let attr = self.attr(event, Config::default(), shared.demand);
                shared.kernel.open(&[attr], attachment, false).is_ok()
            };
            let cpu = self.source.target.cpu().map(Attachment::Cpu);
            match failure.error.raw_os_error() {
                Some(libc::EMFILE | libc::ENFILE) => {
                    return Err(Error::new(format!("cannot open a counter: {}", failure.error))
                        .with_help("raise the hard limit with `ulimit -n`, or count less"));
                }
                // The thread has ended, and has nothing more to count.
                Some(libc::ESRCH) => {
                    self.list.clear();
                    break;
                }
                Some(libc::EACCES | libc::EPERM) if self.is_task() && !self.user_only => {
                    self.list.clear();
                    self.keep_to_user_space(&failure, shared);
                }
                Some(libc::ENOENT)
                    if self.source.cgroup.is_some() && cpu.is_some_and(opens_alone) =>
                {
                    self.refused.insert(event, OpenError::no_cgroup_controller());
                }
                // A core PMU refuses at once a group that could never fit.
                _ if failure.position > 0 && opens_alone(self.attachment) => {
                    self.capacity = failure.position;
                }
                _ => {
                    let access =
                        if self.is_task() { Access::UserSpace } else { Access::SystemWide };
                    self.refused.insert(event, explain(&failure.error, access, shared.sysfs));
                }
            }
        }
        if self.window_start.is_none() {
            self.drop_retired();
        }
        Ok(())
    }

    pub fn drop_retired(&mut self) {
        let before = self.list.len();
        self.list.retain(|group| group.schedule != Schedule::Retired);
        self.has_changed |= self.list.len() < before;
    }

    fn try_open(
        &mut self,
        filters: Filters<'_>,
        shared: &mut Shared<'_>,
    ) -> std::result::Result<(), (usize, OpenFailure)> {
        let schedule =
            if self.driver.user_multiplexing { Schedule::InSlices } else { Schedule::Always };
        let mut wanted = self.layout(filters).groups(shared.demand, schedule);
        for group in self.list.iter_mut().filter(|group| group.schedule != Schedule::Retired) {
            let is_it = |it: &Wanted| it.device == group.device && it.events == group.events;
            match wanted.iter().position(is_it) {
                Some(at) => group.schedule = wanted.remove(at).schedule,
                None => {
                    group.retire();
                    self.has_changed = true;
                }
            }
        }
        self.list.iter_mut().for_each(|group| group.served = Duration::ZERO);
        let demand = &*shared.demand;
        for Wanted { device, events, schedule } in wanted {
            let filter = demand.filter.as_ref().zip(device);
            let filter = filter.map(|(it, device)| it.bits(device.into())).unwrap_or_default();
            let attrs =
                Vec::from_iter(events.iter().map(|event| self.attr(*event, filter, demand)));
            // Without a period, a run reads such counters only if the dummy event shows a wait.
            let with_dummy = self.driver.stop_to_read && shared.period.is_none();
            let counters = shared.kernel.open(&attrs, self.attachment, with_dummy);
            let blamed = |position| events.iter().nth(position).copied().unwrap_or_default();
            let mut counters = counters.map_err(|failure| (blamed(failure.position), failure))?;
            for (position, event) in events.iter().enumerate() {
                let filter = demand.events[*event].filter();
                let set = filter.map_or(Ok(()), |filter| counters.set_filter(position, filter));
                set.map_err(|error| (*event, OpenFailure { position, error }))?;
            }
            let own = filters.devices.iter().find(|it| Some(it.address) == device);
            let window_start = self.window_start.max(own.and_then(|it| it.found));
            self.list.push(OpenGroup::new(device, events, schedule, counters, window_start));
            self.has_changed = true;
        }
        Ok(())
    }

    fn keep_to_user_space(&mut self, failure: &OpenFailure, shared: &Shared<'_>) {
        self.user_only = true;
        let error = explain(&failure.error, Access::Kernel, shared.sysfs);
        let events = (0..).zip(&shared.demand.events);
        let in_kernel = events.filter(|(_, event)| !event.happens_in_user_space());
        self.refused.extend(in_kernel.map(|(number, _)| (number, error.clone())));
    }

    pub fn attr(&self, event: usize, filter: Config, demand: &Demand) -> perf_event_attr {
        let mut attr = demand.events[event].attr_on(self.pmu_type, filter);
        if self.user_only {
            attr.set_exclude_kernel(1);
            attr.set_exclude_hv(1);
        }
        attr
    }
}
