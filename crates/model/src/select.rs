//! Chooses the metrics of a run, and fits them to its host.

use std::collections::{BTreeSet, HashSet};

use metrics_dsl::finding::Level;
use metrics_dsl::{
    Cpu, Definitions, EventId, Formula, Input, MetricDef, Models, RangeDef, RelationDef, Roles,
    nearest,
};

use crate::driver::is_iommu_event;
use crate::event::core_pmu::core_pmu_of;
use crate::host::CpuModel;
use crate::sample::{Header, Plan};
use crate::{Error, Result};

/// The metrics of a run.
#[derive(Clone, Debug)]
pub struct Selection {
    metrics: Vec<MetricDef>,
    queries: Vec<Formula>,
    for_verdict: HashSet<EventId>,
    /// The events that delay a device.
    costs: HashSet<EventId>,
    roles: Roles,
    /// For each metric that needed it, a literal that its events have shown, with the value.
    pub assumed: Vec<(String, (&'static str, bool))>,
    /// The metrics that are left out because the CPU model is not known.
    pub need_model: BTreeSet<String>,
    /// What the counts and values are checked against, on this model.
    relations: Vec<RelationDef>,
    ranges: Vec<RangeDef>,
}

impl Selection {
    /// The metrics and groups of these names, in any letter case, as `cpu` has them.
    pub fn named(catalogue: &Definitions, cpu: &CpuModel, names: &[String]) -> Result<Self> {
        let model = cpu.model_in(catalogue);
        let mut metrics: Vec<&MetricDef> = Vec::new();
        let mut taken = HashSet::new();
        for name in names.iter().map(|name| name.trim()) {
            let matching = definitions_of(catalogue, name)?;
            let mut offered = matching.iter().filter(|m| m.models.contains(model)).peekable();
            if offered.peek().is_none() {
                return Err(not_offered(name, &matching, cpu, model));
            }
            metrics
                .extend(offered.filter(|metric| taken.insert((&metric.name, core_pmu_of(metric)))));
        }
        Ok(Self::new(catalogue, model, metrics))
    }

    /// The metrics of the overview groups that `cpu` has.
    pub fn overview(catalogue: &Definitions, cpu: &CpuModel) -> Self {
        let model = cpu.model_in(catalogue);
        let groups = catalogue.groups.iter().filter(|g| g.overview && g.models.contains(model));
        let names: HashSet<_> = groups.map(|group| &group.name).collect();
        let mut selection = Self::everything(catalogue, cpu);
        selection.retain(|metric| metric.groups.iter().any(|group| names.contains(group)));
        selection
    }

    /// Every metric that `cpu` has.
    pub fn everything(catalogue: &Definitions, cpu: &CpuModel) -> Self {
        let model = cpu.model_in(catalogue);
        let mut taken = HashSet::new();
        let offered = catalogue.metrics.iter().filter(|metric| metric.models.contains(model));
        Self::new(
            catalogue,
            model,
            offered.filter(|metric| taken.insert((&metric.name, core_pmu_of(metric)))).collect(),
        )
    }

    pub fn new(catalogue: &Definitions, model: Option<Cpu>, metrics: Vec<&MetricDef>) -> Self {
        let costs = catalogue.events.iter().filter(|e| e.cost && e.models.contains(model));
        let relations = catalogue.relations.iter().filter(|it| it.models.contains(model));
        let ranges = catalogue.ranges.iter().filter(|it| it.models.contains(model));
        let conditions = catalogue.findings.iter().flat_map(|it| it.conditions.iter());
        let of_iommus =
            conditions.filter(|it| it.level == Level::Iommu && it.models.contains(model));
        Self {
            metrics: metrics.into_iter().cloned().collect(),
            queries: Vec::new(),
            for_verdict: of_iommus.flat_map(|it| it.formula.events()).map(EventId::new).collect(),
            assumed: Vec::new(),
            need_model: BTreeSet::new(),
            costs: costs.map(|event| EventId::new(&event.name)).collect(),
            roles: Roles::of(catalogue),
            relations: relations.cloned().collect(),
            ranges: ranges.cloned().collect(),
        }
    }

    /// Has these formulas' events counted too. They get no rows.
    pub fn with_queries(self, queries: Vec<Formula>) -> Self {
        Self { queries, ..self }
    }

    pub fn has_queries(&self) -> bool {
        !self.queries.is_empty()
    }

    /// Adds the queries of `other`, and those of its metrics that are new.
    pub fn and(mut self, other: Self) -> Self {
        let known = HashSet::<_>::from_iter(self.metrics.iter().map(|it| it.name.clone()));
        self.metrics.extend(other.metrics.into_iter().filter(|it| !known.contains(&it.name)));
        self.queries.extend(other.queries);
        self
    }

    pub fn roles(&self) -> &Roles {
        &self.roles
    }

    pub fn relations(&self) -> &[RelationDef] {
        &self.relations
    }

    pub fn range(&self, metric: &MetricDef) -> Option<&RangeDef> {
        self.ranges.iter().find(|range| range.metric == metric.name)
    }

    /// The metrics, in the order in which they were asked for.
    pub fn metrics(&self) -> &[MetricDef] {
        &self.metrics
    }

    pub fn metrics_mut(&mut self) -> &mut Vec<MetricDef> {
        &mut self.metrics
    }

    /// Drops the metrics that `keep` refuses.
    pub fn retain(&mut self, keep: impl FnMut(&MetricDef) -> bool) {
        self.metrics.retain(keep);
    }

    /// Drops the metrics that read anything but IOMMUs.
    pub fn retain_iommu_metrics(&mut self) {
        self.retain(|metric| metric.formula.events().all(is_iommu_event));
    }

    /// Puts in what `header` knows of the host, so that branches not taken there count nothing.
    pub fn specialise(&mut self, header: &Header) {
        let known = |input: &Input| header.constant(input);
        for metric in &mut self.metrics {
            metric.formula = metric.formula.specialise(known);
            metric.threshold = metric.threshold.as_ref().map(|test| test.specialise(known));
        }
        let sides = self.relations.iter_mut().flat_map(|it| [&mut it.left, &mut it.right]);
        for formula in sides.chain(&mut self.queries) {
            *formula = formula.specialise(known);
        }
    }

    /// Every formula whose events are counted, with its metric unless it is a threshold or a query.
    pub fn formulas(&self) -> impl Iterator<Item = (Option<&MetricDef>, &Formula)> {
        let others = self.metrics.iter().flat_map(|it| &it.threshold).chain(&self.queries);
        self.metrics.iter().map(|it| (Some(it), &it.formula)).chain(others.map(|it| (None, it)))
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Input> {
        self.formulas().flat_map(|(_, formula)| formula.inputs())
    }

    /// The events to count. One may come more than once.
    pub fn events(&self) -> impl Iterator<Item = &str> {
        self.formulas().flat_map(|(_, formula)| formula.events())
    }

    /// Whether a finding of an IOMMU as a whole reads the event.
    pub fn is_for_verdict(&self, event: &str) -> bool {
        self.for_verdict.contains(&EventId::new(event))
    }

    pub fn is_cost(&self, event: &str) -> bool {
        self.costs.contains(&EventId::new(event))
    }
}

/// The events that a plan counts somewhere, or at least names.
pub struct EventSet(HashSet<EventId>);

impl EventSet {
    pub fn counted_by(plan: &Plan) -> Self {
        let names: HashSet<_> = plan.groups.iter().flat_map(|group| &group.events).collect();
        Self(names.into_iter().map(|name| EventId::new(name)).collect())
    }

    pub fn named_by(plan: &Plan) -> Self {
        let mut set = Self::counted_by(plan);
        set.0.extend(plan.uncounted.iter().map(|it| EventId::new(&it.event)));
        set
    }

    pub fn iter(&self) -> impl Iterator<Item = EventId> {
        self.0.iter().copied()
    }

    pub fn has(&self, event: &str) -> bool {
        self.0.contains(&EventId::new(event))
    }

    /// The events of `metric` that are not among them.
    pub fn lacks<'m>(&self, metric: &'m MetricDef) -> Vec<&'m str> {
        metric.formula.events().filter(|event| !self.has(event)).collect()
    }

    pub fn suffices_for(&self, metric: &MetricDef) -> bool {
        self.lacks(metric).is_empty()
    }
}

/// The definitions, for all CPU models, of the metric or group of this name. There is at least one.
pub fn definitions_of<'c>(catalogue: &'c Definitions, name: &str) -> Result<Vec<&'c MetricDef>> {
    let matching: Vec<_> = catalogue.metrics.iter().filter(|m| answers_to(m, name)).collect();
    if matching.is_empty() { Err(unknown_name(catalogue, name)) } else { Ok(matching) }
}

/// Whether `name` is the metric's, or that of a group that holds it.
pub fn answers_to(metric: &MetricDef, name: &str) -> bool {
    std::iter::once(&metric.name).chain(&*metric.groups).any(|own| own.eq_ignore_ascii_case(name))
}

fn unknown_name(catalogue: &Definitions, name: &str) -> Error {
    let names = catalogue.metrics.iter().flat_map(|m| m.groups.iter().chain([&m.name]));
    let list = "`metric-eval list` shows them all";
    Error::usage(format!("there is no metric or group `{name}`")).with_help(
        nearest(name, names.map(|name| &**name))
            .map_or(list.to_owned(), |nearest| format!("did you mean `{nearest}`? {list}")),
    )
}

fn not_offered(name: &str, variants: &[&MetricDef], cpu: &CpuModel, model: Option<Cpu>) -> Error {
    let models = variants.iter().fold(Models::NONE, |all, it| all.union(it.models));
    let model = model.map_or("of no known model".to_owned(), |model| model.to_string());
    Error::new(format!("`{name}` is defined for {models}, and this CPU is {model} ({cpu})")).with_help(
        "`metric-eval list` shows the models of each metric; to treat this CPU as another model, \
         set PERF_CPUID, as in AuthenticAMD-25-11",
    )
}
