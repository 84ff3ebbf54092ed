//! The rules of `docs/values.md`.

use serde_json::{Value, json};
use test_support::{Rows, assert_near};

use crate::recording::*;
use crate::*;

fn dte(recording: Recording, arguments: &str) -> Rows {
    Rows::parse(&replay(recording.text(), &format!("-M iommudte {arguments}")).stdout)
}

fn two_iommus(sockets: [Option<u32>; 2]) -> Recording {
    Recording::new().plan([iommu(0, sockets[0], &[HIT, MISS]), iommu(1, sockets[1], &[HIT, MISS])])
}

/// Evaluates one formula in perf's syntax, as the metric `m`.
fn formula(text: &str, recording: Recording, arguments: &str) -> Rows {
    let scratch = scratch_with(recording.text());
    let metric = json!([{"MetricName": "m", "MetricExpr": text, "BriefDescription": "A test"}]);
    scratch.write("m.json", metric.to_string());
    let run =
        scratch.run(&format!("--replay in --metrics-file m.json -M m --format json {arguments}"));
    assert_ne!(run.stdout, "", "{run:?}");
    Rows::parse(&run.stdout)
}

#[test]
fn a_scope_has_the_ratio_of_its_sums_each_scaled_by_its_own_times() {
    let rows =
        dte(two_iommus([Some(0); 2]).sample([ran(1.0, &[10, 90]), ran(0.25, &[200, 25])]), "");
    assert_eq!(rows.value("S0", MISS_RATE), 19.0);
    assert_eq!(rows.value("S0", LOOKUPS), 1000.0);
    assert_eq!(rows.row("S0", MISS_RATE)["coverage"], 0.25);
    assert_eq!(rows.row("S0", MISS_RATE)["estimate"], true);
}

#[test]
fn an_idle_iommu_has_a_rate_of_0_and_an_absent_one_has_none() {
    let rows = dte(
        Recording::new().plan([iommu(0, Some(1), &[HIT, MISS])]).sample([ran(1.0, &[0, 0])]),
        "",
    );
    assert_eq!(rows.value("S1", MISS_RATE), 0.0);
    assert_eq!(rows.row("S1", MISS_RATE)["idle"], true);
    assert_eq!(rows.missing("S0", MISS_RATE), "no-pmu");
}

#[test]
fn a_sum_with_a_missing_part_is_missing() {
    for (reading, reason) in [
        (ran(0.0, &[0, 0]), "never-scheduled"),
        (json!([0, 0, 0, 0]), "never-scheduled"),
        (ran(1.0, &[(1 << 48) - 3, 5]), "invalid"),
        (ran(1.5, &[1, 1]), "invalid"),
        (Value::Null, "invalid"),
    ] {
        let rows = dte(two_iommus([Some(0), Some(1)]).sample([ran(1.0, &[3, 1]), reading]), "");
        assert_eq!(rows.value("S0", MISS_RATE), 25.0);
        assert_eq!([rows.missing("S1", MISS_RATE), rows.missing("all", MISS_RATE)], [reason; 2]);
    }
}

#[test]
fn an_iommu_that_lacks_an_event_is_not_left_out_of_the_sum() {
    let groups = [iommu(0, Some(0), &[HIT, MISS]), iommu(1, Some(0), &[HIT])];
    let readings = [ran(1.0, &[3, 1]), ran(1.0, &[1000])];
    let silent = dte(Recording::new().plan(groups.clone()).sample(readings.clone()), "");
    assert_eq!(silent.missing("all", MISS_RATE), "not-recorded");

    let refusal = json!({"missing": "unsupported", "cause": "a test"});
    let gap = json!({"event": MISS, "source": groups[1]["source"], "refusal": refusal});
    let refused = dte(Recording::new().plan_with_gaps(groups, [gap]).sample(readings), "");
    assert_eq!(refused.missing("S0", MISS_RATE), "unsupported");
}

#[test]
fn a_metric_reads_one_group_that_holds_all_its_events() {
    let groups = [&[MISS][..], &[HIT, MISS], &[HIT]].map(|events| iommu(0, Some(0), events));
    let readings = [ran(0.5, &[999]), ran(0.25, &[75, 25]), ran(0.25, &[1])];
    let rows = dte(Recording::new().plan(groups).sample(readings), "");
    assert_eq!((rows.value("all", MISS_RATE), rows.value("all", LOOKUPS)), (25.0, 400.0));
}

#[test]
fn without_such_a_group_it_takes_the_best_covered_readings() {
    let groups = [[MISS], [MISS], [HIT]].map(|events| iommu(0, Some(0), &events));
    let readings = [ran(0.1, &[999]), ran(0.5, &[50]), ran(0.4, &[120])];
    let rows = dte(Recording::new().plan(groups).sample(readings), "");
    assert_eq!(rows.value("all", MISS_RATE), 25.0);
    assert_eq!(rows.row("all", MISS_RATE)["coverage"], 0.4);
}

#[test]
fn a_total_spans_changes_of_plan_and_fills_a_starved_interval_as_an_estimate() {
    let recording = || {
        Recording::new()
            .plan([iommu(0, Some(0), &[HIT, MISS])])
            .sample([ran(1.0, &[900, 100])])
            .sample([ran(0.0, &[0, 0])])
            .plan([iommu(0, Some(0), &[MISS, HIT])])
            .sample([ran(0.5, &[250, 1250])])
    };
    let total = dte(recording(), "");
    assert_near(total.value("all", MISS_RATE), 15.0, 1e-9);
    assert_eq!(total.value("all", LOOKUPS), 2000.0);
    assert_eq!(total.row("all", LOOKUPS)["coverage"], 0.5);

    let each = dte(recording(), "-I 1000");
    let lookups: Vec<_> =
        each.series("all", LOOKUPS).iter().map(|row| row["value"].as_f64()).collect();
    assert_eq!(lookups, [Some(1000.0), None, Some(3000.0)]);
}

#[test]
fn an_iommu_of_unknown_socket_takes_the_values_from_every_named_one() {
    let rows = dte(two_iommus([Some(0), None]).sample([ran(1.0, &[3, 1]), ran(1.0, &[2, 2])]), "");
    assert_eq!(rows.scopes(), ["S0", "S1", "S?", "all"]);
    assert_eq!(rows.missing("S0", MISS_RATE), "unknown-location");
    assert_eq!((rows.value("S?", MISS_RATE), rows.value("all", MISS_RATE)), (50.0, 37.5));
}

#[test]
fn a_rate_is_the_sum_of_the_instances_own_rates() {
    let readings =
        [json!([SECOND / 4, SECOND / 4, 300, 0]), json!([SECOND / 2, SECOND / 2, 200, 0])];
    let lookups = dte(two_iommus([Some(0); 2]).sample(readings), "").value("all", LOOKUPS);
    test_support::assert_near(lookups, 1200.0 + 400.0, 1e-9);
}

#[test]
fn a_task_has_only_all_wall_time_and_0_for_sleep() {
    let recording = || {
        let groups = [1, 2].map(|thread| software(json!({"task": thread}), None, &["page-faults"]));
        Recording::new().plan(groups).sample([json!([1000, 1000, 70]), json!([0, 0, 0])])
    };
    let rows = formula(r"page\-faults / duration_time", recording(), "");
    assert_eq!((rows.scopes(), rows.value("all", "m")), (vec!["all"], 70.0));
    replay(recording().text(), "--per-socket")
        .assert_refused(1, &["no counts for parts of the host"]);
}

#[test]
fn a_cpus_counts_belong_to_its_socket_and_to_no_iommu() {
    let recording = || {
        let on = |cpu: u32| software(json!({"cpu": cpu}), Some(cpu), &["page-faults"]);
        let groups = [on(0), on(1), iommu(0, Some(1), &[MISS])];
        Recording::new().plan(groups).sample([ran(1.0, &[5]), ran(1.0, &[7]), ran(1.0, &[21])])
    };
    let mixed = formula("amd_iommu@mem_dte_mis@ / faults", recording(), "");
    assert_eq!((mixed.value("S1", "m"), mixed.value("all", "m")), (3.0, 1.75));
    assert_eq!(mixed.missing("S0", "m"), "no-pmu");
    assert_eq!(formula("faults", recording(), "--per-iommu").missing("amd_iommu_0", "m"), "no-pmu");
    assert_eq!(formula("faults", recording(), "-A").scopes(), ["CPU0", "CPU1", "all"]);
}

#[test]
fn missing_data_passes_through_min_and_only_an_untaken_branch_is_ignored() {
    let recording =
        || Recording::new().plan([iommu(0, Some(1), &[HIT, MISS])]).sample([ran(1.0, &[0, 4])]);
    let capped = formula("min(amd_iommu@mem_dte_mis@, 1)", recording(), "");
    assert_eq!((capped.missing("S0", "m"), capped.value("S1", "m")), ("no-pmu", 1.0));
    let divided = formula("amd_iommu@mem_dte_mis@ / amd_iommu@mem_dte_hit@", recording(), "");
    assert_eq!(divided.missing("S1", "m"), "undefined");
    let branch = formula("amd_iommu@mem_dte_mis@ if #SMT_on else instructions", recording(), "");
    assert_eq!(branch.value("S1", "m"), 4.0);
    let unknown = formula("amd_iommu@mem_dte_mis@ * #num_dies", recording(), "");
    assert_eq!(unknown.missing("S1", "m"), "unsupported");
}

#[test]
fn a_cpu_that_has_gone_offline_is_no_part_of_later_intervals() {
    let on = |cpu: u32| software(json!({"cpu": cpu}), Some(0), &["page-faults"]);
    let recording = || {
        Recording::new()
            .plan([on(0), on(1)])
            .sample([ran(1.0, &[5]), ran(1.0, &[7])])
            .plan([on(0)])
            .sample([ran(1.0, &[3])])
    };
    let each = formula("faults", recording(), "-I 1000");
    let faults: Vec<_> = each.series("S0", "m").iter().map(|row| row["value"].as_f64()).collect();
    assert_eq!(faults, [Some(12.0), Some(3.0)]);
    assert_eq!(formula("faults", recording(), "").value("S0", "m"), 15.0);
}

#[test]
fn an_invalid_count_takes_its_interval_from_all_of_a_metrics_inputs() {
    let recording = Recording::new()
        .plan([iommu(0, Some(0), &[HIT, MISS])])
        .sample([ran(1.0, &[3, 1])])
        .sample([ran(1.0, &[(1 << 48) - 3, 3000])]);
    let rows = dte(recording, "");
    assert_eq!((rows.value("all", MISS_RATE), rows.value("all", LOOKUPS)), (25.0, 4.0));
    assert_eq!(rows.row("all", MISS_RATE)["coverage"], 0.5);
}

#[test]
fn an_event_of_one_instance_is_not_expected_of_the_others() {
    let groups = [iommu(0, Some(0), &[HIT, "amd_iommu_0/mem_dte_mis/"]), iommu(1, Some(0), &[HIT])];
    let recording = Recording::new().plan(groups).sample([ran(1.0, &[3, 7]), ran(1.0, &[5])]);
    assert_eq!(formula("amd_iommu_0@mem_dte_mis@", recording, "").value("all", "m"), 7.0);
}

#[test]
fn source_count_is_of_pmus_and_aggr_nr_of_readings() {
    let recording = || {
        let on = |cpu: u32| software(json!({"cpu": cpu}), Some(cpu), &["page-faults"]);
        let groups = [on(0), on(1), iommu(0, Some(0), &[HIT]), iommu(1, Some(1), &[HIT])];
        Recording::new().plan(groups).sample([0; 4].map(|_| ran(1.0, &[5])))
    };
    for (text, expected) in [
        ("source_count(faults)", 1.0),
        ("aggr_nr(faults)", 2.0),
        ("source_count(amd_iommu@mem_dte_hit@)", 2.0),
        ("faults / aggr_nr(faults) * source_count(faults)", 5.0),
    ] {
        assert_eq!(formula(text, recording(), "").value("all", "m"), expected, "{text}");
    }
}
