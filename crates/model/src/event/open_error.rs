//! Why an event cannot be counted, and what to do about it.

use metrics_dsl::Missing;

use crate::Error;
use crate::driver::Driver;
use crate::host::Platform;

/// Why an event cannot be counted.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OpenError {
    /// What a value that needs the event is then.
    pub missing: Missing,
    /// The cause.
    pub cause: String,
    /// What to do.
    pub help: Option<String>,
}

/// What a refused `perf_event_open` asked to see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A process, in user space only.
    UserSpace,
    /// A process, in the kernel too.
    Kernel,
    /// A whole CPU or PMU.
    SystemWide,
}

impl OpenError {
    pub fn new(missing: Missing, cause: impl Into<String>) -> Self {
        Self { missing, cause: cause.into(), help: None }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Of an event that no device filter can attribute.
    pub fn unattributable() -> Self {
        Self::new(
            Missing::NoPmu,
            "an IOMMU's commands name no device, so a device has no count of them",
        )
    }

    pub fn no_pmu(name: &str) -> Self {
        let in_guest = "a virtual machine has one only if its host passes it through";
        let help = Driver::of(name).if_absent.or((name == "cpu").then_some(in_guest));
        let open_error = Self::new(Missing::NoPmu, format!("this host has no {name} PMU"));
        help.into_iter().fold(open_error, Self::with_help)
    }

    /// Of a host that has no IOMMU which we can count.
    pub fn no_iommu(platform: Platform) -> Self {
        let cause = match (platform.is_guest, platform.has_iommu) {
            (true, false) => "this is a virtual machine without an IOMMU",
            (true, true) => "this is a virtual machine, and its IOMMU has no counters",
            (false, _) => {
                let cause = "this host has no IOMMU PMU";
                return Self::new(Missing::NoPmu, cause).with_help(Driver::if_no_iommu());
            }
        };
        Self::new(Missing::NoPmu, cause)
            .with_help("the hypervisor's host translates a guest's DMA: run metric-eval there")
    }

    pub fn no_cgroup_controller() -> Self {
        Self::new(Missing::Unsupported, "the cgroup is gone, or has no perf_event controller").with_help(
            "it comes with the first other one: `echo +pids > /sys/fs/cgroup/cgroup.subtree_control`",
        )
    }

    /// The kernel's refusal of `access` at this `perf_event_paranoid`, with the remedy for it.
    pub fn no_permission(access: Access, level: Option<i32>) -> Self {
        let (what, allowed_up_to) = match access {
            Access::UserSpace => ("for a process", 2),
            Access::Kernel => ("in the kernel", 1),
            Access::SystemWide => ("system-wide", 0),
        };
        let lower = format!("`sysctl kernel.perf_event_paranoid={allowed_up_to}`");
        let help = match level {
            // Debian and Ubuntu add levels at which only CAP_SYS_ADMIN is let in.
            Some(3..) if access == Access::UserSpace => format!("run as root, or set {lower}"),
            Some(3..) => format!(
                "run as root, or set {lower}; CAP_PERFMON is refused at this level, and is \
                 enough after `sysctl kernel.perf_event_paranoid=2`"
            ),
            Some(level) if level <= allowed_up_to => "this level allows it, so the process is \
                another user's, or a container or security module forbids perf_event_open: run \
                as root on the host"
                .to_owned(),
            _ => format!(
                "run as root, or grant CAP_PERFMON (`setcap cap_perfmon+ep` on this binary), or \
                 set {lower}"
            ),
        };
        let level = level.map_or("unknown".to_owned(), |level| level.to_string());
        let cause = format!("no permission to count {what} (perf_event_paranoid is {level})");
        Self::new(Missing::NoPermission, cause).with_help(help)
    }
}

impl From<OpenError> for Error {
    fn from(open_error: OpenError) -> Self {
        let error = Self::new(open_error.cause);
        open_error.help.into_iter().fold(error, Self::with_help)
    }
}
