//! metric-eval on the kernel's own amd_iommu driver, with traffic whose true values are known.
//!
//! With the rig's defaults, IOMMUs 0-3 are on socket 1 and 4-7 on socket 0.

#![allow(clippy::unwrap_used, clippy::panic)]

use test_support::Rig;

mod crowd;
mod devices;
mod dma;
mod intervals;
mod perf_layouts;
mod perf_output;
mod pressure;
mod recorder;
mod refusals;
mod selftest;
mod sockets;
mod tasks;
mod tlb;

const READS_PER_MISS: &str = "lpm_iommu_ptw_reads_per_tlb_miss";
const NESTED: &str = "lpm_iommu_ptw_nested_read_ratio";
const GUEST: &str = "lpm_iommu_ptw_guest_read_ratio";
const TRANSLATIONS: &str = "lpm_iommu_trans_per_sec";
const LOOKUPS: &str = "lpm_iommu_dte_lookups";
const MISS_RATE: &str = "lpm_iommu_dte_miss_rate";

fn rig(options: &str) -> Rig {
    Rig::new(env!("CARGO_BIN_EXE_metric-eval"), options)
}

/// The newest perf, built with our metrics.
fn perf() -> String {
    test_support::rig_script("build-perf").join("perf-build/perf").display().to_string()
}
