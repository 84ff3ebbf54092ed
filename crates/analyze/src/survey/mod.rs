//! Evaluates a run as a whole and interval by interval, in one pass and in flat memory.

use std::collections::HashMap;
use std::sync::Arc;

use metrics_dsl::{Growth, MetricDef};

mod intervals;

pub use intervals::{Extreme, Intervals, Moments};

use crate::dma::no_translated_dma;
use crate::evaluate::{Evaluator, Rows, ScopeRows};
use crate::notes::{Notes, plan_notices};
use model::notice::Notice;
use model::sample::{Header, Plan, Sample};
use model::scope::{AggrMode, Scope};
use model::select::Selection;
use model::text::Significant;

/// Tells whether an interval is shorter than its run's others, as the last one usually is. A few
/// events in a few milliseconds give a noisy rate, which is not comparable with the others.
#[derive(Debug)]
pub struct ShortIntervals {
    period_ns: Option<u64>,
    previous_ns: Option<u64>,
}

impl ShortIntervals {
    pub fn new(header: &Header) -> Self {
        let period_ns = header.period_ms.map(|ms| ms.saturating_mul(1_000_000));
        Self { period_ns, previous_ns: None }
    }

    /// Takes each sample in turn. The first is never short, since it may be all that there is.
    pub fn is_short(&mut self, sample: &Sample) -> bool {
        let length_ns = sample.end_ns.saturating_sub(sample.start_ns);
        let previous_ns = self.previous_ns.replace(length_ns);
        previous_ns.is_some_and(|previous| length_ns < self.period_ns.unwrap_or(previous) / 10 * 9)
    }
}

/// Builds the [`Summary`] of a run, in one aggregation mode.
#[derive(Debug)]
pub struct Survey {
    selection: Selection,
    /// For each metric, whether it is a ratio of counts.
    ratios: Vec<bool>,
    aggr_mode: AggrMode,
    whole: Evaluator,
    /// Holds the newest sample until it is known whether that is the last.
    newest: Evaluator,
    newest_is_short: bool,
    short_intervals: ShortIntervals,
    plan: Option<Arc<Plan>>,
    /// What to say if no DMA was translated.
    no_translated_dma: Notice,
    summary: Summary,
}

/// A run's overall values, and how they varied from interval to interval.
#[derive(Debug, Default)]
pub struct Summary {
    pub start_ns: u64,
    pub end_ns: u64,
    /// The values over the whole time.
    pub scopes: Vec<ScopeRows>,
    /// The number of intervals, without a short last one.
    pub interval_count: u64,
    /// Whether anything was measured.
    pub has_values: bool,
    pub notes: Vec<Notice>,
    /// For each scope, an entry for each metric.
    intervals: HashMap<Scope, Vec<Intervals>>,
    short_last_ns: Option<u64>,
    /// The length of the samples, without the time between runs.
    sampled_ns: u64,
}

impl Survey {
    pub fn new(selection: &Selection, header: &Header, aggr_mode: AggrMode) -> Self {
        let evaluator = || Evaluator::new(selection, &header.host, aggr_mode.clone());
        let is_ratio = |metric: &MetricDef| metric.formula.growth() == Some(Growth::RATIO);
        Self {
            whole: evaluator(),
            newest: evaluator().without_finer(),
            newest_is_short: false,
            short_intervals: ShortIntervals::new(header),
            ratios: selection.metrics().iter().map(is_ratio).collect(),
            selection: selection.clone(),
            aggr_mode,
            plan: None,
            no_translated_dma: no_translated_dma(&header.host),
            summary: Summary::default(),
        }
    }

    /// Takes a sample, and gives the rows of the one before.
    pub fn add(&mut self, sample: &Sample, each_interval: impl FnOnce(&Rows<'_>)) {
        self.close_interval(each_interval);
        self.whole.add(sample);
        self.newest.add(sample);
        let length_ns = sample.end_ns.saturating_sub(sample.start_ns);
        self.summary.sampled_ns = self.summary.sampled_ns.saturating_add(length_ns);
        self.newest_is_short = self.short_intervals.is_short(sample);
        if !self.plan.as_ref().is_some_and(|plan| Arc::ptr_eq(plan, &sample.plan)) {
            self.plan = Some(sample.plan.clone());
            let notes = plan_notices(&sample.plan, &self.selection, &self.aggr_mode);
            add_new(&mut self.summary.notes, notes);
        }
    }

    /// Gives the rows of the last sample, unless that is short: then it counts in the whole only.
    pub fn finish(mut self, each_interval: impl FnOnce(&Rows<'_>)) -> Summary {
        if self.newest_is_short {
            let rows = self.newest.rows();
            self.summary.short_last_ns = Some(rows.end_ns.saturating_sub(rows.start_ns));
        } else {
            self.close_interval(each_interval);
        }
        let (rows, mut notes) = (self.whole.rows(), Notes::default());
        notes.see(&rows);
        self.summary.notes.extend(notes.notices(false));
        let no_dma = notes.saw_no_translated_dma().then_some(self.no_translated_dma);
        self.summary.notes.extend(no_dma);
        Summary {
            start_ns: rows.start_ns,
            end_ns: rows.end_ns,
            scopes: rows.scopes.to_vec(),
            has_values: notes.has_values(),
            ..self.summary
        }
    }

    fn close_interval(&mut self, each_interval: impl FnOnce(&Rows<'_>)) {
        if self.newest.is_empty() {
            return;
        }
        let rows = self.newest.rows();
        for scope in rows.scopes {
            let blank = || vec![Intervals::default(); rows.metrics.len()];
            let metrics = self.summary.intervals.entry(scope.scope.clone()).or_insert_with(blank);
            scope
                .rows
                .iter()
                .for_each(|row| metrics[row.metric].add(row, rows.end_ns, self.ratios[row.metric]));
        }
        self.summary.interval_count += 1;
        each_interval(&rows);
        self.newest.clear();
    }
}

impl Summary {
    /// How the metric at this position varied in a scope.
    pub fn intervals(&self, scope: &Scope, metric: usize) -> Intervals {
        let metrics = self.intervals.get(scope);
        metrics.and_then(|metrics| metrics.get(metric)).copied().unwrap_or_default()
    }

    /// The time that was sampled, where the file tells it.
    pub fn seconds(&self) -> Option<f64> {
        (self.sampled_ns > 0).then(|| self.sampled_ns as f64 / 1e9)
    }

    /// What to say of a short last interval.
    pub fn short_last_note(&self) -> Option<String> {
        let seconds = Significant(self.short_last_ns? as f64 / 1e9);
        Some(format!("the last interval is short ({seconds} s), and counts in overall values only"))
    }
}

/// Appends the items that `list` does not have yet.
pub fn add_new<T: PartialEq>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}
