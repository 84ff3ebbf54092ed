//! The running total of each event.

use std::collections::BTreeMap;

use metrics_codegen::promql::series::{DEVICE_EVENTS, EVENT, EventSeries, HOST_EVENTS};
use metrics_dsl::{Catalogue, Formula, Input, MetricDef, Missing, Models, Node};

use super::exposition::{Exposition, Kind, Labels};
use super::places::Places;
use crate::analyze::evaluate::Evaluator;
use crate::model::driver::is_iommu_event;
use crate::model::host::{Host, PciAddress};
use crate::model::sample::Sample;
use crate::model::scope::{Division, Scope};
use crate::model::select::Selection;

#[derive(Debug)]
pub(super) struct Counters {
    places: Places,
    families: [Family; 2],
}

#[derive(Debug)]
struct Family {
    names: EventSeries,
    /// Each has a metric for each event, and so takes one reading of it however many groups hold it.
    evaluators: Vec<Evaluator>,
    /// Kept by their labels, which outlast every plan.
    totals: BTreeMap<Labels, Total>,
}

#[derive(Debug, Default)]
struct Total {
    count: f64,
    seconds: f64,
    last: Last,
}

/// What the last interval had of an event in one place.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Last {
    /// Nothing to count, as on a socket whose CPUs are all offline.
    #[default]
    Gone,
    Missing,
    Counted {
        coverage: f64,
    },
}

impl Counters {
    pub fn new(selection: &Selection, host: &Host, devices: &[PciAddress], places: Places) -> Self {
        let evaluator = |of_iommus: bool, division| {
            let mut events = each_event(selection, host);
            events.retain(|event| is_iommu_event(&event.name) == of_iommus);
            Evaluator::new(&events, host, division)
        };
        let family = |names, evaluators| Family { names, evaluators, totals: BTreeMap::new() };
        let parts = vec![evaluator(true, Division::Iommu), evaluator(false, Division::Socket)];
        let devices = vec![evaluator(true, Division::Devices(devices.to_vec()))];
        Self { places, families: [family(HOST_EVENTS, parts), family(DEVICE_EVENTS, devices)] }
    }

    pub fn add(&mut self, sample: &Sample) {
        for Family { evaluators, totals, .. } in &mut self.families {
            totals.values_mut().for_each(|total| total.last = Last::Gone);
            for evaluator in evaluators {
                evaluator.clear();
                evaluator.add(sample);
                for (scope, event, row) in evaluator.rows().iter() {
                    let [count] = row.counts[..] else { continue };
                    let is_part = count.sources > 0 || count.value == Err(Missing::UnknownLocation);
                    if !is_part || scope.scope == Scope::All {
                        continue;
                    }
                    let labels = self.places.labels(&scope.scope).with(EVENT, &event.name);
                    let total = totals.entry(labels).or_default();
                    total.last = Last::Missing;
                    if let (Ok(value), Ok(seconds)) = (count.value, row.seconds) {
                        total.count += value;
                        total.seconds += seconds;
                        total.last = Last::Counted { coverage: count.coverage };
                    }
                }
            }
        }
    }

    pub fn write(&self, model: &Labels, out: &mut Exposition) {
        for family in &self.families {
            let counted = |value: fn(&Total) -> f64| {
                let counted =
                    family.totals.iter().filter(|(_, it)| matches!(it.last, Last::Counted { .. }));
                counted.map(move |(labels, total)| (labels.clone().and(model), value(total)))
            };
            let help = "Events, as the sum of each interval's scaled count.";
            out.family(family.names.count, Kind::Counter, help, counted(|total| total.count));
            let help = "The length of the intervals in which the event had a count.";
            out.family(family.names.seconds, Kind::Counter, help, counted(|total| total.seconds));
            family.write_coverage(model, out, |coverage| coverage);
        }
    }

    pub fn write_stalled(&self, model: &Labels, out: &mut Exposition) {
        self.families.iter().for_each(|family| family.write_coverage(model, out, |_| 0.0));
    }
}

impl Family {
    fn write_coverage(&self, model: &Labels, out: &mut Exposition, shown: fn(f64) -> f64) {
        let series = self.totals.iter().filter_map(|(labels, total)| {
            let coverage = match total.last {
                Last::Gone => return None,
                Last::Missing => 0.0,
                Last::Counted { coverage } => shown(coverage),
            };
            Some((labels.clone().and(model), coverage))
        });
        let help =
            "The share of the last interval in which the event was counted; 0 while it is not.";
        out.family(self.names.coverage, Kind::Gauge, help, series);
    }
}

/// For each event of the selection, a metric of its name whose value is its count.
fn each_event(selection: &Selection, host: &Host) -> Selection {
    let metrics = selection.metrics().iter().flat_map(|metric| {
        metric.formula.events().map(|event| {
            let input = Input::Event(event.to_owned().into());
            MetricDef {
                name: event.to_owned().into(),
                models: Models::Any,
                formula: Formula::new(vec![input].into(), vec![Node::Input(0)].into()),
                threshold: None,
                ..metric.clone()
            }
        })
    });
    Selection::everything(
        &Catalogue { metrics: metrics.collect(), ..Catalogue::default() },
        &host.cpu,
    )
}
