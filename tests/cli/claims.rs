//! Thresholds, and what is said of devices: each is a claim, and needs its evidence.

use serde_json::{Value, json};
use test_support::{Outcome, assert_near};

use crate::recording::*;
use crate::*;

const OVERVIEW: [&str; 8] = [
    "amd_iommu/mem_trans_total/",
    "amd_iommu/mem_iommu_tlb_pte_hit/",
    "amd_iommu/mem_iommu_tlb_pte_mis/",
    "amd_iommu/mem_iommu_tlb_pde_hit/",
    "amd_iommu/mem_iommu_tlb_pde_mis/",
    "amd_iommu/page_tbl_read_tot/",
    "amd_iommu/mem_dte_mis/",
    "amd_iommu/cmd_processed_inv/",
];
const IOTLB: &str = "lpm_iommu_iotlb_miss_rate";
const NIC: &str = "0000:21:01.0";

fn translated(share: f64, total: u64, misses: u64) -> Value {
    ran(share, &[total, total - misses, misses, 0, 0, 0, 0, 0])
}

#[test]
fn rates_add_up_in_a_recording_whose_reader_was_held_up() {
    let rows = replay(include_str!("../fixtures/held-up.jsonl"), "--per-socket -I 1000").rows();
    let rates = |scope| {
        let series = rows.series(scope, "lpm_iommu_translations_per_sec");
        Vec::from_iter(series.iter().map(|row| row["value"].as_f64().unwrap()))
    };
    assert_eq!(rates("all").len(), 3);
    for (at, all) in rates("all").into_iter().enumerate() {
        assert_near(all, 1e6, 0.01);
        assert_near(all, rates("S0")[at] + rates("S1")[at], 1e-9);
    }
}

#[test]
fn a_run_by_socket_names_the_iommu_that_its_average_hides() {
    let recording = Recording::new()
        .plan([iommu(0, Some(1), &OVERVIEW), iommu(1, Some(1), &OVERVIEW)])
        .sample([translated(1.0, 6_000_000, 3_000_000), translated(1.0, 16_000_000, 0)])
        .sample([translated(1.0, 6_000_000, 3_000_000), translated(1.0, 16_000_000, 0)]);
    let text = recording.text();
    for flags in ["-M iommu", "-M iommu -I 1000 --per-node"] {
        let run = replay(&text, flags);
        assert!(run.rows().series("all", IOTLB).iter().all(|row| row["high"] != true), "{run:?}");
        let said = format!("amd_iommu_0 is past the threshold of {IOTLB}, at 50.00 %");
        assert_eq!(run.stderr.matches(&said).count(), 1, "{run:?}");
        assert!(!run.stderr.contains("amd_iommu_1"), "{run:?}");
    }
}

#[test]
fn thresholds_read_other_events_literals_and_the_cpu() {
    let scratch = scratch_with(include_str!("../fixtures/thresholds.metrics"));
    std::fs::rename(scratch.path("in"), scratch.path("t.metrics")).unwrap();
    let metrics = "reads_another_event,reads_a_literal,matches_cpu";
    let run = |cpu: &str| {
        let flags = format!("--metrics-file t.metrics -M {metrics} --format json -- sleep 0.1");
        Outcome::of(scratch.command(&flags).env("PERF_CPUID", cpu))
    };
    let here = run("AuthenticAMD-25-11");
    if here.status != 0 || here.stderr.contains("only user space") {
        return test_support::skip("this user may not count in the kernel");
    }
    let rows = here.rows();
    assert_eq!(rows.row("all", "reads_another_event")["high"], true);
    let cpus = std::thread::available_parallelism().unwrap().get() as f64;
    assert_eq!(
        rows.row("all", "reads_a_literal")["high"] == true,
        rows.value("all", "reads_a_literal") > cpus
    );
    assert_eq!(rows.value("all", "matches_cpu"), 1.0);
    assert_eq!(run("AuthenticAMD-25-1").rows().value("all", "matches_cpu"), 0.0);
}

#[test]
fn a_threshold_whose_own_event_is_missing_takes_no_value_away() {
    let recording = Recording::new().plan([iommu(0, Some(1), &OVERVIEW[1..5])]);
    let rows = replay(
        recording.sample([ran(1.0, &[1 << 30, 1 << 30, 0, 0])]).text(),
        &format!("-M {IOTLB}"),
    )
    .rows();
    assert_eq!(rows.value("all", IOTLB), 50.0);
    assert_eq!(rows.row("all", IOTLB)["high"], Value::Null);
}

#[test]
fn commands_are_missing_in_a_devices_scope_though_a_recording_holds_a_0() {
    let mut filtered = iommu(0, Some(1), &OVERVIEW);
    filtered["source"]["device"] = json!(NIC);
    let recording = Recording::new().plan([iommu(0, Some(1), &OVERVIEW), filtered]);
    let whole = ran(0.5, &[500, 500, 0, 0, 0, 0, 0, 450]);
    let run = replay(recording.sample([whole, translated(0.5, 500, 0)]).text(), "-M iommu");
    let metric = "lpm_iommu_invalidations_per_sec";
    assert_eq!(
        (run.rows().missing(NIC, metric), run.rows().value("all", metric)),
        ("no-pmu", 900.0)
    );
    run.assert_said(&["commands name no device"]);
}

#[test]
fn no_translated_dma_is_said_only_of_a_counter_that_always_ran() {
    let stderr = |share, driver: &str| {
        let recording = Recording::new().plan([iommu(0, Some(1), &OVERVIEW)]);
        let text = recording.sample([translated(share, 0, 0)]).text();
        replay(text.replace("DMA-FQ", "identity").replace("mlx5_core", driver), "-M iommu").stderr
    };
    let said = stderr(1.0, "mlx5_core");
    assert!(said.contains("no translated DMA; devices by domain type: 1 identity"), "{said}");
    assert!(said.contains("iommupass") && !stderr(0.5, "mlx5_core").contains("no translated"));

    // A group's type is not that of the domain that VFIO attaches.
    let said = stderr(1.0, "vfio-pci");
    assert!(said.contains("1 unmanaged") && !said.contains("iommupass"), "{said}");
}
