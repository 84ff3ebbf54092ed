//! Records made-up, noisy counts of the overview on two sockets with 8 IOMMUs, for `bench/recorder`.
//!
//! `made_up_recording PATH CPUS START SAMPLES [STRIDE]` writes a file, or a folder if PATH ends in
//! `/`. Samples are a second long, and in a folder one starts every STRIDE seconds.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use metric_eval::builtin;
use model::sample::{Header, Plan, Reading, Sample};
use model::select::Selection;
use serde_json::{Value, json};
use store::recording::{Folder, Limits, Recorder};
use store::wire;

const SECOND: u64 = 1_000_000_000;
const IOMMUS: u64 = 8;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, cpus, start, samples, stride @ ..] = &arguments[..] else {
        return Err("usage: made_up_recording PATH CPUS START SAMPLES [STRIDE]".into());
    };
    let stride: u64 = stride.first().map_or(Ok(1), |stride| stride.parse())?;
    let (header, plan) = describe(cpus.parse()?, start)?;
    let mut counter = Counter::new(plan);
    let starts = (0..samples.parse()?).map(|number: u64| number * stride * SECOND);

    if path.ends_with('/') {
        let limits = Limits { keep: Some(Duration::MAX), max_bytes: Some(u64::MAX) };
        let mut recorder = Folder::open(path.as_ref(), limits)?.record(&header)?;
        starts.into_iter().try_for_each(|start_ns| recorder.record(counter.sample(start_ns)))?;
        recorder.finish()?;
    } else {
        let mut recorder = Recorder::new(File::create(path)?, &header)?;
        starts.into_iter().try_for_each(|start_ns| recorder.record(counter.sample(start_ns)))?;
        recorder.finish()?;
    }
    Ok(())
}

/// The host, and a group for each of its PMUs.
fn describe(cpus: u64, start: &str) -> Result<(Header, Plan), Box<dyn Error>> {
    let placed = |mut item: Value, number: u64, of: u64| {
        (item["socket"], item["node"]) = (json!(number * 2 / of), json!(number * 2 / of));
        item
    };
    let iommu = |n| placed(json!({"name": format!("amd_iommu_{n}"), "devices": []}), n, IOMMUS);
    let mut header = Header::default();
    let host: wire::Host = serde_json::from_value(json!({
        "name": "made-up", "kernel": "6.12.0", "settings": {},
        "cpu": {"vendor": "AuthenticAMD", "family": 25, "model": 17, "name": ""},
        "cpus": Vec::from_iter((0..cpus).map(|id| placed(json!({"id": id}), id, cpus))),
        "iommus": Vec::from_iter((0..IOMMUS).map(iommu)),
    }))?;
    header.host = host.into();
    let overview = Selection::overview(builtin(), &header.host.cpu);
    header.metrics = overview.metrics().iter().map(|metric| metric.name.to_string()).collect();
    (header.started, header.period_ms) = (Some(start.to_owned()), Some(1000));
    header.label = Some("made-up counts".to_owned());

    let mut pmus: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for event in overview.metrics().iter().flat_map(|metric| metric.formula.events()) {
        let pmu = match event.split_once('/') {
            Some((pmu, _)) => pmu,
            None if event.contains(':') => "tracepoint",
            None if event.contains("faults") => "software",
            None => "cpu",
        };
        pmus.entry(pmu).or_default().insert(event);
    }
    let mut groups = Vec::new();
    for (pmu, events) in pmus {
        let is_iommu = pmu == "amd_iommu";
        let instances = if is_iommu { IOMMUS } else { cpus };
        for number in 0..instances {
            let source = if is_iommu {
                json!({"pmu": format!("{pmu}_{number}"), "target": {"uncore": 0}})
            } else {
                json!({"pmu": pmu, "target": {"cpu": number}})
            };
            let group = json!({"source": placed(source, number, instances), "events": events});
            groups.push(serde_json::from_value::<wire::Group>(group)?.into());
        }
    }
    Ok((header, Plan { groups, uncounted: Vec::new() }))
}

struct Counter {
    sample: Sample,
    state: u64,
}

impl Counter {
    fn new(plan: Plan) -> Self {
        let readings = vec![Some(Reading::default()); plan.groups.len()];
        Self { sample: Sample { plan: Arc::new(plan), readings, ..Sample::default() }, state: 1 }
    }

    /// Each count is drawn anew from 0 to twice its mean, which leaves nothing to compress.
    fn sample(&mut self, start_ns: u64) -> &Sample {
        let mut below = |limit: u64| {
            self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (self.state >> 32) % limit
        };
        (self.sample.start_ns, self.sample.end_ns) = (start_ns, start_ns + SECOND);
        let Sample { plan, readings, .. } = &mut self.sample;
        for (group, reading) in plan.groups.iter().zip(readings.iter_mut().flatten()) {
            let limit = match group.source.pmu.as_str() {
                "cpu" => 20_000_000,
                "software" | "tracepoint" => 2000,
                _ => 2_000_000,
            };
            reading.enabled_ns = SECOND - 100_000 + below(200_000);
            reading.running_ns = reading.enabled_ns;
            reading.counts.clear();
            reading.counts.extend(group.events.iter().map(|_| below(limit)));
        }
        &self.sample
    }
}
