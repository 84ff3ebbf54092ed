//! Adds up scaled counts over time.

use metrics_dsl::Missing;

use super::is_exact;
use super::scale::Scale;
use model::sample::Target;

/// One event on one source, for one query, over the samples so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EventSum {
    /// The sum of the scaled counts of the intervals that have one.
    count: f64,
    /// The same, before scaling.
    pub seen: f64,
    /// The enabled time of those intervals, and of the others.
    measured_ns: f64,
    unmeasured_ns: f64,
    running_ns: f64,
    /// The wall time of the intervals in which perf's counter was never enabled.
    dormant_ns: f64,
    /// The wall time of the intervals in which the source was in the plan.
    present_ns: u64,
    /// The part of `unmeasured_ns` that is wall time, since no enabled time was read.
    lost_ns: u64,
    /// The last interval that had a count, within the present plan.
    pub last: Interval,
    measured: bool,
    missing: Option<Missing>,
    pauses: bool,
    pub follows_tasks: bool,
    pub user_only: bool,
    pub with_children: bool,
}

/// What a source did while it was out of the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Absence {
    /// A CPU is out of the plan while it is offline, and a thread while perf omits its zeros.
    Idle,
    Unknown,
    /// Not known, and its enabled time is no measure of the wall time in which it was counted.
    Unclocked,
}

impl Absence {
    pub fn of(target: Target) -> Self {
        match target {
            Target::Cpu(_) | Target::Cpus(_) | Target::Task(_) => Self::Idle,
            Target::Cgroup(_) => Self::Unclocked,
            _ => Self::Unknown,
        }
    }
}

/// The scaled count of one interval.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Interval {
    pub count: f64,
    pub enabled_ns: f64,
}

impl Interval {
    /// The events a nanosecond that `parts` surely leave of it. Windows that differ a little part
    /// the counts of steady traffic and the rates of bursts, and a true remainder shows in both.
    pub fn rate_without(self, parts: impl Iterator<Item = Self> + Clone) -> f64 {
        let rate = |count: f64, of: Self| count / of.enabled_ns.max(1.0);
        let by_counts = rate(self.count - parts.clone().map(|part| part.count).sum::<f64>(), self);
        let by_rates = rate(self.count, self) - parts.map(|it| rate(it.count, it)).sum::<f64>();
        by_counts.min(by_rates).max(0.0)
    }
}

/// A sum over the whole time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Total {
    pub count: f64,
    pub coverage: f64,
    pub enabled_ns: f64,
    pub running_ns: f64,
}

impl Total {
    pub fn over(enabled_ns: f64, count: f64, coverage: f64) -> Self {
        Self { count, coverage, enabled_ns, running_ns: coverage * enabled_ns }
    }

    /// In events a nanosecond.
    pub fn rate(self) -> f64 {
        if self.enabled_ns > 0.0 { self.count / self.enabled_ns } else { 0.0 }
    }
}

impl EventSum {
    /// Whether any sample has had the source.
    pub fn was_present(&self) -> bool {
        self.measured || self.missing.is_some()
    }

    /// Takes a count that is [valid](Scale::valid_count).
    #[inline]
    pub fn add(&mut self, scale: &Scale, count: u64, wall_ns: u64) {
        let Scale { format, enabled_ns, running_ns, .. } = *scale;
        self.present_ns = self.present_ns.saturating_add(wall_ns);
        match scale.apply(count) {
            Ok((count, seen)) => {
                self.count += count;
                self.seen += seen;
                self.pauses = format.pauses;
                self.last = Interval { count, enabled_ns };
                self.measured_ns += enabled_ns;
                self.running_ns += running_ns;
                self.measured = true;
                self.follows_tasks = format.task;
                self.user_only |= format.user_only;
                self.with_children |= format.with_children;
            }
            Err(reason) if enabled_ns > 0.0 => {
                self.unmeasured_ns += enabled_ns;
                self.missing = Some(reason);
            }
            // Its task slept, as far as perf's output tells. That adds nothing to a total.
            Err(_) if format.scaled => self.dormant_ns += wall_ns as f64,
            Err(reason) => self.lose(reason, wall_ns),
        }
    }

    /// Takes an interval without a count.
    pub fn miss(&mut self, reason: Missing, wall_ns: u64) {
        self.present_ns = self.present_ns.saturating_add(wall_ns);
        self.lose(reason, wall_ns);
    }

    fn lose(&mut self, reason: Missing, wall_ns: u64) {
        self.unmeasured_ns += wall_ns as f64;
        self.lost_ns = self.lost_ns.saturating_add(wall_ns);
        self.missing = Some(reason);
    }

    /// The total over the intervals that had the source.
    pub fn total_while_present(&self) -> Result<Total, Missing> {
        self.total(Absence::Unknown, self.present_ns)
    }

    /// As [`Self::total`], where for `uncounted_ns` no source at all counted the event, as in one
    /// run of several. A CPU that lacks it then was not idle.
    #[inline]
    pub fn total_scaled_for_gaps(
        &self,
        uncounted_ns: u64,
        absence: Absence,
        wall_ns: u64,
    ) -> Result<Total, Missing> {
        let counted_ns = wall_ns.saturating_sub(uncounted_ns);
        if uncounted_ns == 0 || counted_ns == 0 || absence != Absence::Idle {
            return self.total(absence, wall_ns);
        }
        let (mut total, share) =
            (self.total(absence, counted_ns)?, counted_ns as f64 / wall_ns as f64);
        total.count /= share;
        total.enabled_ns /= share;
        total.coverage *= share;
        Ok(total)
    }

    #[inline]
    fn total(&self, absence: Absence, wall_ns: u64) -> Result<Total, Missing> {
        let Self { count, measured_ns, unmeasured_ns, running_ns, .. } = *self;
        if wall_ns > self.present_ns || unmeasured_ns + self.dormant_ns > 0.0 || measured_ns == 0.0
        {
            return self.filled_in(absence, wall_ns);
        }
        let coverage = if running_ns == measured_ns { 1.0 } else { running_ns / measured_ns };
        // What is no estimate is given as it was counted, so that a burst keeps its size.
        Ok(match self.pauses && is_exact(coverage) {
            true => Total { count: self.seen, coverage, enabled_ns: running_ns, running_ns },
            false => Total { count, coverage, enabled_ns: measured_ns, running_ns },
        })
    }

    /// Intervals without a count are filled in at the rate of the others, and lower the coverage,
    /// just as the time in which a group waits for its time slice does.
    fn filled_in(&self, absence: Absence, wall_ns: u64) -> Result<Total, Missing> {
        let Self { mut count, mut measured_ns, mut unmeasured_ns, mut running_ns, .. } = *self;
        let absent_ns = wall_ns.saturating_sub(self.present_ns) as f64;
        if !self.measured || (measured_ns == 0.0 && unmeasured_ns > 0.0) {
            return Err(self.missing.unwrap_or(Missing::NeverScheduled));
        }
        if self.follows_tasks && self.present_ns > self.lost_ns {
            // Its counters would have been enabled for their usual share of that time.
            let share = measured_ns / (self.present_ns - self.lost_ns) as f64;
            unmeasured_ns -= (1.0 - share) * self.lost_ns as f64;
        }
        measured_ns += self.dormant_ns;
        running_ns += self.dormant_ns;
        if unmeasured_ns > 0.0 {
            count *= (measured_ns + unmeasured_ns) / measured_ns;
        }
        match absence {
            Absence::Idle => {
                measured_ns += absent_ns;
                running_ns += absent_ns;
            }
            Absence::Unclocked if absent_ns > 0.0 && self.present_ns > 0 => {
                let stretch = absent_ns / self.present_ns as f64;
                count *= 1.0 + stretch;
                unmeasured_ns += stretch * (measured_ns + unmeasured_ns);
            }
            _ if absent_ns > 0.0 && measured_ns > 0.0 => {
                count *= 1.0 + absent_ns / (measured_ns + unmeasured_ns);
                unmeasured_ns += absent_ns;
            }
            _ => {}
        }
        let enabled_ns = measured_ns + unmeasured_ns;
        let coverage = if enabled_ns > 0.0 { running_ns / enabled_ns } else { 1.0 };
        Ok(Total { count, coverage, enabled_ns, running_ns })
    }
}
