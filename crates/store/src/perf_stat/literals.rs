//! The facts of perf's host that formulas read, such as `#smt_on`. Its output holds few of them.

use std::collections::BTreeMap;

use metrics_dsl::{Formula, Input};

use super::batches::Batch;
use super::events::{literal, printed_event};
use super::line::{AggrId, Count, CountLine, Subject};

/// The literals that are 0 or 1.
const SWITCHES: [&str; 4] = ["core_wide", "has_pmem", "smt_on", "target_cpu"];

/// Each `has_event` of a formula is a switch too, and doubles the branches to try.
const MOST_ASKED: usize = 4;

/// The literals that a batch shows.
pub(super) fn shown_by(batch: &Batch) -> BTreeMap<String, f64> {
    let is_on_cpus = |line: &CountLine| {
        matches!(line.place, AggrId::Cpu(_) | AggrId::Cpus(_)) || line.cgroup.is_some()
    };
    let of_cpus = batch.subject.map(|subject| subject != Subject::Tasks);
    let of_cpus = of_cpus.or(batch.counts.iter().any(is_on_cpus).then_some(true));
    let mut literals = BTreeMap::from_iter(of_cpus.map(|it| ("target_cpu".to_owned(), it.into())));
    // Only the first CPU or thread has the value.
    for line in batch.first_of_each_event() {
        if let (Some(name), Count::Counted(value)) =
            (literal(printed_event(&line.event)), &line.count)
        {
            literals.insert(name.to_owned(), *value as f64);
        }
    }
    literals
}

/// The literals that a formula still reads. perf has them as events too.
pub fn unresolved(formula: &Formula) -> Vec<&str> {
    let literals = formula.inputs().iter().filter_map(|input| match input {
        Input::Literal(name) => Some(&**name),
        Input::Event(name) => literal(printed_event(name)),
        _ => None,
    });
    literals.collect()
}

/// The branch of `formula` that perf took, and the values of the literals that select it.
///
/// It must be the only branch whose events were all recorded, and have an event that each other
/// branch lacks. A switch that makes no difference to it gets no value.
pub fn infer_switches(
    formula: &Formula,
    is_recorded: impl Fn(&str) -> bool,
) -> Option<(Formula, Vec<(&'static str, bool)>)> {
    let open = unresolved(formula);
    let literals = SWITCHES.into_iter().filter(|name| open.contains(name));
    let asked = formula.inputs().iter().filter_map(|input| match input {
        Input::HasEvent(name) => Some(&**name),
        _ => None,
    });
    let switches = Vec::from_iter(literals.chain(asked.take(MOST_ASKED)));
    switches.first()?;
    let branch = |bits: u32| {
        formula.specialise(|input| {
            let name = match input {
                Input::Literal(name) | Input::HasEvent(name) => name,
                Input::Event(name) if SWITCHES.contains(&&**name) => name,
                _ => return None,
            };
            Some(f64::from(bits >> switches.iter().position(|it| it == name)? & 1))
        })
    };
    let branches = (0..1 << switches.len()).map(|bits| (bits, branch(bits)));
    let (whole, lacking): (Vec<_>, Vec<_>) =
        branches.partition(|(_, it)| it.events().all(&is_recorded));
    let (bits, chosen) = whole.first()?;
    let does_without =
        |other: &Formula| chosen.events().any(|it| other.events().all(|own| own != it));
    if whole.iter().any(|(_, it)| it != chosen) || !lacking.iter().all(|(_, it)| does_without(it)) {
        return None;
    }
    let is_fixed = |at: &usize| whole.iter().all(|(other, _)| (other ^ bits) >> at & 1 == 0);
    let value =
        |at: usize| Some((*SWITCHES.iter().find(|it| **it == switches[at])?, bits >> at & 1 == 1));
    let values = (0..switches.len()).filter(is_fixed).filter_map(value);
    Some((chosen.clone(), values.collect()))
}
