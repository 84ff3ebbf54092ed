//! A comparison as JSON Lines.

use std::io::{self, Write};

use serde::Serialize;

use crate::output::Marks;
use analyze::compare::Comparison;
use analyze::compare::change::Verdict;
use analyze::compare::settings::Difference;
use analyze::compare::side::{Between, Side};

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum Record<'a> {
    Run {
        side: &'a str,
        file: &'a str,
        label: Option<&'a str>,
        seconds: Option<f64>,
        intervals: u64,
    },
    Setting(&'a Difference),
    Change {
        scope: String,
        metric: &'a str,
        unit: &'a str,
        a: Value,
        b: Value,
        change: Option<f64>,
        change_percent: Option<f64>,
        spread: Option<f64>,
        spread_between: Option<Between>,
        exceeds_spread: Option<bool>,
        verdict: Verdict,
    },
}

#[derive(Serialize)]
struct Value {
    value: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deviation: Option<f64>,
    #[serde(flatten)]
    marks: Marks,
}

impl From<Side> for Value {
    fn from(side: Side) -> Self {
        let Side { value, deviation, idle, high, user_only, inconsistent, .. } = side;
        let (coverage, estimate) = (value.is_ok().then_some(side.coverage), side.is_estimate());
        let marks = Marks {
            coverage,
            missing: value.err(),
            estimate,
            idle,
            high,
            user_only,
            with_children: false,
            inconsistent,
        };
        Self { value: value.ok(), deviation, marks }
    }
}

pub fn write(comparison: &Comparison, out: &mut dyn Write) -> io::Result<()> {
    let runs = comparison.named_runs().map(|(side, run)| Record::Run {
        side,
        file: &run.name,
        label: run.header.label.as_deref(),
        seconds: run.summary.seconds(),
        intervals: run.summary.interval_count,
    });
    let settings = comparison.differences.iter().map(Record::Setting);
    let changes = comparison.metrics.iter().flat_map(|metric| {
        metric.scopes.iter().map(|(scope, change)| Record::Change {
            scope: scope.to_string(),
            metric: &metric.name,
            unit: &metric.unit,
            a: change.sides[0].into(),
            b: change.sides[1].into(),
            change: change.change,
            change_percent: change.relative().map(|share| 100.0 * share),
            spread: change.spread.map(|(spread, _)| spread),
            spread_between: change.spread.map(|(_, between)| between),
            exceeds_spread: change.exceeds_spread(),
            verdict: change.verdict(),
        })
    });
    for line in runs.chain(settings).chain(changes) {
        serde_json::to_writer(&mut *out, &line)?;
        writeln!(out)?;
    }
    Ok(())
}
