//! Counts events: plans groups, opens them, and reads them into samples.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics_dsl::Definitions;

mod cgroups;
mod context;
mod demand;
mod describe;
mod follower;
mod group;
mod groups;
mod hotplug;
pub mod kernel;
mod layout;
mod multiplexer;
mod pack;
mod request;
mod search;
mod targets;
mod tasks;
mod tracker;

use crate::event::Resolver;
use crate::host::cgroups::{CgroupQuery, FoundCgroup};
use crate::host::{HostWatch, topology};
use crate::probe::Probes;
use context::{Context, Shared, Tick};
use demand::Demand;
use hotplug::OnlineWatch;
use kernel::Kernel;
use model::host::{Cpu, Host, location_of};
use model::refill::Refill;
use model::sample::{Plan, Sample, Target, UncountedEvent};
use model::select::Selection;
use model::{Error, Result};
use multiplexer::Jitter;
pub use request::{Request, Subject, Traffic};
use sys::process;
use sys::sysfs::Sysfs;
use tasks::Tasks;

/// Open counters.
///
/// Call [`start`](Self::start), then [`rotate_groups`](Self::rotate_groups) whenever
/// [`next_slice`](Self::next_slice) comes, and [`sample`](Self::sample) at the end of each interval.
/// A [`Scheduler`](crate::scheduler::Scheduler) does all that.
#[derive(Debug)]
pub struct Session {
    kernel: Box<dyn Kernel>,
    sysfs: Sysfs,
    request: Request,
    cpus: Vec<Cpu>,
    online: Option<OnlineWatch>,
    cgroups: Vec<FoundCgroup>,
    cgroups_listed: Instant,
    demands: Vec<Demand>,
    /// The events that the host does not know.
    unknown: Vec<UncountedEvent>,
    contexts: Vec<Context>,
    tasks: Tasks,
    /// Their groups follow those of the contexts.
    probes: Probes,
    /// Keeps the host's description fresh, where the probes or the caller need that.
    watch: Option<(HostWatch, Host)>,
    has_new_host: bool,
    plan: Arc<Plan>,
    sample: Sample,
    started: Instant,
    last_read: Instant,
    jitter: Jitter,
    /// What went wrong between two samples.
    failure: Option<Error>,
}

impl Session {
    /// Opens the counters that `selection` needs, stopped. An event that cannot be counted is no
    /// error: the [plan](Self::plan) lists it as uncounted.
    pub fn open(
        sysfs: &Sysfs,
        host: &Host,
        catalogue: &Definitions,
        selection: &Selection,
        request: Request,
    ) -> Result<Self> {
        let resolver = Resolver::new(sysfs.clone(), catalogue, host.cpu.model_in(catalogue));
        Self::open_resolved(resolver, host, selection, request)
    }

    /// As [`Self::open`], with a resolver that has read some of sysfs already.
    pub fn open_resolved(
        resolver: Resolver<'_>,
        host: &Host,
        selection: &Selection,
        request: Request,
    ) -> Result<Self> {
        Self::open_with(Box::new(kernel::Linux), resolver, host, selection, request)
    }

    pub fn open_with(
        kernel: Box<dyn Kernel>,
        mut resolver: Resolver<'_>,
        host: &Host,
        selection: &Selection,
        mut request: Request,
    ) -> Result<Self> {
        let (mut demands, unknown) = Demand::of(selection, &mut resolver);
        for demand in &mut demands {
            demand.is_for_alerts = matches!(request.traffic, Traffic::WholeAnd(_));
            demand.is_for_diagnosis = selection.has_queries();
            if request.traffic.has_devices() {
                demand.filter = resolver.device_filter(&demand.pmu.name)?;
            }
            if request.traffic.most_followed() > 0 && demand.filter.is_some() {
                demand.add_total(&mut resolver);
            }
        }
        let sysfs = resolver.sysfs().clone();
        let events = selection.events().collect();
        let needs_devices = Probes::need_devices(&events);
        let watch = request.watch.take().or_else(|| needs_devices.then(|| HostWatch::late(&sysfs)));
        // `crate::host::outline` reads neither devices nor settings, so no settings means no devices yet.
        let discover =
            || host.settings.is_empty().then(|| crate::host::discover(&sysfs).ok()).flatten();
        let watch = watch.map(|watch| (watch, discover().unwrap_or_else(|| host.clone())));
        let in_full = watch.as_ref().map_or(host, |(_, host)| host);
        let probes =
            Probes::open(&mut resolver, in_full, &events, |it| request.traffic.is_apart(it));
        let now = kernel.now();
        let mut session = Self {
            kernel,
            sysfs,
            cgroups: request.cgroups.as_ref().map_or(Ok(Vec::new()), CgroupQuery::find)?,
            cgroups_listed: now,
            request,
            cpus: host.cpus.clone(),
            online: None,
            demands,
            unknown,
            contexts: Vec::new(),
            tasks: Tasks::default(),
            probes,
            watch,
            has_new_host: false,
            plan: Arc::default(),
            sample: Sample::default(),
            started: now,
            last_read: now,
            jitter: Jitter::new(),
            failure: None,
        };
        let mut contexts = session.uncore_contexts(host, &mut resolver);
        contexts.extend(session.core_contexts());
        if contexts.iter().any(|context| context.source().target.cpu().is_some()) {
            session.online = OnlineWatch::new(&session.sysfs);
        }
        session.add(contexts)?;
        session.tasks =
            Tasks::open(&session.request.subject, session.request.per_thread, &*session.kernel);
        session.publish_plan();
        Ok(session)
    }

    /// What the next sample will hold.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// Starts counting, and gives the instant that the samples' times count from.
    pub fn start(&mut self) -> Instant {
        self.probes.start();
        self.tasks.start();
        self.started = self.now();
        self.each_context(0, |context, shared| context.start(shared));
        self.last_read = self.now();
        self.started
    }

    /// When the groups that share an IOMMU's counters should next change places, or a search for
    /// its devices should go on.
    pub fn next_slice(&self) -> Option<Instant> {
        self.contexts.iter().filter_map(Context::next_due).min()
    }

    /// Does what [`Self::next_slice`] is for, on each IOMMU for which it is due.
    pub fn rotate_groups(&mut self) {
        let Some(due) = self.next_slice().map(|due| due.max(self.now())) else { return };
        // Slices of one length end together, so that they share a wake-up.
        let due = due + Duration::from_micros(500);
        let mut failure = None;
        self.each_context(0, |context, shared| {
            failure = context.advance(due, shared).err().or(failure.take());
        });
        self.failure = self.failure.take().or(failure);
    }

    pub fn now(&self) -> Instant {
        self.kernel.now()
    }

    pub fn period(&self) -> Option<Duration> {
        self.request.period
    }

    /// Whether a sample now would change nothing in the totals but to lose the events that fall
    /// into the moment for which it stops each IOMMU.
    pub fn is_undisturbed(&mut self) -> bool {
        self.contexts.iter_mut().all(Context::is_undisturbed)
    }

    /// Ends an interval, and begins the next.
    pub fn sample(&mut self) -> Result<&Sample> {
        self.read(false)
    }

    /// Ends the last interval.
    pub fn finish(&mut self) -> Result<&Sample> {
        self.read(true)
    }

    /// Whether a part of the command has run without its counters.
    pub fn has_lost_child(&self) -> bool {
        self.tasks.has_lost_child
    }

    /// The last sample.
    pub fn last_sample(&self) -> &Sample {
        &self.sample
    }

    /// The host, if it was seen to have changed at the end of the last sample.
    pub fn new_host(&self) -> Option<&Host> {
        self.watch.as_ref().filter(|_| self.has_new_host).map(|(_, host)| host)
    }

    fn read(&mut self, last: bool) -> Result<&Sample> {
        self.failure.take().map_or(Ok(()), Err)?;
        let now = self.now();
        let tick = Tick { common_ns: (now - self.last_read).as_nanos() as u64, last };
        self.each_context(0, |context, shared| context.end_interval(tick, shared));
        self.publish_changes();

        let sample = &mut self.sample;
        (sample.start_ns, sample.end_ns) = (sample.end_ns, (now - self.started).as_nanos() as u64);
        sample.plan = self.plan.clone();
        let mut readings = Refill::new(&mut sample.readings);
        self.contexts.iter().flat_map(Context::readings).for_each(|it| readings.copy(it));
        let mut is_plan_stale = self.probes.read(sample.end_ns - sample.start_ns, &mut readings);
        drop(readings);
        sample.logged = self.probes.take_logged();
        if self.tasks.check(sample) {
            let mut plan = Plan::clone(&sample.plan);
            self.tasks.mark(&mut plan);
            (sample.plan, is_plan_stale) = (Arc::new(plan), true);
        }
        if let Some((watch, host)) = &mut self.watch {
            self.has_new_host = watch.follow(host);
            is_plan_stale |= self.has_new_host && self.probes.describe(host);
        }

        let (mut outcome, mut previous_demand) = (Ok(()), None);
        self.each_context(0, |context, shared| {
            let first = previous_demand.replace(context.demand) != Some(context.demand);
            if !last && outcome.is_ok() {
                outcome = context.begin_interval(first, shared);
            }
        });
        outcome?;
        if !last {
            self.follow_cgroups()?;
        }
        let replugged = self.online.as_mut().is_some_and(OnlineWatch::has_changed);
        if replugged || self.contexts.iter().any(|context| context.dead) {
            self.follow_cpus()?;
            self.publish_plan();
        } else if is_plan_stale {
            self.publish_plan();
        }
        self.publish_changes();
        self.last_read = self.now();
        Ok(&self.sample)
    }

    /// Works on each context from the one at `first` on.
    fn each_context(&mut self, first: usize, mut work: impl FnMut(&mut Context, &mut Shared<'_>)) {
        let (kernel, sysfs, period) = (&*self.kernel, &self.sysfs, self.request.period);
        let jitter = self.jitter.next();
        for context in &mut self.contexts[first..] {
            let demand = &mut self.demands[context.demand];
            work(context, &mut Shared { kernel, sysfs, demand, period, jitter });
        }
    }

    /// Drops the contexts of CPUs that went offline, and opens contexts on those that came online.
    fn follow_cpus(&mut self) -> Result<()> {
        let before = std::mem::replace(&mut self.cpus, topology::cpus(&self.sysfs)?);
        let cpus = &self.cpus;
        self.contexts.retain(|context| match context.source().target {
            Target::Cpu(cpu) | Target::Cgroup(cpu) => {
                !context.dead && location_of(cpus, cpu).is_some()
            }
            _ => true,
        });
        let open: HashSet<_> =
            self.contexts.iter().map(|context| context.source().clone()).collect();
        let mut contexts = self.core_contexts();
        contexts.retain(|context| {
            context.source().target.cpu().is_some() && !open.contains(context.source())
        });

        // A CPU that has come online worked uncounted, so no sum over CPUs is whole.
        let is_new = |context: &Context| {
            context.source().target.cpu().is_some_and(|cpu| location_of(&before, cpu).is_none())
        };
        if contexts.iter().any(is_new) {
            let groups = self.sample.plan.groups.iter().zip(&mut self.sample.readings);
            let on_cpus = groups.filter(|(group, _)| group.source.target.cpu().is_some());
            on_cpus.for_each(|(_, reading)| *reading = None);
        }
        let first_new = self.contexts.len();
        self.add(contexts)?;
        self.each_context(first_new, |context, shared| context.start(shared));
        let (old, new) = self.contexts.split_at_mut(first_new);
        for context in new {
            // A CPU that is still coming up refuses what the others count: try it at the next tick.
            context.dead = !context.has_groups()
                && old.iter().any(|peer| peer.demand == context.demand && peer.has_groups());
        }
        Ok(())
    }

    fn add(&mut self, contexts: Vec<Context>) -> Result<()> {
        let all = self.contexts.iter().chain(&contexts);
        let most: usize =
            all.map(|context| context.descriptors(&self.demands[context.demand])).sum();
        let all_tasks = if self.request.per_thread { contexts.len() } else { 0 };
        // Fewer may do, and an open that finds none left says so. The rest are for files and peers.
        let _ = process::allow_descriptors((most + all_tasks) as u64 + 512);
        let (first, mut outcome) = (self.contexts.len(), Ok(()));
        self.contexts.extend(contexts);
        self.each_context(first, |context, shared| {
            if outcome.is_ok() {
                outcome = context.open(shared);
            }
        });
        outcome
    }

    fn publish_changes(&mut self) {
        if self.contexts.iter().any(|context| context.groups.has_changed) {
            self.publish_plan();
        }
    }

    fn publish_plan(&mut self) {
        let mut plan = Plan { groups: Vec::new(), uncounted: self.unknown.clone() };
        for context in &mut self.contexts {
            context.groups.has_changed = false;
            context.enter_in(&mut plan, &self.demands[context.demand]);
        }
        // An event that every CPU refuses is listed once, not hundreds of times.
        let counted: HashSet<&String> =
            plan.groups.iter().flat_map(|group| &group.events).collect();
        let mut seen = HashSet::new();
        plan.uncounted.retain_mut(|it| {
            let on_cpu = it.source.as_ref().is_some_and(|s| !matches!(s.target, Target::Uncore(_)));
            if on_cpu && !counted.contains(&it.event) {
                it.source = None;
                return seen.insert(it.event.clone());
            }
            true
        });
        self.tasks.mark(&mut plan);
        self.probes.enter_in(&mut plan);
        self.plan = Arc::new(plan);
    }
}
