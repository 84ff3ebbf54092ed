//! The PMUs that Linux lacks, whose events metric-eval counts itself.

use super::{Driver, IOMMU_PMU, Placement, generic};
use crate::model::host::Iommu;
use crate::model::sample::{Source, Target};

/// The source of the `profile` events where `cpu-clock` is sampled, so that shares are lower bounds.
pub(crate) const CLOCK_PROFILE: &str = "profile_clock";

pub(super) const DRIVER: Driver = Driver {
    families: &["device", "log", "profile", CLOCK_PROFILE],
    placement: Placement::PciDevice,
    is_the_kernels: false,
    ..generic::DRIVER
};

impl Source {
    /// `device_3`, the sum of the devices behind `amd_iommu_3`.
    pub(crate) fn devices_of(iommu: &Iommu) -> Self {
        Self::new(&iommu.name.replace(IOMMU_PMU, "device"), Target::Uncore(0), iommu.location)
    }

    /// The IOMMU whose devices it is the sum of.
    pub(crate) fn summed_iommu(&self) -> Option<String> {
        self.pmu.strip_prefix("device_").map(|number| format!("{IOMMU_PMU}_{number}"))
    }
}
