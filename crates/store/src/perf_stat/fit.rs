//! Finds a formula's events in perf's output, which may spell them in another way.

use std::collections::{BTreeSet, HashMap, HashSet};

use metrics_dsl::perf_names::{GenericType, is_core_pmu, raw_config};
use metrics_dsl::{Cpu, Definitions, EventDef, EventId, Formula, Input, MetricDef, Models};

use super::events::{family, names_instance, printed_event};
use model::driver::is_iommu_event;
use model::event::core_pmu::core_pmu_of;
use model::sample::Plan;

/// The fields of a raw event on x86, each with its first bit and its width.
const RAW_FIELDS: [(&str, u32, u32); 6] = [
    ("event", 0, 8),
    ("umask", 8, 8),
    ("edge", 18, 1),
    ("any", 21, 1),
    ("inv", 23, 1),
    ("cmask", 24, 8),
];

/// The events of a file, to be found by any spelling.
pub struct RecordedEvents<'c> {
    declared: HashMap<&'static str, Vec<&'c EventDef>>,
    recorded: HashSet<EventId>,
    /// The core PMU, if the file names only one and it is of no hybrid CPU.
    only_core: Option<String>,
    hybrid_cores: Vec<String>,
    /// The events that are counted in user space only.
    user_only: HashSet<String>,
    /// The file's events with their PMUs spelt out, and those with a name also by their encodings.
    by_form: HashMap<EventId, String>,
    by_encoding: HashMap<EventId, String>,
}

impl<'c> RecordedEvents<'c> {
    pub fn new(plan: &Plan, catalogue: &'c Definitions, cpu: Option<Cpu>) -> Self {
        let mut declared: HashMap<_, Vec<_>> = HashMap::new();
        for event in catalogue.events.iter().filter(|event| event.models.contains(cpu)) {
            if let Some(name) = printed_event(&event.name).name() {
                declared.entry(name).or_default().push(event);
            }
        }
        let counted = plan.groups.iter().flat_map(|group| &group.events);
        let names: BTreeSet<_> = counted.chain(plan.uncounted.iter().map(|it| &it.event)).collect();
        let pmus: BTreeSet<_> = plan.sources().map(|source| &*source.pmu).collect();
        let cores =
            Vec::from_iter(pmus.into_iter().filter(|pmu| is_core_pmu(pmu) && *pmu != "cpu"));
        let mut events = Self {
            declared,
            recorded: names.iter().map(|name| EventId::new(name)).collect(),
            only_core: match cores[..] {
                [pmu] if !pmu.starts_with("cpu_") => Some(pmu.to_owned()),
                _ => None,
            },
            hybrid_cores: cores
                .iter()
                .filter(|it| it.starts_with("cpu_"))
                .map(|it| (*it).to_owned())
                .collect(),
            user_only: plan
                .groups
                .iter()
                .filter(|it| it.user_only)
                .flat_map(|it| it.events.clone())
                .collect(),
            by_form: HashMap::new(),
            by_encoding: HashMap::new(),
        };
        for name in names {
            let form = events.qualified(name, None);
            events.by_encoding.extend(events.encoded(form).map(|it| (it, name.clone())));
            events.by_form.insert(form, name.clone());
        }
        events
    }

    /// The metric with the names that the file has for its events. Where the file has them only
    /// on the core PMUs of a hybrid CPU, one for each of those.
    pub fn fit(&self, metric: &MetricDef) -> Vec<MetricDef> {
        let suffices = |it: &MetricDef| {
            it.formula.events().all(|event| self.recorded.contains(&EventId::new(event)))
        };
        let on_core = |pmu: &String| {
            let mut own = metric.clone();
            own.perf_keys.to_mut().push(("Unit".into(), pmu.clone().into()));
            self.respelt(own)
        };
        let whole = self.respelt(metric.clone());
        let cores =
            self.hybrid_cores.iter().filter(|_| core_pmu_of(metric).is_none() && !suffices(&whole));
        let by_core = Vec::from_iter(cores.map(on_core).filter(suffices));
        if by_core.is_empty() { vec![whole] } else { by_core }
    }

    /// Whether the metric reads an event of the file that is given by a number, whose meaning
    /// only the CPU model tells.
    pub fn rests_on_model(&self, metric: &MetricDef) -> bool {
        metric.formula.events().any(|event| {
            let found = printed_event(self.find(event, core_pmu_of(metric)).unwrap_or(event));
            let is_number = found.name().is_none_or(|name| raw_config(name).is_some());
            let declared = printed_event(event).name().and_then(|name| self.declared.get(name));
            let mut models =
                declared.into_iter().flatten().map(|it| it.models).chain([metric.models]);
            is_number && !is_iommu_event(found.as_str()) && models.any(|it| it != Models::Any)
        })
    }

    /// How many of the file's events the model has by name.
    pub fn known_names(&self) -> usize {
        let names = self.recorded.iter().filter_map(|event| event.name());
        names.filter(|name| self.declared.contains_key(name)).count()
    }

    fn respelt(&self, mut metric: MetricDef) -> MetricDef {
        let core = core_pmu_of(&metric).map(str::to_owned);
        let respelt = |formula: &Formula| {
            let name =
                |event: &str| self.find(event, core.as_deref()).unwrap_or(event).to_owned().into();
            let inputs = formula.inputs().iter().map(|input| match input {
                Input::Event(event) => Input::Event(name(event)),
                Input::HasEvent(event) => Input::HasEvent(name(event)),
                Input::SourceCount(event) => Input::SourceCount(name(event)),
                Input::AggrNr(event) => Input::AggrNr(name(event)),
                other => other.clone(),
            });
            Formula::new(inputs.collect(), formula.nodes().to_vec().into())
        };
        for formula in [&mut metric.formula].into_iter().chain(&mut metric.threshold) {
            *formula = respelt(formula);
        }
        metric
    }

    fn find(&self, event: &str, core: Option<&str>) -> Option<&str> {
        // One instance's count is not that of its family.
        if self.recorded.contains(&EventId::new(event)) || names_instance(printed_event(event)) {
            return None;
        }
        let event = self.qualified(event, core);
        self.look_up(event).or_else(|| {
            let whole = event.with_modifiers(&event.modifiers().replace('u', ""));
            self.look_up(whole).filter(|event| self.user_only.contains(*event))
        })
    }

    /// Two names are never one event by their encodings, which a catalogue may hold only in part.
    fn look_up(&self, event: EventId) -> Option<&str> {
        let by_number = match event.name() {
            Some(_) => self.encoded(event).and_then(|it| self.by_form.get(&it)),
            None => self.by_encoding.get(&event),
        };
        self.by_form.get(&event).or(by_number).map(String::as_str)
    }

    /// The event with its PMU, and a raw config as fields. `core` is the PMU of a core event that
    /// names none.
    fn qualified(&self, event: &str, core: Option<&str>) -> EventId {
        let event = printed_event(event);
        if event.is_tracepoint()
            || event.generic().is_some_and(|it| it.kind() == GenericType::Software)
        {
            return event;
        }
        let declared = event.name().and_then(|name| self.declared.get(name)?.first());
        let pmu = match family(event).or(declared.map(|event| event.pmu())).unwrap_or("cpu") {
            pmu if is_core_pmu(pmu) && event.pmu().is_none() => core.unwrap_or("cpu"),
            pmu if Some(pmu) == self.only_core.as_deref() => "cpu",
            pmu => pmu.trim_start_matches("uncore_"),
        };
        let event = event.with_pmu(pmu);
        split_raw(event).filter(|_| pmu.starts_with("cpu")).unwrap_or(event)
    }

    /// The same event with its encoding in place of its name.
    fn encoded(&self, event: EventId) -> Option<EventId> {
        let pmu = event.pmu()?;
        let is_on_pmu = |it: &&&EventDef| it.pmu().trim_start_matches("uncore_") == pmu;
        let mut declared = self.declared.get(event.name()?)?.iter().filter(is_on_pmu);
        let encoding =
            declared.find_map(|it| it.encoding.as_ref().or(it.sysfs_encoding.as_ref()))?;
        let terms = EventId::new(encoding).terms().chain(event.terms());
        let encoded = EventId::of_terms(pmu, None, terms, event.modifiers());
        Some(split_raw(encoded).filter(|_| pmu.starts_with("cpu")).unwrap_or(encoded))
    }
}

/// The event with the fields of its raw config in place of that, if it has no other bits.
fn split_raw(event: EventId) -> Option<EventId> {
    let config = event.name().map_or_else(|| event.term("config"), raw_config)?;
    let mask = |(_, first, width): (&str, u32, u32)| ((1u64 << width) - 1) << first;
    let fields = RAW_FIELDS.map(|it| (it.0, ((config & mask(it)) >> it.1).to_string()));
    let others = event.terms().filter(|(term, _)| *term != "config");
    let terms = fields.iter().map(|(field, value)| (*field, &**value));
    let terms = terms.chain(others.map(|(term, value)| -> (&str, &str) { (term, value) }));
    let is_whole = config & !RAW_FIELDS.into_iter().map(mask).sum::<u64>() == 0;
    is_whole.then_some(EventId::of_terms(event.pmu()?, None, terms, event.modifiers()))
}
