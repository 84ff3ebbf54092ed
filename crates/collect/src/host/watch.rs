//! Keeps a host's description fresh during a long run, since virtual functions and guests come and go.

use std::time::{Duration, Instant};

use super::{class_folder, device, settings};
use model::host::{Domain, Host};
use sys::sysfs::{self, Sysfs};

const PERIOD: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct HostWatch {
    sysfs: Sysfs,
    looked: Instant,
    uevents: Option<u64>,
}

impl HostWatch {
    /// For a host that is about to be read.
    pub fn new(sysfs: &Sysfs) -> Self {
        Self { sysfs: sysfs.clone(), looked: Instant::now(), uevents: uevents(sysfs) }
    }

    /// For a host that was read some time ago.
    pub fn late(sysfs: &Sysfs) -> Self {
        Self { uevents: None, ..Self::new(sysfs) }
    }

    /// Brings `host` up to date if it is time to look, and tells whether it has changed.
    pub fn follow(&mut self, host: &mut Host) -> bool {
        self.looked.elapsed() >= PERIOD && self.look(host)
    }

    fn look(&mut self, host: &mut Host) -> bool {
        let (sysfs, uevents) = (&self.sysfs, uevents(&self.sysfs));
        self.looked = Instant::now();
        let fresh = if uevents.is_some() && uevents == self.uevents {
            with_silent_changes(sysfs, host.clone())
        } else {
            let Ok(mut fresh) = crate::host::discover(sysfs) else { return false };
            if !host.topology.is_empty() {
                super::read_topology(&mut fresh, sysfs);
            }
            fresh
        };
        self.uevents = uevents;
        std::mem::replace(host, fresh) != *host
    }
}

/// How many uevents the kernel has sent: one for each CPU, device, name and driver that came or went.
pub fn uevents(sysfs: &Sysfs) -> Option<u64> {
    sysfs::parse(sysfs.sys("kernel/uevent_seqnum"))
}

/// Reads again only what changes without a uevent, which spares a look at each of hundreds of devices.
fn with_silent_changes(sysfs: &Sysfs, mut host: Host) -> Host {
    let mut reader = device::DeviceReader::without_names(sysfs);
    for iommu in &mut host.iommus {
        let folder = class_folder(sysfs, &iommu.name).join("devices");
        iommu.devices.iter_mut().for_each(|device| reader.refresh(&folder, device));
    }
    let folder = sysfs.sys("bus/pci/devices");
    host.other_devices.iter_mut().for_each(|device| reader.refresh(&folder, device));
    host.settings = settings::read(sysfs);
    let has_lazy = host.all_devices().any(|it| it.domain() == Some(Domain::Lazy));
    host.platform.has_dma_fq |= has_lazy;
    host.settle_domains();
    host
}

#[cfg(test)]
mod tests {
    use test_support::Scratch;

    use super::*;

    const DEVICES: &str = "sys/class/iommu/ivhd0/devices";

    fn add_device(tree: &Scratch, address: &str, driver: &str, group: u32) {
        tree.link(&format!("{DEVICES}/{address}/driver"), driver);
        tree.link(&format!("{DEVICES}/{address}/iommu_group"), &format!("groups/{group}"));
        tree.write(&format!("groups/{group}/type"), "DMA");
    }

    #[test]
    fn it_sees_what_a_new_reading_sees() {
        let tree = Scratch::new("");
        let sysfs = Sysfs::at(tree.path("sys"), tree.path("proc"));
        for (file, content) in [
            ("sys/devices/system/cpu/online", "0"),
            ("sys/devices/system/cpu/cpu0/topology/core_id", "3"),
            ("sys/bus/event_source/devices/amd_iommu_0/type", "9"),
            ("sys/kernel/uevent_seqnum", "1"),
            ("proc/cpuinfo", "vendor_id : AuthenticAMD\ncpu family : 25\nmodel : 1\n"),
        ] {
            tree.write(file, content);
        }
        add_device(&tree, "0000:21:00.0", "ice", 1);
        add_device(&tree, "0000:21:00.1", "vfio-pci", 2);
        let read = || {
            let mut host = crate::host::discover(&sysfs).unwrap();
            crate::host::read_topology(&mut host, &sysfs);
            host
        };
        let (mut watch, mut host) = (HostWatch::new(&sysfs), read());
        assert!(!watch.look(&mut host));

        let changes: [&dyn Fn(); 4] = [
            &|| tree.write("groups/1/type", "DMA-FQ"),
            &|| {
                tree.write("proc/7/comm", "testpmd");
                std::fs::create_dir(tree.path("proc/7/fd")).unwrap();
                std::os::unix::fs::symlink("/dev/vfio/2", tree.path("proc/7/fd/3")).unwrap();
            },
            &|| std::fs::remove_dir_all(tree.path("proc/7")).unwrap(),
            &|| {
                add_device(&tree, "0000:21:00.2", "iavf", 3);
                tree.write("sys/kernel/uevent_seqnum", "2");
            },
        ];
        for change in changes {
            change();
            assert!(watch.look(&mut host));
            assert_eq!(host, read());
        }
    }
}
