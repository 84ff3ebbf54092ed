//! Explains why the kernel refused an event.

use std::io;

use metrics_dsl::Missing;

use crate::collect::host::{Sysfs, sysfs};
use crate::model::event::{Access, Refusal};

impl Refusal {
    /// Explains an error of `perf_event_open`.
    pub fn of_open(error: &io::Error, access: Access, sysfs: &Sysfs) -> Self {
        match error.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => Self::no_permission(access, paranoid_level(sysfs)),
            Some(libc::ENOSYS) => {
                Self::new(Missing::NoPmu, "the kernel was built without CONFIG_PERF_EVENTS")
            }
            _ => Self::new(Missing::Unsupported, format!("the kernel refuses it: {error}")),
        }
    }
}

pub(crate) fn paranoid_level(sysfs: &Sysfs) -> Option<i32> {
    sysfs::parse(sysfs.proc("sys/kernel/perf_event_paranoid"))
}
