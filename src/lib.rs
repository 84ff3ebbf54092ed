//! True per-socket AMD IOMMU metrics.

pub mod cli;
mod error;
pub mod event;
pub mod host;
pub mod process;
pub mod sys;
pub mod text;

pub use error::{Context, Error, Result};
