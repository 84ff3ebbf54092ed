//! The definitions that the build compiled from `pmu-events/`.

use metrics_dsl::{Catalogue, Definitions};

include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

/// The metrics that were compiled into this program.
pub fn builtin() -> &'static Catalogue {
    &DEFINITIONS.catalogue
}

/// The same, with their units, relations and ranges.
pub fn builtin_all() -> &'static Definitions {
    &DEFINITIONS
}
