//! Writes small recordings by hand, apart from the code that reads them.

use serde_json::{Value, json};

pub const SECOND: u64 = 1_000_000_000;
pub const HIT: &str = "amd_iommu/mem_dte_hit/";
pub const MISS: &str = "amd_iommu/mem_dte_mis/";

/// A Zen 2 host with a CPU on each of two sockets, sampled each second.
pub struct Recording {
    lines: Vec<Value>,
    samples: u64,
}

impl Recording {
    pub fn new() -> Self {
        let device = json!({"address": "0000:21:01.0", "driver": "mlx5_core", "names": ["eth0"],
            "aliases": ["bond0"], "domain": "DMA-FQ", "holder": null});
        let host = json!({
            "name": "test", "kernel": "6.12.0", "settings": {},
            "cpu": {"vendor": "AuthenticAMD", "family": 23, "model": 49, "name": ""},
            "cpus": [{"id": 0, "socket": 0, "node": 0}, {"id": 1, "socket": 1, "node": 1}],
            "iommus": [{"name": "amd_iommu_0", "socket": 1, "node": 1, "devices": [device]}],
        });
        let header = json!({"started": "2026-01-01T00:00:00.000Z", "label": null, "command_line": [],
            "metrics": [], "period_ms": 1000, "by_interval": false, "host": host,
            "literals": {"smt_on": 1.0}, "has_event": {}});
        let first = json!({"format": "metric-eval recording", "version": 1, "header": header});
        Self { lines: vec![first], samples: 0 }
    }

    pub fn plan(self, groups: impl Into<Vec<Value>>) -> Self {
        self.plan_with_gaps(groups, [])
    }

    pub fn plan_with_gaps(
        mut self,
        groups: impl Into<Vec<Value>>,
        gaps: impl Into<Vec<Value>>,
    ) -> Self {
        self.lines.push(json!({"plan": {"groups": groups.into(), "gaps": gaps.into()}}));
        self
    }

    pub fn sample(mut self, readings: impl Into<Vec<Value>>) -> Self {
        let (start_ns, end_ns) = (self.samples * SECOND, (self.samples + 1) * SECOND);
        self.lines.push(json!({"sample": {"start_ns": start_ns, "end_ns": end_ns, "readings": readings.into()}}));
        self.samples += 1;
        self
    }

    pub fn text(mut self) -> String {
        self.lines.push(json!({"end": {"samples": self.samples}}));
        self.lines.iter().map(|line| format!("{line}\n")).collect()
    }
}

pub fn iommu(number: u32, socket: Option<u32>, events: &[&str]) -> Value {
    let source = json!({"pmu": format!("amd_iommu_{number}"), "target": {"uncore": 0}, "socket": socket, "node": socket});
    json!({"source": source, "events": events})
}

pub fn software(target: Value, socket: Option<u32>, events: &[&str]) -> Value {
    json!({"source": {"pmu": "software", "target": target, "socket": socket, "node": socket}, "events": events})
}

/// A reading that was enabled for a second, and ran for `share` of it.
pub fn ran(share: f64, counts: &[u64]) -> Value {
    [SECOND, (SECOND as f64 * share) as u64].iter().chain(counts).copied().collect()
}

/// Three seconds of one IOMMU on socket 1, which miss 50 %, 10 % and 30 % of 100, 1000 and 1000.
pub fn three_seconds() -> String {
    let recording = Recording::new().plan([iommu(0, Some(1), &[HIT, MISS])]);
    [[50, 50], [900, 100], [700, 300]]
        .iter()
        .fold(recording, |r, counts| r.sample([ran(1.0, counts)]))
        .text()
}
