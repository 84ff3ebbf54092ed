//! Adds up the CPUs of each socket and node, which would else be nearly all of a recording.

use std::collections::HashMap;
use std::sync::Arc;

use model::refill::Refill;
use model::sample::{Group, Plan, Reading, Sample, Source, Target, UncountedEvent};

/// A sum has one enabled time, and its CPUs each have their own. Where that would put a rate off
/// by more than this, as when the reader is held up between two CPUs, they are kept apart.
const RATE_TOLERANCE: f64 = 0.01;

/// Folds each sample of a run.
#[derive(Debug, Default)]
pub(super) struct Folding {
    plan: Option<Arc<Plan>>,
    /// The groups and uncounted events that are not of a CPU.
    others: Members,
    sets: Vec<CpuSet>,
    folded: Sample,
}

/// Positions in a plan's groups and uncounted events.
#[derive(Debug, Default)]
struct Members {
    groups: Vec<usize>,
    uncounted: Vec<usize>,
}

/// CPUs in one place that count the same groups, and lack the same events.
#[derive(Debug)]
struct CpuSet {
    /// What each of them counts, with the target of their sum.
    plan: Plan,
    cpus: Vec<Members>,
    sums: Vec<Option<Reading>>,
    is_apart: bool,
}

impl Folding {
    pub fn fold(&mut self, sample: &Sample) -> &Sample {
        let mut has_changed = !self.plan.as_ref().is_some_and(|it| Arc::ptr_eq(it, &sample.plan));
        if has_changed {
            self.follow(&sample.plan);
        }
        let reading = |group: &usize| sample.reading(*group);
        let mut readings = Refill::new(&mut self.folded.readings);
        self.others.groups.iter().for_each(|group| readings.copy(reading(group)));
        for set in &mut self.sets {
            let was_apart = set.is_apart;
            set.add_up(sample);
            has_changed |= set.is_apart != was_apart;
            if set.is_apart {
                set.cpus
                    .iter()
                    .flat_map(|cpu| &cpu.groups)
                    .for_each(|it| readings.copy(reading(it)));
            } else {
                set.sums.iter().for_each(|sum| readings.copy(sum.as_ref()));
            }
        }
        drop(readings);
        if has_changed {
            self.folded.plan = Arc::new(self.folded_plan(&sample.plan));
        }
        (self.folded.start_ns, self.folded.end_ns) = (sample.start_ns, sample.end_ns);
        self.folded.logged.clone_from(&sample.logged);
        &self.folded
    }

    fn follow(&mut self, plan: &Arc<Plan>) {
        // The first entry is for all that is not a CPU.
        let mut members = vec![Members::default()];
        let mut numbers: HashMap<&Source, usize> = HashMap::new();
        let groups = plan.groups.iter().enumerate().map(|(at, it)| (at, true, Some(&it.source)));
        let uncounted =
            plan.uncounted.iter().enumerate().map(|(at, it)| (at, false, it.source.as_ref()));
        for (at, is_group, source) in groups.chain(uncounted) {
            let cpu = source.filter(|source| matches!(source.target, Target::Cpu(_)));
            let number = cpu.map_or(0, |cpu| *numbers.entry(cpu).or_insert(members.len()));
            members.resize_with(members.len().max(number + 1), Members::default);
            let Members { groups, uncounted } = &mut members[number];
            if is_group { groups } else { uncounted }.push(at);
        }

        let mut members = members.into_iter();
        (self.others, self.sets) = (members.next().unwrap_or_default(), Vec::new());
        let mut places: HashMap<Option<Source>, Vec<usize>> = HashMap::new();
        for cpu in members {
            let mut own = Plan::default();
            cpu.copy(plan, &mut own);
            retarget(&mut own, 0);
            let sets = places.entry(own.sources().next().cloned()).or_default();
            let same = (0..).zip(&*sets).find(|(number, set)| {
                retarget(&mut own, *number);
                self.sets[**set].plan == own
            });
            if let Some((_, set)) = same {
                self.sets[*set].cpus.push(cpu);
            } else {
                retarget(&mut own, sets.len() as u32);
                sets.push(self.sets.len());
                let sums = Vec::new();
                self.sets.push(CpuSet { plan: own, cpus: vec![cpu], sums, is_apart: false });
            }
        }
        self.plan = Some(plan.clone());
    }

    fn folded_plan(&self, plan: &Plan) -> Plan {
        let mut folded = Plan::default();
        self.others.copy(plan, &mut folded);
        for set in &self.sets {
            if set.is_apart {
                set.cpus.iter().for_each(|cpu| cpu.copy(plan, &mut folded));
            } else {
                let scaled = |group: &Group| Group { scaled: true, ..group.clone() };
                folded.groups.extend(set.plan.groups.iter().map(scaled));
                folded.uncounted.extend_from_slice(&set.plan.uncounted);
            }
        }
        folded
    }
}

impl Members {
    fn copy(&self, from: &Plan, to: &mut Plan) {
        to.groups.extend(self.groups.iter().map(|at| from.groups[*at].clone()));
        to.uncounted.extend(self.uncounted.iter().map(|at| from.uncounted[*at].clone()));
    }
}

fn retarget(Plan { groups, uncounted }: &mut Plan, number: u32) {
    let of_uncounted =
        uncounted.iter_mut().filter_map(|UncountedEvent { source, .. }| source.as_mut());
    let sources = groups.iter_mut().map(|group| &mut group.source).chain(of_uncounted);
    sources.for_each(|source| source.target = Target::Cpus(number));
}

impl CpuSet {
    fn add_up(&mut self, sample: &Sample) {
        let (mut is_uneven, mut lacks_one) = (false, false);
        self.sums.clear();
        for (at, group) in self.plan.groups.iter().enumerate() {
            let readings = self.cpus.iter().map(|cpu| sample.reading(cpu.groups[at]));
            let sum = sum(group, readings);
            is_uneven |= matches!(sum, Sum::Uneven);
            lacks_one |= matches!(sum, Sum::Lost | Sum::NeverScheduled(_));
            self.sums.push(match sum {
                Sum::Counted(reading) | Sum::NeverScheduled(reading) => Some(reading),
                Sum::Lost | Sum::Uneven => None,
            });
        }
        // A CPU that is apart only for an interval in which it has no count would take the value
        // from every total around it. So then the uneven groups are lost for this interval.
        self.is_apart = is_uneven && !lacks_one;
    }
}

enum Sum {
    /// Each CPU's counts are scaled, and the coverage is that of the least-counted CPU.
    Counted(Reading),
    /// On some CPU, and a sum with a missing part is missing.
    NeverScheduled(Reading),
    Lost,
    Uneven,
}

fn sum<'r>(group: &Group, readings: impl ExactSizeIterator<Item = Option<&'r Reading>>) -> Sum {
    let (events, cpus) = (group.events.len(), readings.len() as u128);
    let (mut counts, mut rates) = (vec![0f64; events], vec![0f64; events]);
    let (mut enabled_ns, mut coverage) = (0u128, 1f64);
    for reading in readings {
        let is_valid = |it: &&Reading| it.running_ns <= it.enabled_ns && it.counts.len() == events;
        let Some(reading) = reading.filter(is_valid) else { return Sum::Lost };
        enabled_ns += u128::from(reading.enabled_ns);
        if reading.running_ns == 0 {
            coverage = 0.0;
            continue;
        }
        let own_coverage = reading.running_ns as f64 / reading.enabled_ns as f64;
        coverage = coverage.min(own_coverage);
        for ((count, rate), raw) in counts.iter_mut().zip(&mut rates).zip(&reading.counts) {
            let scaled = *raw as f64 / if group.scaled { 1.0 } else { own_coverage };
            *count += scaled;
            *rate += scaled / reading.enabled_ns as f64;
        }
    }
    let enabled_ns = ((enabled_ns / cpus) as u64).max(1);
    if coverage == 0.0 {
        return Sum::NeverScheduled(Reading { enabled_ns, running_ns: 0, counts: vec![0; events] });
    }
    let is_off = |(count, rate): (&f64, &f64)| {
        (rate * enabled_ns as f64 - count).abs() > RATE_TOLERANCE * count
    };
    if counts.iter().zip(&rates).any(is_off) {
        return Sum::Uneven;
    }
    let running_ns = ((enabled_ns as f64 * coverage) as u64).clamp(1, enabled_ns);
    let counts = counts.iter().map(|count| count.round() as u64).collect();
    Sum::Counted(Reading { enabled_ns, running_ns, counts })
}
