//! Refuses a replay that would run out of memory, before it does.
//!
//! An evaluator's memory grows with its terms: one for each event of each formula, on each source
//! that may count it and in each scope.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use rustix::process::{Resource, getrlimit};

use metrics_dsl::EventId;
use model::driver::pmu_family;
use model::sample::Plan;
use model::scope::AggrMode;
use model::select::Selection;
use model::{Error, Result};

/// What a term takes at worst, with its share of the rows and of the output.
const TERM_BYTES: u64 = 400;

/// The program, the reader's buffers and the plots.
const RESERVED_BYTES: u64 = 64 << 20;

/// A source takes as much as this many terms in a plan, and again in each evaluator.
const SOURCE_TERMS: usize = 2;

#[derive(Debug, Default)]
pub(super) struct Budget {
    memory_bytes: u64,
    /// How many replays are in memory at once.
    pub shared_by: usize,
    /// One for each evaluator.
    aggr_modes: Vec<AggrMode>,
    /// In how many formulas each event is.
    uses: HashMap<EventId, usize>,
    families: HashMap<String, Family>,
    /// Hashes of the sources, and of each evaluator's scopes.
    sources: HashSet<u64>,
    scopes: HashSet<u64>,
    hasher: RandomState,
}

/// The instances of a PMU. Each has a term for every event that any of them counts.
#[derive(Debug, Default)]
struct Family {
    sources: usize,
    events: HashSet<String>,
    uses: usize,
}

impl Budget {
    pub fn new() -> Self {
        Self { memory_bytes: usable_memory(), shared_by: 1, ..Self::default() }
    }

    /// Starts anew, for an evaluator in each of `aggr_modes`, of any of `selections`.
    pub fn plan_for(&mut self, selections: &[&Selection], aggr_modes: &[AggrMode]) {
        *self = Self { shared_by: self.shared_by, aggr_modes: aggr_modes.to_vec(), ..Self::new() };
        let metrics = selections.iter().flat_map(|selection| selection.metrics());
        let distinct: HashMap<_, _> = metrics.map(|metric| (&metric.name, metric)).collect();
        let formulas = distinct.values().flat_map(|it| it.threshold.iter().chain([&it.formula]));
        for event in formulas.flat_map(|formula| formula.events()) {
            *self.uses.entry(EventId::new(event)).or_default() += 1;
        }
    }

    /// Counts what `plan` adds to those before it in the replay of this `name`.
    pub fn admit(&mut self, plan: &Plan, name: &str) -> Result<()> {
        let counted = plan.groups.iter().map(|group| (&group.source, &group.events[..]));
        let uncounted = (plan.uncounted.iter())
            .filter_map(|it| Some((it.source.as_ref()?, std::slice::from_ref(&it.event))));
        let mut counts = 0;
        for (source, events) in counted.chain(uncounted) {
            let family = self.families.entry(pmu_family(&source.pmu).to_owned()).or_default();
            counts += events.len();
            for event in events {
                if !family.events.contains(event) {
                    family.uses += self.uses.get(&EventId::new(event)).unwrap_or(&0);
                    family.events.insert(event.clone());
                }
            }
            if self.sources.insert(self.hasher.hash_one(source)) {
                family.sources += 1;
                let scopes = self.aggr_modes.iter().map(|it| it.scope_of(source)).enumerate();
                self.scopes.extend(scopes.map(|scope| self.hasher.hash_one(scope)));
            }
        }

        // An event may be in any number of a source's groups.
        let repeats = counts * self.uses.values().max().unwrap_or(&0) / 16;
        let each = self.families.values().map(|it| it.sources * (SOURCE_TERMS + it.uses));
        let terms = (each.sum::<usize>() + repeats) * self.aggr_modes.len()
            + self.scopes.len() * self.uses.values().sum::<usize>()
            + (self.sources.len() * SOURCE_TERMS).max(counts);
        let room = self.memory_bytes.saturating_sub(RESERVED_BYTES).max(self.memory_bytes / 8);
        let most = room / TERM_BYTES / self.shared_by as u64;
        if terms as u64 <= most {
            return Ok(());
        }
        Err(Error::new(format!(
            "{name} is too large: its {} sources make {terms} terms, and {} MiB of memory hold {most}",
            self.sources.len(),
            self.memory_bytes >> 20
        ))
        .with_help("name fewer metrics with -M, take a wider scope, or allow more memory"))
    }
}

/// The least of the host's memory, this process's limits and those of its cgroups.
fn usable_memory() -> u64 {
    let host = rustix::system::sysinfo();
    let limits = [Resource::As, Resource::Data].into_iter().filter_map(|it| getrlimit(it).current);
    let cgroups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = cgroups.lines().filter_map(|line| line.strip_prefix("0::/")).map(Path::new);
    let of_cgroup = |cgroup: &Path| {
        let limit = Path::new("/sys/fs/cgroup").join(cgroup).join("memory.max");
        std::fs::read_to_string(limit).ok()?.trim().parse().ok()
    };
    let limits = limits.chain(own.flat_map(Path::ancestors).filter_map(of_cgroup));
    limits.fold((host.totalram as u64).saturating_mul(host.mem_unit.into()), u64::min)
}
