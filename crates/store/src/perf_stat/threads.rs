//! The rows that `perf stat -a --per-thread` leaves out because they are 0.

use std::collections::{BTreeSet, HashSet};

use super::batches::{Batch, MOST_COUNTS};
use super::events::{is_tool, printed_event};
use super::line::{ALWAYS_RUNNING, AggrId, Count, CountLine, Subject};

/// The events of a run that prints no zeros.
#[derive(Debug)]
pub(super) struct OmittedZeros(BTreeSet<String>);

impl OmittedZeros {
    /// `None` unless the first batches of a run show that it prints none.
    pub fn of(first: &[&Batch]) -> Option<Self> {
        let lines = || first.iter().flat_map(|batch| &batch.counts);
        let is_of_thread = |line: &CountLine| matches!(line.place, AggrId::Thread { .. });
        // A clock of `0.00 msec` has only been rounded.
        let is_zero = |line: &CountLine| match line.count {
            Count::Counted(0) => !line.is_clock(),
            _ => line.count == Count::NotCounted,
        };
        let omits = match first.first()?.subject {
            _ if !lines().all(is_of_thread) || first.iter().any(|it| it.is_abridged()) => false,
            Some(subject) => subject != Subject::Tasks,
            None => !lines().any(is_zero) && has_holes(first),
        };
        omits.then(|| Self(first.iter().flat_map(|batch| counted_events(batch)).collect()))
    }

    /// Gives each thread of the batch a row of each event.
    pub fn fill(&mut self, batch: &mut Batch) {
        self.0.extend(counted_events(batch));
        let present: HashSet<_> = batch.counts.iter().map(|it| (&it.place, &*it.event)).collect();
        let mut seen = HashSet::new();
        let threads = batch.counts.iter().filter(|line| seen.insert(&line.place));
        let rows = threads.flat_map(|line| self.0.iter().map(move |event| (line, event)));
        let absent = rows.filter(|(line, event)| !present.contains(&(&line.place, event.as_str())));
        let zero = |(line, event): (&CountLine, &String)| CountLine {
            event: event.clone(),
            count: Count::Counted(0),
            running: ALWAYS_RUNNING,
            ..line.clone()
        };
        let zeros: Vec<_> = absent.take(MOST_COUNTS).map(zero).collect();
        batch.counts.extend(zeros);
    }
}

/// Its events, less those that perf itself measures for the whole run.
fn counted_events(batch: &Batch) -> impl Iterator<Item = String> {
    let events = batch.first_of_each_event().map(|line| line.event.clone());
    events.filter(|event| !is_tool(printed_event(event)))
}

/// Whether rows are absent elsewhere than at the two ends, where a log may have been cut.
fn has_holes(batches: &[&Batch]) -> bool {
    let lines = batches.iter().flat_map(|batch| &batch.counts);
    let events: HashSet<_> = batches.iter().flat_map(|batch| counted_events(batch)).collect();
    let lines: Vec<_> = lines.filter(|line| events.contains(&line.event)).collect();
    let threads: HashSet<_> = lines.iter().map(|line| &line.place).collect();
    let columns: Vec<_> = lines.chunk_by(|a, b| (&a.event, a.time) == (&b.event, b.time)).collect();
    let is_short = |column: &&[&CountLine]| column.len() < threads.len();
    let [first, middle @ .., last] = &columns[..] else { return false };
    // A cut leaves the end of the first column, and the start of the last.
    let same = |(a, b): (&&CountLine, &&CountLine)| a.place == b.place;
    let whole = columns.iter().find(|column| !is_short(column));
    let could_be_cut = whole.is_some_and(|whole| {
        let is_tail = first.iter().rev().zip(whole.iter().rev()).all(same);
        is_tail && (batches.len() > 1 || !is_short(first)) && last.iter().zip(*whole).all(same)
    });
    middle.iter().any(is_short) || !could_be_cut
}
