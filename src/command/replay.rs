//! What a replay needs to know of the machine that it runs on.

use metrics_dsl::Catalogue;

use crate::Result;
use crate::collect::host::Sysfs;
use crate::model::host::CpuModel;
use crate::model::select::Selection;
use crate::store::replay::{LocalCpu, Replay};

impl Replay {
    /// The metrics of these names, fitted to the recorded host. With no names, those that the run
    /// was made for, or else all that its events allow. A name is refused if none of its metrics
    /// has its events in the recording.
    pub fn select(&self, catalogue: &Catalogue, names: &[String]) -> Result<Selection> {
        self.select_with(catalogue, names, || match CpuModel::from_environment()? {
            Some(cpu) => Ok(LocalCpu::Forced(cpu)),
            None => CpuModel::discover(&Sysfs::system()).map(LocalCpu::Found),
        })
    }
}
