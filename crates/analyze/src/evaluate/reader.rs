//! Decides which readings a query takes on one source.

use std::cmp::Ordering;

use metrics_dsl::Missing;

use super::event_sum::EventSum;
use super::is_exact;
use super::scale::Scale;
use model::sample::{Reading, Sample};

/// A group of the plan, and a place among its events.
type Slot = (usize, usize);

/// Where one event can be read on one source.
#[derive(Clone, Debug)]
pub(super) enum Availability {
    Slots(Vec<Slot>),
    Missing(Missing),
}

impl Availability {
    fn slots(&self) -> &[Slot] {
        if let Self::Slots(slots) = self { slots } else { &[] }
    }
}

/// A sample, with the scale of each reading.
pub(super) struct Readings<'a> {
    pub scales: &'a [Scale],
    pub sample: &'a Sample,
    pub wall_ns: u64,
}

impl Readings<'_> {
    fn coverage(&self, group: usize) -> f64 {
        self.scales[group].coverage.unwrap_or(0.0)
    }

    /// With `min_by`, the best-covered group: the first among equals, as perf has it.
    fn better(&self, a: usize, b: usize) -> Ordering {
        self.coverage(b).total_cmp(&self.coverage(a))
    }

    fn counts(&self, group: usize) -> &[u64] {
        self.sample.reading(group).map_or(&[], |reading| &reading.counts)
    }

    fn valid_count(&self, (group, slot): Slot) -> Option<u64> {
        self.scales[group].valid_count(self.counts(group), slot)
    }
}

/// What one query reads on one source.
#[derive(Debug)]
pub(super) struct QueryReader {
    /// For each of the query's events that the source has: its sum, and where to read it.
    inputs: Vec<(usize, Availability)>,
    /// The groups that hold all of these, so that a ratio comes from one time slice.
    whole_groups: Vec<WholeGroup>,
    /// Whether one of those was closed within the interval.
    has_retired: bool,
}

#[derive(Debug)]
struct WholeGroup {
    group: usize,
    /// The sum of each input, and its place in the group.
    slots: Vec<(usize, usize)>,
}

impl QueryReader {
    pub fn new(inputs: Vec<(usize, Availability)>, scales: &[Scale]) -> Self {
        let whole = |&(group, _): &Slot| {
            let slot = |(sum, it): &(_, Availability)| {
                it.slots().iter().find(|slot| slot.0 == group).map(|slot| (*sum, slot.1))
            };
            Some(WholeGroup { group, slots: inputs.iter().map(slot).collect::<Option<_>>()? })
        };
        let groups = inputs.first().into_iter().flat_map(|(_, first)| first.slots());
        let mut whole_groups = Vec::from_iter(groups.filter_map(whole));
        whole_groups.dedup_by_key(|it| it.group);
        let has_retired = whole_groups.iter().any(|it| scales[it.group].format.is_retired);
        Self { inputs, whole_groups, has_retired }
    }

    /// One invalid count spoils all, or a total would take a ratio's inputs from different
    /// intervals.
    pub fn read(&self, from: &Readings<'_>, sums: &mut [EventSum]) {
        let best = self.whole_groups.iter().min_by(|a, b| from.better(a.group, b.group));
        let Some(&WholeGroup { group, ref slots }) = best else {
            return self.read_split(from, sums);
        };
        let (scale, counts, wall_ns) = (&from.scales[group], from.counts(group), from.wall_ns);
        if slots.iter().any(|(_, slot)| scale.valid_count(counts, *slot).is_none()) {
            slots.iter().for_each(|(sum, _)| sums[*sum].miss(Missing::Invalid, wall_ns));
        } else if self.has_retired && !is_exact(from.coverage(group)) {
            for (input, (sum, _)) in slots.iter().enumerate() {
                let (scale, count) = scale.format.pool(self.parts(input, from));
                sums[*sum].add(&scale, count, wall_ns);
            }
        } else {
            slots.iter().for_each(|(sum, slot)| sums[*sum].add(scale, counts[*slot], wall_ns));
        }
    }

    /// A change of plan in mid-interval must not lose what was counted before it.
    fn parts<'r>(
        &'r self,
        input: usize,
        from: &'r Readings<'_>,
    ) -> impl Iterator<Item = (&'r Reading, u64)> {
        let groups = self.whole_groups.iter().map(move |it| (it.group, it.slots[input].1));
        let is_retired = |slot: &Slot| from.scales[slot.0].format.is_retired;
        let current =
            groups.clone().filter(|it| !is_retired(it)).min_by(|a, b| from.better(a.0, b.0));
        let parts = groups.filter(move |it| is_retired(it) || Some(*it) == current);
        parts.filter_map(|slot| from.sample.reading(slot.0).zip(from.valid_count(slot)))
    }

    /// Takes each event from its own best group.
    fn read_split(&self, from: &Readings<'_>, sums: &mut [EventSum]) {
        let choose = |availability: &Availability| match availability {
            Availability::Missing(reason) => Err(*reason),
            Availability::Slots(slots) => {
                let best = slots.iter().min_by(|a, b| from.better(a.0, b.0));
                best.copied().ok_or(Missing::NotRecorded)
            }
        };
        let mut chosen = self.inputs.iter().filter_map(|(_, it)| choose(it).ok());
        let is_spoilt = chosen.any(|slot| from.valid_count(slot).is_none());
        for (sum, availability) in &self.inputs {
            let sum = &mut sums[*sum];
            match choose(availability) {
                Err(reason) => sum.miss(reason, from.wall_ns),
                Ok(_) if is_spoilt => sum.miss(Missing::Invalid, from.wall_ns),
                Ok((group, slot)) => {
                    sum.add(&from.scales[group], from.counts(group)[slot], from.wall_ns)
                }
            }
        }
    }
}
