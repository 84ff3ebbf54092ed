//! What the metrics ask of each PMU.

use std::collections::HashMap;
use std::sync::Arc;

use metrics_dsl::MetricDef;

use super::pack::{Events, pack};
use crate::collect::event::{Event, Pmu, Resolver};
use crate::model::event::name::key;
use crate::model::sample::Gap;

/// The distinct events that are wanted of one PMU, on each of its instances.
#[derive(Debug)]
pub(super) struct Demand {
    pub pmu: Arc<Pmu>,
    pub events: Vec<Event>,
    /// Each metric's name, and its events on this PMU.
    pub metrics: Vec<(String, Events)>,
    /// The most counters that any instance has been found to have free.
    pub best_capacity: Option<usize>,
    /// By capacity and refused events, since hundreds of CPUs ask the same.
    packings: HashMap<(usize, Events), Vec<Events>>,
}

impl Demand {
    /// The demands of `metrics`, and the events that this host does not know.
    pub fn of(metrics: &[MetricDef], resolver: &mut Resolver<'_>) -> (Vec<Self>, Vec<Gap>) {
        let (mut demands, mut gaps) = (Vec::<Self>::new(), Vec::new());
        let mut places: HashMap<String, Option<(usize, usize)>> = HashMap::new();
        for metric in metrics {
            let mut wanted: HashMap<usize, Events> = HashMap::new();
            for name in metric.formula.events() {
                let place =
                    places.entry(key(name)).or_insert_with(|| match resolver.resolve(name) {
                        Ok(event) => Some(Self::enter(&mut demands, event)),
                        Err(refusal) => {
                            gaps.push(Gap { event: name.to_owned(), source: None, refusal });
                            None
                        }
                    });
                if let Some((demand, event)) = *place {
                    wanted.entry(demand).or_default().insert(event);
                }
            }
            for (demand, events) in wanted {
                demands[demand].metrics.push((metric.name.to_string(), events));
            }
        }
        (demands, gaps)
    }

    fn enter(demands: &mut Vec<Self>, event: Event) -> (usize, usize) {
        let known = demands.iter().position(|demand| demand.pmu.name == event.pmu.name);
        let number = known.unwrap_or_else(|| {
            demands.push(Self {
                pmu: event.pmu.clone(),
                events: Vec::new(),
                metrics: Vec::new(),
                best_capacity: None,
                packings: HashMap::new(),
            });
            demands.len() - 1
        });
        demands[number].events.push(event);
        (number, demands[number].events.len() - 1)
    }

    /// The groups for an instance with `capacity` counters that refuses some of the events.
    pub fn packing(&mut self, capacity: usize, refused: Events) -> Vec<Events> {
        let packing =
            self.packings.entry((capacity, refused)).or_insert_with_key(|(_, refused)| {
                let metrics: Vec<_> =
                    self.metrics.iter().map(|(_, events)| events - refused).collect();
                pack(&metrics, capacity)
            });
        packing.clone()
    }
}
