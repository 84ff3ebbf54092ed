//! Recordings: one run as JSON Lines, or many in a folder. `docs/file-formats.md` gives the formats.

use std::collections::HashSet;

mod reader;
mod sample_line;
mod writer;

pub use super::folder::{Folder, FolderRecorder, Limits};
pub use reader::RecordingReader;
pub use writer::Recorder;

use model::host::Location;
use model::sample::{Plan, Source, Target};

const FORMAT: &str = "metric-eval recording";

/// Raised when a reader of the last version would misread the new one. Old ones are always read.
const VERSION: u64 = 1;

/// Refuses a plan with one instance under two locations, which would be summed twice.
pub(super) fn checked(plan: Plan) -> Result<Plan, &'static str> {
    let sources: HashSet<_> = plan.sources().collect();
    // A sum of CPUs is numbered within its location.
    let placed = sources.iter().filter(|source| !matches!(source.target, Target::Cpus(_)));
    let unplaced = |source: &&Source| Source { location: Location::default(), ..(*source).clone() };
    if placed.clone().count() == placed.map(unplaced).collect::<HashSet<_>>().len() {
        Ok(plan)
    } else {
        Err("this plan puts one PMU in two places")
    }
}
