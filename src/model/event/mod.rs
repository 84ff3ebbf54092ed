//! Events' names, and why one cannot be counted.

pub(crate) mod generic;
pub(crate) mod name;
mod refusal;

pub use generic::is_generic;
pub use refusal::{Access, Refusal};
