//! How a value varies.

use crate::evaluate::Row;

/// The mean and the standard deviation of a stream of values, by Welford's method.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moments {
    count: u64,
    mean: f64,
    squares: f64,
}

impl Moments {
    pub fn add(&mut self, value: f64) {
        self.count += 1;
        let step = value - self.mean;
        self.mean += step / self.count as f64;
        self.squares += step * (value - self.mean);
    }

    pub fn mean(&self) -> Option<f64> {
        Some(self.mean).filter(|mean| self.count > 0 && mean.is_finite())
    }

    /// The sample standard deviation, which takes two values.
    pub fn deviation(&self) -> Option<f64> {
        let variance = (self.count > 1).then(|| self.squares / (self.count - 1) as f64);
        variance.map(f64::sqrt).filter(|deviation| deviation.is_finite())
    }
}

/// One metric in one scope, over the intervals of a run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Intervals {
    /// How many have a value, and how many of those are idle.
    pub valued: u64,
    pub idle: u64,
    /// These leave out idle intervals, whose 0 says nothing of the ratio.
    pub least: Option<Extreme>,
    pub greatest: Option<Extreme>,
    pub moments: Moments,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Extreme {
    pub value: f64,
    pub is_estimate: bool,
}

impl Intervals {
    pub(super) fn add(&mut self, row: &Row) {
        let Ok(value) = row.value else { return };
        self.valued += 1;
        if row.idle {
            self.idle += 1;
            return;
        }
        let here = Extreme { value, is_estimate: row.is_estimate() };
        self.least = self.least.filter(|least| least.value <= value).or(Some(here));
        self.greatest = self.greatest.filter(|greatest| greatest.value >= value).or(Some(here));
        self.moments.add(value);
    }
}
