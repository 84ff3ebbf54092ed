//! How long an interval was, in a log that may have lost lines.
//!
//! perf prints only when an interval ends. Its start is the end of the one before, if that is there.

use super::batches::Batch;
use super::events::{is_duration, is_on_cpus, printed_event};
use super::line::{AggrId, Count, CountLine};
use model::driver::is_iommu_event;

/// No interval is shorter, but for the last of a run.
const SHORTEST_NS: u64 = 1_000_000;
/// perf starts and stops its clock and its counters one after another.
pub(super) const SKEW_NS: u64 = 20_000_000;

/// An interval's length by the timestamps, and the longest time that a counter ran in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Extent {
    length_ns: u64,
    runtime_ns: Option<u64>,
}

impl Extent {
    fn of(batch: &Batch, start_ns: u64) -> Option<Self> {
        let length_ns = batch.time().end_ns()?.checked_sub(start_ns)?;
        Some(Self {
            length_ns,
            runtime_ns: batch.counts.iter().filter_map(CountLine::running_ns).max(),
        })
    }

    /// How many counters ran, on average.
    fn load(self) -> Option<f64> {
        Some(self.runtime_ns? as f64 / self.length_ns as f64)
    }

    /// Whether it is too long. If perf was only held up, the run time is longer in proportion.
    fn may_lack_lines(self, usual: Self) -> bool {
        let loads = self.load().zip(usual.load());
        let ran_throughout = loads.is_some_and(|(own, usual)| (own / usual - 1.0).abs() < 0.05);
        is_much_longer(self.length_ns, usual.length_ns) && !ran_throughout
    }
}

/// Whether it is over 1.9 times as long, as when a line is missing.
fn is_much_longer(length_ns: u64, usual_ns: u64) -> bool {
    length_ns / 19 > usual_ns / 10
}

/// When an interval began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Start {
    /// Where the one before it in the file ended. For the first, at 0.
    AfterPrevious,
    /// Later, at this time.
    At(u64),
    Unknown,
}

/// What the first intervals of a run show of the others.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Period {
    usual: Option<Extent>,
    /// The second interval of two, which may have been cut short by the end of the run.
    second: Option<Extent>,
}

impl Period {
    pub fn of(first: &[&Batch]) -> Self {
        let extent = |pair: &[&Batch]| Extent::of(pair[1], pair[0].time().end_ns()?);
        let mut extents: Vec<_> = first.windows(2).filter_map(extent).collect();
        let second = extents.pop().filter(|_| extents.is_empty());
        extents.sort_unstable();
        Self { usual: extents.get(extents.len().saturating_sub(1) / 2).copied(), second }
    }

    /// The start of `batch`, where the interval before it in the file ended at `last_ns`.
    pub fn start_of(self, batch: &Batch, last_ns: u64) -> Start {
        let Some(extent) = Extent::of(batch, last_ns) else { return Start::AfterPrevious };
        let is_first = last_ns == 0;
        let is_too_long = self.usual.map(|usual| extent.may_lack_lines(usual));
        if is_first && batch.is_dated && is_too_long != Some(true)
            || !is_first && is_too_long == Some(false)
        {
            return Start::AfterPrevious;
        }
        match (measured_length(batch), is_too_long, self.second) {
            (Some(ns), ..) if is_much_longer(extent.length_ns, ns) => {
                Start::At(last_ns + extent.length_ns - ns)
            }
            (Some(_), ..) | (_, Some(false), _) => Start::AfterPrevious,
            _ if is_first && batch.is_dated => Start::AfterPrevious,
            (_, Some(true), _) => Start::Unknown,
            _ if !is_first || batch.has_titles => Start::AfterPrevious,
            (.., Some(second)) if !extent.may_lack_lines(second) => Start::AfterPrevious,
            _ => Start::Unknown,
        }
    }
}

/// The length by `duration_time`, or by the counters on CPUs.
fn measured_length(batch: &Batch) -> Option<u64> {
    let duration = batch.first_of_each_event().find_map(|line| match line.count {
        Count::Counted(ns) if is_duration(printed_event(&line.event)) => Some(ns),
        _ => None,
    });
    duration.filter(|ns| *ns >= SHORTEST_NS).max(enabled_on_cpus(batch))
}

/// For how long the counters on CPUs were enabled, where a line tells how many it sums.
fn enabled_on_cpus(batch: &Batch) -> Option<u64> {
    let length = |line: &CountLine| {
        let counters = if matches!(line.place, AggrId::Cpu(_)) { 1 } else { line.counters? };
        let is_on_cpus = is_on_cpus(printed_event(&line.event)) && line.cgroup.is_none();
        line.enabled_ns().filter(|_| is_on_cpus)?.checked_div(counters)
    };
    batch.first_of_each_event().filter_map(length).max().filter(|ns| *ns >= SHORTEST_NS)
}

/// Whether the counters were disabled for a part of `length_ns`.
///
/// `perf stat -D` prints `Events disabled` as `--control` does, but only the time of `--control`
/// includes the pause. Run times can tell them apart, and show a pause whose message is lost.
pub(super) fn was_paused(batch: &Batch, length_ns: u64) -> bool {
    let is_short = |ns: u64| ns.saturating_add(length_ns / 20 + SKEW_NS) < length_ns;
    // The time of an IOMMU's event is that of one instance or more.
    let of_iommus = batch.first_of_each_event().filter(|it| {
        printed_event(&it.event).pmu().is_some()
            && is_iommu_event(printed_event(&it.event).as_str())
    });
    let of_iommus =
        of_iommus.filter_map(CountLine::enabled_ns).max().filter(|ns| *ns >= SHORTEST_NS);
    enabled_on_cpus(batch).map_or(batch.reports_pause || of_iommus.is_some_and(is_short), is_short)
}
