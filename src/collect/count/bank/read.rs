//! Runs a bank's groups, and reads them without harm.
//!
//! The amd_iommu driver adds the whole register again each time that a running counter is read.
//! So an IOMMU is stopped, read and started again, which is right on a mended driver too.

use std::time::{Duration, Instant};

use super::{Bank, OpenGroup, Tools};
use crate::Result;
use crate::collect::count::kernel::Place;
use crate::model::sample::{Reading, Target};

/// How often a bank that is short of counters looks for more.
const PROBE_PERIOD: Duration = Duration::from_millis(900);

/// One reading of all banks.
#[derive(Clone, Copy, Debug)]
pub(in crate::collect::count) struct Tick {
    pub now: Instant,
    /// The length of the interval that it ends.
    pub wall_ns: u64,
    /// The time since the last tick had read its last bank. Every live counter saw all of it.
    pub common_ns: u64,
    /// Whether the run ends with it.
    pub last: bool,
}

impl Bank {
    /// Starts counting from now.
    pub fn start(&mut self) {
        if self.place() == Place::Command {
            // It starts with the command: only what it has counted so far is dropped.
            self.groups.iter_mut().for_each(|group| group.read(&mut None));
        } else {
            self.switch(OpenGroup::start);
        }
    }

    /// Gives the counters to the groups of the next turn.
    pub fn take_turn(&mut self) {
        if self.turns > 1 {
            self.switch(OpenGroup::stop);
            self.turn = (self.turn + 1) % self.turns;
            self.switch(OpenGroup::start);
        }
    }

    /// Whether it is known, without a read, that its plan is exact and has run all the time.
    pub fn is_undisturbed(&mut self) -> bool {
        let ran_throughout = |group: &mut OpenGroup| {
            let waited = group.totals.as_ref().and_then(|t| t.enabled_ns.checked_sub(t.running_ns));
            waited.is_some() && group.counters.has_waited() == waited
        };
        self.turns == 1 && self.stood_still_ns == 0 && self.groups.iter_mut().all(ran_throughout)
    }

    /// Ends the interval, with a reading for each group. Tells whether the groups have changed.
    ///
    /// `scouts` makes it look for counters that no instance of its PMU has had so far.
    pub fn read(
        &mut self,
        readings: &mut [Option<Reading>],
        tick: Tick,
        scouts: bool,
        tools: &mut Tools<'_>,
    ) -> Result<bool> {
        let stops = tools.demand.pmu.is_iommu();
        let turn = self.turn;
        for running in [false, true] {
            if running && stops {
                self.switch(OpenGroup::stop);
            }
            let groups = self.groups.iter_mut().zip(readings.iter_mut());
            for (group, reading) in groups.filter(|(group, _)| (group.turn == turn) == running) {
                group.read(reading);
            }
        }

        let probes = !tick.last && self.should_probe(readings, tick.now, scouts, tools);
        self.complete(readings, tick);
        let mut changed = false;
        if probes && !self.dead {
            let before = Instant::now();
            changed = self.fit(tools)?;
            if stops || changed {
                self.stood_still_ns = before.elapsed().as_nanos() as u64;
            }
        }
        if changed || (stops && !tick.last) {
            self.switch(OpenGroup::start);
        }
        Ok(changed)
    }

    /// Whether the number of free counters may have changed.
    fn should_probe(
        &self,
        readings: &[Option<Reading>],
        now: Instant,
        scouts: bool,
        tools: &Tools<'_>,
    ) -> bool {
        let pmu = &tools.demand.pmu;
        // A task's groups cannot be opened anew on the children that have inherited them.
        if pmu.is_software() || self.is_task() || self.groups.is_empty() {
            return false;
        }
        let waited = || readings.iter().flatten().filter(|r| r.running_ns < r.enabled_ns);
        let starved = waited().any(|reading| reading.running_ns == 0);
        if starved && self.capacity > 0 && pmu.is_uncore() {
            return true;
        }
        let limit = tools.demand.best_capacity.filter(|_| !(scouts && pmu.is_uncore()));
        let short = self.capacity < self.wanted(tools.demand).min(limit.unwrap_or(usize::MAX));
        // Where the kernel multiplexes our own groups, waiting is no news.
        let crowded = (pmu.is_iommu() || self.groups.len() == 1) && waited().next().is_some();
        let due = self.probed.is_none_or(|probed| now.duration_since(probed) >= PROBE_PERIOD);
        due && (starved || short || crowded)
    }

    /// Adds to the readings what the kernel does not know of the interval.
    fn complete(&mut self, readings: &mut [Option<Reading>], tick: Tick) {
        let stood_still_ns = std::mem::take(&mut self.stood_still_ns);
        for reading in readings.iter_mut().flatten() {
            reading.enabled_ns = match self.turns {
                1 => reading.enabled_ns.saturating_add(stood_still_ns),
                _ => reading.enabled_ns.max(tick.wall_ns),
            };
        }
        if let Target::Cpu(_) = self.source.target {
            // Its clock stops for good when its CPU goes offline. Two clocks may differ a little.
            let least_ns = (tick.common_ns - tick.common_ns / 50).saturating_sub(2_000_000);
            self.dead |=
                readings.iter().any(|r| r.as_ref().is_none_or(|r| r.enabled_ns < least_ns));
            if self.dead {
                readings.fill(None);
            }
        }
    }

    fn switch(&mut self, action: fn(&mut OpenGroup)) {
        self.groups.iter_mut().filter(|group| group.turn == self.turn).for_each(action);
    }
}

impl OpenGroup {
    fn start(&mut self) {
        if self.counters.start().is_err() {
            self.totals = None;
        }
    }

    fn stop(&mut self) {
        if self.counters.stop().is_err() {
            self.totals = None;
        }
    }

    /// Gives what it has counted since the last read.
    fn read(&mut self, interval: &mut Option<Reading>) {
        if self.counters.read(&mut self.spare).is_err() {
            (self.totals, *interval) = (None, None);
            return;
        }
        let Some(before) = &mut self.totals else {
            (self.totals, *interval) = (Some(self.spare.clone()), None);
            return;
        };
        if difference(&self.spare, before, interval.get_or_insert_default()).is_none() {
            *interval = None;
        }
        std::mem::swap(before, &mut self.spare);
    }
}

/// `None` where a total has fallen.
fn difference(now: &Reading, before: &Reading, interval: &mut Reading) -> Option<()> {
    interval.enabled_ns = now.enabled_ns.checked_sub(before.enabled_ns)?;
    interval.running_ns = now.running_ns.checked_sub(before.running_ns)?;
    interval.counts.clear();
    for (now, before) in now.counts.iter().zip(&before.counts) {
        interval.counts.push(now.checked_sub(*before)?);
    }
    Some(())
}
