//! Multiplexes in user space: gives the groups that share an instance's counters their time slices.

use std::time::{Duration, Instant};

use super::context::Shared;
use super::demand::Demand;
use super::follower::{Follower, Round};
use super::group::{OpenGroup, Schedule};
use super::groups::Groups;
use super::search::PATIENCE;
use model::host::PciAddress;

/// The mean length of a slice, once a run is under way. Where devices are followed, the counts
/// that matter most are exact and the run may last for months, so slices are longer, and longer
/// still while the IOMMU is quiet.
const LONGEST: Duration = Duration::from_millis(23);
const LONGEST_FOLLOWING: Duration = Duration::from_millis(100);
const LONGEST_QUIET: Duration = Duration::from_millis(500);

/// The first slices are shorter by this factor, so that a short run sees every group too.
const FIRST_FRACTION: u32 = 23;

/// The least weight of the prime suspect's groups, where another device's have 1.
const SUSPECT_WEIGHT: u32 = 3;

#[derive(Debug, Default)]
pub(super) struct Multiplexer {
    slice: Option<Slice>,
    /// Working memory for choosing the groups of a slice.
    order: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Slice {
    /// When these groups began to share the counters.
    planned: Instant,
    began: Instant,
    ends: Instant,
}

/// How the shared time is divided. Weights grow with the devices, so that a crowd takes no time
/// from the prime suspect, from the IOMMU as a whole, or from a search.
#[derive(Clone, Copy)]
struct Weights {
    suspect: Option<PciAddress>,
    devices: u32,
    is_search_waiting: bool,
    /// The event that would prove a finding, and whether the suspect is likely to have one.
    proof: Option<usize>,
    needs_proof: bool,
}

impl Weights {
    fn of(follower: Option<&Follower>, demand: &Demand) -> Self {
        let tracker = follower.map(|follower| &follower.tracker);
        let suspect = tracker.and_then(|tracker| tracker.prime_suspect());
        let proof = tracker.and(demand.proof());
        Self {
            suspect: suspect.map(|device| device.address),
            devices: tracker.map_or(0, |tracker| tracker.devices().len() as u32),
            is_search_waiting: tracker.is_some_and(|tracker| tracker.is_search_waiting()),
            proof,
            needs_proof: proof.is_some() && suspect.is_some_and(|device| device.needs_proof()),
        }
    }

    fn group(self, group: &OpenGroup) -> u32 {
        let has_proof = self.proof.is_some_and(|it| group.events.contains(&it));
        match group.device {
            None => (self.devices / 4).max(1),
            device if has_proof && self.needs_proof && device == self.suspect => 16 * self.devices,
            // A device that works in bursts is watched until one has shown what it costs.
            Some(_) if has_proof && !self.needs_proof && group.awaits_traffic(PATIENCE) => {
                32 * self.devices
            }
            device if device == self.suspect => (2 * self.devices).max(SUSPECT_WEIGHT),
            Some(_) => 1,
        }
    }

    fn search(self) -> u32 {
        // A wait for a burst must leave the suspect enough time to prove a finding.
        self.devices.max(1) * if self.is_search_waiting && self.needs_proof { 8 } else { 32 }
    }
}

impl Multiplexer {
    pub fn slice_end(&self) -> Option<Instant> {
        self.slice.map(|slice| slice.ends)
    }

    /// Books the time of the slice under way to whatever ran in it.
    pub fn end_slice(
        &self,
        groups: &mut Groups,
        follower: Option<&mut Follower>,
        shared: &Shared<'_>,
    ) {
        let Some(length) = self.slice.map(|slice| shared.kernel.now() - slice.began) else {
            return;
        };
        let weights = Weights::of(follower.as_deref(), shared.demand);
        for group in groups.sliced().filter(|group| group.is_running()) {
            group.served += length / weights.group(group);
        }
        if let Some(round) = follower.and_then(Follower::round).filter(|it| it.is_running()) {
            round.served += length / weights.search();
        }
    }

    /// Starts the groups, at first and after a change of plan.
    pub fn restart(
        &mut self,
        groups: &mut Groups,
        follower: Option<&mut Follower>,
        shared: &Shared<'_>,
    ) {
        // Only new groups get short slices, in which the skew between their counters weighs more.
        self.slice.take_if(|_| groups.has_changed);
        groups.sliced().for_each(OpenGroup::stop);
        let always = groups.list.iter_mut().filter(|group| group.schedule == Schedule::Always);
        always.for_each(OpenGroup::start);
        self.next_slice(groups, follower, shared);
    }

    /// Gives the shared counters to whatever has had the least time for its weight.
    pub fn next_slice(
        &mut self,
        groups: &mut Groups,
        follower: Option<&mut Follower>,
        shared: &Shared<'_>,
    ) {
        let now = shared.kernel.now();
        let planned = self.slice.take().map_or(now, |slice| slice.planned);
        let room = groups.shared_counters();
        let mut length = slice_length(groups, follower.as_deref(), now - planned, shared.period);
        // Late wake-ups can put a group seconds ahead of a search. It still needs a count in each
        // interval, but to go first in every one would keep step with any periodic traffic.
        let half_way = groups.window_start.zip(shared.period).map(|(start, it)| start + it / 2);
        let is_quiet = follower.as_ref().is_some_and(|follower| follower.tracker.is_quiet());
        let is_late = is_quiet || half_way.is_some_and(|half_way| half_way <= now);
        let turn = |group: &OpenGroup| (!is_late || group.has_had_time(), group.served);
        let is_next = |round: &Round, least| (true, round.served) <= least;
        match (follower.and_then(Follower::round), groups.sliced().map(|it| turn(it)).min()) {
            (None, None) => return,
            (Some(round), least) if least.is_none_or(|least| is_next(round, least)) => {
                groups.sliced().for_each(OpenGroup::stop);
                length = round.start(length);
            }
            (round, _) => {
                if round.is_some() {
                    // A search leaves them little time, and each must still run in every interval.
                    length = (length / 8).max(LONGEST / FIRST_FRACTION);
                }
                let list = &mut groups.list;
                self.order.clear();
                self.order.extend((0..list.len()).filter(|at| list[*at].is_sliced()));
                self.order.sort_unstable_by_key(|at| (turn(&list[*at]), *at));
                let mut taken = 0;
                self.order.retain(|at| {
                    let group = &mut list[*at];
                    // One runs even if nothing is free, so that the kernel shows when that changes.
                    let runs = taken == 0 || taken + group.events.len() <= room;
                    if runs {
                        taken += group.events.len()
                    } else {
                        group.stop()
                    }
                    runs
                });
                self.order.iter().for_each(|at| list[*at].start());
            }
        }
        let began = shared.kernel.now();
        self.slice = Some(Slice { planned, began, ends: began + length.mul_f64(shared.jitter) });
    }
}

/// Short enough for the groups to go round about twice in an interval. One of little weight still
/// has a slice in each, since it goes first from half-way.
fn slice_length(
    groups: &Groups,
    follower: Option<&Follower>,
    so_far: Duration,
    period: Option<Duration>,
) -> Duration {
    let room = groups.shared_counters();
    let share = |group: &OpenGroup| 1.0 / (room / group.events.len().max(1)).max(1) as f64;
    let slices: f64 = groups.list.iter().filter(|group| group.is_sliced()).map(share).sum();
    let slices = (slices.ceil() as u32).max(1);
    let (longest, in_a_period) = match follower {
        // With nothing to estimate, once round is enough.
        Some(follower) if follower.tracker.is_quiet() => (LONGEST_QUIET, 2 * (slices - 1).max(1)),
        Some(_) => (LONGEST_FOLLOWING, 2 * slices),
        None => (LONGEST, 2 * slices),
    };
    let by_period = period.unwrap_or(Duration::from_secs(1)) / in_a_period;
    let ramp = (so_far / (4 * slices)).max(longest / FIRST_FRACTION);
    by_period.min(ramp).clamp(LONGEST / FIRST_FRACTION, longest)
}

/// Factors between 0.5 and 1.5. Slices of one length would keep step with periodic traffic.
#[derive(Debug)]
pub(super) struct Jitter(u64);

impl Jitter {
    pub fn new() -> Self {
        Self(1)
    }

    pub fn next(&mut self) -> f64 {
        // Knuth's linear congruential generator.
        self.0 =
            self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        0.5 + f64::from((self.0 >> 32) as u32) / f64::from(u32::MAX)
    }
}
