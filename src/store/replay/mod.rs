//! Replays recordings, or the counts in `perf stat`'s output, as one stream of samples.

use std::collections::VecDeque;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

mod budget;
mod feed;
mod outline;
mod part;
mod progress;
mod select;
mod window;

pub(crate) use feed::Consumer;
pub(crate) use select::LocalCpu;
pub use window::Window;
pub(crate) use window::{Time, TimeRange};

use crate::model::notice::Notice;
use crate::model::sample::{Header, Plan, Sample, Samples, Target};
use crate::model::scope::Division;
use crate::model::select::Selection;
use crate::model::wall_clock::{ClockStep, WallClock};
use crate::store::perf_stat;
use crate::store::segment::Start;
use crate::{Error, Result};
use budget::Budget;
use outline::Outline;
use part::{Part, Reader, Stream, clamp};
use progress::{Progress, ShowProgress};
use window::{Bound, Range};

/// Stored runs of one host. They are read as a stream, so their length costs no memory.
///
/// Times count from the start of the first run. The time between two runs is a gap: a sample
/// that starts after the last one ended.
#[derive(Debug)]
pub struct Replay {
    name: String,
    header: Header,
    outline: Arc<Plan>,
    budget: Budget,
    is_one_run: bool,
    is_perf_output: bool,
    origin: Start,
    /// The parts that are still to be read. `stream` reads the first.
    parts: VecDeque<Part>,
    stream: Option<Stream>,
    /// The sample that was read last, even if it is outside the window.
    sample: Sample,
    /// Whether `sample` has been read ahead, and not yet given out.
    ahead: bool,
    progress: Progress,
    notes: Vec<Notice>,
    warnings: Vec<Notice>,
}

impl Replay {
    /// Opens a file or a folder, and tells its kind from its content. It may be in gzip or zstd.
    pub fn open(path: &Path) -> Result<Self> {
        Self::open_within(&[path], TimeRange::ALL, |_, _| {})
    }

    /// Reads from `input`, which messages call `name`.
    pub fn read(name: String, input: impl Read + 'static) -> Result<Self> {
        let part = Part::of_pipe(Stream::new(name.clone(), input)?);
        Self::new(name, vec![part], TimeRange::ALL, Progress::new(|_, _| {}))
    }

    /// The files that a replay of `folder` is made of.
    pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
        let parts = Part::find(folder, &Progress::new(|_, _| {})).unwrap_or_default();
        parts.into_iter().map(|part| part.path).collect()
    }

    /// Opens files and folders as one recording. Of a folder, it reads only what `range` needs.
    pub(crate) fn open_within(
        paths: &[&Path],
        range: TimeRange,
        show: ShowProgress,
    ) -> Result<Self> {
        let (mut parts, progress) = (Vec::new(), Progress::new(show));
        for path in paths {
            parts.append(&mut Part::find(path, &progress)?);
        }
        let name = match paths {
            [] => return Err(Error::usage("no recording is given")),
            [only] => only.display().to_string(),
            [first, others @ ..] => format!("{} and {} more", first.display(), others.len()),
        };
        Self::new(name, parts, range, progress)
    }

    fn new(
        name: String,
        mut parts: Vec<Part>,
        range: TimeRange,
        progress: Progress,
    ) -> Result<Self> {
        put_in_order(&mut parts, range)?;
        let (origin, mut notes) = (parts.first().and_then(|part| part.start), Vec::new());
        let (clock_steps, is_one_run) =
            (clock_steps(&parts), matches!(&parts[..], [it] if !it.is_segment));
        let extent = extent(&parts, range, &progress);
        keep_within(&mut parts, range.resolve(extent, &mut notes)?);

        let (mut outline, bytes) = (Outline::default(), parts.iter().map(size).sum());
        let is_beside = |pair: &[Part]| pair[0].path.parent() == pair[1].path.parent();
        outline.is_one_folder =
            parts.iter().all(|it| it.is_segment) && parts.windows(2).all(is_beside);
        if !is_one_run {
            progress.start(bytes);
            parts.iter().try_for_each(|part| part.outline(&mut outline, &progress))?;
        }
        progress.start(bytes);

        let mut replay = Self {
            name,
            header: Header::default(),
            outline: Arc::default(),
            budget: Budget::new(),
            is_one_run,
            is_perf_output: false,
            origin: origin.unwrap_or_default(),
            parts: parts.into(),
            stream: None,
            sample: Sample::default(),
            ahead: false,
            progress,
            notes,
            warnings: Vec::new(),
        };
        replay.ahead = replay.advance()?;
        replay.is_perf_output = replay.perf().is_some();
        let (header, plan) = outline.finish(&mut replay.notes);
        let plan = match replay.perf().and_then(perf_stat::Reader::outline) {
            Some(plan) => plan,
            None if is_one_run => replay.sample.plan.clone(),
            None => Arc::new(plan),
        };
        let own = || replay.stream.as_ref().map(|stream| stream.header.clone());
        (replay.header, replay.outline) = (header.or_else(own).unwrap_or_default(), plan);
        if let Some(started) = origin.and_then(Start::wall) {
            (replay.header.started, replay.header.clock_steps) =
                (Some(format!("{started:.3}")), clock_steps);
        }
        replay.or_empty(range.uses_wall_clock())
    }

    /// Skips to `window`, and ends with it. Fails if no sample lies in it.
    pub fn within(mut self, window: Window) -> Result<Self> {
        let range = Range::of(window)?;
        for part in &mut self.parts {
            let (old, new) =
                (&part.times, range.within(part.start.unwrap_or_default(), self.origin));
            part.times = *old.start().max(new.start())..=*old.end().min(new.end());
        }
        let middle = self.sample.start_ns.midpoint(self.sample.end_ns).into();
        if !self.ahead || !range.within(self.origin, self.origin).contains(&middle) {
            self.ahead = self.advance()?;
        }
        self.or_empty(false)
    }

    /// Fails if no sample is left.
    fn or_empty(mut self, by_wall_clock: bool) -> Result<Self> {
        if self.ahead {
            return Ok(self);
        }
        let Sample { start_ns, end_ns, .. } = self.sample;
        let warnings: String = self.take_warnings().iter().map(|it| format!("\n{it}")).collect();
        if self.sample == Sample::default() && !warnings.is_empty() {
            return Err(Error::new(format!("no interval of {} can be read{warnings}", self.name)));
        }
        let span = match WallClock::of(&self.header).filter(|_| by_wall_clock) {
            Some(clock) => clock.span(start_ns, end_ns),
            None => format!("{:.3} s to {:.3} s", start_ns as f64 / 1e9, end_ns as f64 / 1e9),
        };
        let error =
            Error::new(format!("{} has no interval within --from and --to{warnings}", self.name));
        let which = if self.stream.is_some() { "nearest" } else { "last" };
        Err(if end_ns > 0 {
            error.with_help(format!("its {which} one runs from {span}"))
        } else {
            error
        })
    }

    /// Gives it literals that it lacks, or in place of its own.
    pub(crate) fn with_literals(mut self, literals: &[(String, f64)]) -> Self {
        self.header.literals.extend(literals.iter().cloned());
        self
    }

    /// The next sample, and the number of the run of perf that it is of. Those are never added up.
    pub(crate) fn next_with_run(&mut self) -> Result<Option<(&Sample, usize)>> {
        let has_one = self.next_sample()?.is_some();
        Ok(has_one.then(|| (&self.sample, self.perf().map_or(0, perf_stat::Reader::run_number))))
    }

    fn perf(&self) -> Option<&perf_stat::Reader> {
        match &self.stream.as_ref()?.reader {
            Reader::PerfStat(reader) => Some(reader),
            _ => None,
        }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The plan of the sample that is about to be given, or was last.
    pub fn plan(&self) -> &Plan {
        &self.sample.plan
    }

    /// Every group that is known to come: all those of segments, and the first of other files.
    pub(crate) fn outline(&self) -> &Plan {
        &self.outline
    }

    /// From now on, fails before evaluators would run out of memory: one in each of `divisions`,
    /// of any of `selections`.
    pub(crate) fn bound(
        &mut self,
        selections: &[&Selection],
        divisions: &[Division],
    ) -> Result<()> {
        self.budget.plan_for(selections, divisions);
        self.budget.admit(&self.outline, &self.name)
    }

    /// Leaves it only its share of the memory, as one of so many replays.
    pub(crate) fn share_memory(&mut self, replays: usize) -> Result<()> {
        self.budget.shared_by = replays.max(1);
        self.bound(&[], &[])
    }

    /// Whether it is of one file that was written in one run.
    pub(crate) fn is_one_run(&self) -> bool {
        self.is_one_run
    }

    pub(crate) fn is_perf_output(&self) -> bool {
        self.is_perf_output
    }

    /// Adds its window's start to its name, to tell it from another window of the same recording.
    pub(crate) fn name_by_window(&mut self) {
        let (name, start_ns) = (&self.name, self.sample.start_ns);
        self.name = match WallClock::of(&self.header) {
            Some(clock) => {
                format!("{name} from {}", clock.local(clock.start_at(start_ns)).strftime("%F %T"))
            }
            None => format!("{name} from {:.3} s", start_ns as f64 / 1e9),
        };
    }

    /// How its window and its runs were understood.
    pub(crate) fn notes(&self) -> &[Notice] {
        &self.notes
    }

    /// What there is to say about the file, since the last call. Ask again at its end.
    pub fn take_warnings(&mut self) -> Vec<String> {
        Notice::texts(&self.take_notices())
    }

    /// See [`Self::take_warnings`].
    pub(crate) fn take_notices(&mut self) -> Vec<Notice> {
        self.warnings.extend(self.stream.iter_mut().flat_map(|stream| stream.warnings.drain(..)));
        std::mem::take(&mut self.warnings)
    }

    /// Refuses a division that is finer than the recording.
    pub fn check(&self, division: &Division) -> Result<()> {
        // perf books every IOMMU to CPU 0's socket. That leaves `all`, and a warning has said so.
        let misplaced = |s: &crate::model::sample::Source| {
            s.driver().perf_faults.misplaces && matches!(s.target, Target::Merged(_))
        };
        if *division == Division::Socket && self.outline.sources().any(misplaced) {
            return Ok(());
        }
        division.check(&self.outline)
    }

    /// Moves to the next sample within the window, and tells whether there is one.
    fn advance(&mut self) -> Result<bool> {
        loop {
            let is_last = self.parts.len() == 1;
            let Some(part) = self.parts.front_mut() else { return Ok(false) };
            if self.stream.is_none() {
                self.stream = part.open(&self.progress, &mut self.warnings)?;
            }
            let shift_ns =
                clamp(part.start.unwrap_or_default().position_ns() - self.origin.position_ns());
            while let Some(stream) = &mut self.stream
                && stream.advance(clamp(*part.times.start()))?
            {
                let (own, sample) = (&stream.sample, &mut self.sample);
                let start_ns = own.start_ns.saturating_add(shift_ns);
                if start_ns < sample.end_ns && part.start.is_some() {
                    let cause =
                        format!("{} begins before the recording before it ends", stream.name);
                    return Err(
                        Error::new(cause).with_help("runs that overlap can only be replayed apart")
                    );
                }
                (sample.start_ns, sample.end_ns) = (start_ns, own.end_ns.saturating_add(shift_ns));
                if !Arc::ptr_eq(&sample.plan, &own.plan) {
                    self.budget.admit(&own.plan, &self.name)?;
                    sample.plan = own.plan.clone();
                }
                let middle = own.start_ns.midpoint(own.end_ns).into();
                if part.times.contains(&middle) {
                    // Every reader fills all readings anew, and takes the room that they had.
                    std::mem::swap(&mut sample.readings, &mut stream.sample.readings);
                    return Ok(true);
                }
                if middle > *part.times.end() {
                    if is_last {
                        self.parts.clear();
                        return Ok(false);
                    }
                    break;
                }
            }
            self.warnings.extend(self.stream.take().into_iter().flat_map(|stream| stream.warnings));
            self.parts.pop_front();
        }
    }
}

impl Samples for Replay {
    fn header(&self) -> &Header {
        &self.header
    }

    fn next_sample(&mut self) -> Result<Option<&Sample>> {
        let has_one = std::mem::take(&mut self.ahead) || self.advance()?;
        Ok(has_one.then_some(&self.sample))
    }
}

/// Sorts by start, and refuses parts that cannot be set on one time line.
fn put_in_order(parts: &mut [Part], range: TimeRange) -> Result<()> {
    parts.sort_by_key(|part| part.start);
    if let Some(part) = parts.first().filter(|part| part.start.is_none()) {
        let undated = Error::new(format!("{} does not say when it began", part.path.display()));
        if parts.len() > 1 {
            return Err(undated.with_help("replay it alone, or give the files to `compare`"));
        }
        if range.uses_wall_clock() {
            return Err(undated.with_help("give --from and --to in seconds"));
        }
    }
    match parts.windows(2).find(|pair| pair[0].start == pair[1].start) {
        Some([a, b]) => {
            let (a, b) = (a.path.display(), b.path.display());
            Err(Error::new(format!("{a} and {b} begin at the same time"))
                .with_help("give each run once"))
        }
        _ => Ok(()),
    }
}

fn clock_steps(parts: &[Part]) -> Vec<ClockStep> {
    let starts: Vec<Start> = parts.iter().filter_map(|part| part.start).collect();
    let steps = starts.windows(2).filter(|pair| pair[0].ahead_ms != pair[1].ahead_ms);
    let step = |pair: &[Start]| ClockStep {
        at_ns: clamp(pair[1].position_ns() - starts[0].position_ns()),
        ahead_ms: pair[1].ahead_ms.saturating_sub(starts[0].ahead_ms),
    };
    steps.map(step).collect()
}

/// From when to when the recording runs, where a time of day needs that.
fn extent(parts: &[Part], range: TimeRange, progress: &Progress) -> (Timestamp, Timestamp) {
    let wall = |part: &Part| part.start.and_then(Start::wall).unwrap_or_default();
    let (Some(first), Some(last), true) = (parts.first(), parts.last(), range.lacks_date()) else {
        return Default::default();
    };
    progress.start(size(last));
    // For a pipe, a time of day is the first from the minute of its start.
    let length =
        (last.length_ns(progress).map(|ns| SignedDuration::from_millis((ns / 1_000_000) as i64)))
            .unwrap_or(SignedDuration::from_mins(24 * 60 - 1));
    (wall(first), wall(last).saturating_add(length).unwrap_or(Timestamp::MAX))
}

/// Sets each part's times, and drops the parts that can have no sample within them.
fn keep_within(parts: &mut Vec<Part>, range: Range<Bound>) {
    let starts: Vec<Start> = parts.iter().map(|part| part.start.unwrap_or_default()).collect();
    let mut numbers = 0..;
    parts.retain_mut(|part| {
        let number = numbers.next().unwrap_or_default();
        part.times = range.within(starts[number], starts[0]);
        let longest =
            starts.get(number + 1).map(|next| next.position_ns() - starts[number].position_ns());
        // The first and the last stay for a window beyond them, so that an error can name them.
        (number == 0 || *part.times.end() >= 0) && longest.is_none_or(|ns| *part.times.start() < ns)
    });
}

fn size(part: &Part) -> u64 {
    part.path.metadata().map_or(0, |file| file.len())
}
