//! Replays a recording, or the counts in `perf stat`'s output.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

mod select;

pub(crate) use select::LocalCpu;

use super::lines::Lines;
use super::perf_stat;
use crate::model::sample::{Header, Plan, Sample, Samples, Target};
use crate::model::scope::Division;
use crate::store::recording;
use crate::{Context, Error, Result};

/// A part of a run, by the time since its start. A sample is in it if its middle is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::Args)]
pub struct Window {
    /// Skip what was recorded before this many seconds, such as a warm-up
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub from: Option<Duration>,
    /// Skip what was recorded after this many seconds
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    pub to: Option<Duration>,
}

fn seconds(text: &str) -> std::result::Result<Duration, String> {
    let plain = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    plain
        .or_else(|| humantime::parse_duration(text).ok())
        .ok_or_else(|| "give seconds, such as 2.5, or a time with a unit, such as 500ms".to_owned())
}

/// A stored run. It is read as a stream, so its length costs no memory.
#[derive(Debug)]
pub struct Replay {
    name: String,
    header: Header,
    reader: Reader,
    sample: Sample,
    /// Whether `sample` has been read ahead, and not yet given out.
    ahead: bool,
    window: Window,
    warnings: Vec<String>,
}

#[derive(Debug)]
enum Reader {
    Recording(recording::Reader),
    PerfStat(Box<perf_stat::Reader>),
}

impl Replay {
    /// Opens a file, and tells its kind from its content.
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let file = File::open(path).context(|| format!("cannot open {name}"))?;
        Self::read(name, file)
    }

    /// Reads from `input`, which messages call `name`.
    pub fn read(name: String, input: impl Read + 'static) -> Result<Self> {
        let mut lines = Lines::new(name.clone(), input);
        if !lines.advance()? {
            return Err(Error::new(format!("{name} is empty")));
        }
        let (reader, header) = if recording::Reader::recognises(lines.current()) {
            let (reader, header) = recording::Reader::new(lines)?;
            (Reader::Recording(reader), header)
        } else {
            let (reader, header) = perf_stat::Reader::new(lines)?;
            (Reader::PerfStat(Box::new(reader)), header)
        };
        let (sample, window, warnings) = Default::default();
        let mut replay = Self { name, header, reader, sample, ahead: false, window, warnings };
        replay.ahead = replay.advance()?;
        if !replay.ahead {
            let name = &replay.name;
            return Err(Error::new(format!("{name} was cut off before its first whole interval")));
        }
        Ok(replay)
    }

    /// Skips to `window`, and ends with it. Fails if no sample lies in it.
    pub fn within(mut self, window: Window) -> Result<Self> {
        if let Window { from: Some(from), to: Some(to) } = window
            && from >= to
        {
            return Err(Error::usage("--from must be before --to"));
        }
        self.window = window;
        while self.ahead && window.from.is_some_and(|from| self.middle() < from) {
            self.ahead = self.advance()?;
        }
        if !self.ahead || self.is_past_window() {
            let (start, end) = (self.sample.start_ns as f64 / 1e9, self.sample.end_ns as f64 / 1e9);
            let which = if self.ahead { "nearest" } else { "last" };
            return Err(Error::new(format!(
                "{} has no interval within --from and --to",
                self.name
            ))
            .with_help(format!("its {which} one runs from {start:.3} s to {end:.3} s")));
        }
        Ok(self)
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The plan of the sample that is about to be given, or was last.
    pub fn plan(&self) -> &Plan {
        &self.sample.plan
    }

    /// What there is to say about the file, since the last call. Ask again at its end.
    pub fn take_warnings(&mut self) -> Vec<String> {
        std::mem::take(&mut self.warnings)
    }

    /// Refuses a division that is finer than the recording.
    pub fn check(&self, division: &Division) -> Result<()> {
        // perf books every IOMMU to CPU 0's socket. That leaves `all`, and a warning has said so.
        let misplaced = |s: &crate::model::sample::Source| {
            s.driver().perf_faults.misplaces && matches!(s.target, Target::Merged(_))
        };
        if *division == Division::Socket && self.plan().sources().any(misplaced) {
            return Ok(());
        }
        division.check(self.plan())
    }

    fn advance(&mut self) -> Result<bool> {
        match &mut self.reader {
            Reader::Recording(reader) => reader.read(&mut self.sample, &mut self.warnings),
            Reader::PerfStat(reader) => reader.read(&mut self.sample, &mut self.warnings),
        }
    }

    fn middle(&self) -> Duration {
        Duration::from_nanos(self.sample.start_ns.midpoint(self.sample.end_ns))
    }

    fn is_past_window(&self) -> bool {
        self.window.to.is_some_and(|to| self.middle() > to)
    }
}

impl Samples for Replay {
    fn header(&self) -> &Header {
        &self.header
    }

    fn next_sample(&mut self) -> Result<Option<&Sample>> {
        let ahead = std::mem::take(&mut self.ahead);
        let has_one =
            !self.is_past_window() && (ahead || self.advance()?) && !self.is_past_window();
        Ok(has_one.then_some(&self.sample))
    }
}
