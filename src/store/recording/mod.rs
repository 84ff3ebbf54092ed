//! Recordings: a run's header and samples as JSON Lines. `docs/recordings.md` gives the format.

mod reader;
mod writer;

pub(crate) use reader::Reader;
pub use writer::Recorder;

const FORMAT: &str = "metric-eval recording";

/// Raised when a reader of the last version would misread the new one. Old ones are always read.
const VERSION: u64 = 1;
