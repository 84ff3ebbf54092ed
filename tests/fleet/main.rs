//! `metric-eval serve` and `metric-gen rules`.

#![cfg(feature = "serve")]
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agreement;
mod alerts;
mod exporter;
mod faults;
mod findings;
mod http;
mod machine;
mod on_rig;
mod prometheus;
mod promtool;
mod rules;
mod service;

const METRIC_EVAL: &str = env!("CARGO_BIN_EXE_metric-eval");
const METRIC_GEN: &str = env!("CARGO_BIN_EXE_metric-gen");
