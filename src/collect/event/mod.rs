//! How this host's kernel wants an event encoded.

mod filter;
mod format;
mod pmu;
mod refusal;
mod resolve;
mod tracefs;

pub(crate) use filter::{DeviceFilter, DeviceIds};
pub(crate) use format::Config;
pub(crate) use pmu::{Instance, Reach};
pub(crate) use refusal::paranoid_level;
pub(crate) use resolve::Pmu;
pub use resolve::{Event, Resolver};
pub use tracefs::Tracefs;
