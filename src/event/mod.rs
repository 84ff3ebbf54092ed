//! Events: their names, and how this host's kernel wants them encoded.

mod format;
pub(crate) mod generic;
pub(crate) mod name;
mod pmu;
mod refusal;
mod resolve;
mod tracefs;

pub(crate) use format::Config;
pub use generic::is_generic;
pub(crate) use pmu::{Instance, Reach};
pub(crate) use refusal::paranoid_level;
pub use refusal::{Access, Refusal};
pub(crate) use resolve::Pmu;
pub use resolve::{Event, Resolver};
pub use tracefs::Tracefs;
