//! Does the I/O for a [`Tracker`]: lists the IOMMU's devices, and runs the rounds of its searches.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::context::Shared;
use super::groups::Groups;
use super::kernel::Counters;
use super::layout::Filters;
use super::search::{Progress, Search};
use super::tracker::{CountedDevice, Tracker};
use crate::host::endpoints;
use model::sample::Reading;

#[derive(Debug)]
pub(super) struct Follower {
    pub tracker: Tracker,
    /// The folder that lists the IOMMU's devices.
    folder: PathBuf,
    round: Option<Round>,
}

/// The counters of one round of a search.
#[derive(Debug)]
pub(super) struct Round {
    counters: Box<dyn Counters>,
    totals: Reading,
    is_running: bool,
    /// The time that the search's slices have had, divided by its weight.
    pub served: Duration,
}

/// What the IOMMU's groups must follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Change {
    None,
    Filters,
    SearchEnded,
}

impl Round {
    /// Starts a slice of at most `longest`, and gives its length. A round's first ones are short,
    /// since steady traffic shows at once.
    pub fn start(&mut self, longest: Duration) -> Duration {
        // A failure shows when the slice ends, as a group that has not run.
        let _ = self.counters.start();
        self.is_running = true;
        let so_far = Duration::from_nanos(self.totals.enabled_ns);
        so_far.min(longest).max(Search::SHORTEST_ROUND)
    }

    pub fn is_running(&self) -> bool {
        self.is_running
    }
}

impl Follower {
    pub fn new(tracker: Tracker, folder: PathBuf) -> Self {
        Self { tracker, folder, round: None }
    }

    pub fn filters(&self) -> Filters<'_> {
        let (devices, is_searching) = (self.tracker.devices(), self.round.is_some());
        Filters { counts_whole: true, devices, follows_devices: true, is_searching }
    }

    pub fn round(&mut self) -> Option<&mut Round> {
        self.round.as_mut()
    }

    /// Whether every device that a search could find is counted all the time already.
    pub fn all_devices_counted(&self, groups: &Groups) -> bool {
        self.is_exact(groups) && self.tracker.unfollowed().next().is_none()
    }

    fn is_exact(&self, groups: &Groups) -> bool {
        self.round.is_none() && !groups.list.iter().any(|group| group.is_sliced())
    }

    /// A check in mid-interval.
    pub fn check_now(&mut self, groups: &mut Groups, shared: &Shared<'_>) -> Change {
        // A read would lose what happens in its pause, so only the list is looked at.
        if self.all_devices_counted(groups) {
            let now = shared.kernel.now();
            self.relist_if_old(groups, now);
            self.tracker.skip_check(now);
            if self.all_devices_counted(groups) {
                return Change::None;
            }
        }
        groups.refresh();
        self.check(groups, shared)
    }

    /// Between two intervals.
    pub fn review(&mut self, groups: &mut Groups, shared: &Shared<'_>) -> Change {
        let now = shared.kernel.now();
        let has_gone = |device: &CountedDevice| {
            let own = groups.list.iter().filter(|it| it.device == Some(device.address));
            device.found.is_some()
                && own.flat_map(|group| &group.recent.counts).all(|count| *count == 0)
                && !self.folder.join(device.address.to_string()).exists()
        };
        if self.tracker.is_list_old(now, false) || self.tracker.devices().iter().any(has_gone) {
            self.relist(groups, now);
        }
        if self.round.is_some() {
            let rates = |it, event| groups.recent_rate(it, event);
            if !self.tracker.is_search_outdated(&rates, shared.demand) {
                // A search can last for seconds, and a suspect's proof must not wait for its end.
                if shared.demand.is_for_diagnosis {
                    self.tracker.weigh(&rates, shared.demand, now);
                }
                return Change::None;
            }
            self.end_search(now);
            return Change::SearchEnded;
        }
        let has_changed = self.tracker.review(now, self.is_exact(groups));
        let change =
            if self.tracker.is_check_near(now) { self.check(groups, shared) } else { Change::None };
        if has_changed { Change::Filters } else { change }
    }

    /// Takes in the slice that has just ended, if it was the search's.
    pub fn end_slice(&mut self, groups: &mut Groups, shared: &Shared<'_>) -> Change {
        let Some(Round { counters, totals, is_running: is_running @ true, served }) =
            &mut self.round
        else {
            return Change::None;
        };
        *is_running = false;
        let read = counters.stop().and_then(|()| counters.read(totals));
        let (now, impossible) = (shared.kernel.now(), groups.driver.impossible_count);
        let is_impossible = |count: &u64| impossible.is_some_and(|it| *count >= it);
        if read.is_err() || totals.running_ns == 0 || totals.counts.iter().any(is_impossible) {
            self.end_search(now);
            return Change::SearchEnded;
        }
        let (trust, devices) = (self.tracker.filter_trust(), self.tracker.devices().len());
        let ran = Duration::from_nanos(totals.enabled_ns);
        if self.tracker.see_round(&totals.counts, ran, now) == Progress::Waiting {
            return Change::None;
        }
        groups.has_changed |= self.tracker.filter_trust() != trust;
        let has_found = self.tracker.devices().len() > devices;
        let served = if has_found { Duration::ZERO } else { *served };
        match self.open_round(served, groups, shared) {
            false => Change::SearchEnded,
            true if has_found => Change::Filters,
            true => Change::None,
        }
    }

    pub fn end_search(&mut self, now: Instant) {
        self.round = None;
        self.tracker.end_search(now);
    }

    fn check(&mut self, groups: &mut Groups, shared: &Shared<'_>) -> Change {
        let now = shared.kernel.now();
        let lead =
            self.tracker.check(&|it, event| groups.recent_rate(it, event), shared.demand, now);
        groups.clear_recent();
        let Some(lead) = lead.filter(|_| groups.capacity > 1) else { return Change::None };
        self.relist_if_old(groups, now);
        self.tracker.begin_search(lead);
        if self.open_round(Duration::ZERO, groups, shared) { Change::Filters } else { Change::None }
    }

    /// Opens the search's next round, or ends the search and gives `false`.
    fn open_round(&mut self, served: Duration, groups: &Groups, shared: &Shared<'_>) -> bool {
        let demand = &*shared.demand;
        let width = groups.layout(self.filters()).shared_counters(demand);
        self.round = self.tracker.next_round(width).and_then(|(event, filters)| {
            let bits = |ids| Some(demand.filter.as_ref()?.bits(ids?));
            let attr = |ids| groups.attr(event, bits(ids).unwrap_or_default(), demand);
            let attrs = Vec::from_iter(filters.into_iter().map(attr));
            let counters = shared.kernel.open(&attrs, groups.attachment, false).ok()?;
            Some(Round { counters, totals: Reading::default(), is_running: false, served })
        });
        if self.round.is_none() {
            self.tracker.end_search(shared.kernel.now());
        }
        self.round.is_some()
    }

    fn relist_if_old(&mut self, groups: &mut Groups, now: Instant) {
        if self.tracker.is_list_old(now, true) {
            self.relist(groups, now);
        }
    }

    fn relist(&mut self, groups: &mut Groups, now: Instant) {
        let listed = endpoints(&self.folder, self.tracker.listed());
        groups.has_changed |= self.tracker.relist(listed, now);
    }
}
