//! Follows an IOMMU's busiest devices.
//!
//! The IOMMU's translations are counted all the time, and so are those of its busiest devices.
//! While they agree, every other device is known to be quiet, and costs nothing. When they part,
//! a [`Search`] finds whose traffic that is.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::group::{OpenGroup, Schedule};
use super::{Context, CountedDevice, Shared};
use crate::Result;
use crate::collect::count::kernel::Counters;
use crate::collect::count::search::{Filter, Progress, Search};
use crate::collect::host::endpoints;
use crate::model::driver::{Role, role};
use crate::model::host::PciAddress;
use crate::model::sample::{FilterTrust, Reading};

/// The most devices that are followed on one IOMMU, besides those that the user named.
const MOST_FOLLOWED: usize = 8;

/// Those that a search finds join at once, and those that they displace stay until the interval ends.
pub(super) const MOST_AT_ONCE: usize = 2 * MOST_FOLLOWED;

/// An IOMMU with at most this many devices has its quiet ones in the plan too.
const MOST_LISTED: usize = 16;

/// Checks begin this soon after a start or a search, and thin out to the longer period. That is
/// above a second, so that the usual samples make them, without a read of their own.
const FIRST_CHECK: Duration = Duration::from_millis(10);
const CHECK_PERIOD: Duration = Duration::from_millis(1250);

/// After a search in vain the next one waits, twice as long each time, up to this.
const LONGEST_BACKOFF: Duration = Duration::from_secs(64);

/// A device that has been silent for this long is no longer followed, unless that costs nothing.
const SILENCE: Duration = Duration::from_secs(30);

/// How often the devices of a small IOMMU are listed anew.
const LIST_PERIOD: Duration = Duration::from_secs(10);

/// A device takes another's place only if it is this many times as busy.
const HYSTERESIS: f64 = 1.5;

#[derive(Debug)]
pub(in crate::collect::count) struct Follower {
    /// The folder that lists the IOMMU's devices, and those that it had, in order.
    folder: PathBuf,
    listed: Vec<PciAddress>,
    listed_at: Instant,
    filter: Filter,
    checked: Instant,
    check_period: Duration,
    next_search: Instant,
    backoff: Duration,
    /// The rate of the traffic that the last search was for. Clearly more ends the wait.
    unexplained: f64,
    probe: Option<Probe>,
}

/// A search under way, with the group of its present round.
#[derive(Debug)]
pub(super) struct Probe {
    search: Search,
    event: usize,
    counters: Box<dyn Counters>,
    totals: Reading,
    is_running: bool,
    /// See [`OpenGroup::served`].
    pub served: Duration,
}

impl Probe {
    /// Starts a slice of at most `longest`, and gives its length. A round's first ones are short,
    /// since steady traffic shows at once.
    pub fn start(&mut self, longest: Duration) -> Duration {
        // A failure shows when the slice ends, as a group that has not run.
        let _ = self.counters.start();
        self.is_running = true;
        let so_far = Duration::from_nanos(self.totals.enabled_ns);
        so_far.max(Search::SHORTEST_ROUND).min(longest.max(Search::SHORTEST_ROUND))
    }
}

impl Follower {
    pub fn new(folder: PathBuf, mut listed: Vec<PciAddress>, now: Instant) -> Self {
        listed.sort_unstable();
        Self {
            folder,
            listed,
            listed_at: now,
            filter: Filter::default(),
            checked: now,
            check_period: FIRST_CHECK,
            next_search: now,
            backoff: Duration::ZERO,
            unexplained: 0.0,
            probe: None,
        }
    }

    pub(super) fn start(&mut self, now: Instant) {
        (self.checked, self.check_period) = (now, FIRST_CHECK);
    }

    pub(super) fn filter_trust(&self) -> FilterTrust {
        self.filter.trust()
    }

    pub(super) fn is_searching(&self) -> bool {
        self.probe.is_some()
    }

    pub(super) fn probe(&mut self) -> Option<&mut Probe> {
        self.probe.as_mut()
    }

    pub(super) fn next_check(&self) -> Option<Instant> {
        (!self.is_searching()).then(|| self.checked + self.check_period)
    }

    /// Lists the devices anew, and tells whether they have changed.
    fn list(&mut self, now: Instant) -> bool {
        let listed = endpoints(&self.folder, &self.listed);
        self.listed_at = now;
        std::mem::replace(&mut self.listed, listed) != self.listed
    }

    fn end_search(&mut self, now: Instant, was_useful: bool) {
        self.probe = None;
        let doubled = (2 * self.backoff).clamp(Duration::from_secs(1), LONGEST_BACKOFF);
        self.backoff = if was_useful { Duration::ZERO } else { doubled };
        self.next_search = now + self.backoff;
    }
}

impl Context {
    /// The devices that are in the plan without being counted.
    pub(super) fn quiet_devices(&self) -> impl Iterator<Item = PciAddress> {
        let follower =
            self.follower.iter().filter(|it| it.listed.len() <= MOST_LISTED && self.has_groups());
        let listed = follower.flat_map(|follower| follower.listed.iter().copied());
        listed.filter(|address| self.groups.iter().all(|group| group.device != Some(*address)))
    }

    /// Spares a small IOMMU the search, so that even a single burst is counted exactly.
    pub(super) fn count_all_devices_if_they_fit(&mut self, shared: &mut Shared<'_>) -> Result<()> {
        let Some(follower) = self.follower.as_ref().filter(|it| it.listed.len() <= self.capacity)
        else {
            return Ok(());
        };
        let (named, now) = (self.devices.len(), shared.kernel.now());
        for address in &follower.listed {
            if self.devices.iter().all(|device| device.address != *address) {
                self.devices.push(CountedDevice::new(*address, Some(now), 0.0));
            }
        }
        if self.wanted_counters(shared.demand) > self.capacity {
            self.devices.truncate(named);
        }
        self.open_groups(shared)
    }

    pub(super) fn costliest_device(&self) -> Option<PciAddress> {
        let devices = self.devices.iter().filter(|_| self.follower.is_some());
        let costliest = devices
            .max_by(|a, b| a.cost_rate.total_cmp(&b.cost_rate).then(a.rate.total_cmp(&b.rate)));
        costliest.map(|device| device.address)
    }

    pub(super) fn check_if_due(&mut self, due: Instant, shared: &mut Shared<'_>) -> Result<()> {
        if self.follower.as_ref().and_then(|it| it.next_check()).is_none_or(|check| check > due) {
            return Ok(());
        }
        self.groups.iter_mut().for_each(|group| group.refresh(self.driver.stop_to_read));
        self.check(shared)
    }

    /// Between two intervals: lets go of devices that have gone, fallen silent or been displaced,
    /// and gives the counters that always run to the busiest.
    pub(super) fn review_devices(&mut self, shared: &mut Shared<'_>) -> Result<()> {
        let is_exact = !self.has_slices();
        let Some(follower) = &mut self.follower else { return Ok(()) };
        let now = shared.kernel.now();
        let is_silent = |device: &CountedDevice| {
            let mut groups = self.groups.iter().filter(|it| it.device == Some(device.address));
            device.rate == 0.0 || groups.all(|group| group.recent.counts.iter().all(|it| *it == 0))
        };
        let is_stale =
            follower.listed.len() <= MOST_LISTED && now - follower.listed_at >= LIST_PERIOD;
        let has_gone = |it: &CountedDevice| {
            is_silent(it) && !follower.folder.join(it.address.to_string()).exists()
        };
        if is_stale || self.devices.iter().any(|it| it.found.is_some() && has_gone(it)) {
            self.is_replanned |= follower.list(now);
        }
        if follower.is_searching() {
            return Ok(());
        }
        let is_due = now - follower.checked >= follower.check_period / 2;

        let (before, trust) = (self.devices.len(), follower.filter_trust());
        self.devices.retain(|device| {
            device.found.is_none()
                || trust != FilterTrust::Untrusted
                    && follower.listed.binary_search(&device.address).is_ok()
                    && (is_exact || device.last_active.is_some_and(|active| now - active < SILENCE))
        });
        let mut has_changed = self.devices.len() < before;
        for next in 1..self.devices.len() {
            for at in (1..=next).rev() {
                if self.devices[at].rate <= HYSTERESIS * self.devices[at - 1].rate {
                    break;
                }
                self.devices.swap(at, at - 1);
                has_changed = true;
            }
        }
        let mut found = 0;
        self.devices.retain(|device| {
            found += usize::from(device.found.is_some());
            device.found.is_none() || found <= MOST_FOLLOWED
        });
        if has_changed || found > MOST_FOLLOWED {
            self.replan(shared)?;
        }
        if is_due { self.check(shared) } else { Ok(()) }
    }

    /// Takes in what the groups have counted since the last check, and searches if some of the
    /// IOMMU's traffic is no followed device's.
    fn check(&mut self, shared: &mut Shared<'_>) -> Result<()> {
        let (now, demand) = (shared.kernel.now(), &*shared.demand);
        for device in &mut self.devices {
            let rate =
                |event: &usize| Some(recent_rate(&self.groups, Some(device.address), *event)?.0);
            let rates = (0..demand.events.len()).filter_map(|event| rate(&event));
            let (highest, cost) =
                (rates.reduce(f64::max), demand.costs.iter().filter_map(rate).sum::<f64>());
            // Smoothed, so that a pause between two bursts does not cost a device its place.
            device.rate = highest.map_or(device.rate, |highest| device.rate.midpoint(highest));
            device.cost_rate = device.cost_rate.midpoint(cost);
            if highest.is_some_and(|rate| rate > 0.0) {
                device.last_active = Some(now);
            }
        }
        let unexplained = self.unexplained_event(shared);
        self.groups.iter_mut().for_each(OpenGroup::clear_recent);
        let Some(follower) = &mut self.follower else { return Ok(()) };
        follower.checked = now;
        follower.check_period = (3 * follower.check_period).min(CHECK_PERIOD);

        let Some((event, rate)) = unexplained.filter(|_| self.capacity > 1) else { return Ok(()) };
        if now < follower.next_search && rate <= HYSTERESIS * follower.unexplained {
            return Ok(());
        }
        follower.unexplained = rate.max(follower.unexplained / 2.0);
        self.is_replanned |= follower.list(now);
        let followed: Vec<_> = self.devices.iter().map(|it| it.address.device_id()).collect();
        let listed = follower.listed.iter().map(|address| address.device_id());
        let found = self.devices.iter().filter(|device| device.found.is_some()).map(|it| it.rate);
        let is_full = found.clone().count() >= MOST_FOLLOWED;
        let floor = if is_full { HYSTERESIS * found.fold(f64::INFINITY, f64::min) } else { 0.0 };
        let wanted = MOST_FOLLOWED.min(MOST_AT_ONCE.saturating_sub(self.devices.len()));
        // An estimate's excess may be a burst that a device's slice has missed: not worth a wait.
        let mut exact = self.groups.iter().filter(|group| group.schedule == Schedule::Always);
        let is_patient = exact.any(|group| group.device.is_none() && group.events.contains(&event));
        let search = Search::new(listed, &followed, wanted, floor, is_patient);
        self.next_round(search, event, Duration::ZERO, shared)
    }

    /// An event of which the IOMMU has clearly counted more than its followed devices, and how many
    /// more each second.
    fn unexplained_event(&self, shared: &Shared<'_>) -> Option<(usize, f64)> {
        let demand = &*shared.demand;
        // `None` where a side has no count, and 0 where the difference is within doubt.
        let excess = |event: &usize| {
            let (whole, whole_group) = recent_rate(&self.groups, None, *event)?;
            let (mut rest, mut doubt) = (whole, 0.0);
            for device in &self.devices {
                let (rate, group) = recent_rate(&self.groups, Some(device.address), *event)?;
                let is_exact =
                    [group, whole_group].iter().all(|it| it.schedule == Schedule::Always);
                // The groups are read one after another, so their windows differ a little.
                let skew = 0.005 + 2e6 / whole_group.recent.running_ns as f64;
                rest -= rate;
                doubt += rate * if is_exact { skew } else { 0.5 + skew };
            }
            Some(if rest > doubt { rest } else { 0.0 })
        };
        let has_translations =
            |total: &usize| recent_rate(&self.groups, None, *total).is_some_and(|it| it.0 > 0.0);
        let is_total_explained =
            demand.total.filter(has_translations).is_some_and(|it| excess(&it) == Some(0.0));
        let follows_total = |event: &usize| {
            is_total_explained && role(&demand.events[*event].name) == Some(Role::PartOfTranslation)
        };
        let others =
            (0..demand.events.len()).filter(|event| !demand.unattributable.contains(event));
        let mut events =
            demand.total.into_iter().chain(others.filter(|event| !follows_total(event)));
        events.find_map(|event| Some((event, excess(&event).filter(|rate| *rate > 0.0)?)))
    }

    /// Takes in a slice of the search, if this was one.
    pub(super) fn end_search_slice(
        &mut self,
        served: Duration,
        shared: &mut Shared<'_>,
    ) -> Result<()> {
        let Some(follower) = &mut self.follower else { return Ok(()) };
        let Some(probe) = follower.probe.as_mut().filter(|probe| probe.is_running) else {
            return Ok(());
        };
        (probe.is_running, probe.served) = (false, probe.served + served);
        let read = probe.counters.stop().and_then(|()| probe.counters.read(&mut probe.totals));
        let impossible = self.driver.impossible_count.unwrap_or(u64::MAX);
        if read.is_err()
            || probe.totals.running_ns == 0
            || probe.totals.counts.iter().any(|count| *count >= impossible)
        {
            self.abandon_search(shared.kernel.now());
            return self.replan(shared);
        }
        let (trust, ran) = (follower.filter.trust(), Duration::from_nanos(probe.totals.enabled_ns));
        if probe.search.see(&probe.totals.counts, ran, &mut follower.filter) == Progress::Waiting {
            return Ok(());
        }
        self.is_replanned |= follower.filter.trust() != trust;
        let Some(Probe { search, event, served, .. }) = follower.probe.take() else {
            return Ok(());
        };
        self.next_round(search, event, served, shared)
    }

    /// Follows what `search` has found, and opens its next round or ends it.
    fn next_round(
        &mut self,
        mut search: Search,
        event: usize,
        served: Duration,
        shared: &mut Shared<'_>,
    ) -> Result<()> {
        let (now, place) = (shared.kernel.now(), self.place());
        let Some(follower) = &mut self.follower else { return Ok(()) };
        let before = self.devices.len();
        for (id, rate) in search.take_found() {
            let address = follower.listed.iter().find(|address| address.device_id() == id);
            self.devices.extend(address.map(|it| CountedDevice::new(*it, Some(now), rate)));
        }
        let (has_found, was_under_way) = (self.devices.len() > before, search.has_begun());
        let width = self.capacity - self.exact_totals(shared.demand).min(self.capacity);
        let Some(follower) = &mut self.follower else { return Ok(()) };
        let filters = search.next_round(width, &mut follower.filter);
        let bits = |ids| Some(shared.demand.filter.as_ref()?.bits(ids?));
        let attr = |ids| self.attr(event, bits(ids).unwrap_or_default(), shared);
        let attrs: Vec<_> = filters.into_iter().map(attr).collect();
        let counters = shared.kernel.open(&attrs, place, false).ok();

        let Some(follower) = &mut self.follower else { return Ok(()) };
        let Some(counters) = counters else {
            follower.end_search(now, search.was_useful());
            if !was_under_way {
                return Ok(());
            }
            follower.start(now);
            self.replan(shared)?;
            // So that the next check sets like against like.
            for group in &mut self.groups {
                group.refresh(self.driver.stop_to_read);
                group.clear_recent();
            }
            return Ok(());
        };
        let replans = has_found || !was_under_way;
        let served = if replans { Duration::ZERO } else { served };
        let totals = Reading::default();
        follower.probe = Some(Probe { search, event, counters, totals, is_running: false, served });
        if replans { self.replan(shared) } else { Ok(()) }
    }

    pub(super) fn abandon_search(&mut self, now: Instant) {
        let searching = self.follower.iter_mut().filter(|follower| follower.is_searching());
        searching.for_each(|follower| follower.end_search(now, false));
    }

    fn replan(&mut self, shared: &mut Shared<'_>) -> Result<()> {
        self.open_groups(shared)?;
        self.restart_slices(shared);
        Ok(())
    }
}

/// An event's rate behind a filter since the last check, from the group that counted it longest.
fn recent_rate(
    groups: &[OpenGroup],
    device: Option<PciAddress>,
    event: usize,
) -> Option<(f64, &OpenGroup)> {
    let groups = groups.iter().filter(|it| it.device == device && it.events.contains(&event));
    let group = groups.max_by_key(|group| group.recent.running_ns)?;
    let count = group.recent.counts.get(group.events.range(..event).count())?;
    let ran = Some(group.recent.running_ns).filter(|ns| *ns > 0)?;
    Some((*count as f64 * 1e9 / ran as f64, group))
}
