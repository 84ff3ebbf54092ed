//! Counts events: plans groups, opens them, and reads them into samples.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use metrics_dsl::Catalogue;

mod bank;
mod demand;
mod describe;
mod hotplug;
mod kernel;
mod pack;
mod targets;
#[cfg(test)]
mod tests;

use crate::Result;
use crate::collect::event::Resolver;
use crate::collect::host::{Sysfs, topology};
use crate::collect::process;
use crate::model::host::{Cpu, CpuList, Host, PciAddress, location_of};
use crate::model::sample::{Gap, Plan, Sample, Target};
use crate::model::select::Selection;
use bank::{Bank, Tick, Tools};
use demand::Demand;
use hotplug::OnlineWatch;
use kernel::Kernel;

/// How long a turn lasts. It is prime, so as not to keep step with periodic traffic.
const LONGEST_TURN: Duration = Duration::from_millis(23);
const SHORTEST_TURN: Duration = Duration::from_millis(1);

/// Whose activity core, software and tracepoint events count. Uncore events are always the host's.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// Every online CPU.
    #[default]
    System,
    /// These CPUs.
    Cpus(CpuList),
    /// The programs that the opening thread starts from now on.
    Command,
    /// These threads, and the threads and processes that they start.
    Threads(Vec<u32>),
}

/// Whose traffic the IOMMUs count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Traffic {
    /// Everyone's together.
    #[default]
    Whole,
    /// That of each of these devices, and no other.
    Only(Vec<PciAddress>),
    /// Everyone's together, and that of each of these devices.
    WholeAnd(Vec<PciAddress>),
}

/// What a session counts, and how it will be read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    /// See [`Subject`].
    pub subject: Subject,
    /// See [`Traffic`].
    pub traffic: Traffic,
    /// The time from one sample to the next, in which every group should get a turn. With `None`,
    /// samples are taken only when [`Session::is_undisturbed`] denies.
    pub period: Option<Duration>,
}

/// Open counters.
///
/// Call [`start`](Self::start), then [`take_turn`](Self::take_turn) whenever
/// [`next_turn`](Self::next_turn) comes, and [`sample`](Self::sample) at the end of each interval.
/// [`Live`](crate::collect::live::Live) does all that.
#[derive(Debug)]
pub struct Session {
    kernel: Box<dyn Kernel>,
    sysfs: Sysfs,
    request: Request,
    cpus: Vec<Cpu>,
    online: Option<OnlineWatch>,
    demands: Vec<Demand>,
    /// The events that the host does not know.
    unknown: Vec<Gap>,
    banks: Vec<Bank>,
    plan: Arc<Plan>,
    sample: Sample,
    started: Instant,
    last_read: Instant,
    last_turn: Instant,
}

impl Session {
    /// Opens the counters that `selection` needs, stopped. An event that cannot be counted is no
    /// error: it is a gap in the [plan](Self::plan).
    pub fn open(
        sysfs: &Sysfs,
        host: &Host,
        catalogue: &Catalogue,
        selection: &Selection,
        request: Request,
    ) -> Result<Self> {
        let resolver = Resolver::new(sysfs.clone(), catalogue, host.cpu.zen(catalogue));
        Self::open_resolved(resolver, host, selection, request)
    }

    /// As [`Self::open`], with a resolver that has read some of sysfs already.
    pub(crate) fn open_resolved(
        resolver: Resolver<'_>,
        host: &Host,
        selection: &Selection,
        request: Request,
    ) -> Result<Self> {
        Self::open_with(Box::new(kernel::Linux), resolver, host, selection, request)
    }

    fn open_with(
        kernel: Box<dyn Kernel>,
        mut resolver: Resolver<'_>,
        host: &Host,
        selection: &Selection,
        request: Request,
    ) -> Result<Self> {
        let (demands, unknown) = Demand::of(selection.metrics(), &mut resolver);
        let now = Instant::now();
        let mut session = Self {
            kernel,
            sysfs: resolver.sysfs().clone(),
            request,
            cpus: host.cpus.clone(),
            online: None,
            demands,
            unknown,
            banks: Vec::new(),
            plan: Arc::default(),
            sample: Sample::default(),
            started: now,
            last_read: now,
            last_turn: now,
        };
        let mut banks = session.uncore_banks(host, &mut resolver)?;
        banks.extend(session.core_banks());
        if banks.iter().any(|bank| matches!(bank.source.target, Target::Cpu(_))) {
            session.online = OnlineWatch::new(&session.sysfs);
        }
        session.add(banks)?;
        session.publish_plan();
        Ok(session)
    }

    /// What the next sample will hold.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// Starts counting, and gives the instant that the samples' times count from.
    pub fn start(&mut self) -> Instant {
        self.started = Instant::now();
        self.banks.iter_mut().for_each(Bank::start);
        self.last_read = Instant::now();
        self.last_turn = self.last_read;
        self.started
    }

    /// When the groups that share an IOMMU's counters should next change places.
    pub fn next_turn(&self) -> Option<Instant> {
        let turns = self.banks.iter().map(Bank::turns).max().filter(|turns| *turns > 1)? as u32;
        let twice_a_period = self.request.period.unwrap_or(Duration::from_secs(1)) / (2 * turns);
        // Short at first, so that a short run sees every group too.
        let so_far = self.last_turn.duration_since(self.started) / (4 * turns);
        Some(self.last_turn + twice_a_period.min(so_far).clamp(SHORTEST_TURN, LONGEST_TURN))
    }

    /// Gives each IOMMU's counters to the groups of its next turn.
    pub fn take_turn(&mut self) {
        self.banks.iter_mut().for_each(Bank::take_turn);
        self.last_turn = Instant::now();
    }

    /// Whether a sample now would change nothing in the totals but to lose the events that fall
    /// into the moment for which it stops each IOMMU.
    pub fn is_undisturbed(&mut self) -> bool {
        self.banks.iter_mut().all(Bank::is_undisturbed)
    }

    /// Ends an interval, and begins the next.
    pub fn sample(&mut self) -> Result<&Sample> {
        self.read(false)
    }

    /// Ends the last interval.
    pub fn finish(&mut self) -> Result<&Sample> {
        self.read(true)
    }

    /// The last sample.
    pub fn last_sample(&self) -> &Sample {
        &self.sample
    }

    fn read(&mut self, last: bool) -> Result<&Sample> {
        let now = Instant::now();
        let sample = &mut self.sample;
        sample.start_ns = sample.end_ns;
        sample.end_ns = now.duration_since(self.started).as_nanos() as u64;
        sample.plan = self.plan.clone();
        sample.readings.resize(self.plan.groups.len(), None);
        let wall_ns = sample.end_ns - sample.start_ns;
        let common_ns = now.duration_since(self.last_read).as_nanos() as u64;
        let tick = Tick { now, wall_ns, common_ns, last };

        let (mut changed, mut next, mut previous_demand) = (false, 0, None);
        for bank in &mut self.banks {
            let readings = &mut sample.readings[next..next + bank.group_count()];
            next += readings.len();
            let mut tools = Tools {
                kernel: &*self.kernel,
                sysfs: &self.sysfs,
                demand: &mut self.demands[bank.demand],
                witness: self.request.period.is_none(),
            };
            let scouts = previous_demand.replace(bank.demand) != Some(bank.demand);
            changed |= bank.read(readings, tick, scouts, &mut tools)?;
        }
        let replugged = self.online.as_mut().is_some_and(OnlineWatch::has_changed);
        if replugged || self.banks.iter().any(|bank| bank.dead) {
            self.follow_cpus()?;
            changed = true;
        }
        if changed {
            self.publish_plan();
        }
        self.last_read = Instant::now();
        Ok(&self.sample)
    }

    /// Drops the banks of CPUs that went offline, and opens banks on those that came online.
    fn follow_cpus(&mut self) -> Result<()> {
        let before = std::mem::replace(&mut self.cpus, topology::cpus(&self.sysfs)?);
        let cpus = &self.cpus;
        self.banks.retain(|bank| match bank.source.target {
            Target::Cpu(cpu) => !bank.dead && location_of(cpus, cpu).is_some(),
            _ => true,
        });
        let open: HashSet<_> = self.banks.iter().map(|bank| bank.source.clone()).collect();
        let mut banks = self.core_banks();
        banks.retain(|bank| {
            matches!(bank.source.target, Target::Cpu(_)) && !open.contains(&bank.source)
        });

        // A CPU that has come online worked uncounted, so no sum over CPUs is whole.
        let is_new = |bank: &Bank| {
            matches!(bank.source.target,
            Target::Cpu(cpu) if location_of(&before, cpu).is_none())
        };
        if banks.iter().any(is_new) {
            let groups = self.sample.plan.groups.iter().zip(&mut self.sample.readings);
            let on_cpus = groups.filter(|(group, _)| matches!(group.source.target, Target::Cpu(_)));
            on_cpus.for_each(|(_, reading)| *reading = None);
        }
        let first_new = self.banks.len();
        self.add(banks)?;
        let (old, new) = self.banks.split_at_mut(first_new);
        for bank in new {
            bank.start();
            // A CPU that is still coming up refuses what the others count: try it at the next tick.
            bank.dead = bank.group_count() == 0
                && old.iter().any(|peer| peer.demand == bank.demand && peer.group_count() > 0);
        }
        Ok(())
    }

    fn add(&mut self, banks: Vec<Bank>) -> Result<()> {
        let all = self.banks.iter().chain(&banks);
        let most: usize = all.map(|bank| bank.descriptors(&self.demands[bank.demand])).sum();
        // Fewer may do, and an open that finds none left says so. The rest are for files and peers.
        let _ = process::allow_descriptors(most as u64 + 512);
        for mut bank in banks {
            bank.open(&mut Tools {
                kernel: &*self.kernel,
                sysfs: &self.sysfs,
                demand: &mut self.demands[bank.demand],
                witness: self.request.period.is_none(),
            })?;
            self.banks.push(bank);
        }
        Ok(())
    }

    fn publish_plan(&mut self) {
        let mut plan = Plan { groups: Vec::new(), gaps: self.unknown.clone() };
        for bank in &self.banks {
            bank.enter_in(&mut plan, &self.demands[bank.demand]);
        }
        // An event that every CPU refuses is one gap, not hundreds.
        let counted: HashSet<&String> =
            plan.groups.iter().flat_map(|group| &group.events).collect();
        let mut seen = HashSet::new();
        plan.gaps.retain_mut(|gap| {
            let on_cpu =
                gap.source.as_ref().is_some_and(|s| !matches!(s.target, Target::Uncore(_)));
            if on_cpu && !counted.contains(&gap.event) {
                gap.source = None;
                return seen.insert(gap.event.clone());
            }
            true
        });
        self.plan = Arc::new(plan);
    }
}
