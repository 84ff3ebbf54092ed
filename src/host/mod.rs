//! What sysfs says of a host: its CPUs, its IOMMUs, and the devices behind them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

mod cpu_list;
mod cpu_model;
mod device;
pub(crate) mod literals;
mod pci;
pub(crate) mod settings;
pub(crate) mod sysfs;
pub(crate) mod topology;

pub use cpu_list::CpuList;
pub use cpu_model::CpuModel;
pub use device::Device;
pub use pci::PciAddress;
pub use sysfs::Sysfs;
pub use topology::{Cpu, Location, online_cpus};

use crate::{Error, Result};

/// The kernel names its instances `amd_iommu_0`, `amd_iommu_1` and so on.
pub const IOMMU_PMU: &str = "amd_iommu";
pub(crate) const PMU_FOLDER: &str = "bus/event_source/devices";

/// A host, as a recording keeps it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Host {
    /// Its host name.
    pub name: String,
    /// Its kernel's release.
    pub kernel: String,
    /// Its CPU model.
    pub cpu: CpuModel,
    /// Its online CPUs, in order.
    pub cpus: Vec<Cpu>,
    /// Its IOMMUs that have a PMU, in order.
    pub iommus: Vec<Iommu>,
    /// The IOMMU mode, the kernel's command line, SMT and huge pages.
    pub settings: BTreeMap<String, String>,
}

/// An IOMMU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Iommu {
    /// Its PMU, such as `amd_iommu_0`.
    pub name: String,
    /// Where it really sits. Its PMU's `cpumask` is 0 wherever that is.
    #[serde(flatten)]
    pub location: Location,
    /// The devices behind it.
    pub devices: Vec<Device>,
}

impl Host {
    /// All that sysfs tells.
    pub fn discover(sysfs: &Sysfs) -> Result<Self> {
        let mut host = Self::outline(sysfs)?;
        let mut inventory = device::Inventory::new(sysfs);
        for iommu in &mut host.iommus {
            let number = iommu.name.rsplit('_').next().unwrap_or_default();
            let folder = sysfs.sys(format!("class/iommu/ivhd{number}/devices"));
            iommu.devices = inventory.devices(&folder);
        }
        host.settings = settings::read(sysfs, &host.iommus);
        Ok(host)
    }

    /// Only what counting needs: no devices and no settings, which take most of the reads.
    pub fn outline(sysfs: &Sysfs) -> Result<Self> {
        let cpus = topology::cpus(sysfs)?;
        let iommu = |number: u32| {
            // The driver numbers the PMU and the ivhd alike.
            let folder = sysfs.sys(format!("class/iommu/ivhd{number}/device"));
            Iommu {
                name: format!("{IOMMU_PMU}_{number}"),
                location: topology::locate_device(sysfs, &cpus, &folder),
                devices: Vec::new(),
            }
        };
        let numbers = sysfs::numbered(sysfs.sys(PMU_FOLDER), &format!("{IOMMU_PMU}_"));
        let system = rustix::system::uname();
        Ok(Self {
            name: system.nodename().to_string_lossy().into(),
            kernel: system.release().to_string_lossy().into(),
            cpu: CpuModel::discover(sysfs)?,
            iommus: numbers.into_iter().map(iommu).collect(),
            cpus,
            settings: BTreeMap::new(),
        })
    }

    /// Every device, with the IOMMU that serves it.
    pub fn devices(&self) -> impl Iterator<Item = (&Iommu, &Device)> {
        self.iommus.iter().flat_map(|iommu| iommu.devices.iter().map(move |device| (iommu, device)))
    }

    /// What is known of it, apart from its devices, as names and values.
    pub(crate) fn facts(&self) -> Vec<(String, String)> {
        let count = |count: usize| if count > 0 { count.to_string() } else { String::new() };
        let sockets: BTreeSet<_> = self.cpus.iter().filter_map(|c| c.location.socket).collect();
        let nodes: BTreeSet<_> = self.cpus.iter().filter_map(|c| c.location.node).collect();
        let cpu = Some(&self.cpu).filter(|cpu| **cpu != CpuModel::default());
        let outline = [
            ("host", self.name.clone()),
            ("kernel", self.kernel.clone()),
            ("cpu", cpu.map(CpuModel::to_string).unwrap_or_default()),
            ("cpus_online", count(self.cpus.len())),
            ("sockets", count(sockets.len())),
            ("numa_nodes", count(nodes.len())),
            ("iommus", count(self.iommus.len())),
        ];
        let known = outline.into_iter().filter(|(_, value)| !value.is_empty());
        known.map(|(name, value)| (name.to_owned(), value)).chain(self.settings.clone()).collect()
    }

    /// The devices that `names` stand for, each once: PCI addresses, interfaces or block devices.
    pub fn find_devices(&self, names: &[String]) -> Result<Vec<PciAddress>> {
        let mut found = Vec::new();
        for given in names {
            let address = given.parse::<PciAddress>().ok();
            let name = kernel_name(given);
            let is_named = |device: &&Device| {
                Some(device.address) == address
                    || device.names.iter().chain(&device.aliases).any(|known| *known == name)
            };
            let mut named = self.devices().map(|(_, device)| device).filter(is_named).peekable();
            if named.peek().is_none() {
                return Err(self.no_such_device(given));
            }
            for device in named {
                if !found.contains(&device.address) {
                    found.push(device.address);
                }
            }
        }
        Ok(found)
    }

    fn no_such_device(&self, given: &str) -> Error {
        let names = self.devices().flat_map(|(_, device)| &device.names).map(String::as_str);
        let help = match metrics_dsl::nearest(given, names) {
            _ if self.iommus.is_empty() => "the host has no amd_iommu PMU".to_owned(),
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => "`metric-eval doctor` lists the devices behind each IOMMU".to_owned(),
        };
        Error::new(format!(
            "`{given}` is behind no IOMMU that has counters, or is no PCI device, interface or disk"
        ))
        .with_help(help)
    }
}

/// `dm-0` for `/dev/mapper/data`; a name that is no path stays as it is.
fn kernel_name(given: &str) -> String {
    let path = Path::new(given);
    if !path.starts_with("/dev") {
        return given.to_owned();
    }
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    real.file_name().unwrap_or_default().to_string_lossy().into()
}
