//! True per-socket AMD IOMMU metrics.

pub mod cli;
mod error;
pub mod text;

pub use error::{Context, Error, Result};
