//! From samples to values: scale each reading, sum over the scope, then run the formula.
//!
//! Nothing here touches the OS.

use metrics_dsl::{Formula, Input, MetricDef, Missing, Number, Scratch};

mod layout;
mod ledger;
mod rows;
mod tally;

pub use rows::{Count, Row, Rows, ScopeRows};

use crate::model::host::Host;
use crate::model::sample::{Sample, Target};
use crate::model::scope::Division;
use crate::model::select::Selection;
use layout::{ScopeLayout, Sum, Terms};
use ledger::Ledger;

/// Evaluates metrics over the samples that it has been given since it was last cleared.
///
/// While the plan stays the same, nothing here allocates.
///
/// ```
/// use metric_eval::evaluate::{Division, Evaluator};
/// use metric_eval::{definitions, replay::Replay, sample::Samples};
///
/// let mut replay = Replay::open("examples/simulated.jsonl".as_ref())?;
/// let selection = replay.select(definitions::builtin(), &["iommuptw".into()])?;
/// let mut evaluator = Evaluator::new(&selection, &replay.header().host, Division::Socket);
/// while let Some(sample) = replay.next_sample()? {
///     evaluator.add(sample);
/// }
/// let names: Vec<_> = evaluator.rows().scopes.iter().map(|scope| scope.name.clone()).collect();
/// assert_eq!(names, ["S0", "S1", "all"]);
/// # Ok::<(), metric_eval::Error>(())
/// ```
#[derive(Debug)]
pub struct Evaluator {
    metrics: Vec<MetricDef>,
    /// For each metric, its events.
    events: Vec<Vec<String>>,
    /// The metric and place of each distinct event, and whether it is a cost.
    distinct: Vec<(usize, usize, bool)>,
    host: Host,
    division: Division,
    ledger: Ledger,
    /// `None` when the plan has changed since the rows were laid out.
    layouts: Option<Vec<ScopeLayout>>,
    scopes: Vec<ScopeRows>,
    span: Option<Span>,
    scratch: Scratch,
}

#[derive(Clone, Copy, Debug, Default)]
struct Span {
    start_ns: u64,
    end_ns: u64,
    wall_ns: u64,
}

impl Evaluator {
    /// An evaluator for the samples of one host.
    pub fn new(selection: &Selection, host: &Host, division: Division) -> Self {
        let metrics = selection.metrics().to_vec();
        let events: Vec<Vec<String>> =
            metrics.iter().map(|m| m.formula.events().map(str::to_owned).collect()).collect();
        let (mut distinct, mut seen) = (Vec::new(), std::collections::HashSet::new());
        for (metric, events) in events.iter().enumerate() {
            let unseen = events.iter().enumerate().filter(|(_, event)| seen.insert(*event));
            distinct.extend(unseen.map(|(at, event)| (metric, at, selection.is_cost(event))));
        }
        Self {
            ledger: Ledger::new(metrics.iter().map(|metric| metric.formula.events().collect())),
            metrics,
            events,
            distinct,
            host: host.clone(),
            division,
            layouts: None,
            scopes: Vec::new(),
            span: None,
            scratch: Scratch::default(),
        }
    }

    /// Takes a sample into the span.
    pub fn add(&mut self, sample: &Sample) {
        if self.ledger.add(sample) {
            self.layouts = None;
        }
        let span = self.span.get_or_insert(Span { start_ns: sample.start_ns, ..Span::default() });
        span.end_ns = sample.end_ns;
        span.wall_ns = span.wall_ns.saturating_add(sample.end_ns.saturating_sub(sample.start_ns));
    }

    /// Whether the span holds no sample.
    pub fn is_empty(&self) -> bool {
        self.span.is_none()
    }

    /// Starts a new span.
    pub fn clear(&mut self) {
        self.span = None;
        self.ledger.clear();
    }

    /// The values over the span. An empty span has no scopes.
    pub fn rows(&mut self) -> Rows<'_> {
        let Some(span) = self.span else {
            return Rows { start_ns: 0, end_ns: 0, metrics: &self.metrics, scopes: &[] };
        };
        let layouts = self.layouts.get_or_insert_with(|| {
            let layouts = layout::lay_out(&self.ledger, &self.events, &self.division, &self.host);
            self.scopes = layouts.iter().enumerate().map(blank_rows).collect();
            layouts
        });
        for scope in &mut self.scopes {
            for (row, (metric, terms)) in scope.rows.iter_mut().zip(&layouts[scope.layout].rows) {
                sum_counts(row, terms, &self.ledger, span.wall_ns);
                run_formula(row, &self.metrics[*metric], &self.events[*metric], &mut self.scratch);
            }
        }
        if self.division == Division::EachDevice {
            self.rank();
        }
        Rows {
            start_ns: span.start_ns,
            end_ns: span.end_ns,
            metrics: &self.metrics,
            scopes: &self.scopes,
        }
    }

    /// Puts first the device with the most costly events, and among equals the busiest.
    fn rank(&mut self) {
        let weight = |scope: &ScopeRows, costs_only: bool| -> f64 {
            let events = self.distinct.iter().filter(|(.., cost)| *cost || !costs_only);
            events.filter_map(|(metric, at, _)| scope.row(*metric)?.counts[*at].value.ok()).sum()
        };
        let devices = self.scopes.len().saturating_sub(1);
        self.scopes[..devices].sort_unstable_by(|a, b| {
            // Adding 0 makes the sum of nothing, which is -0, equal to a counted 0.
            let by = |costs_only| {
                (weight(b, costs_only) + 0.0).total_cmp(&(weight(a, costs_only) + 0.0))
            };
            by(true).then_with(|| by(false)).then(a.layout.cmp(&b.layout))
        });
    }
}

fn blank_rows((number, layout): (usize, &ScopeLayout)) -> ScopeRows {
    let row = |(metric, _): &(usize, Vec<Terms>)| Row {
        metric: *metric,
        value: Err(Missing::NeverScheduled),
        coverage: 0.0,
        idle: false,
        high: None,
        user_only: false,
        seconds: Err(Missing::NeverScheduled),
        counts: Vec::new(),
    };
    ScopeRows {
        scope: layout.scope.clone(),
        name: layout.scope.to_string(),
        rows: layout.rows.iter().map(row).collect(),
        layout: number,
    }
}

/// Sums each event over the scope. A sum with a missing part is missing.
fn sum_counts(row: &mut Row, terms: &[Terms], ledger: &Ledger, wall_ns: u64) {
    let (mut enabled_ns, mut counters) = (0.0, 0.0);
    row.user_only = false;
    row.counts.clear();
    for terms in terms {
        let mut sum = |Sum { tallies, instances }: &Sum| {
            let (mut value, mut running_ns, mut coverage) = (0.0, 0.0, 1f64);
            for &(tally, target) in tallies {
                let tally = &ledger.tallies[tally];
                let total = tally.total(target, wall_ns)?;
                value += total.count;
                running_ns += total.running_ns;
                coverage = coverage.min(total.coverage);
                row.user_only |= tally.user_only;
                if !matches!(target, Target::Task(_)) {
                    enabled_ns += total.enabled_ns;
                    counters += 1.0;
                }
            }
            let (sources, instances) = (tallies.len(), *instances);
            Ok(Count { value: Ok(value), sources, instances, running_ns, coverage })
        };
        let count = match terms {
            Ok(terms) => {
                sum(terms).unwrap_or_else(|reason| Count::missing(reason, terms.tallies.len()))
            }
            Err(reason) => Count::missing(*reason, 0),
        };
        row.counts.push(count);
    }
    row.seconds = match wall_ns {
        0 => Err(Missing::NotRecorded),
        _ if counters > 0.0 => Ok(enabled_ns / counters / 1e9),
        // A task's counters are enabled only while it runs.
        _ => Ok(wall_ns as f64 / 1e9),
    };
}

fn run_formula(row: &mut Row, metric: &MetricDef, events: &[String], scratch: &mut Scratch) {
    let count = |name: &str| {
        let at = events.iter().position(|event| event == name).ok_or(Missing::NotRecorded)?;
        Ok(row.counts[at])
    };
    let mut run = |formula: &Formula| {
        formula.evaluate(scratch, |input| {
            Number::new(match &formula.inputs()[input] {
                Input::Event(name) => count(name)?.value?,
                Input::IntervalSec => row.seconds?,
                input @ (Input::SourceCount(name) | Input::AggrNr(name)) => {
                    let count = count(name)?;
                    let instances = count.value.and(count.instances.ok_or(Missing::NotRecorded))?;
                    (if let Input::AggrNr(_) = input { count.sources } else { instances }) as f64
                }
                _ => return Err(Missing::Unsupported),
            })
        })
    };
    let number = run(&metric.formula);
    let value = number.and_then(|number| Number::new(number.get() * metric.unit.scale));
    let passes =
        metric.threshold.as_ref().filter(|_| value.is_ok()).and_then(|test| run(test).ok());
    row.high = passes.map(|passes| passes.get() != 0.0);
    row.idle = value.is_ok() && number.is_ok_and(Number::is_idle);
    // Adding 0 turns -0 into 0.
    row.value = value.map(|value| value.get() + 0.0);
    let counted = row.counts.iter().filter(|count| count.value.is_ok());
    row.coverage = match value {
        Ok(_) => counted.map(|count| count.coverage).fold(1.0, f64::min),
        Err(_) => 0.0,
    };
}
