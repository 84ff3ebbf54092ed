//! Replays a recording, or the counts in `perf stat`'s output.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use metrics_dsl::Catalogue;

mod lines;
mod perf_stat;

pub(crate) use lines::Lines;

use crate::evaluate::Division;
use crate::host::{CpuModel, Sysfs};
use crate::sample::{Header, Plan, Sample, Samples, Target};
use crate::select::{EventSet, Selection, answers_to};
use crate::{Context, Error, Result, recording};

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

    /// The metrics of these names, fitted to the recorded host. With no names, those that the run
    /// was made for, or else all that its events allow. A name is refused if none of its metrics
    /// has its events in the recording.
    pub fn select(&self, catalogue: &Catalogue, names: &[String]) -> Result<Selection> {
        let recorded = EventSet::named_by(self.plan());
        let mut facts = self.header.clone();
        for event in EventSet::counted_by(self.plan()).keys() {
            facts.has_event.entry(event.clone()).or_insert(true);
        }
        let fit = |mut selection: Selection| {
            selection.specialise(&facts);
            selection
        };
        let is_possible = |m: &_| recorded.suffices_for(m);
        let cpu = match &self.reader {
            Reader::Recording(_) => self.header.host.cpu.clone(),
            Reader::PerfStat(_) => likeliest_cpu(catalogue, |cpu| {
                let all = fit(Selection::everything(catalogue, cpu));
                let asked = |m: &&_| names.is_empty() || names.iter().any(|n| answers_to(m, n));
                let asked: Vec<_> = all.metrics().iter().filter(asked).collect();
                (asked.iter().filter(|metric| is_possible(metric)).count(), !asked.is_empty())
            })?,
        };

        if names.is_empty() {
            let mut all = fit(Selection::everything(catalogue, &cpu));
            let has =
                |name: &&String| all.metrics().iter().any(|m| m.name == **name && is_possible(m));
            let own: Vec<String> = self.header.metrics.iter().filter(has).cloned().collect();
            if !own.is_empty() {
                return Ok(fit(Selection::named(catalogue, &cpu, &own)?));
            }
            all.retain(|metric| is_possible(metric) && metric.formula.events().next().is_some());
            return Some(all).filter(|all| !all.metrics().is_empty()).ok_or_else(|| {
                Error::new(format!("no known metric can be made of the events in {}", self.name))
                    .with_help("load the definitions that it was made with, by --metrics-file")
            });
        }
        let selection = fit(Selection::named(catalogue, &cpu, names)?);
        for name in names {
            let named = || selection.metrics().iter().filter(|m| answers_to(m, name.trim()));
            if !named().any(is_possible) {
                let lacking: std::collections::BTreeSet<_> =
                    named().flat_map(|m| recorded.lacks(m)).collect();
                let lacking = Vec::from_iter(lacking).join(", ");
                return Err(Error::new(format!(
                    "`{name}` needs events that {} lacks: {lacking}",
                    self.name
                ))
                .with_help(format!(
                    "record again with `-M {name}`; without -M, a replay shows what it can"
                )));
            }
        }
        Ok(selection)
    }

    /// The metrics that the run was made for, and that `selection` does not hold.
    pub fn lacking_metrics(&self, selection: &Selection) -> Vec<&str> {
        let lacks = |name: &&String| selection.metrics().iter().all(|it| it.name != **name);
        self.header.metrics.iter().filter(lacks).map(String::as_str).collect()
    }

    /// Refuses a division that is finer than the recording.
    pub fn check(&self, division: &Division) -> Result<()> {
        // perf books every IOMMU to CPU 0's socket. That leaves `all`, and a warning has said so.
        let misplaced =
            |s: &crate::sample::Source| s.is_iommu() && matches!(s.target, Target::Merged(_));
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

/// perf's output does not name its CPU. `PERF_CPUID` does; else it is the model that scores
/// highest, which among equals is this host's, or the newest.
fn likeliest_cpu<S: Ord>(
    catalogue: &Catalogue,
    score: impl Fn(&CpuModel) -> S,
) -> Result<CpuModel> {
    if let Some(cpu) = CpuModel::from_environment()? {
        return Ok(cpu);
    }
    let mut ranges = catalogue.cpu_models.to_vec();
    ranges.sort_by_key(|range| range.zen);
    ranges.dedup_by_key(|range| range.zen);
    let models = ranges.iter().map(|range| CpuModel::amd(range.family, range.first));
    Ok(models.chain([CpuModel::discover(&Sysfs::system())?]).max_by_key(score).unwrap_or_default())
}
