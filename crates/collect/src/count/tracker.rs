//! Decides which of an IOMMU's devices to follow, and when to search for more. No I/O happens here.
//!
//! While the followed devices add up to their IOMMU, every other device is quiet and costs nothing.
//! When they do not, a search finds whose traffic is left.

use std::time::{Duration, Instant};

use metrics_dsl::finding::DEFAULT_MIN_RATE;

use super::demand::Demand;
use super::search::{Filter, Progress, Search};
use crate::event::DeviceIds;
use model::host::PciAddress;
use model::sample::FilterTrust;

/// An IOMMU with at most this many devices has its quiet ones in the plan too.
const MOST_LISTED: usize = 16;

/// Checks begin this soon after a start or a search, and thin out to the longer period. That is
/// above a second, so that the usual samples make them, without a read of their own.
const FIRST_CHECK: Duration = Duration::from_millis(10);
const CHECK_PERIOD: Duration = Duration::from_millis(1250);

/// A device's past rates lose half of their weight in this time.
const HALF_LIFE: Duration = Duration::from_secs(2);

/// A device whose costs are this share of its traffic may well have a finding.
const LIKELY_SHARE: f64 = 0.2;
/// From this cost on, a tenth of the time is enough to count past the floor of a finding.
const PLAIN_COST: f64 = 2.5 * DEFAULT_MIN_RATE;

/// A round that lasts longer waits for a burst.
const STEADY_SEARCH: Duration = Duration::from_millis(15);

/// After a search in vain the next one waits, twice as long each time, up to this.
const LONGEST_BACKOFF: Duration = Duration::from_secs(64);

/// A device that has been silent for this long is no longer followed, unless that costs nothing.
const SILENCE: Duration = Duration::from_secs(30);

/// An IOMMU is quiet once it has counted nothing for this long.
const QUIET: Duration = Duration::from_secs(5);

/// How old the list of devices may be for a search, and for the plan of a small IOMMU.
const LIST_LIFETIME: Duration = Duration::from_secs(2);
const LIST_PERIOD: Duration = Duration::from_secs(10);

/// A device takes another's place only if it costs this many times as much.
const HYSTERESIS: f64 = 1.5;

/// The share by which a device's rate, as its time slices saw it, may be off.
const ESTIMATE_ERROR: f64 = 0.5;

/// What a counter has seen since the last check.
#[derive(Clone, Copy, Debug)]
pub(super) struct Rate {
    pub count: f64,
    pub seconds: f64,
    /// Whether it ran all the time.
    pub is_exact: bool,
}

impl Rate {
    fn per_second(self) -> f64 {
        self.count / self.seconds
    }
}

/// Gives an event's [`Rate`] for a device, or for the whole IOMMU.
pub(super) type Rates<'a> = &'a dyn Fn(Option<PciAddress>, usize) -> Option<Rate>;

/// A device that is counted apart.
#[derive(Debug)]
pub(super) struct CountedDevice {
    pub address: PciAddress,
    /// When the search found it. One that the user named is counted throughout.
    pub found: Option<Instant>,
    last_active: Option<Instant>,
    /// Its most frequent event and its costs, each second.
    rate: f64,
    cost: f64,
    /// For how long those were counted. It fades, so that new counts outweigh old ones.
    seconds: [f64; 2],
}

impl CountedDevice {
    pub fn new(address: PciAddress, found: Option<Instant>) -> Self {
        Self { address, found, last_active: found, rate: 0.0, cost: 0.0, seconds: [0.0; 2] }
    }

    /// Whether its cost must be counted for most of the time, to prove a finding.
    pub fn needs_proof(&self) -> bool {
        self.cost > LIKELY_SHARE * self.rate && self.cost < PLAIN_COST
    }

    fn outranks(&self, other: &Self) -> bool {
        match self.cost + other.cost {
            0.0 => self.rate > HYSTERESIS * other.rate,
            _ => self.cost > HYSTERESIS * other.cost,
        }
    }
}

/// Traffic that is worth a search.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lead {
    event: usize,
    is_cost: bool,
    /// The rate that a device must exceed to be followed.
    floor: f64,
    /// Whether the traffic is sure to be there, and so worth a wait.
    is_exact: bool,
}

#[derive(Debug)]
pub(super) struct Tracker {
    /// The costliest first.
    devices: Vec<CountedDevice>,
    /// How many to follow besides the named ones. Twice as many may be counted until an interval ends.
    most: usize,
    /// The IOMMU's devices, in order.
    listed: Vec<PciAddress>,
    listed_at: Instant,
    filter: Filter,
    search: Option<(Search, Lead)>,
    /// For how long the search's round has run.
    searched: Duration,
    checked: Instant,
    check_period: Duration,
    next_search: Instant,
    backoff: Duration,
    /// The IOMMU's translations each second, at the last check.
    translations: f64,
    /// The rate of the traffic that the last search was for. Clearly more ends the wait.
    unexplained: f64,
    /// When a check last saw a count, or else when counting began.
    last_active: Instant,
}

impl Tracker {
    pub fn new(
        named: Vec<CountedDevice>,
        most: usize,
        mut listed: Vec<PciAddress>,
        now: Instant,
    ) -> Self {
        listed.sort_unstable();
        Self {
            devices: named,
            most,
            listed,
            listed_at: now,
            filter: Filter::default(),
            search: None,
            searched: Duration::ZERO,
            checked: now,
            check_period: FIRST_CHECK,
            next_search: now,
            backoff: Duration::ZERO,
            translations: 0.0,
            unexplained: 0.0,
            last_active: now,
        }
    }

    pub fn start(&mut self, now: Instant) {
        (self.listed_at, self.last_active, self.checked) = (now, now, now);
    }

    pub fn devices(&self) -> &[CountedDevice] {
        &self.devices
    }

    /// The most devices that it may add to those that it has.
    pub fn most_at_once(&self) -> usize {
        2 * self.most
    }

    pub fn filter_trust(&self) -> FilterTrust {
        self.filter.trust()
    }

    pub fn is_quiet(&self) -> bool {
        self.checked - self.last_active >= QUIET
    }

    /// The device with the most cost, weighed by how much of its traffic pays it. A large device
    /// that seldom misses is less likely to have a finding than a small one that always does.
    pub fn prime_suspect(&self) -> Option<&CountedDevice> {
        let weight = |it: &CountedDevice| it.cost * (it.cost / it.rate.max(1.0)).min(1.0).powi(2);
        let devices = self.devices.iter();
        devices.max_by(|a, b| weight(a).total_cmp(&weight(b)).then(a.rate.total_cmp(&b.rate)))
    }

    pub fn is_search_waiting(&self) -> bool {
        self.searched > STEADY_SEARCH
    }

    pub fn listed(&self) -> &[PciAddress] {
        &self.listed
    }

    /// The listed devices that are not counted.
    pub fn unfollowed(&self) -> impl Iterator<Item = PciAddress> {
        self.listed.iter().copied().filter(|it| self.devices.iter().all(|own| own.address != *it))
    }

    pub fn is_small(&self) -> bool {
        self.listed.len() <= MOST_LISTED
    }

    pub fn is_list_old(&self, now: Instant, for_search: bool) -> bool {
        let age = now - self.listed_at;
        if for_search { age >= LIST_LIFETIME } else { self.is_small() && age >= LIST_PERIOD }
    }

    /// Takes a new list, and tells whether it differs.
    pub fn relist(&mut self, listed: Vec<PciAddress>, now: Instant) -> bool {
        self.listed_at = now;
        std::mem::replace(&mut self.listed, listed) != self.listed
    }

    /// Follows every listed device, if `fit` agrees.
    pub fn follow_all(&mut self, now: Instant, fit: impl Fn(&[CountedDevice]) -> bool) {
        let (before, others) = (self.devices.len(), Vec::from_iter(self.unfollowed()));
        self.devices.extend(others.into_iter().map(|it| CountedDevice::new(it, Some(now))));
        if !fit(&self.devices) {
            self.devices.truncate(before);
        }
    }

    pub fn next_check(&self) -> Option<Instant> {
        self.search.is_none().then(|| self.checked + self.check_period)
    }

    /// Whether a read that happens anyway should serve as the next check.
    pub fn is_check_near(&self, now: Instant) -> bool {
        now - self.checked >= self.check_period / 2
    }

    pub fn skip_check(&mut self, now: Instant) {
        (self.checked, self.check_period) = (now, CHECK_PERIOD);
    }

    /// Takes in the rates since the last check.
    pub fn weigh(&mut self, rates: Rates<'_>, demand: &Demand, now: Instant) {
        let costs = &demand.costs;
        let rate = |device, event| rates(device, event).map(Rate::per_second);
        let highest =
            |device| (0..demand.events.len()).filter_map(|it| rate(device, it)).reduce(f64::max);
        for device in &mut self.devices {
            let own = Some(device.address);
            let cost = costs.iter().filter_map(|event| rate(own, *event)).reduce(|a, b| a + b);
            let counted = |event| rates(own, event).map(|it| it.seconds);
            let cost = cost.zip(costs.iter().find_map(|event| counted(*event)));
            let highest = highest(own);
            let all = highest.zip((0..demand.events.len()).filter_map(counted).reduce(f64::max));
            // A pause between two bursts, or a look of a few milliseconds, must not cost a device its place.
            let means = [(&mut device.rate, all), (&mut device.cost, cost)];
            for ((mean, new), old) in means.into_iter().zip(&mut device.seconds) {
                *old *= 0.5f64.powf((now - self.checked).div_duration_f64(HALF_LIFE));
                if let Some((new, seconds)) = new {
                    *old += seconds;
                    *mean += (new - *mean) * seconds / *old;
                }
            }
            if highest > Some(0.0) {
                device.last_active = Some(now);
                self.last_active = now;
            }
        }
        if highest(None) > Some(0.0) {
            self.last_active = now;
        }
        self.checked = now;
    }

    /// Weighs the devices, and tells what to search for, if anything.
    pub fn check(&mut self, rates: Rates<'_>, demand: &Demand, now: Instant) -> Option<Lead> {
        self.weigh(rates, demand, now);
        let total = demand.total.and_then(|it| rates(None, it));
        self.translations = total.map_or(0.0, Rate::per_second);
        self.check_period = (3 * self.check_period).min(CHECK_PERIOD);
        if self.last_active < now {
            return None;
        }

        let (lead, rate) = self.lead(rates, demand)?;
        if now < self.next_search && rate <= HYSTERESIS * self.unexplained {
            return None;
        }
        self.unexplained = rate.max(self.unexplained / 2.0);
        Some(lead)
    }

    /// An event of which the IOMMU has clearly more than its followed devices, and how many more
    /// each second. While there is room, any device is wanted. After that, only a costlier one.
    fn lead(&self, rates: Rates<'_>, demand: &Demand) -> Option<(Lead, f64)> {
        let costs = &demand.costs;
        let found = || self.devices.iter().filter(|device| device.found.is_some());
        let least = |of: fn(&CountedDevice) -> f64| found().map(of).fold(f64::INFINITY, f64::min);
        let is_full = found().count() >= self.most;
        let lead = |event: usize| {
            let is_cost = costs.contains(&event);
            let floor = HYSTERESIS
                * match (is_full, is_cost) {
                    (false, _) => 0.0,
                    (true, true) => least(|it| it.cost),
                    (true, false) if least(|it| it.cost) == 0.0 => least(|it| it.rate),
                    (true, false) => return None,
                };
            let (left, doubt) = self.remainder(rates, event)?;
            let is_exact = rates(None, event)?.is_exact;
            (left > if is_full && floor > 0.0 { floor } else { doubt })
                .then_some((Lead { event, is_cost, floor, is_exact }, left))
        };
        // Lookups and walks that no translation accounts for are a burst that one slice caught.
        let is_explained =
            demand.total.is_some_and(|total| self.adds_up(rates, total) == Some(true));
        let is_candidate = |event: &usize| {
            !(demand.unattributable.contains(event)
                || is_explained && demand.parts_of_translation.contains(event))
        };
        let first = costs.iter().copied().filter(|_| is_full);
        let events = first.chain(demand.total).chain(0..demand.events.len());
        events.filter(is_candidate).find_map(lead)
    }

    /// The IOMMU's rate without its followed devices', and by how much that may be off.
    fn remainder(&self, rates: Rates<'_>, event: usize) -> Option<(f64, f64)> {
        let whole = rates(None, event)?;
        // The groups are read one after another, so their windows differ a little.
        let skew = 0.005 + 0.002 / whole.seconds;
        let (mut sum, mut squares) = (0.0, 0.0);
        for device in &self.devices {
            let own = rates(Some(device.address), event)?;
            sum += own.per_second();
            squares += if own.is_exact { 0.0 } else { own.per_second().powi(2) };
        }
        let inexact = if whole.is_exact { squares.sqrt() } else { sum };
        Some((whole.per_second() - sum, skew * sum + ESTIMATE_ERROR * inexact))
    }

    /// Whether the followed devices have all of the IOMMU's events, by counts or by rates.
    fn adds_up(&self, rates: Rates<'_>, event: usize) -> Option<bool> {
        let whole = rates(None, event).filter(|whole| whole.count > 0.0)?;
        let (mut by_rates, mut by_counts) = (whole.per_second(), whole.count);
        for device in &self.devices {
            let own = rates(Some(device.address), event)?;
            (by_rates, by_counts) = (by_rates - own.per_second(), by_counts - own.count);
        }
        Some(by_rates <= 0.0 || by_counts < 1.0)
    }

    /// Whether so much traffic has begun since the search did that it should be looked for instead.
    /// A search for a rare event can wait for many seconds.
    pub fn is_search_outdated(&self, rates: Rates<'_>, demand: &Demand) -> bool {
        let now = demand.total.and_then(|it| rates(None, it)).map(Rate::per_second);
        now > Some(2.0 * self.translations + DEFAULT_MIN_RATE / 10.0)
    }

    pub fn begin_search(&mut self, lead: Lead) {
        let followed = Vec::from_iter(self.devices.iter().map(|it| it.address.device_id()));
        let listed = self.listed.iter().map(|address| address.device_id());
        let wanted = self.most.min(self.most_at_once().saturating_sub(self.devices.len()));
        self.search =
            Some((Search::new(listed, &followed, wanted, lead.floor, lead.is_exact), lead));
    }

    /// Takes the counts of a round so far, and follows the devices that it has found.
    pub fn see_round(&mut self, counts: &[u64], ran: Duration, now: Instant) -> Progress {
        let Some((search, lead)) = &mut self.search else { return Progress::RoundEnded };
        self.searched = ran;
        let progress = search.see(counts, ran, &mut self.filter);
        for (id, rate) in search.take_found() {
            let cost = if lead.is_cost { rate } else { 0.0 };
            let found = self.listed.iter().find(|address| address.device_id() == id);
            let new = |it: &_| CountedDevice { rate, cost, ..CountedDevice::new(*it, Some(now)) };
            self.devices.extend(found.map(new));
        }
        progress
    }

    /// The event of the search's next round, and at most `width` filters to count it behind.
    pub fn next_round(&mut self, width: usize) -> Option<(usize, Vec<Option<DeviceIds>>)> {
        let (search, lead) = self.search.as_mut()?;
        Some((lead.event, search.next_round(width, &mut self.filter))).filter(|it| !it.1.is_empty())
    }

    pub fn end_search(&mut self, now: Instant) {
        let Some((search, _)) = self.search.take() else { return };
        let doubled = (2 * self.backoff).clamp(Duration::from_secs(1), LONGEST_BACKOFF);
        self.backoff = if search.was_useful() { Duration::ZERO } else { doubled };
        self.next_search = now + self.backoff;
        if search.has_begun() {
            (self.checked, self.check_period) = (now, FIRST_CHECK);
        }
    }

    /// Lets go of devices that have gone, fallen silent or been displaced, and puts the costliest
    /// first. Tells whether anything has changed. With `is_free`, a silent device costs nothing.
    pub fn review(&mut self, now: Instant, is_free: bool) -> bool {
        let (before, is_trusted) =
            (self.devices.len(), self.filter_trust() != FilterTrust::Untrusted);
        self.devices.retain(|device| {
            device.found.is_none()
                || is_trusted
                    && self.listed.binary_search(&device.address).is_ok()
                    && (is_free || device.last_active.is_some_and(|active| now - active < SILENCE))
        });
        let mut has_moved = false;
        for next in 1..self.devices.len() {
            let above = self.devices[..next].iter().position(|it| self.devices[next].outranks(it));
            if let Some(place) = above {
                self.devices[place..=next].rotate_right(1);
                has_moved = true;
            }
        }
        let mut found = 0;
        self.devices.retain(|device| {
            found += usize::from(device.found.is_some());
            device.found.is_none() || found <= self.most
        });
        has_moved || self.devices.len() < before
    }
}
