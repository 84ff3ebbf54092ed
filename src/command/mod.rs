//! The programs. Only here are the layers joined, and is anything printed unasked.

pub mod cli;
pub mod definitions;
pub mod metric_eval;
pub mod metric_gen;
mod metrics_file;
mod progress;
mod replay;
#[cfg(feature = "top")]
mod top_counters;
