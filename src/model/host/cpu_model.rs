//! Which CPU this is.

use std::fmt;

use metrics_dsl::{Catalogue, Zen};
use serde::{Deserialize, Serialize};

const AMD: &str = "AuthenticAMD";

/// A CPU model, as CPUID names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CpuModel {
    /// Such as `AuthenticAMD`. Empty where it is not known.
    pub vendor: String,
    /// The family.
    pub family: u32,
    /// The model within the family.
    pub model: u32,
    /// The name that it is sold under. May be empty.
    pub name: String,
}

impl CpuModel {
    pub(crate) fn amd(family: u32, model: u32) -> Self {
        Self { vendor: AMD.to_owned(), family, model, name: String::new() }
    }

    /// Its Zen generation, if it has one that `catalogue` knows.
    pub fn zen(&self, catalogue: &Catalogue) -> Option<Zen> {
        catalogue.zen(self.family, self.model).filter(|_| self.vendor == AMD)
    }
}

impl fmt::Display for CpuModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { vendor, family, model, name } = self;
        match (vendor.is_empty(), name.is_empty()) {
            (true, true) => f.write_str("an unknown CPU"),
            (true, false) => f.write_str(name),
            (false, true) => write!(f, "{vendor}-{family}-{model:X}"),
            (false, false) => write!(f, "{name}, {vendor}-{family}-{model:X}"),
        }
    }
}
