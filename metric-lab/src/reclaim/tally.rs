//! Adds up the stalls, for the host and for each process.

use std::collections::BTreeMap;

use super::event::{Event, Reclaimer};
use super::latency::Latencies;
use super::pairing::{Occurrence, Pairing, Process, Stall, Work};

/// How many times each allocation order occurred.
pub type ByOrder = BTreeMap<u64, u64>;

/// The stalls of one kind.
#[derive(Default)]
pub struct Stalls {
    pub count: u64,
    pub latencies: Latencies,
    pub work: Work,
    pub by_order: ByOrder,
}

#[derive(Default)]
pub struct Totals {
    /// In the order of [`Reclaimer::ALL`].
    pub kinds: [Stalls; 3],
    /// Work in stalls of unknown kind.
    pub unattributed: Work,
    pub wake_requests: ByOrder,
    pub rewakes: ByOrder,
}

impl Totals {
    fn add(&mut self, stall: &Stall) {
        let Some(kind) = stall.kind else { return self.unattributed += stall.work };
        let stalls = &mut self.kinds[kind as usize];
        stalls.count += 1;
        stalls.work += stall.work;
        stall.nanoseconds.into_iter().for_each(|latency| stalls.latencies.add(latency));
        stall.order.into_iter().for_each(|order| count(&mut stalls.by_order, order));
        stall.rewakes.iter().for_each(|&order| count(&mut self.rewakes, order));
    }

    pub fn of(&self, kind: Reclaimer) -> &Stalls {
        &self.kinds[kind as usize]
    }
}

fn count(by_order: &mut ByOrder, order: u64) {
    *by_order.entry(order).or_default() += 1;
}

/// The sums of a run, and the details that were asked for.
#[derive(Default)]
pub struct Sums {
    pub host: Totals,
    pub processes: Option<BTreeMap<Process, Totals>>,
    pub stalls: Option<Vec<Stall>>,
    /// Whether any tracepoint reported scanning.
    pub saw_scanning: bool,
}

impl Sums {
    fn update(&mut self, process: &Process, change: impl Fn(&mut Totals)) {
        change(&mut self.host);
        if let Some(processes) = &mut self.processes {
            change(processes.entry(process.clone()).or_default());
        }
    }

    fn add(&mut self, stall: Stall) {
        self.update(&stall.process, |totals| totals.add(&stall));
        if let Some(stalls) = &mut self.stalls {
            stalls.push(stall);
        }
    }
}

/// Turns events, in time order, into sums.
pub struct Tally {
    pairing: Pairing,
    sums: Sums,
}

impl Tally {
    pub fn new(each_process: bool, each_stall: bool) -> Self {
        let (processes, stalls) = (each_process.then(BTreeMap::new), each_stall.then(Vec::new));
        Self { pairing: Pairing::default(), sums: Sums { processes, stalls, ..Sums::default() } }
    }

    pub fn add(&mut self, at: &Occurrence) {
        self.sums.saw_scanning |= matches!(at.event, Event::Scanned(..));
        if let Event::WakeRequest { order } = at.event {
            self.sums.update(&at.process, |totals| count(&mut totals.wake_requests, order));
        }
        self.pairing.add(at, &mut |stall| self.sums.add(stall));
    }

    pub fn records_were_lost(&mut self) {
        self.pairing.mark_records_lost();
    }

    pub fn finish(mut self) -> Sums {
        self.pairing.finish().for_each(|stall| self.sums.add(stall));
        self.sums.stalls.iter_mut().for_each(|stalls| stalls.sort_by_key(|stall| stall.start));
        self.sums
    }
}
