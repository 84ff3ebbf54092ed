//! Each kind of alert fires, and stays quiet.

use std::sync::Arc;

use metric_eval::builtin;
use metrics_codegen::promql::{Options, Rules};
use metrics_dsl::{Formula, MetricDef};
use model::sample::Source;
use serde_json::json;

use crate::exporter::HOSTILE;
use crate::machine::{
    DEVICE, HIT, MISS, Machine, Traffic, catalogue_of, metric, on_cpu, sample, series, steady,
    stored,
};
use crate::promtool::{RuleTest, rules_of};
use crate::rules::generate;

const TLB_HIT: &str = "amd_iommu/mem_iommu_tlb_pte_hit/";
const TLB_MISS: &str = "amd_iommu/mem_iommu_tlb_pte_mis/";
const METRICS: &str =
    "lpm_iommu_translations_per_sec,lpm_iommu_iotlb_miss_rate,lpm_iommu_aborts_per_sec";
const MISS_RATE: &str = "lpm_iommu_iotlb_miss_rate";

pub fn lookups(hits: u64, misses: u64) -> impl Traffic {
    steady(&[(TLB_HIT, hits), (TLB_MISS, misses), ("amd_iommu/mem_trans_total/", hits + misses)])
}

fn firing(alert: &str) -> String {
    format!("sum by (instance, socket, metric) (ALERTS{{alertname='{alert}',alertstate='firing'}})")
}

#[test]
#[ignore = "needs Prometheus"]
fn a_threshold_fires_only_when_it_holds_under_real_traffic() {
    let mut test = RuleTest::default();
    let machine = Machine::plain(METRICS);
    // The quiet socket is so busy that the host as a whole stays below the threshold.
    let one_socket = |source: &Source, event: &str| match &*source.pmu {
        "amd_iommu_0" => lookups(700_000, 300_000)(source, event),
        _ => lookups(100_000_000, 0)(source, event),
    };
    test.scrape("f", "high", &machine.pages(21, |_| one_socket));
    test.scrape("f", "low", &machine.pages(21, |_| lookups(760_000, 240_000)));
    test.scrape("f", "tiny", &machine.pages(21, |_| lookups(0, 990)));
    test.scrape("f", "idle", &machine.pages(21, |_| lookups(0, 0)));
    let brief = |minute| lookups(1_000_000, if (7..10).contains(&minute) { 9_000_000 } else { 0 });
    test.scrape("f", "brief", &machine.pages(21, brief));
    // A rate is its own guard: one abort a second is one too many.
    let aborts = |source: &Source, event: &str| {
        Some(u64::from(source.pmu == "amd_iommu_1" && event.contains("abort")))
    };
    test.scrape("f", "aborts", &machine.pages(21, |_| aborts));
    let unplaced = Machine::new(builtin(), 2, 0, &[Some(0), None]).selecting(METRICS);
    test.scrape("f", "unplaced", &unplaced.pages(21, |_| lookups(700_000, 300_000)));

    test.expect(9, &firing("MetricEvalThreshold"), &[]);
    for minute in 12..=20 {
        let expected = [
            ("instance='high',socket='1',metric='lpm_iommu_iotlb_miss_rate'", 1.0),
            ("instance='aborts',socket='0',metric='lpm_iommu_aborts_per_sec'", 1.0),
            ("instance='unplaced',metric='lpm_iommu_iotlb_miss_rate'", 1.0),
        ];
        test.expect(minute, &firing("MetricEvalThreshold"), &expected);
    }
    // Two sockets, and the IOMMU of each.
    test.expect(10, "count(ALERTS{instance='brief',alertstate='pending'})", &[("", 4.0)]);
    test.expect(20, &firing("MetricEvalNotCounting"), &[]);
    test.run(&generate(&format!("-M {METRICS}")).stdout, 1);
}

#[test]
#[ignore = "needs Prometheus"]
fn a_bad_iommu_and_its_device_are_named_beside_a_busier_healthy_one() {
    let machine = Machine::new(builtin(), 2, 0, &[Some(0), Some(0)]);
    let machine = machine.selecting("iommu").with_device();
    // The socket as a whole misses 3.15 of 21 million, which is 15 %.
    let traffic = |source: &Source, event: &str| match (&*source.pmu, source.device) {
        ("amd_iommu_0", None) => lookups(3_000_000, 3_000_000)(source, event),
        ("amd_iommu_0", Some(_)) => lookups(2_000_000, 3_000_000)(source, event),
        _ => lookups(14_850_000, 150_000)(source, event),
    };
    let of_miss_rate = "ALERTS{metric='lpm_iommu_iotlb_miss_rate',alertstate='firing'}";
    let iommu = "alertname='MetricEvalIommuThreshold',iommu='amd_iommu_0'";
    let device = format!(
        "alertname='MetricEvalDeviceThreshold',iommu='amd_iommu_0',device='{DEVICE}',\
         driver='ice',names='eth0'"
    );
    let metric = builtin().metrics.iter().find(|it| it.name == MISS_RATE).unwrap();
    let alert = json!({
        "exp_labels": {
            "job": "f", "instance": "a", "socket": "0", "zen": "2", "iommu": "amd_iommu_0",
            "device": DEVICE, "driver": "ice", "names": "eth0",
            "severity": "warning", "metric": MISS_RATE,
        },
        "exp_annotations": {
            "summary": format!("{MISS_RATE} is 60% on a, amd_iommu_0, {DEVICE} (eth0)"),
            "description": format!("{}\n\n{}", metric.description, metric.help),
        },
    });
    let mut test = RuleTest::default();
    test.scrape("f", "a", &machine.pages(16, |_| traffic));
    let query = format!("sum by (alertname, iommu, device, driver, names) ({of_miss_rate})");
    test.expect(15, &query, &[(iommu, 1.0), (&device, 1.0)]);
    test.expect_alerts(15, "MetricEvalDeviceThreshold", json!([alert]));
    test.run(&generate("-M iommu").stdout, 1);
}

#[test]
#[ignore = "needs Prometheus"]
fn a_threshold_may_read_other_events_metrics_and_constants() {
    let (hit, miss) = ("amd_iommu@mem_dte_hit@", "amd_iommu@mem_dte_mis@");
    let rate = format!("{miss} / duration_time");
    let with = |name, threshold: &str| MetricDef {
        threshold: Some(Formula::parse(threshold).unwrap()),
        ..metric(name, "misses/s", &rate)
    };
    let catalogue = catalogue_of(vec![
        with("event", &format!("{rate} > 1 & {hit} / duration_time > 100")),
        // Another ratio's few lookups are no reason to keep quiet about this one.
        with("ratio", &format!("{rate} > 1 & d_ratio({miss}, {hit}) < 0.1")),
        with("literal", &format!("{rate} > #num_cpus")),
        with("branch", &format!("{rate} > (1 if #smt_on else 100)")),
        metric("each", "misses/s", &format!("{rate} / #num_cpus")),
    ]);
    for lean in [false, true] {
        let mut test = RuleTest::default();
        for (instance, cpus, smt, hits) in [("high", 4.0, 1.0, 200), ("low", 64.0, 0.0, 20)] {
            let literals = [("num_cpus".to_owned(), cpus), ("smt_on".to_owned(), smt)].into();
            let mut machine = Machine { literals, ..Machine::new(&catalogue, 2, 0, &[Some(0)]) };
            machine.lean = lean;
            test.scrape("f", instance, &machine.pages(16, |_| steady(&[(MISS, 8), (HIT, hits)])));
        }
        let high = ["event", "ratio", "literal", "branch"]
            .map(|name| format!("instance='high',socket='0',metric='{name}'"));
        for alert in ["MetricEvalThreshold", "MetricEvalIommuThreshold"] {
            test.expect(15, &firing(alert), &high.each_ref().map(|labels| (&**labels, 1.0)));
        }
        let each = [("instance='high'", 2.0), ("instance='low'", 0.125)];
        test.expect(15, "sum by (instance) (host:each_per_second:rate5m)", &each);
        let options = Options { lean, ..Options::default() };
        test.run(&Rules::new(&catalogue, &*catalogue.metrics, &options).to_string(), 1);
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn lean_takes_a_third_of_the_series_and_keeps_every_alert() {
    let alerts = |flags| {
        let rules = generate(flags).stdout;
        let names = rules.lines().filter(|it| it.contains("- alert: ") || it.contains(" metric: "));
        Vec::from_iter(names.map(str::to_owned))
    };
    assert_eq!(alerts("--lean"), alerts(""));

    // Eight IOMMUs and one counted device, which has an info series too. See docs/fleet.md.
    let sockets = [0, 0, 0, 0, 1, 1, 1, 1].map(Some);
    for (lean, flags, exported, recorded) in
        [(false, "", 326 + 31, 156 + 12), (true, "--lean", 82 + 9, 44)]
    {
        let machine = Machine::new(builtin(), 2, 0, &sockets).selecting("iommu");
        let pages = Machine { lean, ..machine.with_device() }.pages(7, |_| lookups(9000, 1000));
        assert_eq!(series(pages[6].as_ref().unwrap()).count(), exported);
        let mut test = RuleTest::default();
        test.scrape("f", "a", &pages);
        test.expect(6, "count({__name__=~'.+:.+', instance='a'})", &[("", recorded as f64)]);
        test.run(&generate(&format!("-M iommu {flags}")).stdout, 6);
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn one_alert_fires_for_a_host_that_stops_counting() {
    let machine = Machine::plain("iommudte");
    let idle = machine.pages(91, |_| steady(&[]));
    let ending_in = |page: Option<String>| [&idle[..5], &vec![page; 86]].concat();
    let mut exporter = machine.exporter();
    let unstarted = exporter.page().stalled;
    exporter.add(&sample(&machine.groups(), 0, 1, steady(&[])));
    let starved = |minute| {
        move |source: &Source, _: &str| (minute < 5 || source.pmu != "amd_iommu_1").then_some(1)
    };

    // It has come back without its IOMMUs, and still counts something else.
    let mut lacking = Machine::plain("iommudte,lpm_mm_page_faults_per_sec").exporter();
    let mut faults = sample(&[on_cpu(0, Some(0), "page-faults")], 0, 1, steady(&[]));
    let gap = json!({"event": MISS, "source": null, "refusal": {"missing": "no-pmu", "cause": ""}});
    Arc::make_mut(&mut faults.plan).uncounted.push(stored::<store::wire::Gap, _>(gap));
    lacking.add(&faults);

    let mut test = RuleTest::default();
    test.scrape("f", "lacking", &ending_in(Some(lacking.page().counting)));
    test.scrape("f", "idle", &idle);
    test.scrape("f", "restarted", &[&idle[..5], &vec![None; 5], &idle[..81]].concat());
    test.scrape("node", "no-exporter", &vec![None; 91]);
    test.scrape("f", "down", &ending_in(None));
    test.scrape("f", "stalled", &ending_in(Some(exporter.page().stalled)));
    test.scrape("f", "unstarted", &ending_in(Some(unstarted)));
    test.scrape("f", "starved", &machine.pages(91, starved));

    let stopped =
        ["lacking", "down", "stalled", "unstarted", "starved"].map(|it| format!("instance='{it}'"));
    let stopped = stopped.each_ref().map(|labels| (labels.as_str(), 1.0));
    for (minute, expected) in [(14, &[][..]), (15, &stopped), (90, &stopped)] {
        test.expect(minute, &firing("MetricEvalNotCounting"), expected);
    }
    test.run(&generate("-M iommudte").stdout, 1);
}

#[test]
#[ignore = "needs Prometheus"]
fn text_stays_text_in_an_alert() {
    let formula = "amd_iommu@mem_dte_mis@ / duration_time";
    let catalogue = catalogue_of(vec![
        MetricDef {
            description: HOSTILE.into(),
            help: "{".into(),
            threshold: Some(Formula::parse(&format!("{formula} > 1")).unwrap()),
            ..metric(HOSTILE, "misses/s", formula)
        },
        metric(&format!("omitted {HOSTILE}"), "", "#smt_on * cycles"),
    ]);
    let mut machine = Machine::new(&catalogue, 2, 0, &[Some(0)]);
    machine.selection.retain(|metric| metric.name == HOSTILE);
    let mut test = RuleTest::default();
    test.scrape("f", "a", &machine.pages(16, |_| steady(&[(MISS, 5)])));
    let alert = json!({
        "exp_labels": {
            "job": "f", "instance": "a", "socket": "0", "zen": "2",
            "severity": "warning", "metric": HOSTILE,
        },
        "exp_annotations": {
            "summary": format!("{HOSTILE} is 5 on a, socket 0"),
            "description": format!("{HOSTILE}\n\n{{"),
        },
    });
    test.expect_alerts(15, "MetricEvalThreshold", json!([alert]));
    let rules = rules_of(&catalogue);
    assert!(rules.chars().all(|c| matches!(c, '\n' | ' '..='~')), "{rules}");
    test.run(&rules, 1);
}
