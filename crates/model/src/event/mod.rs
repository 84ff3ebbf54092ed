//! Events' names, and why one cannot be counted.

pub mod core_pmu;
mod fact;
mod gauge;
mod open_error;
pub mod raw;

pub use fact::Fact;
pub use gauge::Gauge;
pub use open_error::{Access, OpenError};
