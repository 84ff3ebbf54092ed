//! The counts of one query in one scope.

use metrics_dsl::Missing;

use super::layout::ScopeLayout;
use super::query::Query;
use super::source_sums::SourceSums;

/// Whether a value with this coverage is exact, and no estimate. The pauses for reads take far less.
pub fn is_exact(coverage: f64) -> bool {
    coverage >= 0.99
}

/// An event's count in a scope.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    /// The sum of the scaled counts.
    pub value: Result<f64, Missing>,
    /// How many sources it is the sum of.
    pub sources: usize,
    /// How many PMU instances those are on. Not known of what perf has added up.
    pub instances: Option<usize>,
    /// The sum of the times for which they counted.
    pub running_ns: f64,
    /// The share of the time in which the least-counted of them ran.
    pub coverage: f64,
}

/// The count of each event of a query. It is filled again and again, so that nothing allocates.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub events: Vec<Count>,
    details: Vec<Detail>,
    /// `None` where the length of the run is not known.
    window: Option<Window>,
    /// Whether the kernel's share is left out.
    pub user_only: bool,
    pub with_children: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Detail {
    /// The sum of the sources' rates, in events a nanosecond.
    rate: f64,
    /// The events that the counters saw, before any scaling.
    seen: f64,
}

#[derive(Clone, Copy, Debug)]
enum Window {
    /// Every source counted for this many nanoseconds.
    Shared(f64),
    /// The time in which the sum of the rates gives the sum of the counts.
    Mean(f64),
}

impl Counts {
    /// A sum with a missing part is missing.
    pub(super) fn fill(
        &mut self,
        scope: &ScopeLayout,
        query: Query,
        sums: &SourceSums,
        wall_ns: u64,
    ) {
        let (mut shortest, mut longest) = (f64::INFINITY, 0f64);
        (self.user_only, self.with_children) = (false, false);
        self.events.clear();
        self.details.clear();
        for terms in scope.terms(sums.events_of(query)) {
            let sources = terms.map_or(0, |(members, _)| members.len());
            let add_up = |(members, instances): (&[u32], _)| {
                let (mut value, mut running_ns, mut coverage) = (0.0, 0.0, 1f64);
                let mut detail = Detail::default();
                for &member in members {
                    let (total, sum) = (sums.totals[member as usize]?, &sums.sums[member as usize]);
                    // A task's counters are enabled only while it runs.
                    let window_ns =
                        if sum.follows_tasks { wall_ns as f64 } else { total.enabled_ns };
                    value += total.count;
                    detail.rate += total.count / window_ns;
                    detail.seen += sum.seen;
                    running_ns += total.running_ns;
                    coverage = least(coverage, total.coverage);
                    (shortest, longest) = (least(shortest, window_ns), most(longest, window_ns));
                    self.user_only |= sum.user_only;
                    self.with_children |= sum.with_children;
                }
                Ok((Count { value: Ok(value), sources, instances, running_ns, coverage }, detail))
            };
            let (count, detail) = terms.and_then(add_up).unwrap_or_else(|reason| {
                let value = Err(reason);
                (
                    Count { value, sources, instances: None, running_ns: 0.0, coverage: 0.0 },
                    Detail::default(),
                )
            });
            self.events.push(count);
            self.details.push(detail);
        }
        self.window = (wall_ns > 0).then(|| {
            if shortest >= longest {
                return Window::Shared(if shortest > longest { wall_ns as f64 } else { longest });
            }
            let count: f64 = self.events.iter().filter_map(|count| count.value.ok()).sum();
            let rate: f64 = self.details.iter().map(|detail| detail.rate).sum();
            Window::Mean(if rate > 0.0 { count / rate } else { shortest.midpoint(longest) })
        });
    }

    /// `interval_sec`
    pub fn seconds(&self) -> Result<f64, Missing> {
        let (Window::Shared(ns) | Window::Mean(ns)) = self.window.ok_or(Missing::NotRecorded)?;
        Ok(ns / 1e9)
    }

    /// An event's count, had every source counted for [`Self::seconds`].
    ///
    /// Sources are read one after another, so their windows differ, and by much if the reader is
    /// held up. This makes a scope's rate the sum of its sources' own rates.
    pub(super) fn timed(&self, event: usize) -> Result<f64, Missing> {
        match (self.events[event].value?, self.window) {
            (_, Some(Window::Mean(ns))) => Ok(self.details[event].rate * ns),
            (count, _) => Ok(count),
        }
    }

    /// An event's count each second.
    pub fn per_second(&self, event: usize) -> Result<f64, Missing> {
        let rate = self.timed(event)? / self.seconds()?;
        if rate.is_finite() { Ok(rate) } else { Err(Missing::Undefined) }
    }

    /// The share of the time in which the least-counted event ran.
    pub fn coverage(&self) -> f64 {
        let counted = self.events.iter().filter(|count| count.value.is_ok());
        counted.map(|count| count.coverage).fold(1.0, least)
    }

    /// The share of an event's count that counters saw. The rest was scaled up from it.
    pub fn seen_share(&self, event: usize) -> f64 {
        let value = self.events[event].value.ok().filter(|value| *value > 0.0);
        value.map_or(1.0, |value| (self.details[event].seen / value).min(1.0))
    }

    /// Takes this many events a second out of an event's count, down to 0.
    pub fn subtract(&mut self, event: usize, per_second: f64) {
        let Ok(own @ f64::MIN_POSITIVE..) = self.per_second(event) else { return };
        let left = (1.0 - per_second / own).max(0.0);
        let (count, detail) = (&mut self.events[event], &mut self.details[event]);
        count.value = count.value.map(|value| value * left);
        (detail.rate, detail.seen) = (detail.rate * left, detail.seen * left);
    }

    /// Adds the same query's counts of a later time, unless one of those is missing.
    pub fn append(&mut self, later: &Self) {
        let missing = |counts: &Self| counts.events.iter().filter(|it| it.value.is_err()).count();
        let (Ok(before), Ok(added)) = (self.seconds(), later.seconds()) else {
            return self.clone_from(later);
        };
        match missing(later).cmp(&missing(self)) {
            std::cmp::Ordering::Less => return self.clone_from(later),
            std::cmp::Ordering::Greater => return,
            std::cmp::Ordering::Equal => {}
        }
        let seconds = before + added;
        for at in 0..self.events.len() {
            let value = self.timed(at).and_then(|value| Ok(value + later.timed(at)?));
            let (count, more) = (&mut self.events[at], later.events[at]);
            count.value = value;
            count.running_ns += more.running_ns;
            count.coverage = (count.coverage * before + more.coverage * added) / seconds;
            let seen = self.details[at].seen + later.details[at].seen;
            self.details[at] = Detail { rate: value.unwrap_or(0.0) / seconds / 1e9, seen };
        }
        self.window = Some(Window::Shared(seconds * 1e9));
    }
}

// `f64::min` and `max` take five times the instructions, for a NaN that no time or share can be.
fn least(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

fn most(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
