//! The Prometheus exporter.
//!
//! The counting thread gives each sample to an [`Exporter`] and publishes its [`Page`]. The
//! [`Server`] has a thread of its own, which only hands out the last page.

use std::collections::BTreeSet;

use metrics_codegen::promql::series::{DEVICE_INFO, EVENT, HOST_INFO, UNAVAILABLE, ZEN};
use metrics_dsl::Zen;

mod counters;
mod exposition;
mod gauges;
mod http;
mod places;

pub use http::Server;

use crate::Result;
use crate::model::host::{Host, IOMMU_MODE, PciAddress};
use crate::model::sample::{Gap, Sample};
use crate::model::select::Selection;
use counters::Counters;
use exposition::{Exposition, Kind, Labels};
use gauges::Gauges;
use places::Places;

/// Turns samples into series.
///
/// ```
/// use metric_eval::{definitions, replay::Replay, sample::Samples, serve::Exporter};
///
/// let mut replay = Replay::open("examples/simulated.jsonl".as_ref())?;
/// let selection = replay.select(definitions::builtin(), &["iommuptw".into()])?;
/// let host = &replay.header().host;
/// let mut exporter = Exporter::new(&selection, host, host.cpu.zen(definitions::builtin()), &[])?;
/// while let Some(sample) = replay.next_sample()? {
///     exporter.add(sample);
/// }
/// assert!(exporter.page().counting.contains("\nmetric_eval_events_total{"));
/// # Ok::<(), metric_eval::Error>(())
/// ```
#[derive(Debug)]
pub struct Exporter {
    /// The label that tells the rules which formulas fit this host.
    model: Labels,
    info: Exposition,
    /// The events that the metrics read.
    events: BTreeSet<String>,
    unavailable: Vec<Labels>,
    counters: Counters,
    gauges: Gauges,
}

/// What a scrape gets, in Prometheus's text format.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Page {
    /// While samples keep coming.
    pub counting: String,
    /// Once the next one is overdue: no counts and no values, only what should have been counted.
    pub stalled: String,
}

impl Exporter {
    /// An exporter for samples that count each IOMMU of `host` as a whole, and `devices` besides.
    /// Fails if two metrics would have one name in Prometheus.
    pub fn new(
        selection: &Selection,
        host: &Host,
        zen: Option<Zen>,
        devices: &[PciAddress],
    ) -> Result<Self> {
        let places = Places::of(host);
        let model = zen.map(|zen| Labels::default().with(ZEN, zen.0)).unwrap_or_default();
        let events = selection.metrics().iter().flat_map(|metric| metric.formula.events());
        let mut exporter = Self {
            counters: Counters::new(selection, host, devices, places.clone()),
            gauges: Gauges::new(selection, host, devices, places)?,
            info: Exposition::default(),
            events: events.map(str::to_owned).collect(),
            unavailable: Vec::new(),
            model,
        };
        exporter.describe(host);
        Ok(exporter)
    }

    /// Renews the info series.
    pub fn describe(&mut self, host: &Host) {
        let mode = host.settings.get(IOMMU_MODE).map_or("", String::as_str);
        let labels = (self.model.clone())
            .with("cpu", &host.cpu)
            .with("kernel", &host.kernel)
            .with("iommu_mode", mode)
            .with("version", env!("CARGO_PKG_VERSION"));
        self.info = Exposition::default();
        self.info.family(
            HOST_INFO,
            Kind::Gauge,
            "The host, and metric-eval's version.",
            [(labels, 1.0)],
        );

        let devices = host.devices().map(|(iommu, device)| {
            let labels = places::of_device(iommu, device.address)
                .with("driver", device.driver.as_deref().unwrap_or_default())
                .with("names", device.names.join(","))
                .with("domain", device.domain.as_deref().unwrap_or_default());
            (labels, 1.0)
        });
        self.info.family(DEVICE_INFO, Kind::Gauge, "The devices behind each IOMMU.", devices);
    }

    /// Takes the next interval.
    pub fn add(&mut self, sample: &Sample) {
        let gaps = sample.plan.gaps.iter();
        let nowhere = gaps.filter(|gap| gap.source.is_none() && self.events.contains(&gap.event));
        let labels = |gap: &Gap| {
            Labels::default().with(EVENT, &gap.event).with("reason", gap.refusal.missing)
        };
        self.unavailable = nowhere.map(labels).collect();
        self.counters.add(sample);
        self.gauges.add(sample);
    }

    /// The series after the last interval.
    pub fn page(&self) -> Page {
        let (mut counting, mut stalled) = (self.info.clone(), self.info.clone());
        self.counters.write(&self.model, &mut counting);
        self.counters.write_stalled(&self.model, &mut stalled);
        let help = "1 for an event that was asked for, and that this host cannot count.";
        let unavailable = self.unavailable.iter().map(|labels| (labels.clone(), 1.0));
        counting.family(UNAVAILABLE, Kind::Gauge, help, unavailable);
        self.gauges.write(&mut counting);
        Page { counting: counting.into(), stalled: stalled.into() }
    }
}
