//! Marks the rows whose counts break a relation, or whose value is out of its range.
//!
//! Each count stands for an interval around it, and an event that was not counted for any count.
//! A relation is broken only if no counts within those intervals keep it. So `a + b == c` also
//! catches an `a` above `c` where `b` was not counted.

use std::collections::HashMap;
use std::sync::Arc;

use metrics_dsl::{BinaryOp, Formula, Input, MetricDef, RangeDef, RelationDef};

use super::bounds::Bounds;
use super::{Count, Row};
use metrics_dsl::EventId;
use model::select::Selection;

/// Counters do not start and stop at one instant. So a count may be off by this share of itself,
const SKEW_SHARE: f64 = 0.02;
/// and by this many events for each counter in its sum, before it is scaled up to the whole time.
const SKEW_EVENTS: f64 = 2.0;

#[derive(Debug)]
pub(super) struct Consistency {
    relations: Vec<Relation>,
    /// By metric.
    checks: Vec<Checks>,
    /// The best count that the current scope has of each event.
    counts: Vec<Option<Count>>,
    steps: Vec<Bounds>,
}

#[derive(Debug)]
struct Relation {
    definition: RelationDef,
    /// For each input of its left and its right side, that event's slot: its position in `counts`.
    slots: [Vec<Option<usize>>; 2],
    /// What is said when it is broken.
    text: Arc<str>,
}

/// What one metric is held to.
#[derive(Debug)]
struct Checks {
    /// For each of its events that a relation reads: its position in a row, and its slot.
    slots: Vec<(usize, usize)>,
    /// The relations that read one of those.
    relations: Vec<usize>,
    range: Option<(RangeDef, Arc<str>)>,
}

impl Consistency {
    pub fn new(selection: &Selection) -> Self {
        let mut by_key = HashMap::new();
        let mut readers: Vec<Vec<usize>> = Vec::new();
        for (at, relation) in selection.relations().iter().enumerate() {
            for event in relation.left.events().chain(relation.right.events()) {
                let slot = *by_key.entry(EventId::new(event)).or_insert(readers.len());
                readers.resize(by_key.len(), Vec::new());
                readers[slot].push(at);
            }
        }
        let checks = |metric: &MetricDef| {
            let events = metric.formula.events().enumerate();
            let slots = Vec::from_iter(
                events.filter_map(|(at, it)| Some((at, *by_key.get(&EventId::new(it))?))),
            );
            let mut relations = Vec::from_iter(slots.iter().flat_map(|it| &readers[it.1]).copied());
            relations.sort_unstable();
            relations.dedup();
            let range = selection.range(metric).map(|range| {
                (range.clone(), format!("{} is outside its range {range}", metric.name).into())
            });
            Checks { slots, relations, range }
        };
        let slot = |input: &Input| match input {
            Input::Event(event) => by_key.get(&EventId::new(event)).copied(),
            _ => None,
        };
        let relation = |it: &RelationDef| Relation {
            definition: it.clone(),
            slots: [&it.left, &it.right].map(|side| side.inputs().iter().map(slot).collect()),
            text: format!("the counts break {it}").into(),
        };
        Self {
            relations: selection.relations().iter().map(relation).collect(),
            checks: selection.metrics().iter().map(checks).collect(),
            counts: vec![None; readers.len()],
            steps: Vec::new(),
        }
    }

    /// Marks the rows of one scope.
    pub fn mark(&mut self, rows: &mut [Row], metrics: &[MetricDef]) {
        self.counts.fill(None);
        for row in rows.iter() {
            for &(at, slot) in &self.checks[row.metric].slots {
                let count = row.counts[at];
                if count.value.is_ok()
                    && self.counts[slot].is_none_or(|it| it.coverage < count.coverage)
                {
                    self.counts[slot] = Some(count);
                }
            }
        }
        for row in rows {
            let broken = self.inconsistency(row, &metrics[row.metric]);
            // Counting references is slow, and most rows stay as they were.
            if broken.map(Arc::as_ptr) != row.inconsistency.as_ref().map(Arc::as_ptr) {
                row.inconsistency = broken.cloned();
            }
        }
    }

    fn inconsistency(&mut self, row: &Row, metric: &MetricDef) -> Option<&Arc<str>> {
        let Self { relations, counts, steps, .. } = self;
        let (value, checks) = (row.value.ok()?, &self.checks[row.metric]);
        let mut bounds = |formula: &Formula, count: &dyn Fn(usize, &str) -> Option<Count>| {
            Bounds::of(formula, steps, |at, input| match (input, row.seconds) {
                (Input::Event(event), _) => {
                    count(at, event).and_then(with_skew).unwrap_or(Bounds::COUNT)
                }
                (Input::IntervalSec, Ok(seconds)) => Bounds::new(seconds, seconds),
                _ => Bounds::COUNT,
            })
        };

        // The row's own counts come first: others may be from other time slices.
        let in_scope = |slot: usize| {
            let own = checks.slots.iter().find(|it| it.1 == slot);
            own.map(|it| row.counts[it.0]).or(counts[slot])
        };
        for Relation { definition, slots, text } in
            checks.relations.iter().map(|&at| &relations[at])
        {
            let left = bounds(&definition.left, &|at, _| in_scope(slots[0][at]?));
            let right = bounds(&definition.right, &|at, _| in_scope(slots[1][at]?));
            let gap = left.after(BinaryOp::Sub, right);
            if !definition.comparison.allows(gap.low, gap.high) {
                return Some(text);
            }
        }

        let (range, text) = checks.range.as_ref().filter(|_| !row.idle)?;
        let (low, high) = (range.low.unwrap_or(f64::MIN), range.high.unwrap_or(f64::MAX));
        if (low..=high).contains(&value) {
            return None;
        }
        let own =
            |_, event: &str| Some(row.counts[metric.formula.events().position(|it| it == event)?]);
        let scale = Bounds::new(metric.unit.scale, metric.unit.scale);
        let possible = bounds(&metric.formula, &own).after(BinaryOp::Mul, scale);
        (possible.high < low || possible.low > high).then_some(text)
    }
}

fn with_skew(count: Count) -> Option<Bounds> {
    let value = count.value.ok()?;
    let skew = SKEW_SHARE * value + SKEW_EVENTS * count.sources as f64 / count.coverage;
    Some(Bounds::new((value - skew).max(0.0), value + skew))
}
