//! Events' names, and why one cannot be counted.

pub(crate) mod name;
mod refusal;

pub use name::is_generic;
pub use refusal::{Access, Refusal};
