//! The Prometheus exporter.
//!
//! The counting thread gives each sample to an [`Exporter`] and publishes its [`Page`]. The
//! [`Server`] has a thread of its own, which hands out the last page and touches no counter.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use metrics_codegen::promql::series::{
    DEVICE_INFO, DOMAIN, DRIVER, EVENT, HOST_CONSTANT, HOST_INFO, NAME, NAMES, UNAVAILABLE,
    constant_name, model_label,
};
use metrics_dsl::Cpu;

mod counters;
mod exposition;
mod gauges;
mod http;
mod narrowed;
mod places;

pub use http::Server;

use counters::Counters;
use exposition::{Exposition, Labels, MetricType};
use gauges::Gauges;
use model::Result;
use model::host::{Device, Host, IOMMU_MODE, PciAddress};
use model::sample::{Header, Plan, Sample, UncountedEvent};
use model::scope::Scope;
use model::select::Selection;
use narrowed::Narrowed;
use places::Places;

/// Turns samples into series.
#[derive(Debug)]
pub struct Exporter {
    /// The label that tells the rules which formulas fit this host.
    model: Labels,
    host: Labels,
    devices: Vec<DeviceInfo>,
    constants: BTreeMap<Labels, f64>,
    /// The events that the metrics read.
    events: BTreeSet<String>,
    /// The last interval. Its gauges are worked out only if it is scraped, which most are not.
    last: Option<Narrowed>,
    unavailable: Vec<Labels>,
    places: Places,
    /// The devices that have series.
    exported: HashSet<Scope>,
    counters: Counters,
    /// A lean exporter has none.
    gauges: Option<Gauges>,
}

#[derive(Debug)]
struct DeviceInfo {
    address: PciAddress,
    labels: Labels,
    /// Whether it has an interface, a disk or a holder.
    is_in_use: bool,
}

/// What a scrape gets, in Prometheus's text format.
#[derive(Clone, Debug, Default)]
pub struct Page {
    /// While samples keep coming.
    pub counting: String,
    /// Once the next one is overdue: no counts and no values, only what should have been counted.
    pub stalled: String,
}

/// Whether samples still come in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Counting,
    Stalled,
}

impl Exporter {
    /// An exporter for samples that count each IOMMU of `host` as a whole, and `devices` besides.
    /// Where the samples follow the busiest devices, each has series for as long as it is followed.
    /// Fails if two metrics would have one name in Prometheus.
    pub fn new(
        selection: &Selection,
        host: &Host,
        cpu: Option<Cpu>,
        devices: &[PciAddress],
    ) -> Result<Self> {
        let mut exporter = Self {
            model: cpu
                .map(|_| model_label(cpu))
                .map(|(label, value)| Labels::default().with(label, value))
                .unwrap_or_default(),
            host: Labels::default(),
            devices: Vec::new(),
            constants: BTreeMap::new(),
            events: selection.events().map(str::to_owned).collect(),
            last: None,
            unavailable: Vec::new(),
            places: Places::of(host),
            exported: HashSet::new(),
            counters: Counters::new(selection, host, devices),
            gauges: Some(Gauges::new(selection, host)?),
        };
        exporter.describe(host);
        Ok(exporter)
    }

    /// Exports only what the rules need: no gauges, and one time and one coverage for all events of
    /// a place. Call it before the first sample.
    pub fn lean(mut self) -> Self {
        (self.counters.lean, self.gauges) = (true, None);
        self
    }

    /// Exports the literals and other constants of the host that `selection` reads. The selection
    /// must not be specialised yet, since that replaces them.
    pub fn with_constants(mut self, selection: &Selection, header: &Header) -> Self {
        let labels = |input| Some(Labels::default().with(NAME, constant_name(input)?));
        let constant = |input| labels(input).zip(header.constant(input));
        self.constants = selection.inputs().filter_map(constant).collect();
        self
    }

    /// Renews the info series.
    pub fn describe(&mut self, host: &Host) {
        let mode = host.settings.get(IOMMU_MODE).map_or("", String::as_str);
        self.host = (self.model.clone())
            .with("cpu", &host.cpu)
            .with("kernel", &host.kernel)
            .with("iommu_mode", mode)
            .with("version", env!("CARGO_PKG_VERSION"));
        let info = |(iommu, device): (&_, &Device)| DeviceInfo {
            address: device.address,
            labels: places::of_device(iommu, device.address)
                .with(DRIVER, device.driver.as_deref().unwrap_or_default())
                .with(NAMES, device.names.join(","))
                .with(DOMAIN, device.domain.as_deref().unwrap_or_default()),
            is_in_use: !device.names.is_empty() || device.holder.is_some(),
        };
        self.devices = host.devices().map(info).collect();
    }

    /// Takes the next interval.
    pub fn add(&mut self, sample: &Sample) {
        let mut last = self.last.take().filter(|last| last.fits(sample)).unwrap_or_else(|| {
            self.follow(&sample.plan);
            Narrowed::new(&sample.plan)
        });
        last.fill(sample);
        self.exported = self.counters.add(&last.sample, &self.places);
        self.last = Some(last);
    }

    fn follow(&mut self, plan: &Plan) {
        let uncounted = plan.uncounted.iter();
        let nowhere = uncounted.filter(|it| it.source.is_none() && self.events.contains(&it.event));
        let labels = |it: &UncountedEvent| {
            Labels::default().with(EVENT, &it.event).with("reason", it.open_error.missing)
        };
        self.unavailable = nowhere.map(labels).collect();
        self.places.follow(plan);
    }

    /// The series after the last interval.
    pub fn page(&self) -> Page {
        Page { counting: self.text(Progress::Counting), stalled: self.text(Progress::Stalled) }
    }

    /// One side of [`Self::page`].
    pub fn text(&self, progress: Progress) -> String {
        let mut out = self.info();
        self.counters.write(&self.model, progress, &mut out);
        if progress == Progress::Counting {
            let help = "1 for an event that was asked for, and that this host cannot count.";
            let unavailable = self.unavailable.iter().map(|labels| ([labels], 1.0));
            out.family(UNAVAILABLE, MetricType::Gauge, help, unavailable);
            if let Some((gauges, last)) = self.gauges.as_ref().zip(self.last.as_ref()) {
                gauges.write(&last.sample, &self.places, &self.exported, &mut out);
            }
        }
        out.into()
    }

    fn info(&self) -> Exposition {
        let mut out = Exposition::default();
        let help = "The host, and metric-eval's version.";
        out.family(HOST_INFO, MetricType::Gauge, help, [([&self.host], 1.0)]);
        let help = "A literal or other constant that a formula reads.";
        let constants = self.constants.iter().map(|(name, value)| ([name], *value));
        out.family(HOST_CONSTANT, MetricType::Gauge, help, constants);
        let is_listed = |it: &&DeviceInfo| {
            !self.counters.lean
                || it.is_in_use
                || self.exported.contains(&Scope::Device(it.address))
        };
        let devices = self.devices.iter().filter(is_listed).map(|it| ([&it.labels], 1.0));
        out.family(DEVICE_INFO, MetricType::Gauge, "The devices behind each IOMMU.", devices);
        out
    }
}
