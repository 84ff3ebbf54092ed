//! More events than counters, and other users of the PMU.

use test_support::{Rows, assert_near};

use crate::*;

const TRAFFIC: &str = "traffic rate 0 page_tbl_read_tot=120000 page_tbl_read_nst=90000 \
    page_tbl_read_gst=30000 mem_iommu_tlb_pte_mis=30000 mem_iommu_tlb_pde_mis=10000 \
    mem_iommu_tlb_pte_hit=270000 mem_iommu_tlb_pde_hit=90000 mem_trans_total=400000 \
    mem_dte_hit=190000 mem_dte_mis=10000 tlb_inv=10000 cmd_processed_inv=10000 cmd_processed=20000";

/// The guest's CPUs take turns, so work on another could stall CPU 0 between two counters of a group.
fn run(metrics: &str, flags: &str) -> String {
    format!("taskset -c 0 metric-eval -M {metrics} --format json {flags}")
}

#[track_caller]
fn assert_steady(rows: &Rows, estimated: bool, percent: f64) {
    let ratios = [(READS_PER_MISS, 3.0), (NESTED, 75.0), (GUEST, 25.0), (MISS_RATE, 5.0)];
    for (metric, expected) in ratios.into_iter().chain([(TRANSLATIONS, 4e5), (LOOKUPS, 2e5)]) {
        assert_near(rows.value("S1", metric), expected, percent);
        let row = rows.row("S1", metric);
        assert_eq!(
            (row["coverage"] != 1.0, row["estimate"] == true),
            (estimated, estimated),
            "{row}"
        );
    }
}

#[test]
#[ignore = "needs the rig"]
fn eight_counters() {
    let perf = perf();
    // perf starts its command once its own counters are open.
    let beside = |events: &str, ours: &str| {
        format!("taskset -c 0 {perf} stat -o /dev/null -a -e {events} -- {ours}")
    };
    let [_, exact, twelve, flexible, pinned, in_mid_run, total] = rig("").run([
        TRAFFIC,
        &run("iommuptw,iommudte", "-v --timeout 1500"),
        &run("iommuptw,iommudte,iotlb", "-v --timeout 3000"),
        &beside(
            "'{amd_iommu_0/smi_recv/,amd_iommu_0/smi_blk/}'",
            &run("iommuptw,iommudte", "--timeout 4000"),
        ),
        &beside("amd_iommu_0/smi_recv/D", &run("iommuptw,iommudte", "--timeout 3000")),
        &run(
            "iommuptw,iommudte",
            &format!(
                "-I 500 -- bash -c 'sleep 1; {}; sleep 4'",
                beside("amd_iommu_0/smi_recv/D", "sleep 3")
            ),
        ),
        &run("iommuptw,iommudte", &format!("-- {}", beside("amd_iommu_0/smi_recv/D", "sleep 4"))),
    ]);
    assert_steady(&exact.rows(), false, 1.0);
    exact.assert_said(&["amd_iommu_0 to amd_iommu_7, each: exact"]);
    assert_steady(&twelve.rows(), true, 1.0);
    twelve.assert_said(&["2 groups are multiplexed: 12 events, 8 counters", "estimates"]);
    // Where the kernel multiplexes, a group's leader gets stray counts once a turn.
    for (run, percent) in [(flexible, 3.0), (pinned, 1.0), (total, 1.0)] {
        eprintln!("{}", run.stdout);
        assert_steady(&run.rows(), true, percent);
        assert_eq!(run.rows().row("S0", NESTED).get("estimate"), None);
    }

    let rows = in_mid_run.rows();
    let series = rows.series("S1", NESTED);
    let coverage: Vec<_> = series.iter().map(|row| row["coverage"].as_f64()).collect();
    assert!(coverage.iter().filter(|coverage| coverage.is_none()).count() <= 1, "{coverage:?}");
    let shared =
        |coverage: &&Option<f64>| coverage.is_some_and(|share| (0.3..0.7).contains(&share));
    assert!(coverage.iter().filter(shared).count() >= 3, "{coverage:?}");
    assert_eq!(
        [0, series.len() - 2].map(|at| (coverage[at].is_some(), series[at].get("estimate"))),
        [(true, None); 2]
    );
    for value in series[..series.len() - 1].iter().filter_map(|row| row["value"].as_f64()) {
        assert_near(value, 75.0, 3.0);
    }
}

#[test]
#[ignore = "needs the rig"]
fn four_counters() {
    let [_, run] = rig("--counters 4").run([TRAFFIC, &run("iommuptw,iommudte", "--timeout 4000")]);
    assert_steady(&run.rows(), true, 1.0);
    assert!(!run.stderr.contains("split"), "{run:?}");
}

#[test]
#[ignore = "needs the rig"]
fn a_metric_that_cannot_fit_is_split_and_says_so() {
    let [_, run] = rig("--counters 2").run([TRAFFIC, &run(READS_PER_MISS, "--timeout 3000")]);
    assert_near(run.rows().value("S1", READS_PER_MISS), 3.0, 1.0);
    run.assert_said(&[READS_PER_MISS, "split"]);
}
