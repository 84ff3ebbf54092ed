//! The settings that bear on IOMMU and TLB behaviour, kept so that two runs can be compared.

use std::collections::{BTreeMap, BTreeSet};

use super::sysfs::{self, Sysfs};
use crate::model::host::{IOMMU_MODE, Iommu};

pub(super) fn read(sysfs: &Sysfs, iommus: &[Iommu]) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::new();
    let mut set = |name: &str, value: Option<String>| {
        settings.extend(value.map(|value| (name.to_owned(), value)));
    };
    set(IOMMU_MODE, iommu_mode(iommus));
    set("kernel_command_line", sysfs::read(sysfs.proc("cmdline")));
    set("smt", sysfs::read(sysfs.sys("devices/system/cpu/smt/control")));
    let choices = sysfs::read(sysfs.sys("kernel/mm/transparent_hugepage/enabled"));
    set("transparent_hugepage", choices.and_then(|c| Some(c.split(['[', ']']).nth(1)?.to_owned())));
    let pools = sysfs.sys("kernel/mm/hugepages");
    for pool in sysfs::entries(&pools) {
        set(&pool.replace('-', "_"), sysfs::read(pools.join(&pool).join("nr_hugepages")));
    }
    settings
}

/// The modes of the domains that the kernel manages. Those that it lent to VFIO tell none.
fn iommu_mode(iommus: &[Iommu]) -> Option<String> {
    let devices = iommus.iter().flat_map(|iommu| &iommu.devices);
    let modes: BTreeSet<&str> = devices
        .filter_map(|device| match device.domain.as_deref()? {
            "DMA" => Some("translated (strict)"),
            "DMA-FQ" => Some("translated (lazy)"),
            "identity" => Some("passthrough"),
            _ => None,
        })
        .collect();
    (!modes.is_empty()).then(|| Vec::from_iter(modes).join(", "))
}
