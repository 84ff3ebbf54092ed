//! Judges the change from one side to the other.

use serde::Serialize;

use super::activity::Load;
use super::direction::Direction;
use super::side::{Between, Side};

/// Values that differ by less than this share differ by rounding alone.
const ROUNDING: f64 = 1e-12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Verdict {
    /// A side has no value.
    Missing,
    /// A side is idle, so there is nothing to compare.
    Idle,
    /// A side is far less busy than the other.
    NearlyIdle,
    /// The side that looks better had much less traffic.
    LessBusy,
    Same,
    /// Nothing tells how much the values vary anyway.
    NoSpread,
    WithinSpread,
    Better,
    Worse,
    /// Beyond the spread, and the definitions do not say which way is better.
    Lower,
    Higher,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Change {
    pub sides: [Side; 2],
    /// B less A, where both have a value and neither is idle.
    pub change: Option<f64>,
    /// Two standard deviations of the difference between one value of A and one of B.
    pub spread: Option<(f64, Between)>,
    pub load: Load,
    direction: Option<Direction>,
}

impl Change {
    pub fn new(sides: [Side; 2], direction: Option<Direction>, load: Load) -> Self {
        let [a, b] = sides;
        let values = a.value.ok().zip(b.value.ok()).filter(|_| !a.idle && !b.idle);
        let beyond_rounding = |difference: f64| {
            let size = values.map(|(a, b)| a.abs().max(b.abs()))?;
            Some(if difference.abs() <= ROUNDING * size { 0.0 } else { difference })
                .filter(|difference| difference.is_finite())
        };
        let change = values.and_then(|(a, b)| beyond_rounding(b - a));
        let spread = a
            .deviation
            .zip(b.deviation)
            .and_then(|(a, b)| beyond_rounding(2.0 * (a * a + b * b).sqrt()));
        let between = if a.between == b.between { a.between } else { Between::Mixed };
        Self { sides, change, spread: spread.map(|spread| (spread, between)), load, direction }
    }

    /// The change as a share of A. There is none from 0.
    pub fn relative(&self) -> Option<f64> {
        Some(self.change? / self.sides[0].value.ok()?.abs()).filter(|share| share.is_finite())
    }

    pub fn exceeds_spread(&self) -> Option<bool> {
        Some(self.change?.abs() > self.spread?.0)
    }

    pub fn verdict(&self) -> Verdict {
        let [a, b] = self.sides;
        let change = match self.change {
            Some(change) => change,
            None if a.value.is_ok() && b.value.is_ok() && (a.idle || b.idle) => {
                return Verdict::Idle;
            }
            None => return Verdict::Missing,
        };
        match (self.exceeds_spread(), self.direction) {
            _ if self.load.nearly_idle.contains(&true) => Verdict::NearlyIdle,
            _ if change == 0.0 => Verdict::Same,
            (None, _) => Verdict::NoSpread,
            (Some(false), _) => Verdict::WithinSpread,
            (Some(true), None) if change < 0.0 => Verdict::Lower,
            (Some(true), None) => Verdict::Higher,
            (Some(true), Some(better)) => match (better == Direction::Down) == (change < 0.0) {
                true if self.load.less_busy[1] => Verdict::LessBusy,
                true => Verdict::Better,
                false if self.load.less_busy[0] => Verdict::LessBusy,
                false => Verdict::Worse,
            },
        }
    }
}
