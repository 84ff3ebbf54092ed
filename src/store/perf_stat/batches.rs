//! Parts perf's lines into the counts of each interval.

use std::collections::{HashSet, VecDeque};

use super::line::{self, CountLine};
use crate::store::lines::Lines;
use crate::store::recording;
use crate::{Error, Result};

/// Far more than 768 CPUs with a hundred events each.
const MOST_COUNTS_AN_INTERVAL: usize = 100_000;
const MOST_SUSPECTS: usize = 1024;

/// The counts of each whole interval, in the order of time. It ends after an error.
#[derive(Debug)]
pub(super) struct Batches {
    lines: Lines,
    /// The first count of the next interval.
    next: Option<CountLine>,
    has_counts: bool,
    /// Whether it has the line with which perf starts a file.
    pub is_dated: bool,
    /// Whether perf has said that it was told to pause.
    was_paused: bool,
    skipped: u64,
    /// The last skipped lines of the first interval that have fields, with their numbers.
    suspects: VecDeque<(u64, String)>,
    is_cut_off: bool,
    /// How many counts the first interval had.
    full_length: Option<usize>,
}

impl Batches {
    /// Finds the first count, from the current line on.
    pub fn new(lines: Lines) -> Result<Self> {
        let mut batches = Self {
            lines,
            next: None,
            has_counts: false,
            is_dated: false,
            was_paused: false,
            skipped: 0,
            suspects: VecDeque::new(),
            is_cut_off: false,
            full_length: None,
        };
        batches.next = match batches.parse()? {
            None => batches.next_count()?,
            count => count,
        };
        if batches.next.is_none() {
            let name = batches.name();
            let cause = format!("{name} is no recording, and holds no counts of perf's");
            return Err(Error::new(cause).with_help(
                "--replay takes what `metric-eval --record` wrote, from its first line, or the \
                 output of `perf stat -j` or `perf stat -x,` without --metric-only",
            ));
        }
        Ok(batches)
    }

    pub fn name(&self) -> &str {
        self.lines.name()
    }

    /// What there is to say once the file has ended.
    pub fn take_warnings(&mut self) -> impl Iterator<Item = String> + use<> {
        let (skipped, name) = (std::mem::take(&mut self.skipped), self.lines.name());
        let skipped = (skipped > 0)
            .then(|| format!("{skipped} lines of {name} hold no count, and were skipped"));
        let cut_off = std::mem::take(&mut self.is_cut_off)
            .then(|| format!("{name} was cut off; it is replayed up to its last whole interval"));
        skipped.into_iter().chain(cut_off)
    }

    fn batch(&mut self) -> Result<Option<Vec<CountLine>>> {
        let Some(first) = self.next.take() else { return Ok(None) };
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
        // A later interval that lacks a count is told by its length.
        if self.full_length.is_none() {
            self.refuse_skipped_counts(&counts)?;
        }
        if counts.len() == *self.full_length.get_or_insert(counts.len()) {
            return Ok(Some(counts));
        }
        if self.next.take().is_some() {
            let cause = "the interval before this line has not the counts of the first";
            return Err(self.lines.error(cause));
        }
        self.is_cut_off = true;
        Ok(None)
    }

    /// Fails if a skipped line names one of the events of `counts`, whose sum would then be short.
    fn refuse_skipped_counts(&mut self, counts: &[CountLine]) -> Result<()> {
        let events: HashSet<&str> = counts.iter().map(|count| &*count.event).take(256).collect();
        let names_event =
            |text: &str| events.iter().any(|event| line::has_event_field(text, event));
        let Some((number, _)) = self.suspects.drain(..).find(|(_, text)| names_event(text)) else {
            return Ok(());
        };
        Err(self.lines.error_at(number, "this count is damaged, or not as perf wrote it"))
    }

    fn next_count(&mut self) -> Result<Option<CountLine>> {
        while self.lines.advance()? {
            if self.lines.current().starts_with(b"# started on") && self.has_counts {
                return Err(self.second_run());
            }
            match self.parse() {
                Ok(None) => {}
                // After a whole interval, it can be told whether the last one is whole too.
                Err(_) if self.lines.is_unfinished() && self.full_length.is_some() => {
                    self.is_cut_off = true;
                }
                count => return count,
            }
        }
        Ok(None)
    }

    fn parse(&mut self) -> Result<Option<CountLine>> {
        let text = self.lines.current_text();
        if text.contains('\0') && self.skipped == 0 {
            let cause = "this is not text, or is UTF-16 without a byte-order mark";
            return Err(self.lines.error(cause));
        }
        if recording::Reader::recognises(self.lines.current()) {
            return Err(self.lines.error("a recording starts here; remove the lines before it"));
        }
        self.is_dated |= text.starts_with("# started on");
        self.was_paused |= text.starts_with("Events disabled");
        let mut count = line::parse(&text).map_err(|cause| self.lines.error(cause))?;
        if let Some(count) = count.as_mut().filter(|it| self.was_paused && it.was_dormant()) {
            count.running = 0;
        }
        if count.is_none() && !line::is_perfs_without_count(&text) {
            if self.has_counts && self.lines.is_unfinished() && line::starts_as_count(&text) {
                return Err(self.lines.error(line::CUT_OFF));
            }
            self.skipped += 1;
            if self.full_length.is_none() && line::has_fields(&text) {
                self.suspects.truncate(MOST_SUSPECTS - 1);
                self.suspects.push_front((self.lines.number(), text.chars().take(256).collect()));
            }
        }
        self.has_counts |= count.is_some();
        Ok(count)
    }

    fn second_run(&self) -> Error {
        self.lines
            .error("a second run of perf starts here")
            .with_help("keep each run in a file of its own")
    }
}

impl Iterator for Batches {
    type Item = Result<Vec<CountLine>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.batch().transpose()
    }
}
