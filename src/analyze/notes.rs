//! What a reader must know beside the values.

use std::collections::{BTreeSet, HashSet};

use metrics_dsl::Missing;

use crate::analyze::evaluate::Rows;
use crate::model::event::Refusal;
use crate::model::event::name::key;
use crate::model::sample::{Plan, Target};
use crate::model::scope::Division;
use crate::model::select::Selection;

/// Why events of the selected metrics are not counted, and what else the plan leaves out.
pub fn plan_notes(plan: &Plan, selection: &Selection, division: &Division) -> Vec<String> {
    let events = selection.metrics().iter().flat_map(|metric| metric.formula.events());
    let wanted: HashSet<String> = events.map(key).collect();
    let mut refusals: Vec<(&Refusal, BTreeSet<&str>)> = Vec::new();
    for gap in plan.gaps.iter().filter(|gap| wanted.contains(&key(&gap.event))) {
        match refusals.iter_mut().find(|(refusal, _)| **refusal == gap.refusal) {
            Some((_, events)) => drop(events.insert(&gap.event)),
            None => refusals.push((&gap.refusal, BTreeSet::from([&*gap.event]))),
        }
    }
    let mut notes: Vec<String> =
        refusals.iter().map(|(why, events)| explain(why, events)).collect();

    let locations =
        plan.sources().filter(|s| matches!(s.target, Target::Uncore(_) | Target::Cpu(_)));
    let mut locations = locations.map(|source| source.location);
    let unknown = match division {
        Division::Socket if locations.any(|l| l.socket.is_none()) => Some(("socket", "S?")),
        Division::Node if locations.any(|l| l.node.is_none()) => Some(("node", "N?")),
        _ => None,
    };
    notes.extend(unknown.map(|(part, scope)| {
        format!(
            "the {part} of some PMUs is not known (NUMA may be off, or a node's CPUs offline), so \
             their values stand under {scope}; `all` is not affected"
        )
    }));
    if plan.groups.iter().any(|group| group.user_only) {
        notes.push("only user space is counted, for want of permission to count the kernel".into());
    }
    notes
}

fn explain(refusal: &Refusal, events: &BTreeSet<&str>) -> String {
    let named = Vec::from_iter(events.iter().copied().take(3)).join(", ");
    let more = events.len().saturating_sub(3);
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    let help = refusal.help.as_ref().map(|help| format!("\nhelp: {help}"));
    format!("no count of {named}{more}: {}{}", refusal.cause, help.unwrap_or_default())
}

/// Collects, over the printed rows, what a format may have no place for.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    any_value: bool,
    least_coverage: Option<f64>,
    starved: bool,
    invalid: bool,
    unrecorded: bool,
}

impl Notes {
    /// Takes note of a span's rows.
    pub fn see(&mut self, rows: &Rows<'_>) {
        for (_, _, row) in rows.iter() {
            // A division by zero is what was measured, not a failure to measure.
            self.any_value |= matches!(row.value, Ok(_) | Err(Missing::Undefined));
            self.starved |= row.value == Err(Missing::NeverScheduled);
            self.invalid |= row.value == Err(Missing::Invalid);
            self.unrecorded |= row.value == Err(Missing::NotRecorded);
            if row.is_estimate() {
                self.least_coverage = Some(row.coverage.min(self.least_coverage.unwrap_or(1.0)));
            }
        }
    }

    /// Whether anything was measured.
    pub fn has_values(&self) -> bool {
        self.any_value
    }

    /// What to say at the end. `says_so` if each estimate is shown with its coverage already.
    pub(crate) fn summary(&self, says_so: bool) -> Vec<String> {
        let estimates = self.least_coverage.filter(|_| !says_so).map(|coverage| {
            format!(
                "some values are estimates, from readings that cover as little as {} % of the \
                 time; fewer metrics or devices at once, on a PMU that nobody else uses, are exact",
                crate::model::text::Significant((100.0 * coverage).min(99.99))
            )
        });
        let reasons = [
            (
                self.starved,
                "never-scheduled: the counters were taken or not enabled, or the interval was too short for every group to get a turn",
            ),
            (
                self.invalid,
                "invalid: a reading was lost or could not be true, or a CPU went offline or came online",
            ),
            (self.unrecorded, "not-recorded: the file does not hold all that they need"),
        ];
        let reasons = reasons.into_iter().filter(|(seen, _)| *seen);
        estimates
            .into_iter()
            .chain(reasons.map(|(_, why)| format!("some values are missing as {why}")))
            .collect()
    }
}
