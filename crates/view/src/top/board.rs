//! The newest values of every scope, and their recent past.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use metrics_dsl::finding::DEFAULT_MIN_RATE;
use metrics_dsl::{Definitions, MetricDef};

use analyze::diagnose::{Diagnosis, Finding};
use analyze::evaluate::{Evaluator, ScopeRows};
use analyze::notes::plan_notices;
use model::driver::is_iommu_event;
use model::notice::Notice;
use model::sample::{Header, Plan, Sample};
use model::scope::{AggrMode, Scope};
use model::select::Selection;

/// The most intervals that a sparkline shows.
pub(super) const HISTORY: usize = 60;

/// One interval's value, and whether it is an estimate. `None` is a gap.
pub(super) type Point = Option<(f64, bool)>;

pub struct Board {
    pub header: Header,
    pub selection: Selection,
    /// What to know of the way of counting.
    pub notes: Vec<Notice>,
    pub plan_notes: Vec<Notice>,
    /// What is wrong with the recording.
    pub warnings: Vec<Notice>,
    /// Whether there will never be values for single devices.
    pub lacks_devices: bool,
    /// The scopes of the newest interval.
    pub entries: Vec<Entry>,
    /// Worst first, as of the last [`Self::renew_findings`].
    pub findings: Vec<Finding>,
    diagnosis: Diagnosis,
    widest: AggrMode,
    /// That of the widest aggregation mode, which gives `all`, is the first.
    evaluators: Vec<Evaluator>,
    plan: Option<Arc<Plan>>,
    /// For each scope and metric, its points, the newest last.
    history: HashMap<Scope, Vec<VecDeque<Point>>>,
    /// Intervals that have passed unseen since the newest.
    skipped: usize,
}

pub struct Entry {
    pub values: ScopeRows,
    /// How busy it is. IOMMU events tell, where there are any.
    pub activity: Option<f64>,
    /// Its place in its aggregation mode, which for a device is its rank.
    pub rank: usize,
}

fn evaluators(selection: &Selection, header: &Header, widest: &AggrMode) -> Vec<Evaluator> {
    let mut aggr_modes = vec![widest.clone()];
    if *widest == AggrMode::Socket {
        aggr_modes.extend([AggrMode::Iommu, AggrMode::EachDevice]);
    }
    aggr_modes.into_iter().map(|it| Evaluator::new(selection, &header.host, it)).collect()
}

impl Board {
    pub fn new(
        definitions: &Definitions,
        header: Header,
        selection: Selection,
        widest: AggrMode,
    ) -> Self {
        Self {
            evaluators: evaluators(&selection, &header, &widest),
            diagnosis: Diagnosis::new(definitions, &header, DEFAULT_MIN_RATE),
            findings: Vec::new(),
            header,
            selection,
            notes: Vec::new(),
            plan_notes: Vec::new(),
            warnings: Vec::new(),
            lacks_devices: false,
            entries: Vec::new(),
            widest,
            plan: None,
            history: HashMap::new(),
            skipped: 0,
        }
    }

    pub fn renew_findings(&mut self) {
        self.findings = self.diagnosis.findings();
    }

    pub fn add(&mut self, sample: &Sample) {
        if !self.plan.as_ref().is_some_and(|plan| Arc::ptr_eq(plan, &sample.plan)) {
            self.plan = Some(sample.plan.clone());
            self.plan_notes = plan_notices(&sample.plan, &self.selection, &self.widest);
        }
        self.diagnosis.add(sample);
        self.entries.clear();
        for (position, evaluator) in self.evaluators.iter_mut().enumerate() {
            evaluator.clear();
            evaluator.add(sample);
            let rows = evaluator.rows();
            let scopes =
                rows.scopes.iter().filter(|rows| position == 0 || rows.scope != Scope::All);
            self.entries.extend(scopes.enumerate().map(|(rank, scope)| {
                let of_iommus = largest_count(scope, rows.metrics, is_iommu_event);
                let activity = of_iommus.or_else(|| largest_count(scope, rows.metrics, |_| true));
                Entry { values: scope.clone(), activity, rank }
            }));
        }
        self.entries.retain(|it| {
            !(matches!(it.values.scope, Scope::Unattributed(_)) && it.values.is_idle())
        });
        self.remember();
    }

    /// Lets an interval pass unseen. It becomes a gap.
    pub fn skip(&mut self) {
        self.skipped = HISTORY.min(self.skipped + 1);
    }

    fn remember(&mut self) {
        let (gaps, metrics) = (std::mem::take(&mut self.skipped), self.selection.metrics().len());
        let mut before = std::mem::take(&mut self.history);
        for Entry { values, .. } in &self.entries {
            let mut history = before.remove(&values.scope).unwrap_or_default();
            history.resize(metrics, VecDeque::new());
            for (metric, points) in history.iter_mut().enumerate() {
                let point = values.row(metric).and_then(|r| Some((r.value.ok()?, r.is_estimate())));
                points.extend(std::iter::repeat_n(None, gaps).chain([point]));
                points.drain(..points.len().saturating_sub(HISTORY));
            }
            self.history.insert(values.scope.clone(), history);
        }
    }

    /// Drops the values of devices, which are no longer counted.
    pub fn forget_devices(&mut self) {
        self.entries.retain(|entry| !entry.values.scope.is_within_iommu());
        self.history.retain(|scope, _| !scope.is_within_iommu());
    }

    pub fn entry(&self, scope: &Scope) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.values.scope == *scope)
    }

    /// Up to `count` of the newest points, the newest last.
    pub fn points(&self, scope: &Scope, metric: usize, count: usize) -> Vec<Point> {
        let Some(points) = self.history.get(scope).and_then(|h| h.get(metric)) else {
            return Vec::new();
        };
        points.iter().skip(points.len().saturating_sub(count)).copied().collect()
    }

    /// The scope that this one is shown under.
    pub fn parent(&self, scope: &Scope) -> Option<Scope> {
        let host = &self.header.host;
        let nearest = match scope {
            Scope::All => return None,
            Scope::Pmu(name) => (host.iommus.iter().find(|iommu| iommu.name == *name))
                .map(|iommu| iommu.location.socket.map_or(Scope::UnknownSocket, Scope::Socket)),
            // From the plan, since a device may have come after the host was read.
            Scope::Device(address) => (self.plan.iter().flat_map(|plan| plan.sources()))
                .find(|source| source.is_iommu() && source.device == Some(*address))
                .map(|source| Scope::Pmu(source.pmu.clone())),
            Scope::Unattributed(iommu) => Some(Scope::Pmu(iommu.clone())),
            _ => None,
        };
        Some(nearest.filter(|parent| self.entry(parent).is_some()).unwrap_or(Scope::All))
    }
}

/// How busy a scope is: the largest count among the events that `wanted` takes.
fn largest_count(
    scope: &ScopeRows,
    metrics: &[MetricDef],
    wanted: impl Fn(&str) -> bool,
) -> Option<f64> {
    let counts = scope.rows.iter().flat_map(|r| metrics[r.metric].formula.events().zip(&r.counts));
    let counts = counts.filter(|(event, _)| wanted(event));
    counts.filter_map(|(_, count)| count.value.ok()).reduce(f64::max)
}
