//! Reads a host's CPUs, IOMMUs and devices from sysfs.

use std::collections::BTreeMap;
use std::path::Path;

pub mod cgroups;
pub mod cpu_model;
mod device;
pub mod iommus;
pub mod literals;
pub mod platform;
mod settings;
pub mod topology;
mod vfio;
mod watch;

pub use device::{endpoints, pci_function, read_binding, read_silent_domain};
pub use iommus::class_folder;
pub use topology::online_cpus;
pub use vfio::sees_holders;
pub use watch::{HostWatch, uevents};

use sys::sysfs::{self, Sysfs};

use model::host::{Device, Host, PciAddress};
use model::{Error, Result};

pub const PMU_FOLDER: &str = "bus/event_source/devices";

/// All that sysfs tells.
pub fn discover(sysfs: &Sysfs) -> Result<Host> {
    let mut host = outline(sysfs)?;
    let mut reader = device::DeviceReader::new(sysfs, &host.kernel);
    for iommu in &mut host.iommus {
        iommu.devices = reader.devices(&class_folder(sysfs, &iommu.name).join("devices"), &[]);
    }
    let mut known = Vec::from_iter(host.all_devices().map(|device| device.address));
    known.sort_unstable();
    host.other_devices = reader.devices(&sysfs.sys("bus/pci/devices"), &known);
    host.other_devices
        .retain(|it| !it.names.is_empty() || it.driver.is_some() && it.domain.is_some());
    host.settings = settings::read(sysfs);
    host.platform.has_dma_fq = platform::has_dma_fq(sysfs, &host);
    host.settle_domains();
    Ok(host)
}

/// Only what counting needs: no devices and no settings, which take most of the reads.
pub fn outline(sysfs: &Sysfs) -> Result<Host> {
    let cpus = topology::cpus(sysfs)?;
    let cpu = cpu_model::discover(sysfs)?;
    let system = rustix::system::uname();
    Ok(Host {
        name: system.nodename().to_string_lossy().into(),
        kernel: system.release().to_string_lossy().into(),
        platform: platform::read(sysfs),
        iommus: iommus::counted(sysfs, &cpus, &cpu),
        cpu,
        other_devices: Vec::new(),
        cpus,
        settings: BTreeMap::new(),
        topology: Vec::new(),
    })
}

/// Adds the CPUs' cores and caches, which take a dozen reads for each CPU.
pub fn read_topology(host: &mut Host, sysfs: &Sysfs) {
    host.topology = host.cpus.iter().map(|cpu| topology::of_cpu(sysfs, cpu.id)).collect();
}

/// The devices that `names` stand for, each once: PCI addresses, interfaces or block devices.
/// Each must be behind an IOMMU with counters.
pub fn find_devices(host: &Host, names: &[String]) -> Result<Vec<PciAddress>> {
    let devices = Vec::from_iter(host.devices().map(|(_, device)| device));
    find_among(&devices, names, |_| false).map_err(|given| no_such_device(host, given))
}

/// The same for any device of the host, and for any other address that `is_there`.
pub fn find_any_devices(
    host: &Host,
    names: &[String],
    is_there: impl Fn(PciAddress) -> bool,
) -> Result<Vec<PciAddress>> {
    find_among(&Vec::from_iter(host.all_devices()), names, is_there)
        .map_err(|it| Error::new(format!("`{it}` is no PCI device, interface or disk of the host")))
}

/// Fails with the name that stands for none.
fn find_among<'n>(
    devices: &[&Device],
    names: &'n [String],
    is_there: impl Fn(PciAddress) -> bool,
) -> std::result::Result<Vec<PciAddress>, &'n str> {
    let mut found = Vec::new();
    for given in names {
        let (address, name) = (given.parse::<PciAddress>().ok(), kernel_name(given));
        let is_named = |device: &&&Device| {
            Some(device.address) == address
                || device.names.iter().chain(&device.aliases).any(|known| *known == name)
        };
        let named = devices.iter().filter(is_named).map(|device| device.address);
        let mut named = named.chain(address.filter(|it| is_there(*it))).peekable();
        named.peek().ok_or(&**given)?;
        for address in named {
            if !found.contains(&address) {
                found.push(address);
            }
        }
    }
    Ok(found)
}

fn no_such_device(host: &Host, given: &str) -> Error {
    let names = host.devices().flat_map(|(_, device)| &device.names).map(String::as_str);
    let help = match metrics_dsl::nearest(given, names) {
        _ if host.iommus.is_empty() => "the host has no IOMMU with counters".to_owned(),
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => "`metric-eval doctor` lists the devices behind each IOMMU".to_owned(),
    };
    Error::new(format!(
        "`{given}` is behind no IOMMU that has counters, or is no PCI device, interface or disk"
    ))
    .with_help(help)
}

/// The names of all PMU instances, with `amd_iommu_10` after `amd_iommu_9`.
pub fn pmu_instances(sysfs: &Sysfs) -> Vec<String> {
    let mut names = sysfs::entries(sysfs.sys(PMU_FOLDER));
    names.sort_by_key(String::len);
    names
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
