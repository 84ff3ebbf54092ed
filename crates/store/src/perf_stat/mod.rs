//! Reads the counts in the output of `perf stat`: its plain text, `-x` and `-j`.
//!
//! A `dialect` turns each line into a `line::OutputLine`, `batches` groups the lines by interval
//! or run, and `assemble` makes a sample of a batch. Several runs follow each other in time.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

mod assemble;
mod batches;
mod dialect;
mod events;
mod faults;
pub(super) mod fit;
mod json;
mod line;
pub(super) mod literals;
mod number;
mod period;
mod separated;
mod sources;
mod text;
mod threads;

use super::lines::Lines;
use assemble::assemble;
use batches::{Batch, Batches, MOST_COUNTS};
pub use events::KnownEvents;
use model::notice::Notice;
use model::sample::{Header, Plan, Sample};
use model::{Error, Result};
use period::{Period, Start};
use threads::OmittedZeros;

/// How many intervals are read ahead to learn the period. The last of them is not used, since
/// the end of a run may have cut it short.
const LOOKAHEAD: usize = 5;

#[derive(Debug)]
pub(super) struct PerfStatReader {
    batches: Batches,
    ahead: VecDeque<Result<Batch>>,
    run: CurrentRun,
    /// How many runs have started.
    runs: usize,
    /// See [`Self::outline`].
    outline: Option<Arc<Plan>>,
    is_cut_off: bool,
    warned: HashSet<String>,
    warnings: Vec<Notice>,
}

#[derive(Debug, Default)]
struct CurrentRun {
    /// Where its time 0 is among the samples.
    origin_ns: u64,
    /// The time of its last interval so far.
    last_ns: u64,
    period: Period,
    /// How many counts a whole interval has, unless perf omits the `zeros`.
    counts_per_interval: usize,
    zeros: Option<OmittedZeros>,
}

impl PerfStatReader {
    /// Finds the first count, from the current line on.
    pub fn new(lines: Lines, known: KnownEvents) -> Result<(Self, Header)> {
        let mut batches = Batches::new(lines, known);
        let Some(first) = batches.next().transpose()? else {
            let name = batches.lines.name();
            let cause = format!("{name} is no recording, and holds no counts of perf's");
            return Err(Error::new(cause).with_help(
                "--replay takes what `metric-eval --record` wrote, from its first line, or the \
                 output of `perf stat` without --metric-only: plain text, -j, or -x with a tab or \
                 one of `,;|:`",
            ));
        };
        let has_intervals = first.time().end_ns().is_some();
        let mut ahead = VecDeque::from([Ok(first)]);
        // Runs without intervals may each have other events, so read ahead as many as fit.
        let mut room = MOST_COUNTS;
        while let Some(Ok(last)) = ahead.back()
            && (last.time().end_ns().is_none() && room > 0 || ahead.len() < LOOKAHEAD)
        {
            room = room.saturating_sub(last.counts.len());
            let Some(next) = batches.next() else { break };
            ahead.push_back(next);
        }

        let outline = outline_of(ahead.iter().flatten(), &batches.known);
        // Only what all the runs agree on holds for the file.
        let literals = ahead.iter().flatten().map(literals::shown_by).reduce(|mut agreed, own| {
            agreed.retain(|name, value| own.get(name).is_none_or(|it| it == value));
            agreed
        });
        let by_interval = has_intervals || ahead.len() > 1;
        let header =
            Header { by_interval, literals: literals.unwrap_or_default(), ..Header::default() };
        let (run, warned, warnings) = Default::default();

        let reader =
            Self { batches, ahead, run, runs: 0, outline, is_cut_off: false, warned, warnings };
        Ok((reader, header))
    }

    /// The joined plans of the runs at the start of the file, if the first lacks some events.
    pub fn outline(&self) -> Option<Arc<Plan>> {
        self.outline.clone()
    }

    /// The number of the run that the last sample is of.
    pub fn run_number(&self) -> usize {
        self.runs
    }

    /// Replaces `sample` with the next one, and tells whether there was one.
    pub fn read(&mut self, sample: &mut Sample, warnings: &mut Vec<Notice>) -> Result<bool> {
        let found = self.next_sample(sample);
        warnings.append(&mut self.warnings);
        found
    }

    fn next_sample(&mut self, sample: &mut Sample) -> Result<bool> {
        while let Some(mut batch) = self.next_batch()? {
            if batch.starts_run {
                self.start_run(&batch, sample.end_ns);
            }
            let last_ns = self.run.last_ns;
            self.run.last_ns = batch.time().end_ns().unwrap_or(last_ns);
            if self.complete(&mut batch)? && self.place(&batch, last_ns, sample) {
                return Ok(true);
            }
        }
        let skipped = std::mem::take(&mut self.batches.skipped);
        let name = self.name().to_owned();
        match skipped {
            0 => {}
            1 => self.warn(format!("1 line of {name} holds no count, and was skipped")),
            _ => self.warn(format!("{skipped} lines of {name} hold no count, and were skipped")),
        }
        if self.batches.assumed_summary {
            self.warn(format!(
                "the totals after the intervals of {name} are taken for --summary's, and skipped"
            ));
        }
        if self.is_cut_off {
            self.warn(format!("{name} was cut off; it is replayed up to its last whole interval"));
        }
        Ok(false)
    }

    fn next_batch(&mut self) -> Result<Option<Batch>> {
        self.ahead.pop_front().or_else(|| self.batches.next()).transpose()
    }

    /// The next intervals of the current run, up to `most`.
    fn peek(&mut self, most: usize) -> impl Iterator<Item = &Batch> {
        let lacking = most.saturating_sub(self.ahead.len());
        self.ahead.extend(self.batches.by_ref().take(lacking));
        let batches = self.ahead.iter().take(most).map_while(|batch| batch.as_ref().ok());
        batches.take_while(|batch| !batch.starts_run && !batch.counts.is_empty())
    }

    fn start_run(&mut self, first: &Batch, origin_ns: u64) {
        let batches: Vec<_> = [first].into_iter().chain(self.peek(LOOKAHEAD - 1)).collect();
        // `tail` may have cut into the first interval.
        let whole = batches.iter().take(if first.is_dated { 1 } else { 2 });
        let counts_per_interval = whole.map(|batch| batch.regular_counts()).max().unwrap_or(0);
        let (period, zeros) = (Period::of(&batches), OmittedZeros::of(&batches));
        self.run = CurrentRun { origin_ns, last_ns: 0, period, counts_per_interval, zeros };
        self.runs += 1;
        if self.runs == 2 {
            let name = self.name();
            self.warn(format!(
                "{name} holds several runs of perf, which are replayed one after another"
            ));
        }
    }

    /// Adds the rows that perf leaves out, and tells whether the batch then has all.
    fn complete(&mut self, batch: &mut Batch) -> Result<bool> {
        match &mut self.run.zeros {
            Some(zeros) if !batch.is_cut_off => {
                zeros.fill(batch);
                return Ok(true);
            }
            None if !batch.counts.is_empty()
                && batch.regular_counts() == self.run.counts_per_interval =>
            {
                self.is_cut_off |= batch.is_cut_off;
                return Ok(true);
            }
            _ => {}
        }
        let is_last = self.peek(1).next().is_none() && !matches!(self.ahead.front(), Some(Err(_)));
        if batch.starts_run {
            self.warn_of_start();
        } else if is_last {
            self.is_cut_off = true;
        } else {
            let cause = "the interval before this line does not have the counts of the first";
            return Err(self.batches.lines.error_at(batch.end_line, cause));
        }
        Ok(false)
    }

    /// Makes `sample` of a batch, unless it is left out. The interval before ended at `last_ns`.
    fn place(&mut self, batch: &Batch, last_ns: u64, sample: &mut Sample) -> bool {
        let end_ns = batch.time().end_ns();
        let (mut start_ns, mut is_invalid) = (last_ns, false);
        match self.run.period.start_of(batch, last_ns) {
            Start::AfterPrevious => {}
            Start::At(ns) => start_ns = ns,
            Start::Unknown if last_ns > 0 => {
                is_invalid = true;
                // Only the first gap is named.
                if self.warned.insert("gap".to_owned()) {
                    let (name, seconds) = (self.name(), self.run.last_ns as f64 / 1e9);
                    self.warn(format!(
                        "{name} has a gap before {seconds:.3} s; an interval after a gap is invalid"
                    ));
                }
            }
            Start::Unknown if self.peek(1).next().is_some() => {
                self.warn_of_start();
                return false;
            }
            // The only interval still has its ratios.
            Start::Unknown => start_ns = self.run.last_ns,
        }
        let mut interval = assemble(
            batch,
            end_ns.map(|end_ns| end_ns.saturating_sub(start_ns)),
            &self.batches.known,
        );
        interval.warnings.into_iter().for_each(|warning| self.warn(warning));
        if is_invalid {
            interval.readings.fill(None);
        }
        sample.start_ns = self.run.origin_ns.saturating_add(start_ns);
        sample.end_ns = sample.start_ns.saturating_add(interval.length_ns);
        sample.readings = interval.readings;
        if *sample.plan != interval.plan {
            sample.plan = Arc::new(interval.plan);
        }
        true
    }

    fn warn_of_start(&mut self) {
        let (name, seconds) = (self.name(), self.run.last_ns as f64 / 1e9);
        self.warn(format!(
            "{name} seems to start in mid-run, so its first interval, at {seconds:.3} s, is left out"
        ));
    }

    fn warn(&mut self, warning: String) {
        if self.warned.insert(warning.clone()) {
            self.warnings.push(Notice::warning(warning));
        }
    }

    fn name(&self) -> &str {
        self.batches.lines.name()
    }
}

/// The plans of the batches that bring new events, if more than the first do.
fn outline_of<'b>(
    batches: impl Iterator<Item = &'b Batch>,
    known: &KnownEvents,
) -> Option<Arc<Plan>> {
    let mut events = HashSet::new();
    let with_new_events = Vec::from_iter(batches.filter(|batch| {
        batch.first_of_each_event().filter(|count| events.insert(&count.event)).count() > 0
    }));
    (with_new_events.len() > 1).then(|| {
        let plans = with_new_events.iter().map(|batch| assemble(batch, None, known).plan);
        let (groups, uncounted): (Vec<_>, Vec<_>) =
            plans.map(|it| (it.groups, it.uncounted)).unzip();
        Arc::new(Plan { groups: groups.concat(), uncounted: uncounted.concat() })
    })
}
