//! Reads the counts in the output of `perf stat -j` and `perf stat -x`.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

mod assemble;
mod batches;
mod line;

use super::lines::Lines;
use crate::Result;
use crate::model::sample::{Header, Sample};
use batches::Batches;
use line::CountLine;

/// How many intervals tell the period. The last of a run is short, and tells nothing.
const LOOKAHEAD: usize = 5;

#[derive(Debug)]
pub(super) struct Reader {
    batches: Batches,
    ahead: VecDeque<Result<Vec<CountLine>>>,
    /// A usual interval, where the file is long enough to tell.
    usual: Option<Extent>,
    warned: HashSet<String>,
}

/// An interval's length, and the longest time that a counter ran in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Extent {
    length_ns: u64,
    runtime_ns: u64,
}

impl Extent {
    fn of(counts: &[CountLine], start_ns: u64) -> Option<Self> {
        let length_ns = time_of(counts)?.checked_sub(start_ns)?;
        Some(Self { length_ns, runtime_ns: counts.iter().map(|it| it.runtime_ns).max()? })
    }

    /// Whether it is too long, and its run time does not show that perf was only held up.
    fn may_lack_lines(self, usual: Self) -> bool {
        let load = |it: Self| it.runtime_ns as f64 / it.length_ns as f64;
        let ran_throughout = (load(self) / load(usual) - 1.0).abs() < 0.05;
        self.length_ns / 19 > usual.length_ns / 10 && !ran_throughout
    }
}

impl Reader {
    /// Finds the first count, from the current line on.
    pub fn new(lines: Lines) -> Result<(Self, Header)> {
        let mut batches = Batches::new(lines)?;
        let ahead: VecDeque<_> = batches.by_ref().take(LOOKAHEAD).collect();
        let whole: Vec<_> = ahead.iter().flatten().collect();
        let extent = |pair: &[&Vec<CountLine>]| Extent::of(pair[1], time_of(pair[0])?);
        let mut extents: Vec<_> = whole.windows(2).rev().skip(1).filter_map(extent).collect();
        extents.sort_unstable();
        let usual = extents.get(extents.len().saturating_sub(1) / 2).copied();
        let by_interval = whole.first().is_some_and(|counts| time_of(counts).is_some());
        let header = Header { by_interval, ..Header::default() };
        Ok((Self { batches, ahead, usual, warned: HashSet::new() }, header))
    }

    /// Replaces `sample` with the next one, and tells whether there was one.
    pub fn read(&mut self, sample: &mut Sample, warnings: &mut Vec<String>) -> Result<bool> {
        let Some(counts) = self.ahead.pop_front().or_else(|| self.batches.next()).transpose()?
        else {
            warnings.extend(self.batches.take_warnings());
            return Ok(false);
        };
        let extent = Extent::of(&counts, sample.end_ns);
        let mut interval = assemble::assemble(counts, sample.end_ns);
        warnings.extend(interval.warnings.into_iter().filter(|w| self.warned.insert(w.clone())));
        (sample.start_ns, sample.end_ns) = (sample.end_ns, interval.end_ns);

        let is_true_start = sample.start_ns == 0 && self.batches.is_dated;
        if !is_true_start
            && extent.zip(self.usual).is_some_and(|(it, usual)| it.may_lack_lines(usual))
        {
            let (name, seconds) = (self.batches.name(), sample.end_ns as f64 / 1e9);
            if sample.start_ns == 0 {
                warnings.push(format!(
                    "{name} seems to start in mid-run, so its first interval, at {seconds:.3} s, is left out"
                ));
                return self.read(sample, warnings);
            }
            if self.warned.insert("gap".to_owned()) {
                warnings.push(format!(
                    "{name} has a gap before {seconds:.3} s; an interval after a gap is invalid"
                ));
            }
            interval.readings.fill(None);
        }
        sample.readings = interval.readings;
        if *sample.plan != interval.plan {
            sample.plan = Arc::new(interval.plan);
        }
        Ok(true)
    }
}

fn time_of(counts: &[CountLine]) -> Option<u64> {
    counts.first()?.time_ns
}
