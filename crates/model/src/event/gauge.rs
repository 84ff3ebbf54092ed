//! Levels, beside the counts of events.

/// A level at one instant, such as of how many devices a [fact](super::Fact) holds.
///
/// Formulas and recordings have its integral, in milliseconds, which adds up over time and over
/// devices as a count does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gauge(pub u64);

const MILLISECOND_NS: u64 = 1_000_000;

impl Gauge {
    /// The time that [`Self::count`] stands for. It is rounded as that is, so that a level of 1
    /// reads as exactly 1.
    pub fn window_ns(wall_ns: u64) -> u64 {
        wall_ns.div_ceil(MILLISECOND_NS).saturating_mul(MILLISECOND_NS)
    }

    /// Its count, if it stays for `wall_ns`.
    pub fn count(self, wall_ns: u64) -> u64 {
        self.0.saturating_mul(wall_ns.div_ceil(MILLISECOND_NS))
    }

    pub fn per_second(self) -> f64 {
        self.count(1000 * MILLISECOND_NS) as f64
    }
}

impl From<bool> for Gauge {
    fn from(holds: bool) -> Self {
        Self(holds.into())
    }
}
