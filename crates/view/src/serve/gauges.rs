//! The value of each metric in the last interval.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, PoisonError};

use metrics_codegen::promql::series::{COVERAGE, Gauge, METRIC};
use metrics_dsl::MetricDef;

use super::exposition::{Exposition, Labels, MetricType};
use super::places::Places;
use analyze::evaluate::Evaluator;
use model::host::Host;
use model::sample::Sample;
use model::scope::{AggrMode, Scope};
use model::select::Selection;
use model::{Error, Result};

const INCONSISTENT: &str = "metric_eval_inconsistent";

#[derive(Debug)]
pub(super) struct Gauges {
    /// By socket first. Only its `all` is the host's.
    evaluators: Mutex<[Evaluator; 4]>,
    metrics: Vec<Metric>,
}

#[derive(Debug)]
struct Metric {
    name: Labels,
    gauge: Gauge,
    help: String,
}

#[derive(Clone, Debug)]
struct Value {
    level: &'static str,
    place: Labels,
    value: f64,
    coverage: f64,
    is_inconsistent: bool,
}

impl Gauges {
    pub fn new(selection: &Selection, host: &Host) -> Result<Self> {
        let metrics: Vec<Metric> = selection.metrics().iter().map(Metric::new).collect();
        let mut owners = HashMap::new();
        for (metric, MetricDef { name, .. }) in metrics.iter().zip(selection.metrics()) {
            let stem = metric.gauge.stem();
            if let Some(other) = owners.insert(stem, name) {
                let clash = format!("`{other}` and `{name}` would both be `{stem}` in Prometheus");
                return Err(
                    Error::new(clash).with_help("rename one of them, or leave it out of -M")
                );
            }
        }
        let aggr_modes = [
            AggrMode::Socket,
            AggrMode::Iommu,
            AggrMode::EachDevice,
            AggrMode::Cgroups(Vec::new()),
        ];
        let evaluators =
            aggr_modes.map(|aggr_mode| Evaluator::new(selection, host, aggr_mode).without_finer());
        Ok(Self { evaluators: Mutex::new(evaluators), metrics })
    }

    /// The values of each metric. Of the devices, only those in `exported` get any.
    fn values(
        &self,
        sample: &Sample,
        places: &Places,
        exported: &HashSet<Scope>,
    ) -> Vec<Vec<Value>> {
        let mut values = vec![Vec::new(); self.metrics.len()];
        let mut evaluators = self.evaluators.lock().unwrap_or_else(PoisonError::into_inner);
        let is_used = [true, true, !exported.is_empty(), sample.plan.has_cgroups()];
        for (number, evaluator) in
            evaluators.iter_mut().enumerate().filter(|(number, _)| is_used[*number])
        {
            evaluator.clear();
            evaluator.add(sample);
            for (scope, _, row) in evaluator.rows().iter() {
                let level = match scope.scope {
                    Scope::All if number == 0 => "host",
                    Scope::Socket(_) | Scope::UnknownSocket => "socket",
                    Scope::Pmu(_) => "iommu",
                    Scope::Cgroup(_) => "cgroup",
                    _ if exported.contains(&scope.scope) => "device",
                    _ => continue,
                };
                let Ok(value) = row.value else { continue };
                let place = places.labels(&scope.scope).into_owned();
                let value = Value {
                    level,
                    place,
                    value,
                    coverage: row.coverage,
                    is_inconsistent: row.is_inconsistent(),
                };
                values[row.metric].push(value);
            }
        }
        values
    }

    /// Each level has a name of its own, so that no sum over a name counts anything twice.
    pub fn write(
        &self,
        sample: &Sample,
        places: &Places,
        exported: &HashSet<Scope>,
        out: &mut Exposition,
    ) {
        let values = self.values(sample, places, exported);
        let metrics = || self.metrics.iter().zip(&values);
        for (Metric { gauge, help, .. }, values) in metrics() {
            for values in values.chunk_by(|a, b| a.level == b.level) {
                let series = values.iter().map(|it| ([&it.place], gauge.in_base_unit(it.value)));
                out.family(&gauge.name(values[0].level), MetricType::Gauge, help, series);
            }
        }
        let coverages = metrics().flat_map(|(metric, values)| {
            values.iter().map(|it| ([&it.place, &metric.name], it.coverage))
        });
        let help = "The share of the last interval in which the metric's least-counted input ran.";
        out.family(COVERAGE, MetricType::Gauge, help, coverages);
        let marks = metrics().flat_map(|(metric, values)| {
            let marked = values.iter().filter(|it| it.is_inconsistent);
            marked.map(|it| ([&it.place, &metric.name], 1.0))
        });
        let help =
            "1 where the metric's counts broke a relation in the last interval; else absent.";
        out.family(INCONSISTENT, MetricType::Gauge, help, marks);
    }
}

impl Metric {
    fn new(metric: &MetricDef) -> Self {
        Self {
            name: Labels::default().with(METRIC, &metric.name),
            gauge: Gauge::of(metric),
            help: format!("{}: {}", metric.name, metric.description),
        }
    }
}
