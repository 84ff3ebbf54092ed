//! Made-up hosts and their samples.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use metric_eval::builtin;
use metrics_dsl::{Definitions, Formula, MetricDef, Models, Unit};
use model::host::{Host, PciAddress};
use model::sample::{Group, Header, Plan, Reading, Sample, Source};
use model::select::Selection;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use store::wire;
use view::serve::Exporter;

pub const MINUTE_NS: u64 = 60_000_000_000;
pub const HIT: &str = "amd_iommu/mem_dte_hit/";
pub const MISS: &str = "amd_iommu/mem_dte_mis/";

/// Behind each machine's first IOMMU.
pub const DEVICE: &str = "0000:21:01.0";

/// Events a second of an event on a source; `None` where it gets no counter.
pub trait Traffic: Fn(&Source, &str) -> Option<u64> {}
impl<F: Fn(&Source, &str) -> Option<u64>> Traffic for F {}

/// A host with one CPU on each of two sockets.
pub struct Machine {
    pub host: Host,
    pub selection: Selection,
    pub devices: Vec<PciAddress>,
    pub catalogue: Definitions,
    pub lean: bool,
    pub literals: BTreeMap<String, f64>,
}

impl Machine {
    /// It has an IOMMU on each of `sockets`. These and its CPUs are numbered from `first`.
    pub fn new(catalogue: &Definitions, zen: u8, first: u32, sockets: &[Option<u32>]) -> Self {
        let model = catalogue.cpu_models.iter().find(|range| range.zen == zen).unwrap();
        let iommu = |(number, socket): (u32, &Option<u32>)| {
            let device =
                json!({"address": DEVICE, "driver": "ice", "names": ["eth0"], "aliases": []});
            let devices = Vec::from_iter((number == first).then_some(device));
            json!({"name": format!("amd_iommu_{number}"), "socket": socket, "devices": devices})
        };
        let host: Host = stored::<wire::Host, _>(json!({
            "name": "made-up", "kernel": "6.12", "settings": {},
            "cpu": {"vendor": "AuthenticAMD", "family": model.family, "model": model.first, "name": ""},
            "cpus": [{"id": first, "socket": 0}, {"id": first + 1, "socket": 1}],
            "iommus": Vec::from_iter((first..).zip(sockets).map(iommu)),
        }));
        let selection = Selection::everything(catalogue, &host.cpu);
        Self {
            host,
            selection,
            devices: Vec::new(),
            catalogue: catalogue.clone(),
            lean: false,
            literals: BTreeMap::new(),
        }
    }

    /// A Zen 2 with `amd_iommu_0` on socket 1 and `amd_iommu_1` on socket 0.
    pub fn plain(names: &str) -> Self {
        Self::new(builtin(), 2, 0, &[Some(1), Some(0)]).selecting(names)
    }

    pub fn selecting(self, names: &str) -> Self {
        let names = Vec::from_iter(names.split(',').map(str::to_owned));
        Self {
            selection: Selection::named(&self.catalogue, &self.host.cpu, &names).unwrap(),
            ..self
        }
    }

    pub fn with_device(self) -> Self {
        Self { devices: vec![DEVICE.parse().unwrap()], ..self }
    }

    pub fn exporter(&self) -> Exporter {
        let zen = self.host.cpu.model_in(&self.catalogue);
        let (mut header, mut fitted) = (Header::default(), self.selection.clone());
        (header.host, header.literals) = (self.host.clone(), self.literals.clone());
        fitted.specialise(&header);
        let exporter = Exporter::new(&fitted, &self.host, zen, &self.devices).unwrap();
        let exporter = exporter.with_constants(&self.selection, &header);
        if self.lean { exporter.lean() } else { exporter }
    }

    /// A group for each event on each source that has it.
    pub fn groups(&self) -> Vec<Group> {
        let metrics = self.selection.metrics().iter();
        let events: BTreeSet<_> = metrics.flat_map(MetricDef::all_events).collect();
        let mut groups = Vec::new();
        for event in events {
            if !event.starts_with("amd_iommu/") {
                let cpus = self.host.cpus.iter();
                groups.extend(cpus.map(|cpu| on_cpu(cpu.id, cpu.location.socket, event)));
                continue;
            }
            for iommu in &self.host.iommus {
                let group = on_iommu(&iommu.name, iommu.location.socket, &[event]);
                for device in self.devices.iter().filter(|_| !iommu.devices.is_empty()) {
                    let mut filtered = group.clone();
                    filtered.source.device = Some(*device);
                    groups.push(filtered);
                }
                groups.push(group);
            }
        }
        groups
    }

    /// What a scrape gets at the end of each minute.
    pub fn pages<T: Traffic>(
        &self,
        minutes: u64,
        traffic: impl Fn(u64) -> T,
    ) -> Vec<Option<String>> {
        let (mut exporter, groups) = (self.exporter(), self.groups());
        let page = |minute| {
            exporter.add(&sample(&groups, minute, 1, traffic(minute)));
            Some(exporter.page().counting)
        };
        (0..minutes).map(page).collect()
    }
}

/// What a recording means by this JSON.
pub fn stored<W: DeserializeOwned, T: From<W>>(json: Value) -> T {
    serde_json::from_value::<W>(json).unwrap().into()
}

fn group(source: Value, events: &[&str]) -> Group {
    stored::<wire::Group, _>(json!({"source": source, "events": events}))
}

pub fn on_iommu(name: &str, socket: Option<u32>, events: &[&str]) -> Group {
    group(json!({"pmu": name, "target": {"uncore": 0}, "socket": socket}), events)
}

pub fn on_cpu(cpu: u32, socket: Option<u32>, event: &str) -> Group {
    group(json!({"pmu": "cpu", "target": {"cpu": cpu}, "socket": socket}), &[event])
}

/// A sample of `minutes`, in which a group runs throughout or, if an event gets no counter, never.
pub fn sample(groups: &[Group], start: u64, minutes: u64, traffic: impl Traffic) -> Sample {
    let enabled_ns = minutes * MINUTE_NS;
    let reading = |group: &Group| {
        let count = |event: &String| Some(traffic(&group.source, event)? * 60 * minutes);
        Some(match group.events.iter().map(count).collect() {
            Some(counts) => Reading { enabled_ns, running_ns: enabled_ns, counts },
            None => Reading { enabled_ns, running_ns: 0, counts: vec![0; group.events.len()] },
        })
    };
    Sample {
        start_ns: start * MINUTE_NS,
        end_ns: start * MINUTE_NS + enabled_ns,
        plan: Arc::new(Plan { groups: groups.to_vec(), uncounted: Vec::new() }),
        readings: groups.iter().map(reading).collect(),
        ..Sample::default()
    }
}

/// The same on every source: these events a second, and none of any other.
pub fn steady(rates: &[(&'static str, u64)]) -> impl Traffic + use<> {
    let rates = rates.to_vec();
    move |_: &Source, event: &str| Some(rates.iter().find(|it| it.0 == event).map_or(0, |it| it.1))
}

/// A metric in perf's syntax for every host, which no check has seen.
pub fn metric(name: &str, unit: &str, formula: &str) -> MetricDef {
    MetricDef {
        name: name.to_owned().into(),
        models: Models::Any,
        unit: Unit { scale: if unit == "%" { 100.0 } else { 1.0 }, label: unit.to_owned().into() },
        formula: Formula::parse(formula).unwrap(),
        threshold: None,
        ..builtin().metrics[0].clone()
    }
}

pub fn catalogue_of(metrics: Vec<MetricDef>) -> Definitions {
    Definitions { metrics: metrics.into(), ..builtin().clone() }
}

/// Each series of a page, with its value.
pub fn series(page: &str) -> impl Iterator<Item = (&str, f64)> {
    let lines = page.lines().filter(|line| !line.starts_with('#'));
    lines.map(|line| line.rsplit_once(' ').unwrap()).map(|(name, it)| (name, it.parse().unwrap()))
}

pub fn value(page: &str, wanted: &str) -> Option<f64> {
    series(page).find(|(name, _)| *name == wanted).map(|(_, value)| value)
}
