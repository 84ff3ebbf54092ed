//! A PMU context: one PMU instance on one target. It joins the groups that are open there, their
//! multiplexer and, on an IOMMU, the choice of devices.

use std::time::{Duration, Instant};

use super::demand::Demand;
use super::follower::{Change, Follower};
use super::group::{Contention, OpenGroup, Schedule};
use super::groups::{Groups, LIKELY_CAPACITY};
use super::kernel::{Attachment, Kernel};
use super::layout::Filters;
use super::multiplexer::Multiplexer;
use super::pack::Events;
use super::tracker::CountedDevice;
use model::Result;
use model::event::OpenError;
use model::host::PciAddress;
use model::sample::{Group, Plan, Reading, Source, Target, UncountedEvent};
use sys::sysfs::Sysfs;

/// How often a context that is short of counters looks for more.
const REFIT_PERIOD: Duration = Duration::from_millis(900);

/// What a context borrows from its session.
pub(super) struct Shared<'a> {
    pub kernel: &'a dyn Kernel,
    pub sysfs: &'a Sysfs,
    pub demand: &'a mut Demand,
    /// The time from one sample to the next.
    pub period: Option<Duration>,
    /// What to multiply the length of a time slice by.
    pub jitter: f64,
}

/// One reading of all contexts.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tick {
    /// The time since the last tick had read its last context. Every live counter saw all of it.
    pub common_ns: u64,
    /// Whether the run ends with it.
    pub last: bool,
}

/// Whose traffic a context counts.
#[derive(Debug)]
pub(super) enum Devices {
    /// These devices', if any, and maybe everyone's.
    Named { devices: Vec<CountedDevice>, counts_whole: bool },
    /// Everyone's, and that of the devices which a search finds.
    Followed(Box<Follower>),
}

impl Devices {
    pub const NONE: Self = Self::Named { devices: Vec::new(), counts_whole: true };

    fn filters(&self) -> Filters<'_> {
        match *self {
            Self::Named { ref devices, counts_whole } => {
                Filters { counts_whole, devices, follows_devices: false, is_searching: false }
            }
            Self::Followed(ref follower) => follower.filters(),
        }
    }

    fn follower(&self) -> Option<&Follower> {
        if let Self::Followed(follower) = self { Some(follower) } else { None }
    }

    fn follower_mut(&mut self) -> Option<&mut Follower> {
        if let Self::Followed(follower) = self { Some(follower) } else { None }
    }
}

#[derive(Debug)]
pub(super) struct Context {
    /// The number of its demand.
    pub demand: usize,
    pub groups: Groups,
    devices: Devices,
    multiplexer: Multiplexer,
    /// When it last tried how many counters are free.
    fitted: Option<Instant>,
    /// Whether its counters have died, as they do when their CPU goes offline.
    pub dead: bool,
}

impl Context {
    pub fn new(demand: usize, groups: Groups, devices: Devices) -> Self {
        let multiplexer = Multiplexer::default();
        Self { demand, groups, devices, multiplexer, fitted: None, dead: false }
    }

    pub fn source(&self) -> &Source {
        &self.groups.source
    }

    /// Whether it counts anything.
    pub fn has_groups(&self) -> bool {
        !self.groups.list.is_empty()
    }

    /// The most descriptors that it can need.
    pub fn descriptors(&self, demand: &Demand) -> usize {
        let found = self.devices.follower().map_or(0, |it| it.tracker.most_at_once());
        let each: usize = demand.formulas.iter().map(|(_, events)| events.len() + 1).sum();
        (self.devices.filters().iter().count() + found) * (each + 1)
    }

    /// How many counters would count everything at once.
    pub fn wanted_counters(&self, demand: &Demand) -> usize {
        self.groups.layout(self.devices.filters()).wanted_counters(demand)
    }

    /// The same, or what a search has a use for.
    fn useful_counters(&self, demand: &Demand) -> usize {
        self.wanted_counters(demand).max(self.devices.follower().map_or(0, |_| LIKELY_CAPACITY))
    }

    /// Opens the best plan that there is room for now. The groups are left stopped.
    pub fn open(&mut self, shared: &mut Shared<'_>) -> Result<()> {
        let (pmu, best) = (shared.demand.pmu.clone(), shared.demand.best_capacity);
        self.groups.capacity = match best {
            // These never wait for a counter, and a task's are more robust alone than in a group.
            _ if pmu.is_software() && self.groups.is_task() => 1,
            Some(best) => best,
            None => self.useful_counters(shared.demand),
        };
        self.groups.open(self.devices.filters(), shared)?;
        // One CPU or thread stands for the others, until one of them is starved.
        if pmu.is_software() || !self.has_groups() || (best.is_some() && !pmu.is_uncore()) {
            return Ok(());
        }
        // The usual run needs no trial of the capacity: its own groups show that they fit.
        let useful = self.useful_counters(shared.demand);
        let is_usual = self.groups.list.len() <= 2
            && (useful..=self.groups.capacity).contains(&self.wanted_counters(shared.demand));
        if self.groups.driver.user_multiplexing && is_usual && self.groups.run_together() {
            shared.demand.best_capacity = best.max(Some(self.groups.capacity));
        } else {
            self.fit(shared)?;
        }

        // A small IOMMU is spared the search, so that even a single burst is counted exactly.
        let (groups, Some(follower)) = (&mut self.groups, self.devices.follower_mut()) else {
            return Ok(());
        };
        if follower.tracker.listed().len() <= groups.capacity {
            follower.tracker.follow_all(shared.kernel.now(), |devices| {
                let filters = Filters { devices, ..Devices::NONE.filters() };
                groups.layout(filters).wanted_counters(shared.demand) <= groups.capacity
            });
        }
        groups.open(follower.filters(), shared)
    }

    /// Tries how many counters are free, and opens the groups that fit them.
    fn fit(&mut self, shared: &mut Shared<'_>) -> Result<()> {
        self.groups.capacity =
            self.groups.free_counters(self.useful_counters(shared.demand), shared);
        self.fitted = Some(shared.kernel.now());
        shared.demand.best_capacity = shared.demand.best_capacity.max(Some(self.groups.capacity));
        self.groups.open(self.devices.filters(), shared)
    }

    /// Starts counting from now.
    pub fn start(&mut self, shared: &Shared<'_>) {
        let now = shared.kernel.now();
        let starts_at_exec = self.groups.attachment == Attachment::Command;
        self.groups.window_start = Some(now);
        self.groups.list.iter_mut().for_each(|group| group.begin(now, starts_at_exec));
        self.devices.follower_mut().into_iter().for_each(|follower| follower.tracker.start(now));
        self.multiplexer.restart(&mut self.groups, self.devices.follower_mut(), shared);
        let now = shared.kernel.now();
        self.groups.list.iter_mut().for_each(|group| group.move_window_start(now));
    }

    /// When it next has something to do in mid-interval.
    pub fn next_due(&self) -> Option<Instant> {
        self.multiplexer.slice_end().into_iter().chain(self.next_check()).min()
    }

    fn next_check(&self) -> Option<Instant> {
        self.devices.follower()?.tracker.next_check()
    }

    /// Does what is due at `due`.
    pub fn advance(&mut self, due: Instant, shared: &mut Shared<'_>) -> Result<()> {
        if self.multiplexer.slice_end().is_some_and(|end| end <= due) {
            self.multiplexer.end_slice(&mut self.groups, self.devices.follower_mut(), shared);
            if self.follow(Follower::end_slice, shared)? == Change::None {
                self.multiplexer.next_slice(&mut self.groups, self.devices.follower_mut(), shared);
            }
        }
        if self.next_check().is_some_and(|check| check <= due) {
            self.follow(Follower::check_now, shared)?;
        }
        Ok(())
    }

    /// Lets the follower take a step, and brings the groups in line with it.
    fn follow(
        &mut self,
        step: fn(&mut Follower, &mut Groups, &Shared<'_>) -> Change,
        shared: &mut Shared<'_>,
    ) -> Result<Change> {
        let Some(follower) = self.devices.follower_mut() else { return Ok(Change::None) };
        let change = step(follower, &mut self.groups, shared);
        if change != Change::None {
            self.groups.open(follower.filters(), shared)?;
            self.multiplexer.restart(&mut self.groups, Some(follower), shared);
        }
        if change == Change::SearchEnded {
            // The next check must compare counts of the same time.
            self.groups.refresh();
            self.groups.clear_recent();
        }
        Ok(change)
    }

    /// Whether it is known, without a read, that its plan is exact and has run all the time.
    pub fn is_undisturbed(&mut self) -> bool {
        self.devices.follower().is_none_or(|it| it.all_devices_counted(&self.groups))
            && self.groups.list.iter_mut().all(|it| !it.is_sliced() && it.is_undisturbed())
    }

    /// Ends the interval. Its groups then hold their readings, until [`Self::begin_interval`].
    pub fn end_interval(&mut self, tick: Tick, shared: &Shared<'_>) {
        self.groups.end_interval(!tick.last, shared);
        let Groups { source, list, .. } = &self.groups;
        let least_ns = match source.target {
            Target::Cgroup(_) => 0,
            // Its clock stops for good when its CPU goes offline. Two clocks may differ a little.
            Target::Cpu(_) => (tick.common_ns - tick.common_ns / 50).saturating_sub(2_000_000),
            _ => return,
        };
        self.dead |= list.iter().any(|it| it.interval().is_none_or(|it| it.enabled_ns < least_ns));
    }

    /// The readings of the interval that has just ended, one for each of its groups in the plan.
    pub fn readings(&self) -> impl Iterator<Item = Option<&Reading>> {
        static NOTHING: Reading = Reading { enabled_ns: 0, running_ns: 0, counts: Vec::new() };
        let groups = &self.groups.list;
        // A cgroup's clock may not start until its CPU switches cgroups. Without it, the shares of
        // groups that are multiplexed are not known.
        let is_timeless = |it: &Reading| it.enabled_ns == 0 && it.counts.iter().any(|it| *it > 0);
        let is_lost = self.dead
            || self.source().cgroup.is_some()
                && groups.len() > 1
                && groups.iter().filter_map(OpenGroup::interval).any(is_timeless);
        let counted = groups.iter().map(move |group| group.interval().filter(|_| !is_lost));
        counted.chain(self.quiet_devices().map(|_| Some(&NOTHING)))
    }

    /// Gets ready for the next interval, with other groups if the last one calls for them.
    ///
    /// One instance of each PMU, the `first`, also looks for counters that none has had so far.
    pub fn begin_interval(&mut self, first: bool, shared: &mut Shared<'_>) -> Result<()> {
        self.groups.list.iter_mut().for_each(OpenGroup::clear_interval);
        if !self.dead && self.should_refit(first, shared) {
            if self.groups.driver.stop_to_read {
                self.groups.list.iter_mut().for_each(OpenGroup::stop);
            }
            self.devices
                .follower_mut()
                .into_iter()
                .for_each(|it| it.end_search(shared.kernel.now()));
            self.fit(shared)?;
            // A CPU's new groups have no earlier part of the interval to account for.
            if !self.groups.driver.user_multiplexing {
                let now = shared.kernel.now();
                let new = self.groups.list.iter_mut().filter(|group| !group.is_running());
                new.for_each(|group| group.begin(now, false));
            }
            self.multiplexer.restart(&mut self.groups, self.devices.follower_mut(), shared);
        }
        self.follow(Follower::review, shared)?;
        self.groups.drop_retired();
        Ok(())
    }

    /// Whether the number of free counters may have changed.
    fn should_refit(&self, first: bool, shared: &Shared<'_>) -> bool {
        let (pmu, groups, filters) = (&shared.demand.pmu, &self.groups, self.devices.filters());
        // A task's groups cannot be opened anew on the children that have inherited them.
        if pmu.is_software() || groups.source.follows_tasks() || groups.list.is_empty() {
            return false;
        }
        let contention = groups.contention();
        let starved = contention == Contention::Starved;
        if starved && groups.capacity > 0 && pmu.is_uncore() {
            return true;
        }
        let best = shared.demand.best_capacity.unwrap_or(usize::MAX);
        // A trial stops the dedicated counters, and ends a search.
        let looks_further = first && pmu.is_uncore() && !filters.follows_devices;
        let limit = if looks_further { best.max(LIKELY_CAPACITY) } else { best };
        let short = !filters.is_searching
            && groups.capacity < self.useful_counters(shared.demand).min(limit);
        // Where the kernel multiplexes our own groups, waiting is no news.
        let crowded = (groups.driver.user_multiplexing || groups.list.len() == 1)
            && contention != Contention::None;
        (starved || short || crowded)
            && self.fitted.is_none_or(|fitted| shared.kernel.now() - fitted >= REFIT_PERIOD)
    }

    /// Adds its groups, in the order in which it reads them, and the events that it cannot count.
    pub fn enter_in(&self, plan: &mut Plan, demand: &Demand) {
        let name = |event: &usize| demand.events[*event].name.clone();
        let source = |device| Source { device, ..self.source().clone() };
        let search = self.devices.follower().map(|follower| follower.tracker.filter_trust());
        plan.groups.extend(self.groups.list.iter().map(|group| Group {
            user_only: self.groups.user_only,
            retired: group.schedule == Schedule::Retired,
            search: search.filter(|_| group.device.is_none()),
            ..Group::new(source(group.device), group.events.iter().map(name).collect())
        }));
        plan.groups.extend(self.quiet_devices().map(|it| Group::new(source(Some(it)), Vec::new())));
        let filters = self.devices.filters();
        for filter in filters.iter() {
            let refused = self.groups.refused.iter().map(|(event, error)| (event, error.clone()));
            let unattributable = demand.unattributable.iter().filter(|_| !filters.counts_whole);
            let unattributable = unattributable.map(|event| (event, OpenError::unattributable()));
            plan.uncounted.extend(refused.chain(unattributable).map(|(event, open_error)| {
                UncountedEvent { event: name(event), source: Some(source(filter)), open_error }
            }));
        }
    }

    /// The devices that are in the plan without being counted.
    fn quiet_devices(&self) -> impl Iterator<Item = PciAddress> {
        let follower =
            self.devices.follower().filter(|it| it.tracker.is_small() && self.has_groups());
        let listed = follower.into_iter().flat_map(|it| it.tracker.listed().iter().copied());
        listed.filter(|it| self.groups.list.iter().all(|group| group.device != Some(*it)))
    }

    /// The metrics whose events had to be split over groups.
    pub fn split_metrics<'d>(&self, demand: &'d Demand) -> impl Iterator<Item = &'d str> {
        let groups = &self.groups;
        let has_slices = groups.list.iter().any(OpenGroup::is_sliced);
        let room = if has_slices { groups.shared_counters() } else { groups.capacity };
        let is_split = move |events: &Events| {
            let counted = !events.iter().any(|event| groups.refused.contains_key(event));
            counted && !demand.pmu.is_software() && events.len() > room.max(1)
        };
        let split = demand.formulas.iter().filter(move |(_, events)| is_split(events));
        split.filter_map(|(metric, _)| metric.as_deref())
    }
}
