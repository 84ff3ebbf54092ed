//! Reads the counts in the output of `perf stat -j` and `perf stat -x`.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

mod assemble;
mod batches;
mod line;

use super::Lines;
use crate::Result;
use crate::sample::{Header, Sample};
use batches::Batches;
use line::CountLine;

/// How many intervals tell the period. The last of a run is short, and tells nothing.
const LOOKAHEAD: usize = 5;

#[derive(Debug)]
pub(super) struct Reader {
    batches: Batches,
    ahead: VecDeque<Result<Vec<CountLine>>>,
    /// perf's `-I`, where the file is long enough to tell.
    period_ns: Option<u64>,
    warned: HashSet<String>,
}

impl Reader {
    /// Finds the first count, from the current line on.
    pub fn new(lines: Lines) -> Result<(Self, Header)> {
        let mut batches = Batches::new(lines)?;
        let ahead: VecDeque<_> = batches.by_ref().take(LOOKAHEAD).collect();
        let times: Vec<u64> = ahead.iter().flatten().filter_map(|it| time_of(it)).collect();
        let mut lengths: Vec<u64> = times.windows(2).rev().skip(1).map(|t| t[1] - t[0]).collect();
        lengths.sort_unstable();
        let period_ns = lengths.get(lengths.len().saturating_sub(1) / 2).copied();
        let header = Header { by_interval: !times.is_empty(), ..Header::default() };
        Ok((Self { batches, ahead, period_ns, warned: HashSet::new() }, header))
    }

    /// Replaces `sample` with the next one, and tells whether there was one.
    pub fn read(&mut self, sample: &mut Sample, warnings: &mut Vec<String>) -> Result<bool> {
        let Some(counts) = self.ahead.pop_front().or_else(|| self.batches.next()).transpose()?
        else {
            warnings.extend(self.batches.take_warnings());
            return Ok(false);
        };
        let mut interval = assemble::assemble(counts, sample.end_ns);
        warnings.extend(interval.warnings.into_iter().filter(|w| self.warned.insert(w.clone())));
        (sample.start_ns, sample.end_ns) = (sample.end_ns, interval.end_ns);

        // Either lines were removed or perf was held up, so its counts have no known length.
        let length_ns = sample.end_ns.saturating_sub(sample.start_ns);
        if self.period_ns.is_some_and(|period| length_ns / 19 > period / 10) {
            let (name, seconds) = (self.batches.name(), sample.end_ns as f64 / 1e9);
            if sample.start_ns == 0 {
                warnings.push(format!(
                    "{name} starts in mid-run, so its first interval, at {seconds:.3} s, is left out"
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
