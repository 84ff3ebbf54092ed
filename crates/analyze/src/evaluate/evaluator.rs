//! Makes rows of metrics from an accumulator's counts.

use std::collections::{BTreeSet, HashSet};

use metrics_dsl::{MetricDef, Missing, Number, Roles, Scratch};

use super::consistency::Consistency;
use super::{
    Accumulator, BoundFormula, Counts, Outcome, Queries, Row, Rows, ScopeLayout, ScopeRows,
    is_exact,
};
use model::driver::is_iommu_event;
use model::event::core_pmu::core_pmu_of;
use model::host::Host;
use model::sample::Sample;
use model::scope::{AggrMode, Scope};
use model::select::Selection;

/// The positions of the accumulator's aggregation modes.
const SHOWN: usize = 0;
const FINER: usize = 1;

/// Evaluates metrics over the samples that it has been given since it was last cleared.
///
/// While the plan stays the same, nothing here allocates.
#[derive(Debug)]
pub struct Evaluator {
    accumulator: Accumulator,
    metrics: Metrics,
    roles: Roles,
    consistency: Consistency,
    /// In a ranked mode: the metric and place of each distinct event, and whether it is a cost.
    ranks_by: Option<Vec<(usize, usize, bool)>>,
    shown: Vec<ScopeRows>,
    /// See [`Rows::finer`].
    finer: Option<Vec<ScopeRows>>,
}

#[derive(Debug)]
struct Metrics {
    definitions: Vec<MetricDef>,
    /// Each one's formula and threshold. A threshold that reads more events has a query of its own,
    /// so that an event which only it lacks takes no value away.
    formulas: Vec<(BoundFormula, Option<BoundFormula>)>,
    counts: Counts,
    scratch: Scratch,
}

impl Evaluator {
    /// An evaluator for the samples of one host.
    pub fn new(selection: &Selection, host: &Host, mode: AggrMode) -> Self {
        let mut queries = Queries::default();
        let bind = |MetricDef { formula, threshold, .. }: &MetricDef| {
            (queries.bind(formula), threshold.as_ref().map(|it| queries.bind_beside(it, formula)))
        };
        let formulas = selection.metrics().iter().map(bind).collect();
        let ranks_by = mode.is_ranked().then(|| {
            let (mut distinct, mut seen) = (Vec::new(), HashSet::new());
            for (number, metric) in selection.metrics().iter().enumerate() {
                let new = metric.formula.events().enumerate().filter(|(_, it)| seen.insert(*it));
                distinct.extend(new.map(|(at, event)| (number, at, selection.is_cost(event))));
            }
            distinct
        });
        let pools_iommus = matches!(mode, AggrMode::Socket | AggrMode::Node) || mode.is_ranked();
        let modes = [mode].into_iter().chain(pools_iommus.then_some(AggrMode::Iommu)).collect();
        let (counts, scratch) = Default::default();
        Self {
            accumulator: Accumulator::new(queries, selection.roles(), host, modes),
            metrics: Metrics {
                definitions: selection.metrics().to_vec(),
                formulas,
                counts,
                scratch,
            },
            roles: selection.roles().clone(),
            consistency: Consistency::new(selection),
            ranks_by,
            shown: Vec::new(),
            finer: pools_iommus.then(Vec::new),
        }
    }

    /// Leaves [`Rows::finer`] empty, for a caller that makes no notes.
    pub fn without_finer(self) -> Self {
        Self { finer: None, ..self }
    }

    /// Takes a sample into the span.
    pub fn add(&mut self, sample: &Sample) {
        self.accumulator.add(sample);
    }

    /// Whether the span holds no sample.
    pub fn is_empty(&self) -> bool {
        self.accumulator.span().is_none()
    }

    /// Starts a new span.
    pub fn clear(&mut self) {
        self.accumulator.clear();
    }

    /// The values over the span. An empty span has no scopes.
    pub fn rows(&mut self) -> Rows<'_> {
        let span = self.accumulator.span();
        if span.is_some() {
            self.fill();
        }
        let (scopes, finer) =
            span.map(|_| (&self.shown[..], self.finer.as_deref())).unwrap_or_default();
        let span = span.unwrap_or_default();
        Rows {
            start_ns: span.start_ns,
            end_ns: span.end_ns,
            sampled_ns: span.sampled_ns,
            metrics: &self.metrics.definitions,
            roles: &self.roles,
            scopes,
            finer: finer.unwrap_or_default(),
            is_summary: false,
        }
    }

    fn fill(&mut self) {
        let Self { accumulator, metrics, shown, finer, .. } = self;
        if accumulator.total() {
            *shown = metrics.blank_scopes(accumulator, SHOWN, |_| true);
            if let Some(finer) = finer {
                let has_threshold = |it: &MetricDef| {
                    it.threshold.is_some() && it.formula.events().any(is_iommu_event)
                };
                *finer = metrics.blank_scopes(accumulator, FINER, has_threshold);
                finer.pop();
            }
        }
        for ScopeRows { rows, layout, .. } in shown.iter_mut() {
            let scope = &accumulator.scopes(SHOWN)[*layout];
            rows.iter_mut().for_each(|row| metrics.fill(row, scope, accumulator));
            self.consistency.mark(rows, &metrics.definitions);
        }
        for ScopeRows { rows, layout, .. } in finer.iter_mut().flatten() {
            let scope = &accumulator.scopes(FINER)[*layout];
            for row in rows.iter_mut().filter(|row| row.high != Some(true)) {
                if metrics.passes_threshold(row.metric, scope, accumulator, false) == Some(true) {
                    metrics.fill(row, scope, accumulator);
                }
            }
        }
        self.rank();
    }

    /// Puts first the device with the most costly events, and among equals the busiest.
    fn rank(&mut self) {
        let (Some(events), Some((_, parts))) = (&self.ranks_by, self.shown.split_last_mut()) else {
            return;
        };
        let weight = |scope: &ScopeRows, costs_only: bool| -> f64 {
            let events = events.iter().filter(|(.., cost)| *cost || !costs_only);
            let counts =
                events.filter_map(|(metric, at, _)| scope.row(*metric)?.counts[*at].value.ok());
            // From 0, since the sum of nothing is -0, which would rank below a counted 0. Skew can
            // leave a remainder a fraction of an event, which must not outrank a busy device.
            counts.fold(0.0, |sum, count| sum + count.round())
        };
        parts.sort_unstable_by(|a, b| {
            let by = |costs_only| weight(b, costs_only).total_cmp(&weight(a, costs_only));
            by(true).then_with(|| by(false)).then(a.layout.cmp(&b.layout))
        });
    }
}

impl Metrics {
    /// The scopes in which a metric that `wanted` takes has a row, with those rows still blank.
    ///
    /// A metric that is defined for one core PMU of a hybrid CPU gets a scope of that PMU's name.
    /// Any scope of several cores would have two values under one metric's name.
    fn blank_scopes(
        &self,
        accumulator: &Accumulator,
        mode: usize,
        wanted: fn(&MetricDef) -> bool,
    ) -> Vec<ScopeRows> {
        let metrics = (0..).zip(&self.definitions).filter(|(_, metric)| wanted(metric));
        let metrics = Vec::from_iter(
            metrics.map(|(at, it)| (at, self.formulas[at].0.query, core_pmu_of(it))),
        );
        let mut scopes = Vec::new();
        for (number, layout) in accumulator.scopes(mode).iter().enumerate() {
            let mut push = |scope: Scope, rows: Vec<Row>| {
                if !rows.is_empty() || scope == Scope::All {
                    scopes.push(ScopeRows { name: scope.to_string(), scope, rows, layout: number });
                }
            };
            let pmus = metrics.iter().filter(|_| layout.scope == Scope::All).filter_map(|it| it.2);
            for pmu in BTreeSet::from_iter(pmus) {
                let own = metrics.iter().filter(|it| it.2 == Some(pmu));
                push(Scope::Pmu(pmu.to_owned()), own.map(|it| Row::blank(it.0)).collect());
            }
            let has_one_pmu = matches!(layout.scope, Scope::Cpu(_) | Scope::Core { .. });
            let here = metrics.iter().filter(|(_, query, pmu)| {
                layout.applies(*query)
                    && (pmu.is_none() || has_one_pmu && layout.has_sources(*query))
            });
            push(layout.scope.clone(), here.map(|it| Row::blank(it.0)).collect());
        }
        scopes
    }

    fn fill(&mut self, row: &mut Row, scope: &ScopeLayout, accumulator: &Accumulator) {
        let (counts, scratch) = (&mut self.counts, &mut self.scratch);
        let formula = &self.formulas[row.metric].0;
        // Many rows, such as a CPU's metrics on an IOMMU, have nothing to sum until the plan changes.
        if formula.needs_a_count && !row.counts.is_empty() && !scope.has_sources(formula.query) {
            let sampled_ns = accumulator.span().map(|it| it.sampled_ns).filter(|ns| *ns > 0);
            row.seconds = sampled_ns.map(|ns| ns as f64 / 1e9).ok_or(Missing::NotRecorded);
            return;
        }
        accumulator.read(scope, formula.query, counts);
        let (number, scale) =
            (formula.evaluate(counts, scratch), self.definitions[row.metric].unit.scale);
        row.value = number.and_then(|number| Number::new(number.get() * scale)).map(Number::get);
        row.idle = row.value.is_ok() && number.is_ok_and(Number::is_idle);
        row.coverage = if row.value.is_ok() { counts.coverage() } else { 0.0 };
        (row.seconds, row.user_only) = (counts.seconds(), counts.user_only);
        row.with_children = counts.with_children;
        row.counts.clone_from(&counts.events);
        row.high = row
            .value
            .ok()
            .and_then(|_| self.passes_threshold(row.metric, scope, accumulator, true));
    }

    /// `has_counts` if those of the metric itself have just been read.
    fn passes_threshold(
        &mut self,
        metric: usize,
        scope: &ScopeLayout,
        accumulator: &Accumulator,
        has_counts: bool,
    ) -> Option<bool> {
        let (formula, Some(threshold)) = &self.formulas[metric] else { return None };
        if !has_counts || threshold.query != formula.query {
            accumulator.read(scope, threshold.query, &mut self.counts);
        }
        let (counts, scratch) = (&self.counts, &mut self.scratch);
        // The kernel's time slices are short, and perf judges its estimates as they are.
        if is_exact(counts.coverage()) || !threshold.reads_iommu {
            return Some(threshold.evaluate(counts, scratch).ok()?.get() != 0.0);
        }
        Outcome::of(threshold, counts, scratch).holds().then_some(true)
    }
}
