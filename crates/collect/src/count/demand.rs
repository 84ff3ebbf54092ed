//! What the metrics ask of each PMU.

use std::collections::HashMap;
use std::sync::Arc;

use super::pack::{Events, pack};
use crate::event::{DeviceFilter, Event, Pmu, Resolver};
use metrics_dsl::{EventId, Role, Roles};
use model::driver::Driver;
use model::sample::UncountedEvent;
use model::select::Selection;

/// The distinct events that are wanted of one PMU, on each of its instances.
#[derive(Debug)]
pub(super) struct Demand {
    pub pmu: Arc<Pmu>,
    pub events: Vec<Event>,
    roles: Roles,
    /// The events on this PMU of each formula, which belong in one group, and its metric's name
    /// if it has one.
    pub formulas: Vec<(Option<String>, Events)>,
    /// The events that devices are ranked by: those that delay one, and of those the ones that a
    /// verdict rests on, if there are any.
    pub costs: Events,
    /// Those that a finding of an IOMMU as a whole reads.
    pub for_verdict: Events,
    /// Whether alerts will judge the counts, so that those need counters even without devices.
    pub is_for_alerts: bool,
    /// Whether a diagnosis will, now or from a recording.
    pub is_for_diagnosis: bool,
    pub parts_of_translation: Events,
    /// On an IOMMU, the event that counts its translations.
    pub total: Option<usize>,
    /// Whether only the search wants the total.
    pub is_total_extra: bool,
    /// The events that no device filter can attribute.
    pub unattributable: Events,
    /// The device filter, where devices are counted.
    pub filter: Option<DeviceFilter>,
    /// The most counters that any instance has been found to have free.
    pub best_capacity: Option<usize>,
    /// By the arguments of [`Self::packing`], since hundreds of CPUs ask the same.
    packings: HashMap<(usize, Events, Events), Vec<Events>>,
}

impl Demand {
    /// The demands of a selection, and the events that this host does not know.
    pub fn of(
        selection: &Selection,
        resolver: &mut Resolver<'_>,
    ) -> (Vec<Self>, Vec<UncountedEvent>) {
        let (mut demands, mut uncounted) = (Vec::<Self>::new(), Vec::new());
        let mut places: HashMap<EventId, Option<(usize, usize)>> = HashMap::new();
        for (metric, formula) in selection.formulas() {
            let mut wanted: HashMap<usize, Events> = HashMap::new();
            for name in formula.events().filter(|it| Driver::of_event(it).uses_perf_event_open) {
                let place = places.entry(EventId::new(name)).or_insert_with(|| {
                    match resolver.resolve(name) {
                        Ok(event) => Some(Self::enter(&mut demands, event, selection.roles())),
                        Err(open_error) => {
                            uncounted.push(UncountedEvent {
                                event: name.to_owned(),
                                source: None,
                                open_error,
                            });
                            None
                        }
                    }
                });
                if let Some((demand, event)) = *place {
                    wanted.entry(demand).or_default().insert(event);
                    let Self { costs, for_verdict, .. } = &mut demands[demand];
                    costs.extend(selection.is_cost(name).then_some(event));
                    for_verdict.extend(selection.is_for_verdict(name).then_some(event));
                }
            }
            for (demand, events) in wanted {
                demands[demand].formulas.push((metric.map(|it| it.name.to_string()), events));
            }
        }
        for Self { costs, unattributable, for_verdict, .. } in &mut demands {
            costs.retain(|event| !unattributable.contains(event));
            if !costs.is_disjoint(for_verdict) {
                costs.retain(|event| for_verdict.contains(event));
            }
        }
        (demands, uncounted)
    }

    /// Makes an IOMMU's translations one of the events, if no metric has asked for them.
    pub fn add_total(&mut self, resolver: &mut Resolver<'_>) {
        let own = self.events.first().filter(|_| self.total.is_none());
        let name = own.and_then(|event| self.roles.beside(&event.name, Role::Translated));
        if let Some(Ok(event)) = name.map(|name| resolver.resolve(name.as_str())) {
            let total = self.push(event);
            self.is_total_extra = true;
            self.formulas.push((None, Events::from([total])));
        }
    }

    fn enter(demands: &mut Vec<Self>, event: Event, roles: &Roles) -> (usize, usize) {
        let known = demands.iter().position(|demand| demand.pmu.name == event.pmu.name);
        let number = known.unwrap_or_else(|| {
            demands.push(Self {
                pmu: event.pmu.clone(),
                events: Vec::new(),
                roles: roles.clone(),
                formulas: Vec::new(),
                costs: Events::new(),
                for_verdict: Events::new(),
                is_for_alerts: false,
                is_for_diagnosis: false,
                parts_of_translation: Events::new(),
                total: None,
                is_total_extra: false,
                unattributable: Events::new(),
                filter: None,
                best_capacity: None,
                packings: HashMap::new(),
            });
            demands.len() - 1
        });
        (number, demands[number].push(event))
    }

    fn push(&mut self, event: Event) -> usize {
        let number = self.events.len();
        match self.roles.role(&event.name) {
            Some(Role::Translated) => self.total = Some(number),
            Some(Role::Unattributable) => self.unattributable.extend([number]),
            Some(Role::PartOfTranslation) => self.parts_of_translation.extend([number]),
            _ => {}
        }
        self.events.push(event);
        number
    }

    /// The most events that one metric has here.
    pub fn widest_metric(&self) -> usize {
        let metrics = self.formulas.iter().filter(|(metric, _)| metric.is_some());
        metrics.map(|(_, events)| events.len()).max().unwrap_or(0)
    }

    /// The cost that a verdict rests on, if one is to be given.
    pub fn proof(&self) -> Option<usize> {
        let cost = self.costs.first().copied();
        cost.filter(|cost| self.is_for_diagnosis && self.for_verdict.contains(cost))
    }

    /// The groups that count `events` on `capacity` counters. Those in `own` have counters of their
    /// own besides, and are in a group only for the sake of a ratio.
    pub fn packing(&mut self, capacity: usize, events: Events, own: Events) -> Vec<Events> {
        let packing = self.packings.entry((capacity, events, own));
        let packing = packing.or_insert_with_key(|(_, events, own)| {
            let formulas = self.formulas.iter().map(|(_, wanted)| wanted & events);
            let formulas = formulas.map(|it| if it.len() > capacity { &it - own } else { it });
            pack(&Vec::from_iter(formulas.filter(|it| !it.is_subset(own))), capacity)
        });
        packing.clone()
    }
}
