//! The flags that say where to record, and the recording of a live run.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use cli::Loaded;
use collect::count::Traffic;
use collect::live::{Counters, Live, RunSpec};
use model::host::Host;
use model::sample::Sample;
use model::select::Selection;
use model::text::parse_size;
use model::{Context, Error, Result};
use store::cannot_write;
use store::recording::{Folder, FolderRecorder, Limits, Recorder};
use store::replacement::{Replacement, old_name};
use sys::process::InterruptibleWriter;

#[derive(clap::Args)]
#[group(skip)]
pub struct RecordArgs {
    /// Also record the counts, each second or interval: to a FILE, or as a flight recorder to a DIR/
    #[arg(long, value_name = "PATH")]
    record: Option<PathBuf>,
    /// Keep this much recorded time in a folder [default: as last given for it, or 14d]
    #[arg(long, value_name = "DURATION", requires = "record", value_parser = keep)]
    keep: Option<Duration>,
    /// Keep a folder within this size [default: as last given for it, or 2G]
    #[arg(long, value_name = "SIZE", requires = "record", value_parser = max_size)]
    max_size: Option<u64>,
    /// Text to keep in the recording, shown whenever it is replayed
    #[arg(long, value_name = "TEXT", requires = "record")]
    label: Option<String>,
}

fn keep(text: &str) -> Result<Duration> {
    match humantime::parse_duration(text) {
        Ok(keep) if keep >= Duration::from_secs(1) => Ok(keep),
        _ => Err(Error::usage("give at least a second, with its unit, such as 12h or 14d")),
    }
}

fn max_size(text: &str) -> Result<u64> {
    match parse_size(text) {
        Some(bytes) if bytes >= 16 << 10 => Ok(bytes),
        _ => {
            Err(Error::usage("give at least 16K, as a whole number and a unit, such as 500M or 2G"))
        }
    }
}

/// Where a run will be recorded. Nothing there has changed yet.
pub struct Destination<'a> {
    path: &'a Path,
    label: Option<String>,
    storage: Storage,
    /// Whether a replay prints each interval by default.
    pub by_interval: bool,
}

enum Storage {
    File(Replacement),
    Folder(Folder),
}

/// A recording that is being written.
pub(super) struct Recording<'a> {
    path: &'a Path,
    writer: Writer,
}

enum Writer {
    File(Recorder<InterruptibleWriter<File>>),
    /// A file after an error.
    Failed(Error),
    Folder(Box<FolderRecorder>, ClockWatch),
}

impl RecordArgs {
    pub fn path(&self) -> Option<&Path> {
        self.record.as_deref()
    }

    pub fn is_folder(&self) -> bool {
        let ends_in_slash = |path: &Path| path.as_os_str().as_encoded_bytes().ends_with(b"/");
        self.path().is_some_and(|path| ends_in_slash(path) || path.is_dir())
    }

    /// Fails, before anything is measured, if the recording cannot be written, has a writer
    /// already, or would destroy the definitions or the run's `output`. A folder adds CPUs up,
    /// unless `per_cpu`.
    pub fn open(
        &self,
        definitions: &Loaded,
        output: Option<&Path>,
        per_cpu: bool,
    ) -> Result<Option<Destination<'_>>> {
        let Some(path) = self.path() else { return Ok(None) };
        let storage = if self.is_folder() {
            let limits = Limits { keep: self.keep, max_bytes: self.max_size };
            let mut folder = Folder::open(path, limits)?;
            folder.per_cpu = per_cpu;
            Storage::Folder(folder)
        } else if self.keep.is_some() || self.max_size.is_some() {
            return Err(Error::usage("--keep and --max-size are for a folder")
                .with_help(format!("end it with a slash: --record {}/", path.display())));
        } else if path == Path::new("-") {
            return Err(Error::usage("--record takes a file or a folder")
                .with_help("for a pipe, give a named one, or bash's `>(COMMAND)`"));
        } else {
            definitions.protect_from(path, output)?;
            definitions.protect_from(&old_name(path), output)?;
            Storage::File(Replacement::open_private(path)?)
        };
        Ok(Some(Destination { path, label: self.label.clone(), storage, by_interval: false }))
    }
}

impl<'a> Destination<'a> {
    /// A flight recorder follows the busiest devices. Unless it is told what to count, it counts
    /// the whole host, and all that `diagnose` needs.
    pub(super) fn widen(&self, spec: &mut RunSpec<'_>) {
        let Storage::Folder(_) = self.storage else { return };
        if let Traffic::Whole | Traffic::WholeAnd(_) = spec.traffic {
            spec.traffic = Traffic::Busiest(spec.traffic.named().to_vec());
        }
        let only_cgroups = spec.cgroups.as_ref().is_some_and(|it| !it.always_on);
        if spec.overview && spec.pids.is_empty() && spec.threads.is_empty() && !only_cgroups {
            let needed = analyze::diagnose::needed_metrics(spec.catalogue, &spec.host.cpu);
            spec.selection = spec.selection.clone().and(needed);
            spec.system_wide = true;
        }
    }

    /// Refuses a run that does not belong in its folder.
    pub(super) fn admit(&self, counters: &Counters) -> Result<()> {
        let Storage::Folder(folder) = &self.storage else { return Ok(()) };
        folder.admit(counters.header(), counters.session().plan())?.iter().for_each(cli::notify);
        Ok(())
    }

    /// Starts the recording of a run that has started. By default, a replay gives what is `shown`.
    pub(super) fn start(self, live: &Live<'_>, shown: &Selection) -> Result<Recording<'a>> {
        let mut header = live.counters().header().clone();
        (header.label, header.by_interval) = (self.label, self.by_interval);
        header.metrics = shown.metrics().iter().map(|metric| metric.name.to_string()).collect();
        let writer = match self.storage {
            Storage::File(mut file) => {
                let mut start = || {
                    let out = live.signals().interruptible(file.file().try_clone()?);
                    let recorder = Recorder::new(out, &header)?;
                    file.commit_and_keep_old().map(|()| recorder)
                };
                Writer::File(start().context(|| cannot_write(self.path))?)
            }
            Storage::Folder(folder) => {
                live.signals().outlast_hangup();
                Writer::Folder(Box::new(folder.record(&header)?), ClockWatch::new())
            }
        };
        Ok(Recording { path: self.path, writer })
    }
}

impl Recording<'_> {
    pub fn is_folder(&self) -> bool {
        matches!(self.writer, Writer::Folder(..))
    }

    /// An error ends a file's recording. A folder tries again with the next sample.
    pub fn record(&mut self, sample: &Sample) -> Result<()> {
        match &mut self.writer {
            Writer::File(recorder) => (recorder.record(sample).context(|| cannot_write(self.path)))
                .inspect_err(|error| self.writer = Writer::Failed(error.clone())),
            Writer::Failed(error) => Err(error.clone()),
            Writer::Folder(recorder, clock) => {
                recorder.set_clock_step(clock.stepped_ms());
                recorder.record(sample)
            }
        }
    }

    /// Describes the host anew. A file keeps the description that it started with.
    pub fn describe(&mut self, host: &Host) {
        if let Writer::Folder(recorder, _) = &mut self.writer {
            recorder.describe(host);
        }
    }

    /// Marks it as complete.
    pub fn finish(self) -> Result<()> {
        match self.writer {
            Writer::File(file) => file.finish().map(drop).context(|| cannot_write(self.path)),
            Writer::Failed(error) => Err(error),
            Writer::Folder(folder, _) => folder.finish(),
        }
    }
}

/// Notices when the wall clock is set, or the host has been suspended.
struct ClockWatch {
    since: Instant,
    /// The wall clock at `since`.
    first: Timestamp,
    stepped_ms: i64,
}

impl ClockWatch {
    /// NTP slews the monotonic clock too, and steps by 128 ms or more.
    const LEAST_STEP_MS: u64 = 100;

    fn new() -> Self {
        let (since, first) = Self::both_clocks();
        Self { since, first, stepped_ms: 0 }
    }

    fn stepped_ms(&mut self) -> i64 {
        let (now, wall) = Self::both_clocks();
        let elapsed_ms = (now - self.since).as_millis() as i64;
        let stepped_ms = wall.duration_since(self.first).as_millis() as i64 - elapsed_ms;
        if stepped_ms.abs_diff(self.stepped_ms) >= Self::LEAST_STEP_MS {
            self.stepped_ms = stepped_ms;
        }
        self.stepped_ms
    }

    /// Reads again if it was preempted between the two.
    fn both_clocks() -> (Instant, Timestamp) {
        loop {
            let (now, wall) = (Instant::now(), Timestamp::now());
            if now.elapsed() < Duration::from_millis(10) {
                return (now, wall);
            }
        }
    }
}
