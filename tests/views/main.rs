//! `metric-eval top`, `report` and `compare`.

#![allow(clippy::unwrap_used, clippy::panic)]

use test_support::Scratch;

mod browser;
mod compare;
mod recording;
mod report;
#[cfg(feature = "top")]
mod terminal;
#[cfg(feature = "top")]
mod tmux;
#[cfg(feature = "top")]
mod top;

const BINARY: &str = env!("CARGO_BIN_EXE_metric-eval");
const LOOKUPS: &str = "lpm_iommu_dte_lookups";
const MISS_RATE: &str = "lpm_iommu_dte_miss_rate";

/// A folder with these recordings.
fn scratch<const N: usize>(recordings: [(&str, recording::Recording); N]) -> Scratch {
    let scratch = Scratch::new(BINARY);
    recordings.into_iter().for_each(|(name, recording)| scratch.write(name, recording.text()));
    scratch
}
