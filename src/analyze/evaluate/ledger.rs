//! Decides which reading each metric takes on each source, and keeps the tallies.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::discriminant;
use std::sync::Arc;

use metrics_dsl::Missing;

use super::tally::{Kind, Tally};
use crate::model::event::name::{key, names_instance, pmu_family};
use crate::model::sample::{Plan, Sample, Source};

/// A group of the plan, and a place among its events.
type Slot = (usize, usize);

/// Where one event can be read on one source.
#[derive(Clone, Debug)]
enum Supply {
    Slots(Vec<Slot>),
    None(Missing),
}

/// What one metric reads on one source.
#[derive(Debug, Default)]
struct Feed {
    /// For each of the metric's events that the source has: its tally, and where to read it.
    inputs: Vec<(usize, Supply)>,
    /// The groups that hold all of these, so that a ratio comes from one time slice.
    whole_groups: Vec<usize>,
}

/// One event of one metric.
#[derive(Debug)]
pub(super) struct Account {
    key: String,
    /// The tally of each source that has counted it.
    pub tallies: BTreeMap<usize, usize>,
    /// Why it is counted nowhere, if that is so.
    pub nowhere: Option<Missing>,
}

/// The tallies of all metrics, kept across changes of plan.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    /// For each metric, an account for each of its events.
    pub accounts: Vec<Vec<Account>>,
    pub sources: Vec<Source>,
    pub tallies: Vec<Tally>,
    source_numbers: HashMap<Source, usize>,
    plan: Option<Arc<Plan>>,
    kinds: Vec<Kind>,
    feeds: Vec<Feed>,
    /// Whether some tallies belong to an earlier plan only.
    outdated: bool,
    /// Whether the tallies hold a sample.
    in_use: bool,
}

impl Ledger {
    pub fn new<'e>(metrics: impl Iterator<Item = Vec<&'e str>>) -> Self {
        let account = |event| Account { key: key(event), tallies: BTreeMap::new(), nowhere: None };
        let accounts = metrics.map(|events| events.into_iter().map(account).collect()).collect();
        Self { accounts, ..Self::default() }
    }

    /// Adds a sample, and tells whether its plan is a new one.
    pub fn add(&mut self, sample: &Sample) -> bool {
        let new_plan = !self.plan.as_ref().is_some_and(|plan| Arc::ptr_eq(plan, &sample.plan));
        if new_plan {
            if !self.in_use {
                self.forget_sources();
            }
            self.follow(&sample.plan);
        }
        self.in_use = true;
        let wall_ns = sample.end_ns.saturating_sub(sample.start_ns);
        let reading = |group: usize| sample.readings.get(group).and_then(Option::as_ref);
        let kinds = &self.kinds;
        let coverage = |group: usize| kinds[group].coverage(reading(group)).unwrap_or(0.0);
        // The first among equals, as perf has it.
        let better = |a: usize, b: usize| coverage(b).total_cmp(&coverage(a));
        for feed in &self.feeds {
            let whole = feed.whole_groups.iter().copied().min_by(|a, b| better(*a, *b));
            let choose = |supply: &Supply| match supply {
                Supply::None(reason) => Err(*reason),
                Supply::Slots(slots) => {
                    let allowed = slots.iter().filter(|slot| whole.is_none_or(|g| g == slot.0));
                    allowed.min_by(|a, b| better(a.0, b.0)).copied().ok_or(Missing::NotRecorded)
                }
            };
            // Else a total would take a ratio's inputs from different intervals.
            let mut chosen = feed.inputs.iter().filter_map(|(_, supply)| choose(supply).ok());
            let spoilt = chosen.any(|(group, slot)| kinds[group].is_invalid(reading(group), slot));
            for (tally, supply) in &feed.inputs {
                let tally = &mut self.tallies[*tally];
                match choose(supply) {
                    Err(reason) => tally.miss(reason, None, wall_ns),
                    Ok(_) if spoilt => tally.miss(Missing::Invalid, None, wall_ns),
                    Ok((group, slot)) => tally.add(kinds[group], reading(group), slot, wall_ns),
                }
            }
        }
        new_plan
    }

    /// Empties the tallies, and forgets the sources that are no longer in the plan.
    pub fn clear(&mut self) {
        self.tallies.fill(Tally::default());
        self.in_use = false;
        if self.outdated {
            self.forget_sources();
        }
    }

    fn forget_sources(&mut self) {
        let mut accounts = std::mem::take(&mut self.accounts);
        accounts.iter_mut().flatten().for_each(|account| account.tallies.clear());
        *self = Self { accounts, ..Self::default() };
    }

    fn follow(&mut self, plan: &Arc<Plan>) {
        self.outdated = !self.tallies.is_empty();
        self.plan = Some(plan.clone());
        self.kinds = plan.groups.iter().map(Kind::of).collect();
        let supplies = self.supplies(plan);
        let nowhere = plan.gaps.iter().filter(|gap| gap.source.is_none());
        let nowhere: HashMap<_, _> = nowhere.map(|g| (key(&g.event), g.refusal.missing)).collect();

        self.feeds.clear();
        for accounts in &mut self.accounts {
            let mut feeds: BTreeMap<usize, Feed> = BTreeMap::new();
            for account in accounts {
                for (source, supply) in supplies.get(&account.key).into_iter().flatten() {
                    let tally = *account.tallies.entry(*source).or_insert_with(|| {
                        self.tallies.push(Tally::default());
                        self.tallies.len() - 1
                    });
                    feeds.entry(*source).or_default().inputs.push((tally, supply.clone()));
                }
                let reason = nowhere.get(&account.key).copied().unwrap_or(Missing::NotRecorded);
                account.nowhere = account.tallies.is_empty().then_some(reason);
            }
            for mut feed in feeds.into_values() {
                let groups = feed.inputs.iter().map(|(_, supply)| match supply {
                    Supply::Slots(slots) => slots.iter().map(|slot| slot.0).collect(),
                    Supply::None(_) => BTreeSet::new(),
                });
                feed.whole_groups = groups.reduce(|a, b| &a & &b).into_iter().flatten().collect();
                self.feeds.push(feed);
            }
        }
    }

    /// For each event that a metric reads, what each source has of it.
    fn supplies(&mut self, plan: &Plan) -> HashMap<String, BTreeMap<usize, Supply>> {
        let wanted = self.accounts.iter().flatten();
        let mut supplies: HashMap<_, BTreeMap<usize, Supply>> =
            wanted.map(|account| (account.key.clone(), BTreeMap::new())).collect();
        for (number, group) in plan.groups.iter().enumerate() {
            let source = self.number(&group.source);
            for (slot, event) in group.events.iter().enumerate() {
                let Some(by_source) = supplies.get_mut(&key(event)) else { continue };
                let supply = by_source.entry(source).or_insert(Supply::Slots(Vec::new()));
                if let Supply::Slots(slots) = supply {
                    slots.push((number, slot));
                }
            }
        }
        for gap in &plan.gaps {
            if let (Some(source), Some(by_source)) =
                (&gap.source, supplies.get_mut(&key(&gap.event)))
            {
                by_source.entry(self.number(source)).or_insert(Supply::None(gap.refusal.missing));
            }
        }

        // A sum must not go without an instance that says nothing of an event that its peers count.
        let present: BTreeSet<usize> = plan.sources().map(|source| self.number(source)).collect();
        let peer_group = |source: usize| {
            let source = &self.sources[source];
            (pmu_family(&source.pmu), discriminant(&source.target))
        };
        for (_, by_source) in supplies.iter_mut().filter(|(event, _)| !names_instance(event)) {
            let counting: std::collections::HashSet<_> =
                by_source.keys().copied().map(peer_group).collect();
            for source in present.iter().filter(|source| counting.contains(&peer_group(**source))) {
                by_source.entry(*source).or_insert(Supply::None(Missing::NotRecorded));
            }
        }
        supplies
    }

    fn number(&mut self, source: &Source) -> usize {
        if let Some(number) = self.source_numbers.get(source) {
            return *number;
        }
        self.sources.push(source.clone());
        self.source_numbers.insert(source.clone(), self.sources.len() - 1);
        self.sources.len() - 1
    }
}
