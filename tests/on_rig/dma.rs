//! Real DMA: fio reads from an NVMe device, through QEMU's IOMMU and the kernel's own IOMMU core.

use test_support::{Outcome, assert_near};

use crate::*;

const BUSY: &str = "0000:00:02.0";
const IDLE: &str = "0000:00:03.0";
const READS: f64 = 3000.0;

/// Defines `disk`, and `$TMPDIR/reads`, which ends once the counts have caught up with it.
const PREPARE: &str = r#"
cat >$TMPDIR/counts.metrics <<'END'
/// Counts
#[zen(2..)]
group counts {
    /// Translated requests
    metric translated: "reqs" = amd_iommu::mem_trans_total;
    /// Untranslated requests
    metric untranslated: "reqs" = amd_iommu::mem_pass_untrans;
    /// Invalidations
    metric invalidations: "cmds" = amd_iommu::cmd_processed_inv;
    /// Unmaps
    metric unmaps: "unmaps" = iommu::unmap;
}
END
echo "fio --name=reads --filename=/dev/$(basename /sys/bus/pci/devices/0000:00:02.0/nvme/*/nvme*n1) \
    --direct=1 --rw=randread --bs=4k --ioengine=libaio --iodepth=16 --number_ios=3000 \
    --output=/dev/null && sleep 1.5" >$TMPDIR/reads"#;
const COUNT: &str = "metric-eval --metrics-file $TMPDIR/counts.metrics --format json -a";

fn counts() -> String {
    format!("{COUNT} -M counts -- sh $TMPDIR/reads")
}

/// Translated and untranslated requests, invalidations and unmaps.
fn totals(run: &Outcome) -> [f64; 4] {
    let rows = run.rows();
    ["translated", "untranslated", "invalidations", "unmaps"].map(|name| rows.value("all", name))
}

#[test]
#[ignore = "needs the rig"]
fn strict_mode_invalidates_for_each_unmap_and_lazy_mode_seldom() {
    let [_, strict, together, walks, lazy] = rig("--dma 1").run([
        PREPARE,
        &counts(),
        &format!(
            "{COUNT} -M translated --per-iommu -- \
             {COUNT} -M translated --device {BUSY},{IDLE} -o $TMPDIR/devices -- sh $TMPDIR/reads &&
             grep 0000: $TMPDIR/devices"
        ),
        "metric-eval -M iommuptw -a --format json -- sh $TMPDIR/reads",
        &format!("echo DMA-FQ >/sys/bus/pci/devices/{BUSY}/iommu_group/type && {}", counts()),
    ]);

    let [translated, _, invalidations, unmaps] = totals(&strict);
    assert_near(unmaps, READS, 1.0);
    assert_near(invalidations, unmaps, 1.0);
    assert!(translated > READS, "{strict:?}");

    let [translated, _, invalidations, unmaps] = totals(&lazy);
    assert_near(unmaps, READS, 1.0);
    assert!(invalidations > 0.0 && invalidations < unmaps / 4.0 && translated > READS, "{lazy:?}");

    let rows = together.rows();
    let whole = rows.value("amd_iommu_0", "translated");
    assert_near(rows.value(BUSY, "translated"), whole, 2.0);
    assert!(whole > READS && rows.value(IDLE, "translated") < whole / 1000.0, "{rows:?}");

    // The rig books one nested read for each miss.
    let rows = walks.rows();
    let ratios = [READS_PER_MISS, NESTED, GUEST].map(|metric| rows.value("all", metric));
    assert_eq!(ratios, [1.0, 100.0, 0.0]);
    assert!(rows.value("all", TRANSLATIONS) > 0.0);
}

#[test]
#[ignore = "needs the rig"]
fn passthrough_has_only_untranslated_requests() {
    let [_, run] = rig("--dma 1 --append iommu=pt").run([PREPARE, &counts()]);
    let [translated, untranslated, invalidations, unmaps] = totals(&run);
    assert_eq!([translated, invalidations, unmaps], [0.0; 3]);
    assert!(untranslated > READS, "{run:?}");
}
