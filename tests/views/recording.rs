//! Writes recordings of any length, apart from the code that reads them.

use std::fmt::Write;

use serde_json::{Value, json};

/// Text that would act, if it were not kept as text.
pub const MARKUP: &str = "<script>x()</script>\"'&lt;\u{1b}]2;owned\u{7}\u{1b}[31m\nend";

/// A Zen 2 host, sampled each second. Its even IOMMUs are on socket 1, and its odd ones on 0.
#[derive(Clone)]
pub struct Recording {
    header: Value,
    events: Vec<String>,
    groups: usize,
    lines: String,
    samples: u64,
    now_ns: u64,
}

/// The share of an interval for which a group ran, and its raw counts.
pub type Reading = (f64, Vec<u64>);

impl Recording {
    pub fn new(iommus: usize, events: &[&str]) -> Self {
        Self::with_devices(iommus, 2, events)
    }

    pub fn with_devices(iommus: usize, slots: usize, events: &[&str]) -> Self {
        let device = |iommu: usize, slot: usize| {
            json!({"address": address(iommu, slot), "driver": "ice", "aliases": [],
                "names": [format!("eth{}", slots * iommu + slot)], "domain": "DMA", "holder": null})
        };
        let iommu = |n: usize| {
            json!({"name": format!("amd_iommu_{n}"), "socket": 1 - n % 2, "node": 1 - n % 2,
                "devices": Vec::from_iter((0..slots).map(|slot| device(n, slot)))})
        };
        let host = json!({
            "name": "test", "kernel": "6.12.0", "settings": {"iommu_mode": "translated (strict)"},
            "cpu": {"vendor": "AuthenticAMD", "family": 23, "model": 49, "name": ""},
            "cpus": [{"id": 0, "socket": 0, "node": 0}, {"id": 1, "socket": 1, "node": 1}],
            "iommus": Vec::from_iter((0..iommus).map(iommu)),
        });
        let header = json!({"started": null, "label": null, "command_line": [], "metrics": [],
            "period_ms": 1000, "by_interval": false, "host": host, "literals": {}, "has_event": {}});
        let events = events.iter().map(|event| format!("amd_iommu/{event}/")).collect();
        let blank = Self { header, events, groups: 0, lines: String::new(), samples: 0, now_ns: 0 };
        blank.plan((0..iommus).map(|iommu| (iommu, None)))
    }

    /// One made for `iommudte`, whose counts are hits and misses.
    pub fn of_lookups(iommus: usize) -> Self {
        Self::new(iommus, &["mem_dte_hit", "mem_dte_mis"])
            .with("/metrics", json!([crate::LOOKUPS, crate::MISS_RATE]))
    }

    /// One IOMMU, with 1000 lookups in each second, of which so many miss.
    pub fn of_misses(misses: &[u64]) -> Self {
        let second =
            |r: Self, misses: &u64| r.sample(1000, |_| (1.0, vec![1000 - misses, *misses]));
        misses.iter().fold(Self::of_lookups(1), second)
    }

    /// Sets a part of the header.
    pub fn with(mut self, pointer: &str, value: Value) -> Self {
        *self.header.pointer_mut(pointer).unwrap() = value;
        self
    }

    /// From now on there is a group for each of these IOMMUs, or for the device in a slot of it.
    pub fn plan(mut self, sources: impl IntoIterator<Item = (usize, Option<usize>)>) -> Self {
        let group = |(n, slot): (usize, Option<usize>)| {
            json!({"events": self.events, "source": {"pmu": format!("amd_iommu_{n}"),
                "target": {"uncore": 0}, "socket": 1 - n % 2, "node": 1 - n % 2,
                "device": slot.map(|slot| address(n, slot))}})
        };
        let groups: Vec<_> = sources.into_iter().map(group).collect();
        self.groups = groups.len();
        writeln!(self.lines, "{}", json!({"plan": {"groups": groups, "gaps": []}})).unwrap();
        self
    }

    pub fn sample(mut self, length_ms: u64, mut of_group: impl FnMut(usize) -> Reading) -> Self {
        let (start, length) = (self.now_ns, length_ms * 1_000_000);
        let reading = |group| {
            let (share, counts) = of_group(group);
            [vec![length, (length as f64 * share) as u64], counts].concat()
        };
        let readings = Vec::from_iter((0..self.groups).map(reading));
        (self.now_ns, self.samples) = (start + length, self.samples + 1);
        let times = format!(r#""start_ns":{start},"end_ns":{}"#, self.now_ns);
        writeln!(self.lines, r#"{{"sample":{{{times},"readings":{readings:?}}}}}"#).unwrap();
        self
    }

    /// As a run that was killed leaves it.
    pub fn cut_off(&self) -> String {
        let first = json!({"format": "metric-eval recording", "version": 1, "header": self.header});
        format!("{first}\n{}", self.lines)
    }

    pub fn text(&self) -> String {
        format!("{}{}\n", self.cut_off(), json!({"end": {"samples": self.samples}}))
    }
}

pub fn address(iommu: usize, slot: usize) -> String {
    format!("0000:{:02x}:{:02x}.{}", 0x10 + iommu, slot % 32, slot / 32)
}

/// Ten seconds of one IOMMU that misses 10 %, but for a spike of 80 % in second 2, a gap in
/// second 4, an estimate of 20 % in second 6, and no traffic in second 8. Then 2 ms of misses.
pub fn eventful() -> Recording {
    let second = |recording: Recording, second| {
        recording.sample(1000, |_| match second {
            2 => (1.0, vec![200, 800]),
            4 => (0.0, vec![0, 0]),
            6 => (0.5, vec![400, 100]),
            8 => (1.0, vec![0, 0]),
            _ => (1.0, vec![900, 100]),
        })
    };
    (0..10).fold(Recording::of_lookups(1), second).sample(2, |_| (1.0, vec![0, 200]))
}

/// A folder with a recording `in` and definitions `own.json`, all of whose texts are [`MARKUP`].
pub fn with_markup() -> test_support::Scratch {
    let texts = ["/label", "/started", "/host/name", "/host/kernel", "/host/cpu/name"];
    let more = ["/host/settings/iommu_mode", "/host/iommus/0/devices/0/driver"];
    let recording = Recording::of_misses(&[10, 20, 30])
        .with("/command_line", json!([MARKUP]))
        .with("/host/iommus/0/devices/0/names", json!([MARKUP]));
    let recording = texts.iter().chain(&more).fold(recording, |r, at| r.with(at, json!(MARKUP)));
    let scratch = crate::scratch([("in", recording)]);
    let metric = json!([{"MetricName": "own", "MetricExpr": "amd_iommu@mem_dte_mis@",
        "BriefDescription": MARKUP, "PublicDescription": MARKUP, "ScaleUnit": "1<b>"}]);
    scratch.write("own.json", metric.to_string());
    scratch
}
