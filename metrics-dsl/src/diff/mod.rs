//! Compares two catalogues by meaning.

mod estimate;
mod search;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use search::{Outcome, VALUE};

use crate::encoding::EventsByName;
use crate::graph::Graph;
use crate::{BinaryOp, Catalogue, Formula, Input, MetricDef, Node, Zen};

/// One way in which a metric differs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The metric's name, with its `Unit` and `Compat` in brackets if it has any.
    pub metric: String,
    /// What differs.
    pub aspect: Aspect,
    /// How it was. Empty where there was none.
    pub old: String,
    /// How it is. Empty where there is none.
    pub new: String,
    /// Inputs that show the difference, where it is one of values.
    pub witness: Option<Witness>,
}

/// What can differ between two definitions of a metric.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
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
    /// This key of perf's JSON has another value.
    Key(String),
}

/// Inputs on which two formulas differ. `None` is a missing value.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Witness {
    /// Each input of either formula, and its value.
    pub inputs: Vec<(String, Option<f64>)>,
    /// The old result, in the metric's unit. For a threshold, 1 or 0.
    pub old: Option<f64>,
    /// The new result.
    pub new: Option<f64>,
}

/// The changes in meaning on one model, in the order of the metrics' names. Descriptions, names of
/// events and the way in which a formula is written make no difference.
///
/// A change of values comes with inputs that prove it. That two formulas are the same is tested,
/// not proved: on some hundreds of inputs, and on both sides of each comparison.
pub fn diff(old: &Catalogue, new: &Catalogue, zen: Option<Zen>) -> Vec<Change> {
    let sides = [Side::new(old, new, zen), Side::new(new, old, zen)];
    let names: BTreeSet<&String> = sides.iter().flat_map(|side| side.metrics.keys()).collect();
    let mut changes = Vec::new();
    for name in names {
        let mut pair = |metric, aspect, texts, witness| {
            let [old, new]: [String; 2] = texts;
            changes.push(Change { metric: title(metric), aspect, old, new, witness });
        };
        match sides.each_ref().map(|side| side.metrics.get(name).copied()) {
            [Some(old), Some(new)] => {
                let mut report = |aspect, texts, witness| pair(new, aspect, texts, witness);
                compare_values(&sides, [old, new], &mut report);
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
    events: EventsByName<'a>,
    /// In lower case: the groups that are only offered on other models.
    absent_groups: BTreeSet<String>,
}

impl<'a> Side<'a> {
    /// perf's JSON may name an event whose encoding only the `other` side gives.
    fn new(own: &'a Catalogue, other: &'a Catalogue, zen: Option<Zen>) -> Self {
        let metrics = own.metrics.iter().filter(|metric| metric.models.contains(zen));
        let groups = |is_offered: bool| -> BTreeSet<String> {
            let groups = own.groups.iter().filter(|it| it.models.contains(zen) == is_offered);
            groups.map(|group| group.name.to_ascii_lowercase()).collect()
        };
        Self {
            metrics: metrics.rev().map(|it| (title(it).to_ascii_lowercase(), it)).collect(),
            events: EventsByName::new(own.events.iter().chain(other.events.iter()), zen),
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
    let keys = ["Unit", "Compat"].map(|key| metric.perf_keys.iter().find(|it| it.0 == key));
    keys.into_iter()
        .flatten()
        .fold(metric.name.to_string(), |name, it| format!("{name} ({})", it.1))
}

fn text(metric: &MetricDef) -> String {
    format!("{:#}", metric.formula)
}

type Report<'a> = dyn FnMut(Aspect, [String; 2], Option<Witness>) + 'a;

/// The encodings, the formula, the unit and the threshold.
fn compare_values<'a>(sides: &[Side<'a>; 2], metrics: [&'a MetricDef; 2], report: &mut Report) {
    let events = [0, 1].map(|at| sides[at].encodings(metrics[at]));
    // Events of one encoding are one input, which is shown under its old name.
    let mut names: HashMap<&str, &str> = HashMap::new();
    for (name, encoding) in events.iter().flatten() {
        names.entry(encoding).or_insert(name);
    }
    let by_encoding = |at: usize| events[at].iter().map(|(name, it)| (*name, it.clone())).collect();
    let mut inputs: [HashMap<&str, String>; 2] = [0, 1].map(by_encoding);
    let mut outcomes = Outcomes::of(metrics, &inputs, &names);

    if !outcomes.are_same() {
        // Report a changed encoding as that, and then compare as if it had not changed.
        for (name, encoding) in &events[1] {
            let label = sides[1].label(name);
            let namesakes = events[0].iter().filter(|(old, _)| sides[0].label(old) == label);
            if namesakes.clone().all(|(_, old)| old != encoding)
                && let Some((_, old)) =
                    namesakes.min_by_key(|(_, it)| names_encoding(&events[1], it))
            {
                report(Aspect::Encoding(label), [old.clone(), encoding.clone()], None);
                inputs[1].insert(name, old.clone());
            }
        }
        outcomes = Outcomes::of(metrics, &inputs, &names);
    }

    let units = metrics.map(|metric| metric.unit.scale_unit().unwrap_or_default());
    let mut is_unit_changed = metrics[0].unit.label.trim() != metrics[1].unit.label.trim();
    let mut unit_witness = None;
    if let Some(witness) = outcomes.value.difference() {
        is_unit_changed |= metrics[0].unit.scale != metrics[1].unit.scale;
        match outcomes.is_unscaled_same {
            true => unit_witness = witness,
            false => report(Aspect::Formula, metrics.map(text), witness),
        }
    }
    if is_unit_changed {
        report(Aspect::Unit, units, unit_witness);
    }
    if let Some(witness) = outcomes.threshold.difference() {
        let texts = metrics.map(|metric| metric.threshold_text().unwrap_or_default());
        report(Aspect::Threshold, texts, witness);
    }
}

fn names_encoding(events: &[(&str, String)], encoding: &str) -> bool {
    events.iter().any(|(_, it)| it == encoding)
}

struct Outcomes {
    value: Outcome,
    is_unscaled_same: bool,
    threshold: Outcome,
}

impl Outcomes {
    /// `inputs` gives the encoding of each side's events, and `names` a name for each encoding.
    fn of(
        metrics: [&MetricDef; 2],
        inputs: &[HashMap<&str, String>; 2],
        names: &HashMap<&str, &str>,
    ) -> Self {
        let compare = |formula: &dyn Fn(&MetricDef) -> Option<Formula>| {
            let [old, new] = [0, 1].map(|at| {
                let encoding = |event: &str| inputs[at].get(event).map(String::as_str);
                Some(renamed(&formula(metrics[at])?, |event| encoding(event).map(str::to_owned)))
            });
            match (old, new) {
                (Some(old), Some(new)) => search::compare(&old, &new).named(names),
                (None, None) => Outcome::Same,
                _ => Outcome::Undecided,
            }
        };
        let value = compare(&|it| Some(applied(&it.formula, BinaryOp::Mul, it.unit.scale)));
        let is_unscaled_same = !value.is_same()
            && metrics[0].unit.scale != metrics[1].unit.scale
            && compare(&|it| Some(it.formula.clone())).is_same();
        // A changed formula alone does not change its threshold.
        let mut threshold = compare(&|it| Some(truth(&threshold_on_value(it)?)));
        if !threshold.is_same() && compare(&|it| Some(truth(it.threshold.as_ref()?))).is_same() {
            threshold = Outcome::Same;
        }
        Self { value, is_unscaled_same, threshold }
    }

    fn are_same(&self) -> bool {
        self.value.is_same() && self.threshold.is_same()
    }
}

impl Outcome {
    fn is_same(&self) -> bool {
        matches!(self, Self::Same)
    }

    /// What cannot be shown to be the same counts as a difference, without a witness.
    fn difference(self) -> Option<Option<Witness>> {
        match self {
            Self::Same => None,
            Self::Differ(witness) => Some(Some(witness)),
            Self::Undecided => Some(None),
        }
    }

    fn named(mut self, names: &HashMap<&str, &str>) -> Self {
        if let Self::Differ(witness) = &mut self {
            for (input, _) in &mut witness.inputs {
                if let Some(&name) = names.get(input.as_str()) {
                    *input = name.to_owned();
                }
            }
        }
        self
    }
}

fn renamed(formula: &Formula, name: impl Fn(&str) -> Option<String>) -> Formula {
    let inputs = formula.inputs().iter().map(|input| match input.event().and_then(&name) {
        Some(name) => input.with_event(name),
        None => input.clone(),
    });
    Formula::new(inputs.collect(), formula.nodes().to_vec().into())
}

/// `formula op constant`
fn applied(formula: &Formula, op: BinaryOp, constant: f64) -> Formula {
    let end = formula.nodes().len() as u32;
    let more = [Node::Number(constant), Node::Binary(op, end.wrapping_sub(1), end)];
    Formula::new(formula.inputs().to_vec().into(), [formula.nodes(), &more].concat().into())
}

/// 1 where the formula is not 0.
fn truth(formula: &Formula) -> Formula {
    applied(formula, BinaryOp::Xor, 0.0)
}

/// The threshold, with the metric's value in its unit as one input.
fn threshold_on_value(metric: &MetricDef) -> Option<Formula> {
    let mut graph = Graph::default();
    let (own, root) = (graph.import(&metric.formula), graph.import(metric.threshold.as_ref()?));
    let value = Input::Event(VALUE.into());
    let unscaled = graph.formula_with(root, |id| (id == own).then(|| value.clone()))?;

    let mut graph = Graph::default();
    let mut ids = Vec::new();
    for &node in unscaled.nodes() {
        let id = match node {
            Node::Input(at) if unscaled.inputs()[at as usize] == value => {
                let (value, scale) = (graph.input(value.clone()), graph.number(metric.unit.scale));
                graph.binary(BinaryOp::Div, value, scale)
            }
            Node::Input(at) => graph.input(unscaled.inputs()[at as usize].clone()),
            _ => graph.add(node.moved(|at| ids[at as usize])),
        };
        ids.push(id);
    }
    graph.formula(*ids.last()?).or(Some(unscaled))
}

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

impl Input {
    /// The event that it reads or asks about.
    pub(crate) fn event(&self) -> Option<&str> {
        match self {
            Self::Event(name)
            | Self::HasEvent(name)
            | Self::SourceCount(name)
            | Self::AggrNr(name) => Some(name),
            _ => None,
        }
    }

    /// The same question about another event.
    pub(crate) fn with_event(&self, name: String) -> Self {
        match self {
            Self::Event(_) => Self::Event(name.into()),
            Self::HasEvent(_) => Self::HasEvent(name.into()),
            Self::SourceCount(_) => Self::SourceCount(name.into()),
            Self::AggrNr(_) => Self::AggrNr(name.into()),
            other => other.clone(),
        }
    }
}
