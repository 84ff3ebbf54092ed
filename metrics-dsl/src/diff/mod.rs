//! Compares two catalogues by meaning.

mod estimate;
mod others;
mod search;
mod values;

use std::collections::{BTreeMap, BTreeSet};

pub use others::diff_others;

use crate::perf_names::EventTable;
use crate::{Cpu, Definitions, Formula, Input, MetricDef};

/// One way in which a definition differs.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// Its kind.
    pub subject: Subject,
    /// Its name. That of a metric has its `Unit` and `Compat` in brackets, if it has any.
    pub name: String,
    /// What differs.
    pub aspect: Aspect,
    /// How it was. Empty where there was none.
    pub old: String,
    /// How it is. Empty where there is none.
    pub new: String,
    /// Inputs that show the difference, where it is one of values.
    pub counterexample: Option<Counterexample>,
}

/// A kind of definition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Subject {
    Metric,
    Group,
    Event,
    Pmu,
    Relation,
    Finding,
    /// A line of the model map.
    Cpus,
}

/// What can differ between two definitions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Aspect {
    /// Only the new catalogue has it.
    Added,
    /// Only the old catalogue has it.
    Removed,
    /// Its formula gives other values.
    Formula,
    /// The event of this name is encoded otherwise.
    Encoding(String),
    /// Its unit has another name or scale.
    Unit,
    /// Other values are marked.
    Threshold,
    /// Other groups hold it.
    Groups,
    /// This attribute, statement or key of perf's JSON has another value.
    Key(String),
}

impl Aspect {
    /// Whether only one side has the definition.
    pub fn comes_or_goes(&self) -> bool {
        matches!(self, Self::Added | Self::Removed)
    }
}

/// Inputs on which two formulas differ. `None` is a missing value.
#[derive(Clone, Debug, PartialEq)]
pub struct Counterexample {
    /// Each input of either formula, and its value.
    pub inputs: Vec<(String, Option<f64>)>,
    /// The old result, in the metric's unit. For a threshold, 1 or 0.
    pub old: Option<f64>,
    /// The new result.
    pub new: Option<f64>,
}

/// The changes in the meaning of metrics on one model, in the order of their names. Descriptions, names of
/// events and the way in which a formula is written make no difference.
///
/// A change of values comes with inputs that prove it. That two formulas are the same is tested,
/// not proved: on some hundreds of inputs, and on both sides of each comparison.
pub fn diff(old: &Definitions, new: &Definitions, cpu: Option<Cpu>) -> Vec<Change> {
    let sides = [Side::new(old, new, cpu), Side::new(new, old, cpu)];
    let names: BTreeSet<&String> = sides.iter().flat_map(|side| side.metrics.keys()).collect();
    let mut changes = Vec::new();
    for name in names {
        let mut pair = |metric, aspect, texts, counterexample| {
            let [old, new]: [String; 2] = texts;
            changes.push(Change {
                subject: Subject::Metric,
                name: title(metric),
                aspect,
                old,
                new,
                counterexample,
            });
        };
        match sides.each_ref().map(|side| side.metrics.get(name).copied()) {
            [Some(old), Some(new)] => {
                let mut report =
                    |aspect, texts, counterexample| pair(new, aspect, texts, counterexample);
                values::compare(&sides, [old, new], &mut report);
                compare_labels(&sides, [old, new], &mut report);
            }
            [Some(old), None] => pair(old, Aspect::Removed, [text(old), String::new()], None),
            [None, Some(new)] => pair(new, Aspect::Added, [String::new(), text(new)], None),
            [None, None] => {}
        }
    }
    changes
}

/// One catalogue on one model.
struct Side<'a> {
    metrics: BTreeMap<String, &'a MetricDef>,
    events: EventTable<'a>,
    /// In lower case: the groups that are only offered on other models.
    absent_groups: BTreeSet<String>,
}

impl<'a> Side<'a> {
    /// perf's JSON may name an event whose encoding only the `other` side gives.
    fn new(own: &'a Definitions, other: &'a Definitions, cpu: Option<Cpu>) -> Self {
        let metrics = own.metrics.iter().filter(|metric| metric.models.contains(cpu));
        let groups = |is_offered: bool| -> BTreeSet<String> {
            let groups = own.groups.iter().filter(|it| it.models.contains(cpu) == is_offered);
            groups.map(|group| group.name.to_ascii_lowercase()).collect()
        };
        Self {
            metrics: metrics.rev().map(|it| (title(it).to_ascii_lowercase(), it)).collect(),
            events: EventTable::new(own.events.iter().chain(other.events.iter()), cpu),
            absent_groups: &groups(false) - &groups(true),
        }
    }

    /// Each event that the metric reads or asks about, and its encoding.
    fn encodings(&self, metric: &'a MetricDef) -> Vec<(&'a str, String)> {
        let unit = metric.perf_keys.iter().find(|(key, _)| key == "Unit").map(|(_, unit)| &**unit);
        let inputs =
            [&metric.formula].into_iter().chain(&metric.threshold).flat_map(Formula::inputs);
        let events: BTreeSet<&str> = inputs.filter_map(Input::event).collect();
        events.into_iter().map(|it| (it, self.events.encoding(it, unit).to_string())).collect()
    }

    /// What an event is called in the source. One that is declared by its terms alone has another
    /// name in perf as soon as those change.
    fn label(&self, event: &str) -> String {
        match self.events.declaration(event) {
            Some(declared) if event.contains('=') => declared.path.to_ascii_lowercase(),
            _ => event.to_ascii_lowercase(),
        }
    }
}

/// perf's JSON can define a name once for each PMU.
pub(crate) fn title(metric: &MetricDef) -> String {
    let keys = metric.pmu_keys().into_iter().filter(|key| !key.is_empty());
    keys.fold(metric.name.to_string(), |name, key| format!("{name} ({key})"))
}

fn text(metric: &MetricDef) -> String {
    format!("{:#}", metric.formula)
}

type Report<'a> = dyn FnMut(Aspect, [String; 2], Option<Counterexample>) + 'a;

/// The groups, and the keys that only perf acts on.
fn compare_labels(sides: &[Side; 2], metrics: [&MetricDef; 2], report: &mut Report) {
    let groups = [0, 1].map(|at| {
        let names = metrics[at].groups.iter().map(|name| (name.to_ascii_lowercase(), &**name));
        BTreeMap::from_iter(names.filter(|(name, _)| !sides[at].absent_groups.contains(name)))
    });
    if !groups[0].keys().eq(groups[1].keys()) {
        report(Aspect::Groups, groups.map(|it| Vec::from_iter(it.into_values()).join(", ")), None);
    }

    let keys = metrics.map(|metric| {
        let constraint = metric.constraint.map(|it| ("MetricConstraint", it.as_str()));
        let others = metric.perf_keys.iter().map(|(key, value)| (&**key, &**value));
        BTreeMap::from_iter(others.chain(constraint))
    });
    for key in BTreeSet::from_iter(keys.iter().flat_map(BTreeMap::keys)) {
        let [old, new] = keys.each_ref().map(|it| it.get(key).copied().unwrap_or_default());
        if old != new {
            report(Aspect::Key((*key).to_owned()), [old.to_owned(), new.to_owned()], None);
        }
    }
}
