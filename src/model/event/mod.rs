//! Events' names, and why one cannot be counted.

pub(crate) mod core_pmu;
mod fact;
pub(crate) mod name;
pub(crate) mod raw;
mod refusal;

pub(crate) use fact::Fact;
pub use name::is_generic;
pub use refusal::{Access, Refusal};
