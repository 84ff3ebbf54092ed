//! Marks, findings and verdicts: on published counts, made-up recordings and real DMA.

#![allow(clippy::unwrap_used, clippy::panic)]

use test_support::Scratch;

mod inconsistent;
mod published;

const BINARY: &str = env!("CARGO_BIN_EXE_metric-eval");

/// A folder with one file, named `in`.
fn scratch_with(content: impl AsRef<[u8]>) -> Scratch {
    let scratch = Scratch::new(BINARY);
    scratch.write("in", content);
    scratch
}
