//! Puts the records of all CPUs in time order, while holding only the newest.

use super::record::Record;

/// Records that wait for any older ones that other buffers may still hold.
///
/// A round reads every buffer once. Whatever led up to a record was written before it, so it has
/// been read by the end of the round after the one that read the record.
#[derive(Default)]
pub struct Merge {
    waiting: Vec<Record>,
    /// The newest time of the round before.
    settled: u64,
}

impl Merge {
    pub fn push(&mut self, record: Record) {
        self.waiting.push(record);
    }

    /// Ends a round, and gives the records whose order is final.
    pub fn end_round(&mut self) -> impl Iterator<Item = Record> {
        // Stable, and quick on a few sorted runs.
        self.waiting.sort_by_key(|record| record.time);
        let ready = self.waiting.partition_point(|record| record.time <= self.settled);
        self.settled = self.waiting.last().map_or(self.settled, |newest| newest.time);
        self.waiting.drain(..ready)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::record::Body;

    #[test]
    fn a_record_read_a_round_late_still_comes_in_order() {
        let mut merge = Merge::default();
        let rounds = [&[10, 40, 20][..], &[30, 60, 50], &[], &[70], &[]].map(|times| {
            for &time in times {
                merge.push(Record { time, pid: 1, tid: 1, body: Body::Other });
            }
            merge.end_round().map(|record| record.time).collect::<Vec<_>>()
        });
        assert_eq!(rounds, [&[][..], &[10, 20, 30, 40], &[50, 60], &[], &[70]]);
    }
}
