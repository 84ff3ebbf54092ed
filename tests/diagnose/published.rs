//! The counts that others have published from real hardware, as docs/hardware.md lists them.

use test_support::{Rows, assert_near};

use crate::*;

/// The three exact runs of the Zen 2 laptop, taken as one.
const ZEN_2_EXACT: &str = "cmd_processed=14 cmd_processed_inv=7 ign_rd_wr_mmio_1ff8h=0 \
    int_dte_hit=502 int_dte_mis=6 mem_dte_hit=532 mem_dte_mis=13622 pde_hit=159 \
    pde_mis=762 pte_hit=20 pte_mis=698 mem_pass_untrans=15 mem_trans_total=718 mem_pass_excl=0 \
    mem_pass_pretrans=0 mem_target_abort=0 \
    page_tbl_read_nst=33 page_tbl_read_tot=33 vapic_int_non_guest=11638 page_tbl_read_gst=0 \
    smi_blk=0 smi_recv=0 tlb_inv=0 vapic_int_guest=0";

const ZEN_2_MULTIPLEXED: &str = "cmd_processed=18 cmd_processed_inv=9 int_dte_hit=308 \
    int_dte_mis=5 mem_dte_hit=346 mem_dte_mis=8954 pde_hit=0 pde_mis=771 pte_hit=14 pte_mis=836 \
    mem_pass_untrans=1601 mem_trans_total=1130 page_tbl_read_nst=312 page_tbl_read_tot=279 \
    vapic_int_non_guest=366 ign_rd_wr_mmio_1ff8h=0 mem_pass_excl=0 mem_pass_pretrans=0 \
    mem_target_abort=0 page_tbl_read_gst=0 smi_blk=0 smi_recv=0 tlb_inv=0 vapic_int_guest=0";

/// Its two exact runs, taken as one.
const ZEN_1: &str = "cmd_processed=18 cmd_processed_inv=9 int_dte_hit=399 int_dte_mis=19 \
    mem_dte_hit=1177 mem_dte_mis=5521 pde_hit=70 \
    pde_mis=394 pte_hit=602 pte_mis=6612 mem_pass_untrans=6590 mem_trans_total=616";

/// What `perf stat -x,` prints for these counts in ten seconds.
fn perf_output(counts: &str) -> String {
    let line = |pair: &str| {
        let (event, count) = pair.split_once('=').unwrap();
        let prefix = if matches!(&event[..3], "pte" | "pde") { "mem_iommu_tlb_" } else { "" };
        format!("{count},,amd_iommu/{prefix}{event}/,10000000000,100.00,,\n")
    };
    String::from_iter(counts.split_whitespace().map(line))
        + "10000000000,,duration_time,1,100.00,,\n"
}

fn rows(counts: &str) -> Rows {
    scratch_with(perf_output(counts)).run("--replay in --format json").rows()
}

fn marked(rows: &Rows) -> Vec<&str> {
    let high = rows.0.iter().filter(|row| row["high"] == true);
    high.map(|row| row["metric"].as_str().unwrap()).collect()
}

#[test]
fn no_idle_run_is_marked_although_nearly_every_lookup_misses() {
    for (counts, miss_rate) in [(ZEN_2_EXACT, 89.08), (ZEN_2_MULTIPLEXED, 99.14), (ZEN_1, 91.25)] {
        let rows = rows(counts);
        assert_near(rows.value("all", "lpm_iommu_iotlb_miss_rate"), miss_rate, 0.01);
        assert_eq!(marked(&rows), [""; 0], "{counts}");
    }
}

#[test]
fn only_the_multiplexed_run_is_inconsistent_and_keeps_its_values() {
    let inconsistent = |rows: &Rows| -> Vec<String> {
        let marked = rows.0.iter().filter(|row| row["inconsistent"] == true);
        marked.map(|row| row["metric"].as_str().unwrap().to_owned()).collect()
    };
    for exact in [ZEN_2_EXACT, ZEN_1] {
        assert_eq!(inconsistent(&rows(exact)), [""; 0]);
    }
    let in_slices =
        perf_output(ZEN_2_MULTIPLEXED).replace("10000000000,100.00", "3333333333,33.33");
    let rows = scratch_with(in_slices).run("--replay in --format json").rows();
    assert_near(rows.value("all", "lpm_iommu_ptw_nested_read_ratio"), 111.83, 0.01);
    let reading_tables = [
        "lpm_iommu_reads_per_translation",
        "lpm_iommu_ptw_reads_per_tlb_miss",
        "lpm_iommu_ptw_nested_read_ratio",
        "lpm_iommu_ptw_guest_read_ratio",
    ];
    assert_eq!(inconsistent(&rows), reading_tables);
}

#[test]
fn no_idle_run_has_a_finding() {
    for counts in [ZEN_2_EXACT, ZEN_2_MULTIPLEXED, ZEN_1] {
        Report::replayed(&perf_output(counts)).assert_is("too-little-traffic", &[]);
    }
    let walks = perf_output("mem_trans_total=60000000 page_tbl_read_tot=30000000");
    Report::replayed(&walks).assert_is("problem", &[("page-walks", "all")]);
}

#[test]
fn costly_traffic_is_marked() {
    let with = |more: &str| rows(&format!("mem_trans_total=60000000 pde_hit=0 pde_mis=0 {more}"));
    let walks = with("pte_hit=54000000 pte_mis=6000000 page_tbl_read_tot=18000000");
    assert_eq!(marked(&walks), ["lpm_iommu_reads_per_translation"]);
    let misses = with("pte_hit=30000000 pte_mis=30000000");
    assert_eq!(marked(&misses), ["lpm_iommu_iotlb_miss_rate"]);
    let strict = with("pte_hit=60000000 pte_mis=0 cmd_processed_inv=9000000");
    assert_eq!(marked(&strict), ["lpm_iommu_invalidations_per_sec"]);
    // As on Zen 5 under GPU reads: the lookups that miss are a hundredth of the translations.
    assert_eq!(marked(&with("pte_hit=6000 pte_mis=594000 page_tbl_read_tot=594000")), [""; 0]);
}
