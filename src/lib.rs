//! True per-socket AMD IOMMU metrics.

pub mod cli;
pub mod compare;
pub mod count;
pub mod definitions;
pub mod doctor;
mod error;
pub mod evaluate;
pub mod event;
pub mod host;
pub mod live;
pub mod output;
pub mod process;
pub mod recording;
pub mod replay;
pub mod report;
pub mod sample;
pub mod select;
#[cfg(feature = "serve")]
pub mod serve;
mod survey;
pub mod sys;
pub mod text;
#[cfg(feature = "top")]
pub mod top;

pub use error::{Context, Error, Result};
