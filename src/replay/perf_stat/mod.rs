//! Reads the counts in the output of `perf stat -j` and `perf stat -x`.

use std::collections::HashSet;
use std::sync::Arc;

mod interval;
mod line;

use super::Lines;
use crate::sample::{Header, Sample};
use crate::{Error, Result};
use line::CountLine;

/// Far more than 768 CPUs with a hundred events each.
const MOST_COUNTS_AN_INTERVAL: usize = 200_000;

#[derive(Debug)]
pub(super) struct Reader {
    lines: Lines,
    /// The first count of the next interval.
    next: Option<CountLine>,
    has_counts: bool,
    skipped: u64,
    /// How many counts the first interval had.
    full_length: Option<usize>,
    warned: HashSet<String>,
}

impl Reader {
    /// Finds the first count, from the current line on.
    pub fn new(lines: Lines) -> Result<(Self, Header)> {
        let mut reader = Self {
            lines,
            next: None,
            has_counts: false,
            skipped: 0,
            full_length: None,
            warned: HashSet::new(),
        };
        reader.next = match reader.parse()? {
            None => reader.next_count()?,
            count => count,
        };
        let Some(first) = &reader.next else {
            let name = reader.lines.name();
            return Err(Error::new(format!(
                "{name} is no recording, and holds no counts of perf's"
            ))
            .with_help(
                "--replay takes what `metric-eval --record` wrote, from its first line, or the \
                     output of `perf stat -j` or `perf stat -x,` without --metric-only",
            ));
        };
        let header = Header { by_interval: first.time_ns.is_some(), ..Header::default() };
        Ok((reader, header))
    }

    /// Replaces `sample` with the next one, and tells whether there was one.
    pub fn read(&mut self, sample: &mut Sample, warnings: &mut Vec<String>) -> Result<bool> {
        let Some(first) = self.next.take() else { return Ok(false) };
        let time_ns = first.time_ns;
        let mut counts = vec![first];
        while let Some(count) = self.next_count()? {
            match (time_ns, count.time_ns) {
                (now, next) if now == next => counts.push(count),
                // `--summary` repeats what the intervals have said.
                (Some(_), None) => {}
                (Some(now), Some(next)) if next > now => {
                    self.next = Some(count);
                    break;
                }
                _ => return Err(self.second_run()),
            }
            if counts.len() > MOST_COUNTS_AN_INTERVAL {
                let cause =
                    format!("an interval may have at most {MOST_COUNTS_AN_INTERVAL} counts");
                return Err(self.lines.error(cause));
            }
        }
        let name = self.lines.name();
        if self.next.is_none() && self.skipped > 0 {
            warnings
                .push(format!("{} lines of {name} hold no count, and were skipped", self.skipped));
        }
        if counts.len() != *self.full_length.get_or_insert(counts.len()) {
            if self.next.is_some() {
                return Err(self
                    .lines
                    .error("the interval before this line has not the counts of the first"));
            }
            warnings
                .push(format!("{name} was cut off; it is replayed up to its last whole interval"));
            return Ok(false);
        }

        let interval = interval::assemble(counts, sample.end_ns);
        warnings.extend(interval.warnings.into_iter().filter(|w| self.warned.insert(w.clone())));
        (sample.start_ns, sample.end_ns) = (sample.end_ns, interval.end_ns);
        sample.readings = interval.readings;
        if *sample.plan != interval.plan {
            sample.plan = Arc::new(interval.plan);
        }
        Ok(true)
    }

    fn next_count(&mut self) -> Result<Option<CountLine>> {
        while self.lines.advance()? {
            if self.lines.current().starts_with(b"# started on") && self.has_counts {
                return Err(self.second_run());
            }
            if let Some(count) = self.parse()? {
                return Ok(Some(count));
            }
        }
        Ok(None)
    }

    fn parse(&mut self) -> Result<Option<CountLine>> {
        let text = self.lines.current_text();
        if text.contains('\0') && self.skipped == 0 {
            return Err(self
                .lines
                .error("this is not text, or is UTF-16 without a byte-order mark"));
        }
        let count = line::parse(&text).map_err(|cause| self.lines.error(cause))?;
        // perf's own lines without a count are comments, and metrics with their other fields empty.
        let is_perfs = text.trim_start().starts_with('#')
            || text.contains("metric-")
            || [",,,,", ";;;;", "\t\t\t\t", "||||", "::::"]
                .iter()
                .any(|empty| text.contains(empty));
        self.skipped += u64::from(count.is_none() && !is_perfs);
        self.has_counts |= count.is_some();
        Ok(count)
    }

    fn second_run(&self) -> Error {
        self.lines
            .error("a second run of perf starts here")
            .with_help("keep each run in a file of its own")
    }
}
