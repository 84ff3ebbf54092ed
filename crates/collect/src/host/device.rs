//! The devices behind an IOMMU, and the names that people know them by.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, mem};

use super::vfio::{self, Holder};
use model::host::{Device, Domain, PciAddress, kernel_version};
use sys::sysfs::{self, Sysfs};

/// Reads devices, with what is looked up once for all of a host's devices.
pub(super) struct DeviceReader<'a> {
    sysfs: &'a Sysfs,
    names: BTreeMap<PciAddress, Vec<String>>,
    aliases: BTreeMap<PciAddress, Vec<String>>,
    vfio_holders: Option<BTreeMap<PathBuf, Holder>>,
    /// Before Linux 6.4, the type of a group of several devices cannot be written.
    are_shared_groups_fixed: bool,
}

impl<'a> DeviceReader<'a> {
    pub fn new(sysfs: &'a Sysfs, kernel: &str) -> Self {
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
        let are_shared_groups_fixed = kernel_version(kernel) < (6, 4);
        Self { names, aliases, are_shared_groups_fixed, ..Self::without_names(sysfs) }
    }

    pub fn without_names(sysfs: &'a Sysfs) -> Self {
        Self {
            sysfs,
            names: BTreeMap::new(),
            aliases: BTreeMap::new(),
            vfio_holders: None,
            are_shared_groups_fixed: false,
        }
    }

    /// The devices in the folder `links`, but for those in `except`, which is in order.
    pub fn devices(&mut self, links: &Path, except: &[PciAddress]) -> Vec<Device> {
        let device = |address: PciAddress| {
            let folder = links.join(address.to_string());
            let mut device = Device {
                address,
                driver: None,
                names: self.names.remove(&address).unwrap_or_default(),
                aliases: self.aliases.remove(&address).unwrap_or_default(),
                domain: None,
                holder: None,
                guest: None,
                group: sysfs::link_name(folder.join("iommu_group")).and_then(|it| it.parse().ok()),
                interface: None,
                is_untrusted: false,
                has_fixed_domain: false,
            };
            read_binding(links, &mut device);
            let is_interface = |name: &&String| self.sysfs.sys("class/net").join(name).exists();
            device.interface = device.names.iter().find(is_interface).cloned();
            self.find_holder(&folder, &mut device);
            let is_strict = device.domain() == Some(Domain::Strict);
            if is_strict || self.are_shared_groups_fixed {
                let group = folder.join("iommu_group/devices");
                let members = sysfs::entries(&group);
                // No file says "untrusted", but the kernel sets `removable` by the same test.
                let removable = |member: &String| sysfs::read(group.join(member).join("removable"));
                device.is_untrusted =
                    is_strict && members.iter().filter_map(removable).any(|it| it == "removable");
                device.has_fixed_domain = self.are_shared_groups_fixed && members.len() > 1;
            }
            device
        };
        let addresses = endpoints(links, except).into_iter();
        addresses.filter(|address| except.binary_search(address).is_err()).map(device).collect()
    }

    /// Reads again what can change without a uevent, of a device in the folder `links`.
    pub fn refresh(&mut self, links: &Path, device: &mut Device) {
        read_silent_domain(links, device);
        if device.is_passed_through() {
            self.find_holder(&links.join(device.address.to_string()), device);
        }
    }

    fn find_holder(&mut self, folder: &Path, device: &mut Device) {
        let holder = device.is_passed_through().then(|| self.holder(folder)).flatten();
        (device.holder, device.guest) =
            holder.map_or((None, None), |it| (Some(it.process), it.guest));
    }

    /// Who has the device's own VFIO file open, or else its group's.
    fn holder(&mut self, device: &Path) -> Option<Holder> {
        let holders = self.vfio_holders.get_or_insert_with(|| vfio::holders(self.sysfs));
        let own = sysfs::entries(device.join("vfio-dev"));
        let own = own.iter().map(|name| Path::new("/dev/vfio/devices").join(name));
        let group = sysfs::link_name(device.join("iommu_group"));
        let group = group.map(|group| Path::new("/dev/vfio").join(group));
        own.chain(group).find_map(|file| holders.get(&file).cloned())
    }
}

/// Reads the driver and the domain of a device in the folder `links`. Tells whether they changed.
pub fn read_binding(links: &Path, device: &mut Device) -> bool {
    let folder = links.join(device.address.to_string());
    let driver = sysfs::link_name(folder.join("driver"));
    (mem::replace(&mut device.driver, driver) != device.driver) | read_domain(&folder, device)
}

/// As [`read_binding`], where there has been no uevent: a strict domain is made lazy without one.
pub fn read_silent_domain(links: &Path, device: &mut Device) -> bool {
    device.domain() == Some(Domain::Strict)
        && read_domain(&links.join(device.address.to_string()), device)
}

fn read_domain(folder: &Path, device: &mut Device) -> bool {
    mem::replace(&mut device.domain, sysfs::read(folder.join("iommu_group/type"))) != device.domain
}

/// The functions that `folder` links to, in order and without the bridges, which make no DMA of
/// their own. Those in `known`, which is in order too, are not looked at again.
pub fn endpoints(folder: &Path, known: &[PciAddress]) -> Vec<PciAddress> {
    let is_bridge = |name: &str| {
        let class = sysfs::read(folder.join(name).join("class")).unwrap_or_default();
        class.starts_with("0x0600") || class.starts_with("0x0604")
    };
    let endpoint = |name: String| {
        name.parse()
            .ok()
            .filter(|address| known.binary_search(address).is_ok() || !is_bridge(&name))
    };
    let mut addresses: Vec<_> = sysfs::entries(folder).into_iter().filter_map(endpoint).collect();
    addresses.sort_unstable();
    addresses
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

/// The innermost PCI function on a path below `/sys/devices`.
pub fn pci_function(folder: &Path) -> Option<PciAddress> {
    let full_address = |part: &str| part.parse().ok().filter(|_| part.len() >= 12);
    folder.iter().rev().find_map(|part| full_address(part.to_str()?))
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
        if let Some(address) = pci_function(&folder) {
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
