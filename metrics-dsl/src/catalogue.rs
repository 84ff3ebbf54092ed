//! Checked definitions: what the compiler gives to its back ends and to the evaluator.

use crate::{Formula, List, ModelRange, Models, Text, Zen};

/// Checked events, metrics and groups.
///
/// A name whose definition differs by model has one entry for each range of models.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Catalogue {
    /// The CPU model map.
    pub cpu_models: List<ModelRange>,
    /// The declared events.
    pub events: List<EventDef>,
    /// The groups.
    pub groups: List<GroupDef>,
    /// The metrics, in the order of their definition.
    pub metrics: List<MetricDef>,
}

/// A declared event.
#[derive(Clone, Debug, PartialEq)]
pub struct EventDef {
    /// Its name, as in [`Input::Event`](crate::Input::Event).
    pub name: Text,
    /// What it counts.
    pub description: Text,
    /// Where it exists.
    pub models: Models,
    /// The event in its PMU's format fields, such as `cpu/event=0x45,umask=0xff/`. `None` where
    /// the kernel knows it by name.
    pub encoding: Option<Text>,
    /// Whether each occurrence delays a device, as a miss does. Devices are ranked by these.
    pub cost: bool,
}

/// A group of metrics.
#[derive(Clone, Debug, PartialEq)]
pub struct GroupDef {
    /// Its name.
    pub name: Text,
    /// What its metrics are about.
    pub description: Text,
    /// Where it is offered.
    pub models: Models,
    /// Whether it is evaluated when the user names no metric.
    pub overview: bool,
}

/// A metric.
#[derive(Clone, Debug, PartialEq)]
pub struct MetricDef {
    /// Its name.
    pub name: Text,
    /// Every group that holds it, sorted.
    pub groups: List<Text>,
    /// One line on what it is.
    pub description: Text,
    /// How to read it, and what to try when it is high. May be empty.
    pub help: Text,
    /// Where it is offered.
    pub models: Models,
    /// Its unit.
    pub unit: Unit,
    /// Its value, before [`Unit::scale`].
    pub formula: Formula,
    /// Not 0 where the value deserves attention.
    pub threshold: Option<Formula>,
}

/// The unit of a metric: perf's `ScaleUnit`.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// What the formula's value is multiplied by: 100 for `%`.
    pub scale: f64,
    /// The unit's name. May be empty.
    pub label: Text,
}

impl Catalogue {
    /// The generation of an AMD CPU.
    pub fn zen(&self, family: u32, model: u32) -> Option<Zen> {
        let holds = |range: &&ModelRange| {
            range.family == family && (range.first..=range.last).contains(&model)
        };
        self.cpu_models.iter().find(holds).map(|range| range.zen)
    }

    /// The declaration of an event on a host of this generation, in any letter case.
    pub fn event(&self, name: &str, zen: Option<Zen>) -> Option<&EventDef> {
        self.events
            .iter()
            .find(|event| event.name.eq_ignore_ascii_case(name) && event.models.contains(zen))
    }
}
