//! Replays recordings, or the counts in `perf stat`'s output, as one stream of samples.

use std::collections::VecDeque;
use std::sync::Arc;

mod budget;
mod feed;
mod open;
mod opener;
mod outline;
mod part;
mod select;
mod stream;
mod timeline;
mod window;

pub use feed::Consumer;
pub use opener::Opener;
pub use select::LocalCpu;
pub use window::{Time, TimeRange};

use crate::perf_stat;
use crate::segment::Start;
use budget::Budget;
use model::notice::Notice;
use model::sample::{Header, Plan, Sample, Samples, Source, Target};
use model::scope::AggrMode;
use model::select::Selection;
use model::wall_clock::WallClock;
use model::{Error, Result};
use part::{Part, clamp};
use stream::{FileReader, Stream};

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
    window_ns: [Option<i128>; 2],
    /// The parts that are still to be read. `stream` reads the first.
    parts: VecDeque<Part>,
    stream: Option<Stream>,
    /// The sample that was read last, even if it is outside the window.
    sample: Sample,
    /// Whether `sample` has been read ahead, and not yet given out.
    ahead: bool,
    opener: Opener,
    notes: Vec<Notice>,
    warnings: Vec<Notice>,
}

impl Replay {
    /// Fails if no sample is left.
    fn or_empty(mut self, by_wall_clock: bool) -> Result<Self> {
        if self.ahead {
            return Ok(self);
        }
        let Sample { start_ns, end_ns, .. } = self.sample;
        let warnings: String = self.take_notices().iter().map(|it| format!("\n{it}")).collect();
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
    pub fn with_literals(mut self, literals: &[(String, f64)]) -> Self {
        self.header.literals.extend(literals.iter().cloned());
        self
    }

    /// The next sample, and the number of the run of perf that it is of. Those are never added up.
    pub fn next_with_run(&mut self) -> Result<Option<(&Sample, usize)>> {
        let has_one = self.next_sample()?.is_some();
        Ok(has_one
            .then(|| (&self.sample, self.perf().map_or(0, perf_stat::PerfStatReader::run_number))))
    }

    fn perf(&self) -> Option<&perf_stat::PerfStatReader> {
        match &self.stream.as_ref()?.reader {
            FileReader::PerfStat(reader) => Some(reader),
            _ => None,
        }
    }

    /// `--from` and `--to`, on the samples' clock.
    pub fn window_ns(&self) -> [Option<i128>; 2] {
        self.window_ns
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
    pub fn outline(&self) -> &Plan {
        &self.outline
    }

    /// From now on, fails before evaluators would run out of memory: one in each of `aggr_modes`,
    /// of any of `selections`.
    pub fn bound(&mut self, selections: &[&Selection], aggr_modes: &[AggrMode]) -> Result<()> {
        self.budget.plan_for(selections, aggr_modes);
        self.budget.admit(&self.outline, &self.name)
    }

    /// Leaves it only its share of the memory, as one of so many replays.
    pub fn share_memory(&mut self, replays: usize) -> Result<()> {
        self.budget.shared_by = replays.max(1);
        self.bound(&[], &[])
    }

    /// Whether it is of one file that was written in one run.
    pub fn is_one_run(&self) -> bool {
        self.is_one_run
    }

    pub fn is_perf_output(&self) -> bool {
        self.is_perf_output
    }

    /// Adds its window's start to its name, to tell it from another window of the same recording.
    pub fn name_by_window(&mut self) {
        let (name, start_ns) = (&self.name, self.sample.start_ns);
        self.name = match WallClock::of(&self.header) {
            Some(clock) => {
                format!("{name} from {}", clock.local(clock.start_at(start_ns)).strftime("%F %T"))
            }
            None => format!("{name} from {:.3} s", start_ns as f64 / 1e9),
        };
    }

    /// How its window and its runs were understood.
    pub fn notes(&self) -> &[Notice] {
        &self.notes
    }

    /// What there is to say about the file, since the last call. Ask again at its end.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        self.warnings.extend(self.stream.iter_mut().flat_map(|stream| stream.warnings.drain(..)));
        std::mem::take(&mut self.warnings)
    }

    /// Refuses an aggregation mode that is finer than the recording.
    pub fn check(&self, aggr_mode: &AggrMode) -> Result<()> {
        // perf books every IOMMU to CPU 0's socket. That leaves `all`, and a warning has said so.
        let misplaced = |it: &Source| {
            it.driver().perf_faults.misplaces && matches!(it.target, Target::Merged(_))
        };
        if *aggr_mode == AggrMode::Socket && self.outline.sources().any(misplaced) {
            return Ok(());
        }
        aggr_mode.check(&self.outline)
    }

    /// Moves to the next sample within the window, and tells whether there is one.
    fn advance(&mut self) -> Result<bool> {
        loop {
            let is_last = self.parts.len() == 1;
            let Some(part) = self.parts.front_mut() else { return Ok(false) };
            if self.stream.is_none() {
                self.stream = part.open(&self.opener, &mut self.warnings)?;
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
                    sample.logged = std::mem::take(&mut stream.sample.logged);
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
