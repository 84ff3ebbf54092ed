//! Drains the ring buffers promptly, even while their records are being processed.

use std::collections::{BTreeMap, VecDeque};

use model::{Error, Result};
use sys::ring::Ring;

use super::Losses;
use super::merge::Merge;
use super::record::{self, Body, Payload, Record};

/// The buffers are emptied again after this many records have been handled.
const RECORDS_PER_FETCH: u32 = 4096;
/// Locked memory is scarce, so a burst waits in ordinary memory: up to this many times the buffers'
/// size, and no more than this many bytes. Past that the buffers overflow, which is counted.
const BACKLOG: (usize, usize) = (4, 64 << 20);

/// Rounds of undecoded records, oldest first. A round is all that the buffers held at one time.
#[derive(Default)]
struct Backlog {
    rounds: VecDeque<Vec<u8>>,
    bytes: usize,
    handled: u32,
    nearly_full: bool,
}

impl Backlog {
    fn fetch(&mut self, rings: &mut BTreeMap<u32, Ring>) {
        let mut round = Vec::new();
        for ring in rings.values_mut() {
            let before = round.len();
            ring.drain(&mut round);
            self.nearly_full |= ring.capacity() - (round.len() - before) < 512;
        }
        self.bytes += round.len();
        self.rounds.push_back(round);
    }

    fn drain_if_due(&mut self, rings: &mut BTreeMap<u32, Ring>) {
        self.handled = (self.handled + 1) % RECORDS_PER_FETCH;
        let buffered = || rings.values().map(Ring::capacity).sum::<usize>();
        if self.handled == 0 && self.bytes < BACKLOG.1.min(BACKLOG.0 * buffered()) {
            self.fetch(rings);
        }
    }
}

#[derive(Default)]
pub struct RingReader {
    backlog: Backlog,
    merge: Merge,
    pub losses: Losses,
    /// What the records say was lost. A loss is reported only with the next record.
    pub overflowed: u64,
}

impl RingReader {
    pub fn is_idle(&self) -> bool {
        self.backlog.rounds.is_empty()
    }

    /// Whether a buffer has ever come within a record of overflowing.
    pub fn was_nearly_full(&self) -> bool {
        self.backlog.nearly_full
    }

    /// Empties the buffers into a new round.
    pub fn fetch(&mut self, rings: &mut BTreeMap<u32, Ring>) {
        self.backlog.fetch(rings);
    }

    /// Decodes the oldest round, and hands `take` the records whose order is final.
    pub fn decode_round(
        &mut self,
        rings: &mut BTreeMap<u32, Ring>,
        payload: Payload,
        take: &mut impl FnMut(Record),
    ) -> Result<()> {
        let Some(round) = self.backlog.rounds.pop_front() else { return Ok(()) };
        self.backlog.bytes -= round.len();
        for record in record::decode(&round, payload) {
            let record = record.map_err(|_| Error::new("the kernel wrote a malformed record"))?;
            match record.body {
                Body::Overflowed(count) => self.overflowed += count,
                Body::Dropped(count) => self.losses.samples += count,
                Body::Throttled => self.losses.throttles += 1,
                _ => {}
            }
            self.merge.push(record);
            self.backlog.drain_if_due(rings);
        }
        for record in self.merge.end_round() {
            take(record);
            self.backlog.drain_if_due(rings);
        }
        Ok(())
    }
}
