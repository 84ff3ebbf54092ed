//! Scales a group's counts from the time for which it ran to the time for which it was enabled.

use metrics_dsl::Missing;

use model::sample::{Group, Reading};

/// What a group's readings need to be understood, apart from the names.
#[derive(Clone, Copy, Debug)]
pub(super) struct ReadFormat {
    pub task: bool,
    /// No true count is higher.
    highest_count: u64,
    pub scaled: bool,
    /// Whether it is stopped for each read.
    pub pauses: bool,
    pub user_only: bool,
    pub with_children: bool,
    pub is_retired: bool,
}

/// The times of one reading, worked out once for all the sums that take from it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    pub format: ReadFormat,
    /// The share of its enabled time for which it counted.
    pub coverage: Result<f64, Missing>,
    pub enabled_ns: f64,
    pub running_ns: f64,
}

impl ReadFormat {
    pub fn of(group: &Group) -> Self {
        let driver = group.source.driver();
        Self {
            // perf drops a count without a time, and a cgroup's clock may stand still while it runs.
            task: group.source.follows_tasks() && !(group.scaled && group.source.cgroup.is_some()),
            highest_count: driver.impossible_count.map_or(u64::MAX, |it| it.saturating_sub(1)),
            scaled: group.scaled,
            pauses: driver.stop_to_read && !group.scaled,
            user_only: group.user_only,
            with_children: group.with_children,
            is_retired: group.retired,
        }
    }

    /// `None` is a reading that was lost.
    pub fn scale(self, reading: Option<&Reading>) -> Scale {
        let lost = Scale { coverage: Err(Missing::Invalid), ..self.scale_of(0, 0) };
        reading.map_or(lost, |it| self.scale_of(it.enabled_ns, it.running_ns))
    }

    fn scale_of(self, enabled_ns: u64, running_ns: u64) -> Scale {
        let coverage = match (enabled_ns, running_ns) {
            // A task's counters are enabled only while it runs: one that slept counted 0.
            (0, 0) if self.task => Ok(1.0),
            (_, 0) => Err(Missing::NeverScheduled),
            _ if running_ns == enabled_ns => Ok(1.0),
            _ if running_ns > enabled_ns => Err(Missing::Invalid),
            _ => Ok(running_ns as f64 / enabled_ns as f64),
        };
        Scale {
            format: self,
            coverage,
            enabled_ns: enabled_ns as f64,
            running_ns: running_ns as f64,
        }
    }

    /// One count from the groups that had an event one after another, scaled to the enabled time.
    pub fn pool<'r>(self, parts: impl Iterator<Item = (&'r Reading, u64)>) -> (Scale, u64) {
        let (mut sum, mut enabled_ns, mut running_ns) = (0.0, 0, 0u64);
        for (reading, count) in parts {
            sum += count as f64;
            enabled_ns = reading.enabled_ns.max(enabled_ns);
            running_ns = running_ns.saturating_add(reading.running_ns);
        }
        let count = (sum * enabled_ns as f64 / running_ns.max(1) as f64).round() as u64;
        // Some time passed between them, whatever their times add up to.
        let running_ns = running_ns.min(enabled_ns - enabled_ns / 1000);
        (Self { scaled: true, ..self }.scale_of(enabled_ns, running_ns), count)
    }
}

impl Scale {
    /// The count at this place of the reading's, unless it cannot be true.
    pub fn valid_count(&self, counts: &[u64], slot: usize) -> Option<u64> {
        let count = counts.get(slot).filter(|count| **count <= self.format.highest_count);
        count.copied().filter(|_| !matches!(self.coverage, Err(Missing::Invalid)))
    }

    /// A count over the enabled time, and over the running time.
    pub fn apply(&self, count: u64) -> Result<(f64, f64), Missing> {
        let (coverage, count) = (self.coverage?, count as f64);
        Ok(match self.format.scaled || coverage == 1.0 {
            true => (count, count * coverage),
            false => (count * self.enabled_ns / self.running_ns, count),
        })
    }
}
