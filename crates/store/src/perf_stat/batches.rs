//! Splits perf's lines into batches: the counts of one interval, or of one whole run.

use std::collections::{HashSet, VecDeque};
use std::mem::replace;

use super::dialect::Dialect;
use super::events::KnownEvents;
use super::line::{ALWAYS_RUNNING, AggrId, CUT_OFF, CountLine, OutputLine, Subject, Time, fixed};
use crate::lines::Lines;
use crate::recording;
use model::Result;

/// Far more than 768 CPUs with a hundred events each.
pub(super) const MOST_COUNTS: usize = 100_000;
const MOST_SKIPPED_LINES: usize = 1024;

#[derive(Clone, Debug, Default)]
pub(super) struct Batch {
    /// At least one, and all of the same time.
    pub counts: Vec<CountLine>,
    pub starts_run: bool,
    /// Whether perf's line with the date stands before it.
    pub is_dated: bool,
    /// Whether the titles of the columns do.
    pub has_titles: bool,
    /// What its heading names.
    pub subject: Option<Subject>,
    is_text: bool,
    /// Whether an ellipsis stands among its counts.
    has_ellipsis: bool,
    /// What its line of the elapsed time says.
    pub elapsed: Option<Option<u64>>,
    /// Whether perf has said that its events were disabled for a part of its time.
    pub reports_pause: bool,
    /// The number of the line that ended it.
    pub end_line: u64,
    /// Whether the file ends within a count that may be one of its own.
    pub is_cut_off: bool,
}

impl Batch {
    pub fn time(&self) -> Time {
        self.counts.first().map_or(Time::Whole, |count| count.time)
    }

    /// Whether it is a run's table with lines left out, or without its heading or its end.
    pub fn is_abridged(&self) -> bool {
        (self.is_text && self.time() == Time::Whole)
            && (self.has_ellipsis || self.subject.is_none() || self.elapsed.is_none())
    }

    /// How many of its counts every interval has. perf omits a CPU's user or system time of 0.
    pub fn regular_counts(&self) -> usize {
        let is_cpu_time =
            |event: &str| event.contains("user_time") || event.contains("system_time");
        self.counts.iter().filter(|count| !is_cpu_time(&count.event)).count()
    }

    pub fn first_of_each_event(&self) -> impl Iterator<Item = &CountLine> {
        let mut seen = HashSet::new();
        self.counts.iter().filter(move |count| seen.insert(&count.event))
    }

    fn events(&self) -> HashSet<String> {
        self.first_of_each_event().map(|count| count.event.clone()).collect()
    }
}

/// The batches of a file, in its order. It ends after an error.
#[derive(Debug)]
pub(super) struct Batches {
    pub lines: Lines,
    pub known: KnownEvents,
    /// `None` until a line shows it.
    dialect: Option<Dialect>,
    /// Whether the current line has been looked at.
    is_read: bool,
    /// The line that ended the last batch, and belongs to the next.
    held: Option<OutputLine>,
    /// The end of the last interval and the events of the first, in a run with intervals.
    intervals: Option<(u64, HashSet<String>)>,
    /// Whether perf's last word is `Events disabled`.
    is_disabled: bool,
    /// Whether that has been so since the last batch began.
    was_disabled: bool,
    /// Whether totals that follow intervals were taken for their summary.
    pub assumed_summary: bool,
    pub skipped: u64,
    /// The last lines skipped before and in a run's first batch, with their numbers.
    skipped_lines: VecDeque<(u64, String)>,
    has_failed: bool,
}

impl Batches {
    /// Reads from the current line on.
    pub fn new(lines: Lines, known: KnownEvents) -> Self {
        Self {
            lines,
            known,
            dialect: None,
            is_read: false,
            held: None,
            intervals: None,
            is_disabled: false,
            was_disabled: false,
            assumed_summary: false,
            skipped: 0,
            skipped_lines: VecDeque::new(),
            has_failed: false,
        }
    }

    fn batch(&mut self) -> Result<Option<Batch>> {
        loop {
            let mut batch = self.collect_counts()?;
            if batch.counts.is_empty() {
                return Ok(Some(batch).filter(|it| it.is_cut_off));
            }
            match (self.intervals.as_mut().filter(|_| !batch.is_dated), batch.time()) {
                (Some((last_ns, _)), Time::Until(ns)) if ns > *last_ns => *last_ns = ns,
                // `--summary` repeats what the intervals have said.
                (Some(_), Time::Summary) => continue,
                (Some((_, events)), Time::Whole) if !batch.events().is_disjoint(events) => {
                    self.assumed_summary = true;
                    // A run has one summary, so what follows its elapsed time is another run.
                    if batch.elapsed.is_some() {
                        events.clear();
                    }
                    continue;
                }
                (_, time) => {
                    batch.starts_run = true;
                    self.intervals = time.end_ns().map(|ns| (ns, batch.events()));
                    self.refuse_skipped_counts(&batch)?;
                }
            }
            // In a later interval, a lost count shows in the number of lines.
            self.skipped_lines.clear();
            return Ok(Some(batch));
        }
    }

    fn collect_counts(&mut self) -> Result<Batch> {
        let mut batch = Batch::default();
        loop {
            let line = match self.next_line() {
                Ok(Some(line)) => line,
                Ok(None) => break,
                // An earlier interval shows whether the last one has all its counts.
                Err(_) if self.lines.is_unfinished() && self.intervals.is_some() => {
                    batch.is_cut_off = true;
                    break;
                }
                Err(error) => return Err(error),
            };
            let ends_batch = match &line {
                OutputLine::Count(count) => count.time != batch.time(),
                other => {
                    matches!(other, OutputLine::Date | OutputLine::Heading(_) | OutputLine::Columns)
                }
            };
            match (line, batch.counts.last_mut()) {
                (line, Some(_)) if ends_batch => {
                    self.held = Some(line);
                    break;
                }
                (OutputLine::Count(mut count), last) => {
                    if last.is_none() {
                        // Totals end their run, and its pause with it.
                        self.is_disabled &= count.time.end_ns().is_some();
                        batch.reports_pause = replace(&mut self.was_disabled, self.is_disabled);
                    }
                    if batch.reports_pause && count.was_dormant() {
                        count.running = 0;
                    }
                    batch.counts.push(count);
                }
                (OutputLine::Date, _) => batch.is_dated = true,
                (OutputLine::Columns, _) => batch.has_titles = true,
                (OutputLine::Heading(subject), _) => batch.subject = Some(subject),
                (OutputLine::Ellipsis, last) => {
                    batch.has_ellipsis |= last.is_some() || batch.subject.is_some();
                }
                (OutputLine::Running(running), Some(last)) if last.running == ALWAYS_RUNNING => {
                    last.running = running;
                }
                (OutputLine::Elapsed(elapsed_ns), Some(_)) => {
                    batch.elapsed = Some(elapsed_ns);
                    break;
                }
                _ => {}
            }
            if batch.counts.len() > MOST_COUNTS {
                let cause = format!("an interval may have at most {MOST_COUNTS} counts");
                return Err(self.lines.error(cause));
            }
        }
        batch.is_text = matches!(self.dialect, Some(Dialect::Text(_)));
        batch.end_line = self.lines.number();
        Ok(batch)
    }

    /// Fails if a skipped line names one of the batch's events, whose sum would then be short.
    fn refuse_skipped_counts(&self, batch: &Batch) -> Result<()> {
        let Some(dialect) = &self.dialect else { return Ok(()) };
        let events = batch.events();
        let is_damaged =
            |text: &str| events.iter().take(256).any(|event| dialect.is_damaged_count(text, event));
        match self.skipped_lines.iter().find(|(_, text)| is_damaged(text)) {
            Some((number, _)) => {
                Err(self.lines.error_at(*number, "this count is damaged, or not as perf wrote it"))
            }
            None => Ok(()),
        }
    }

    fn next_line(&mut self) -> Result<Option<OutputLine>> {
        if self.held.is_some() {
            return Ok(self.held.take());
        }
        if replace(&mut self.is_read, true) && !self.lines.advance()? {
            return Ok(None);
        }
        self.parse().map(Some).map_err(|cause| self.lines.error(cause))
    }

    fn parse(&mut self) -> std::result::Result<OutputLine, String> {
        let text = self.lines.current_text();
        if text.contains('\0') && self.skipped == 0 {
            return Err("this is not text, or is UTF-16 without a byte-order mark".to_owned());
        }
        if recording::RecordingReader::recognises(self.lines.current()) {
            return Err("a recording starts here; remove the lines before it".to_owned());
        }
        // A mail quotes with `>`.
        let text = text.trim_start_matches(|c: char| c == '>' || c.is_whitespace());
        // A web page keeps columns with no-break spaces.
        let text = &*text.replace('\u{a0}', " ");
        if text.starts_with("# started on") {
            (self.is_disabled, self.was_disabled) = (false, false);
            return Ok(OutputLine::Date);
        }
        if let Some((_, state @ ("disabled" | "enabled"))) = text.trim_end().split_once("Events ") {
            self.is_disabled = state == "disabled";
            self.was_disabled |= self.is_disabled;
            return Ok(OutputLine::Remark);
        }
        let had_counts = self.dialect.is_some();
        self.dialect = self.dialect.take().or_else(|| Dialect::of(text, &self.known));
        let line = match &mut self.dialect {
            _ if text.is_empty() => OutputLine::Remark,
            Some(dialect) => dialect.parse(text, &self.known)?,
            None if text.starts_with('#') => OutputLine::Remark,
            None => OutputLine::Foreign,
        };
        match line {
            OutputLine::Foreign
                if had_counts && self.lines.is_unfinished() && starts_as_count(text) =>
            {
                return Err(CUT_OFF.to_owned());
            }
            OutputLine::Foreign => {
                self.skipped += 1;
                self.skipped_lines.truncate(MOST_SKIPPED_LINES - 1);
                self.skipped_lines
                    .push_front((self.lines.number(), text.chars().take(256).collect()));
            }
            _ => {}
        }
        Ok(line)
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        let batch = if self.has_failed { None } else { self.batch().transpose() };
        self.has_failed |= matches!(batch, Some(Err(_)));
        batch
    }
}

/// Whether this could be the start of a count's line.
fn starts_as_count(line: &str) -> bool {
    let first = line.split([';', '\t', '|', ',', ':']).next().unwrap_or_default();
    fixed(first, 0).is_some()
        || first.starts_with(['{', '<'])
        || ["S", "N", "C", "CP", "CPU"].contains(&first)
        || AggrId::parse(first).is_some()
}
