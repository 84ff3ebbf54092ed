//! An open group, and what it has counted.

use std::time::{Duration, Instant};

use super::kernel::{Counters, Kernel};
use super::pack::Events;
use model::host::PciAddress;
use model::sample::Reading;

/// When a group has counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Schedule {
    Always,
    InSlices,
    /// It is closed, and stays only until its counts have gone into a sample.
    Retired,
}

/// For how much of an interval the kernel kept an enabled group off the PMU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Contention {
    #[default]
    None,
    Waited,
    MostlyWaited,
    Starved,
}

#[derive(Debug)]
pub(super) struct OpenGroup {
    pub device: Option<PciAddress>,
    pub events: Events,
    pub schedule: Schedule,
    /// The time that its slices have had, divided by its weight.
    pub served: Duration,
    /// What it has counted since the search last looked.
    pub recent: Reading,
    /// Of the interval that ended last.
    pub contention: Contention,
    counters: Option<Box<dyn Counters>>,
    is_running: bool,
    /// Whether it has run since the last read.
    is_unread: bool,
    /// The kernel's totals at the last read. `None` after a failure, since what follows has no
    /// known start.
    totals: Option<Reading>,
    /// Where the next totals are read to.
    spare: Reading,
    /// What it has counted in the interval under way, and whether a part of that was lost.
    interval: Reading,
    is_lost: bool,
    window_start: Option<Instant>,
    /// Whether it has been running since `window_start`, but for reads.
    ran_throughout: bool,
}

impl OpenGroup {
    /// A stopped group. One that joins an interval under way has a `window_start`.
    pub fn new(
        device: Option<PciAddress>,
        events: Events,
        schedule: Schedule,
        counters: Box<dyn Counters>,
        window_start: Option<Instant>,
    ) -> Self {
        let zero = Reading::zeros(events.len());
        Self {
            device,
            events,
            schedule,
            served: Duration::ZERO,
            recent: zero.clone(),
            contention: Contention::None,
            counters: Some(counters),
            is_running: false,
            is_unread: false,
            totals: Some(zero.clone()),
            spare: zero.clone(),
            interval: zero,
            is_lost: false,
            window_start,
            ran_throughout: false,
        }
    }

    pub fn is_sliced(&self) -> bool {
        self.schedule == Schedule::InSlices
    }

    /// Whether it has counted nothing so far, and has run for less than `patience`.
    pub fn awaits_traffic(&self, patience: Duration) -> bool {
        self.totals.as_ref().is_some_and(|it| {
            Duration::from_nanos(it.running_ns) < patience && it.counts.iter().all(|it| *it == 0)
        })
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }

    /// Whether it has been started in the interval under way.
    pub fn has_had_time(&self) -> bool {
        self.is_unread || self.interval.enabled_ns > 0
    }

    pub fn start(&mut self) {
        self.switch(true);
    }

    /// Stops it for longer than a read takes.
    pub fn stop(&mut self) {
        self.switch(false);
        self.ran_throughout = false;
    }

    fn switch(&mut self, on: bool) {
        let Some(counters) = self.counters.as_mut().filter(|_| on != self.is_running) else {
            return;
        };
        if (if on { counters.start() } else { counters.stop() }).is_err() {
            self.totals = None;
        }
        (self.is_running, self.is_unread) = (on, true);
    }

    /// Closes it, and keeps what it has counted.
    pub fn retire(&mut self) {
        self.stop();
        self.read();
        (self.counters, self.schedule) = (None, Schedule::Retired);
    }

    /// Begins its first interval, and drops what it has counted so far. `has_started` if the
    /// kernel starts it, as it does for a command.
    pub fn begin(&mut self, now: Instant, has_started: bool) {
        self.is_running |= has_started;
        self.read();
        clear(&mut self.interval);
        clear(&mut self.recent);
        (self.is_lost, self.window_start) = (false, Some(now));
        self.ran_throughout = self.schedule == Schedule::Always;
    }

    /// Leaves the time that it took to start out of its first interval.
    pub fn move_window_start(&mut self, now: Instant) {
        if self.ran_throughout {
            self.window_start = Some(now);
        }
    }

    /// Whether the kernel has had it on the PMU since it was opened. It must be stopped.
    pub fn has_run(&mut self) -> bool {
        self.read();
        self.totals.as_ref().is_some_and(|totals| totals.running_ns > 0)
    }

    /// Whether it is known, without a read, that it has had its counters since the last one.
    pub fn is_undisturbed(&mut self) -> bool {
        let waited = self.totals.as_ref().and_then(|it| it.enabled_ns.checked_sub(it.running_ns));
        let Some(counters) = self.counters.as_mut().filter(|_| self.ran_throughout) else {
            return false;
        };
        waited.is_some() && counters.has_waited() == waited
    }

    /// Brings its counts up to date, in mid-interval.
    pub fn refresh(&mut self, stop_to_read: bool) {
        let was_running = self.is_running;
        self.switch(was_running && !stop_to_read);
        self.read();
        self.switch(was_running);
    }

    /// Ends its interval, and leaves it running if it was and `goes_on`.
    pub fn end_interval(&mut self, kernel: &dyn Kernel, stop_to_read: bool, goes_on: bool) {
        let (was_running, before) = (self.is_running, kernel.now());
        self.switch(was_running && !stop_to_read);
        // Taken while it stands still, so that no delay can part this from its enabled time. After
        // the last stop, a delay is no part of the run.
        let now = if goes_on || !self.ran_throughout { kernel.now() } else { before };
        self.read();
        self.switch(was_running && (goes_on || !stop_to_read));

        self.contention = match self.interval() {
            Some(it) if it.running_ns == 0 && it.enabled_ns > 0 => Contention::Starved,
            Some(it) if it.running_ns < it.enabled_ns / 2 => Contention::MostlyWaited,
            Some(it) if it.running_ns < it.enabled_ns => Contention::Waited,
            _ => Contention::None,
        };
        let window = self.window_start.replace(now).map_or(Duration::ZERO, |start| now - start);
        let uncounted = window.saturating_sub(Duration::from_nanos(self.interval.enabled_ns));
        // The pause for a read is time in which it failed to count, like a wait for a slice.
        if stop_to_read || !self.ran_throughout {
            self.interval.enabled_ns += uncounted.as_nanos() as u64;
        }
        self.ran_throughout = was_running;
    }

    /// Takes the interval that has just ended as one in which it never ran.
    pub fn starve(&mut self) {
        (self.interval.running_ns, self.contention) = (0, Contention::Starved);
        self.interval.counts.fill(0);
    }

    /// What it counted in the interval that has just ended, unless that was lost.
    pub fn interval(&self) -> Option<&Reading> {
        (!self.is_lost).then_some(&self.interval)
    }

    pub fn clear_interval(&mut self) {
        clear(&mut self.interval);
        self.is_lost = false;
    }

    pub fn clear_recent(&mut self) {
        clear(&mut self.recent);
    }

    fn read(&mut self) {
        let wanted = std::mem::replace(&mut self.is_unread, self.is_running) || self.is_running;
        let Some(counters) = self.counters.as_mut().filter(|_| wanted) else { return };
        if counters.read(&mut self.spare).is_err() {
            (self.totals, self.is_lost) = (None, true);
            return;
        }
        let Some(before) = &mut self.totals else {
            (self.totals, self.is_lost) = (Some(self.spare.clone()), true);
            return;
        };
        for sum in [&mut self.interval, &mut self.recent] {
            self.is_lost |= add_difference(sum, &self.spare, before).is_none();
        }
        std::mem::swap(before, &mut self.spare);
    }
}

fn clear(reading: &mut Reading) {
    (reading.enabled_ns, reading.running_ns) = (0, 0);
    reading.counts.fill(0);
}

/// `None` where a total has fallen.
fn add_difference(sum: &mut Reading, now: &Reading, before: &Reading) -> Option<()> {
    let add = |sum: &mut u64, now: u64, before: u64| {
        now.checked_sub(before).map(|difference| *sum = sum.saturating_add(difference))
    };
    add(&mut sum.enabled_ns, now.enabled_ns, before.enabled_ns)?;
    add(&mut sum.running_ns, now.running_ns, before.running_ns)?;
    let mut counts = sum.counts.iter_mut().zip(now.counts.iter().zip(&before.counts));
    counts.try_for_each(|(sum, (now, before))| add(sum, *now, *before))
}
