//! Events' names, and why one cannot be counted.

mod fact;
pub(crate) mod name;
mod refusal;

pub(crate) use fact::Fact;
pub use name::is_generic;
pub use refusal::{Access, Refusal};
