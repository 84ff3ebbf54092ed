//! The flags that say where to record, and the recording of a live run.

use std::fs::File;
use std::path::{Path, PathBuf};

use crate::collect::live::Live;
use crate::collect::process::Impatient;
use crate::command::metrics_file::Definitions;
use crate::model::sample::{Sample, Samples};
use crate::store::recording::Recorder;
use crate::store::replacement::{Replacement, old_name};
use crate::{Context, Error, Result};

#[derive(clap::Args)]
#[group(skip)]
pub struct RecordArgs {
    /// Also write the counts to a recording, a sample each second or each interval
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Text to keep in the recording, shown whenever it is replayed
    #[arg(long, value_name = "TEXT", requires = "record")]
    label: Option<String>,
}

/// Where a run will be recorded. Nothing there has changed yet.
pub struct Destination<'a> {
    path: &'a Path,
    label: Option<String>,
    file: Replacement,
}

/// A recording that is being written.
pub struct Recording<'a> {
    path: &'a Path,
    recorder: Recorder<Impatient<File>>,
}

impl RecordArgs {
    pub fn path(&self) -> Option<&Path> {
        self.record.as_deref()
    }

    /// Fails, before anything is measured, if the recording cannot be written, has a writer
    /// already, or would destroy the definitions or the run's `output`.
    pub fn open(
        &self,
        definitions: &Definitions,
        output: Option<&Path>,
    ) -> Result<Option<Destination<'_>>> {
        let Some(path) = self.path() else { return Ok(None) };
        if path == Path::new("-") {
            return Err(Error::usage("--record takes a file")
                .with_help("for a pipe, give a named one, or bash's `>(COMMAND)`"));
        }
        definitions.protect_from(path, output)?;
        definitions.protect_from(&old_name(path), output)?;
        Ok(Some(Destination { path, label: self.label.clone(), file: Replacement::open(path)? }))
    }
}

impl<'a> Destination<'a> {
    /// Writes the header of a run that has started.
    pub fn start(mut self, live: &Live, by_interval: bool) -> Result<Recording<'a>> {
        let mut header = live.header().clone();
        (header.label, header.by_interval) = (self.label, by_interval);
        let mut start = || {
            let out = live.signals().impatient(self.file.file().try_clone()?);
            let recorder = Recorder::new(out, &header)?;
            self.file.commit_and_keep_old().map(|()| recorder)
        };
        Ok(Recording { path: self.path, recorder: start().context(|| cannot_write(self.path))? })
    }
}

impl Recording<'_> {
    /// After an error, the recording is over.
    pub fn record(&mut self, sample: &Sample) -> Result<()> {
        self.recorder.record(sample).context(|| cannot_write(self.path))
    }

    /// Marks it as complete.
    pub fn finish(self) -> Result<()> {
        self.recorder.finish().map(drop).context(|| cannot_write(self.path))
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
