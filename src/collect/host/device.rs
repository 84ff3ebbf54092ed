//! The devices behind an IOMMU, and the names that people know them by.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::sysfs::{self, Sysfs};
use crate::model::host::{Device, PciAddress};

/// What is looked up once for all of a host's devices.
pub(super) struct Inventory<'a> {
    sysfs: &'a Sysfs,
    names: BTreeMap<PciAddress, Vec<String>>,
    aliases: BTreeMap<PciAddress, Vec<String>>,
    vfio_holders: Option<BTreeMap<PathBuf, String>>,
}

impl<'a> Inventory<'a> {
    pub fn new(sysfs: &'a Sysfs) -> Self {
        let (mut names, mut aliases) = (BTreeMap::new(), BTreeMap::new());
        for class in ["class/net", "class/block"].map(|class| sysfs.sys(class)) {
            for name in sysfs::entries(&class) {
                let folder = class.join(&name);
                // A hidden disk is one path to an NVMe namespace, which has a name of its own.
                let hidden = sysfs::read(folder.join("hidden")).as_deref() == Some("1");
                let stacked = hidden || !lower_layers(&folder).is_empty();
                let known_as: &mut BTreeMap<_, Vec<_>> =
                    if stacked { &mut aliases } else { &mut names };
                for address in backing_devices(&folder) {
                    known_as.entry(address).or_default().push(name.clone());
                }
            }
        }
        Self { sysfs, names, aliases, vfio_holders: None }
    }

    /// The devices that `folder` links to, without the bridges, which make no DMA of their own.
    pub fn devices(&mut self, folder: &Path) -> Vec<Device> {
        let mut devices = Vec::new();
        for name in sysfs::entries(folder) {
            let Ok(address) = name.parse() else { continue };
            let folder = folder.join(name);
            let class = sysfs::read(folder.join("class")).unwrap_or_default();
            if class.starts_with("0x0600") || class.starts_with("0x0604") {
                continue;
            }
            let driver = sysfs::link_name(folder.join("driver"));
            let passed_through = driver.as_ref().is_some_and(|driver| driver.contains("vfio"));
            devices.push(Device {
                address,
                driver,
                names: self.names.remove(&address).unwrap_or_default(),
                aliases: self.aliases.remove(&address).unwrap_or_default(),
                domain: sysfs::read(folder.join("iommu_group/type")),
                holder: passed_through.then(|| self.holder(&folder)).flatten(),
            });
        }
        devices
    }

    /// Who has the device's own VFIO file open, or else its group's.
    fn holder(&mut self, device: &Path) -> Option<String> {
        let holders = self.vfio_holders.get_or_insert_with(|| vfio_holders(self.sysfs));
        let own = sysfs::entries(device.join("vfio-dev"));
        let own = own.iter().map(|name| Path::new("/dev/vfio/devices").join(name));
        let group = sysfs::link_name(device.join("iommu_group"));
        let group = group.map(|group| Path::new("/dev/vfio").join(group));
        own.chain(group).find_map(|file| holders.get(&file).cloned())
    }
}

fn vfio_holders(sysfs: &Sysfs) -> BTreeMap<PathBuf, String> {
    let mut holders = BTreeMap::new();
    for pid in sysfs::numbered(sysfs.proc(""), "") {
        let process = sysfs.proc(pid.to_string());
        let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
        let files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
        for file in files.filter(|file| file.starts_with("/dev/vfio")) {
            let name = || sysfs::read(process.join("comm")).unwrap_or_default();
            holders.entry(file).or_insert_with(|| format!("{}[{pid}]", name()));
        }
    }
    holders
}

/// What an interface or disk is stacked on.
fn lower_layers(folder: &Path) -> Vec<PathBuf> {
    if folder.join("partition").exists() {
        return vec![folder.join("..")];
    }
    let disks = sysfs::entries(folder.join("slaves"));
    let disks = disks.iter().map(|name| folder.join("slaves").join(name));
    let links = sysfs::entries(folder).into_iter().filter(|name| name.starts_with("lower_"));
    disks.chain(links.map(|name| folder.join(name))).collect()
}

/// The PCI functions that carry an interface's or a disk's traffic.
fn backing_devices(folder: &Path) -> BTreeSet<PciAddress> {
    let (mut found, mut seen) = (BTreeSet::new(), BTreeSet::new());
    let mut pending = vec![folder.to_owned()];
    while let Some(folder) = pending.pop() {
        let Ok(folder) = fs::canonicalize(folder) else { continue };
        if !seen.insert(folder.clone()) {
            continue;
        }
        let full_address = |part: &str| part.parse().ok().filter(|_| part.len() >= 12);
        if let Some(address) = folder.iter().rev().find_map(|part| full_address(part.to_str()?)) {
            found.insert(address);
            continue;
        }
        pending.extend(lower_layers(&folder));
        // A multipath NVMe namespace sits in a virtual subsystem, beside links to its controllers.
        if let Some(parent) = folder.parent().filter(|parent| parent.join("subsysnqn").exists()) {
            let controllers = sysfs::numbered(parent, "nvme");
            pending.extend(controllers.iter().map(|number| parent.join(format!("nvme{number}"))));
        }
    }
    found
}
