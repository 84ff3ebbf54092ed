//! `metric-gen install`, on a small stand-in for perf's tree.

use std::fs;

use crate::support::{Ended, files_below, folder_with};

const OURS: &str = "perf/pmu-events/arch/x86/amdzen2/metric-eval-metrics.json";

fn tree() -> test_support::Scratch {
    folder_with(&[
        (
            "perf/pmu-events/arch/common/common/metrics.json",
            r#"[{"MetricName": "LPM_MM_MAJOR_FAULTS_PER_SEC"}]"#,
        ),
        (
            "perf/pmu-events/arch/x86/amdzen2/own.json",
            r#"[{"MetricName": "iotlb_miss_rate", "MetricGroup": "iotlb"}]"#,
        ),
        (
            "perf/pmu-events/arch/x86/amdzen3/core.json",
            r#"[{"EventName": "ls_l1_d_tlb_miss.all"}]"#,
        ),
        ("one.metrics", "/// One\nmetric one: \"\" = 1;"),
    ])
}

fn state(folder: &test_support::Scratch) -> Vec<(Vec<u8>, std::time::SystemTime)> {
    let state = |path| (fs::read(&path).unwrap(), fs::metadata(&path).unwrap().modified().unwrap());
    files_below(&folder.path("perf")).into_iter().map(state).collect()
}

#[test]
fn skips_and_reports_what_the_tree_has_or_cannot_count() {
    let folder = tree();
    let report = folder.run("install perf").succeeded().stdout;
    for line in [
        "skipped iotlb_miss_rate on Zen 2: perf already has this name\n",
        "skipped lpm_mm_major_faults_per_sec on Zen 2, 3: perf already has this name\n",
        "skipped the description of iotlb on Zen 2: perf already has this name\n",
        "skipped lpm_dtlb_l1_misses_pki on Zen 2: perf lacks the event ls_l1_d_tlb_miss.all\n",
        "installed 4 files in perf/pmu-events/arch/x86, 4 changed\n",
    ] {
        assert!(report.contains(line), "{line}{report}");
    }
    let has = |path: &str, name: &str| folder.read(path).contains(&format!("\"{name}\""));
    assert!(has(OURS, "iotlb_total_hit") && !has(OURS, "iotlb_miss_rate"));
    assert!(has(&OURS.replace("zen2", "zen3"), "iotlb_miss_rate"));
}

#[test]
fn a_second_run_changes_nothing_and_new_metrics_replace_the_old() {
    let folder = tree();
    folder.run("install perf").succeeded();
    let before = state(&folder);
    assert!(folder.run("install perf").succeeded().stdout.ends_with(", 0 changed\n"));
    assert!(state(&folder) == before);
    folder.run("install perf --metrics-file one.metrics").succeeded();
    assert!(folder.read(OURS).contains("\"one\"") && !folder.read(OURS).contains("iotlb"));
}

#[test]
fn overwrites_no_file_that_is_not_ours() {
    for is_installed in [false, true] {
        let folder = tree();
        if is_installed {
            folder.run("install perf").succeeded();
        }
        folder.write(&OURS.replace("zen2", "zen3"), r#"[{"MetricName": "theirs"}]"#);
        let before = state(&folder);
        folder
            .run("install perf --metrics-file one.metrics")
            .failed(1, "was not written by metric-gen");
        assert!(state(&folder) == before);
    }
}

#[test]
fn refuses_a_folder_that_is_not_perf_and_a_generator_that_cannot_run() {
    let folder = tree();
    folder.run("install .").failed(1, "name the tools/perf folder");
    folder.write("perf/pmu-events/amd_metrics.py", "");
    let command = ["PYTHON=./no-python", crate::support::METRIC_GEN, "install", "perf"];
    folder.run_program("env", &command).failed(1, "cannot run ./no-python");
    assert!(!folder.path(OURS).exists());
}

#[test]
fn skips_a_metric_whose_event_perf_would_count_otherwise() {
    let folder = tree();
    let events = r#"[{"EventName": "ex_ret_brn", "EventCode": "0xc2"}]"#;
    folder.write("perf/pmu-events/arch/x86/amdzen2/core.json", events);
    for (event, said) in [
        (r#"(event = 0xc2) as "ex_ret_brn""#, "installed"),
        (r#"(event = 0xc3) as "ex_ret_brn""#, "skipped own on Zen 2: perf has another encoding"),
        (r#" as "ex_ret_brnn""#, "skipped own on Zen 2: perf lacks the event ex_ret_brnn"),
    ] {
        let metric = "/// Own\n#[zen(2)] metric own: \"\" = cpu::branch;";
        folder
            .write("own.metrics", format!("pmu cpu {{\n/// E\nevent branch{event};\n}}\n{metric}"));
        let report = folder.run("install perf --metrics-file own.metrics").succeeded().stdout;
        assert!(report.starts_with(said), "{report}");
    }
}

#[test]
fn json_with_an_error_replaces_nothing() {
    let folder = tree();
    folder.run("install perf").succeeded();
    let before = state(&folder);
    let entry =
        r#"{"MetricName": "m", "BriefDescription": "M", "MetricExpr": "amd_iommu@tlb_in@"}"#;
    folder.write("bad.json", format!("[{entry}]"));
    folder.run("install perf --metrics-file bad.json").failed(1, "1 error");
    assert!(state(&folder) == before);
}
