//! How a value varies.

use crate::analyze::evaluate::Row;

/// The weighted mean and standard deviation of a stream of values, by West's method.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moments {
    count: u64,
    weights: f64,
    squared_weights: f64,
    mean: f64,
    squares: f64,
}

impl Moments {
    /// `weight` is above 0.
    pub fn add(&mut self, value: f64, weight: f64) {
        self.count += 1;
        self.weights += weight;
        self.squared_weights += weight * weight;
        let step = value - self.mean;
        self.mean += step * (weight / self.weights);
        self.squares += weight * step * (value - self.mean);
    }

    pub fn mean(&self) -> Option<f64> {
        Some(self.mean).filter(|mean| self.count > 0 && mean.is_finite())
    }

    /// The sample standard deviation, which takes two values.
    pub fn deviation(&self) -> Option<f64> {
        let freedom = self.weights - self.squared_weights / self.weights;
        let variance = (self.count > 1).then(|| self.squares / freedom);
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
    /// A ratio weighs as much as its counts, as it does in the whole: two misses in two lookups
    /// say little of the run.
    pub(super) fn add(&mut self, row: &Row, is_ratio: bool) {
        let Ok(value) = row.value else { return };
        self.valued += 1;
        if row.idle {
            self.idle += 1;
            return;
        }
        let here = Extreme { value, is_estimate: row.is_estimate() };
        self.least = self.least.filter(|least| least.value <= value).or(Some(here));
        self.greatest = self.greatest.filter(|greatest| greatest.value >= value).or(Some(here));
        let counts = row.counts.iter().filter_map(|count| count.value.ok());
        self.moments.add(value, if is_ratio { counts.sum::<f64>().max(1.0) } else { 1.0 });
    }
}
