//! Which CPU this is.

use std::fmt;

use metrics_dsl::{Catalogue, Zen};
use serde::{Deserialize, Serialize};

use super::sysfs::{self, Sysfs};
use crate::{Error, Result};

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
    /// This host's CPU, unless `PERF_CPUID` names another.
    pub fn discover(sysfs: &Sysfs) -> Result<Self> {
        if let Some(forced) = Self::from_environment()? {
            return Ok(forced);
        }
        let info = sysfs::read(sysfs.proc("cpuinfo")).unwrap_or_default();
        let field = |key: &str| {
            let mut fields = info.lines().filter_map(|line| line.split_once(':'));
            fields.find(|(name, _)| name.trim() == key).map_or("", |(_, value)| value.trim())
        };
        let name = field("model name").to_owned();
        Ok(match (field("cpu family").parse(), field("model").parse()) {
            (Ok(family), Ok(model)) => {
                Self { vendor: field("vendor_id").into(), family, model, name }
            }
            _ => Self { name, ..Self::default() },
        })
    }

    /// The model that `PERF_CPUID` names, in perf's form: `AuthenticAMD-25-11`.
    pub(crate) fn from_environment() -> Result<Option<Self>> {
        let Some(id) = std::env::var_os("PERF_CPUID").filter(|id| !id.is_empty()) else {
            return Ok(None);
        };
        let id = id.to_string_lossy();
        let parse = || {
            let mut parts = id.split('-');
            Some(Self {
                vendor: parts.next()?.to_owned(),
                family: parts.next()?.parse().ok()?,
                model: u32::from_str_radix(parts.next()?, 16).ok()?,
                name: String::new(),
            })
        };
        parse().map(Some).ok_or_else(|| {
            Error::usage(format!("PERF_CPUID is `{id}`, which names no CPU")).with_help(
                "write vendor, decimal family and hexadecimal model, as in AuthenticAMD-25-11",
            )
        })
    }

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
