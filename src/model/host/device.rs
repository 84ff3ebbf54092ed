//! A device behind an IOMMU.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::PciAddress;

/// A PCI function behind an IOMMU.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Device {
    /// Its address.
    pub address: PciAddress,
    /// The driver that is bound to it.
    pub driver: Option<String>,
    /// Its network interfaces and disks.
    pub names: Vec<String>,
    /// What is stacked on those: partitions, bonds, RAID and device-mapper devices.
    pub aliases: Vec<String>,
    /// The type of its IOMMU domain: `DMA`, `DMA-FQ`, `identity`, `unmanaged` or `blocked`.
    pub domain: Option<String>,
    /// The process that holds it through VFIO, as `name[pid]`.
    pub holder: Option<String>,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.address)?;
        self.driver.iter().chain(&self.names).try_for_each(|word| write!(f, " {word}"))?;
        self.holder.iter().try_for_each(|holder| write!(f, " held by {holder}"))
    }
}
