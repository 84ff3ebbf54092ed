//! Writes one interval's readings over the last one's, since a host can have thousands.

use crate::event::Gauge;
use crate::sample::Reading;

/// Takes the readings in order. Those that it has not written over go when it is dropped.
pub struct Refill<'a> {
    readings: &'a mut Vec<Option<Reading>>,
    filled: usize,
}

impl<'a> Refill<'a> {
    pub fn new(readings: &'a mut Vec<Option<Reading>>) -> Self {
        Self { readings, filled: 0 }
    }

    /// `None` is a reading that was lost.
    pub fn copy(&mut self, reading: Option<&Reading>) {
        match reading {
            Some(it) => self.put(it.enabled_ns, it.running_ns, it.counts.iter().copied()),
            None => *self.next_slot() = None,
        }
    }

    /// A reading that ran for all of `wall_ns`, or a lost one.
    pub fn exact(&mut self, wall_ns: u64, counts: Option<impl IntoIterator<Item = u64>>) {
        match counts {
            Some(counts) => self.put(wall_ns, wall_ns, counts),
            None => self.copy(None),
        }
    }

    /// Levels that stood for all of `wall_ns`, or lost ones.
    pub fn gauges(&mut self, wall_ns: u64, levels: Option<&[Gauge]>) {
        let counts = levels.map(|levels| levels.iter().map(|level| level.count(wall_ns)));
        self.exact(Gauge::window_ns(wall_ns), counts);
    }

    pub fn put(&mut self, enabled_ns: u64, running_ns: u64, counts: impl IntoIterator<Item = u64>) {
        let slot = self.next_slot().get_or_insert_default();
        (slot.enabled_ns, slot.running_ns) = (enabled_ns, running_ns);
        slot.counts.clear();
        slot.counts.extend(counts);
    }

    fn next_slot(&mut self) -> &mut Option<Reading> {
        if self.filled == self.readings.len() {
            self.readings.push(None);
        }
        self.filled += 1;
        &mut self.readings[self.filled - 1]
    }
}

impl Drop for Refill<'_> {
    fn drop(&mut self) {
        self.readings.truncate(self.filled);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_of_the_last_interval_is_left() {
        let reading =
            |counts: &[u64]| Reading { enabled_ns: 9, running_ns: 4, counts: counts.into() };
        let mut readings = vec![Some(reading(&[1, 2, 3])), Some(reading(&[4])), None, None];
        let mut refill = Refill::new(&mut readings);
        refill.exact(7, Some([5]));
        refill.copy(None);
        refill.copy(Some(&reading(&[6])));
        drop(refill);
        let exact = Reading { enabled_ns: 7, running_ns: 7, counts: vec![5] };
        assert_eq!(readings, [Some(exact), None, Some(reading(&[6]))]);
    }
}
