//! The variation between the threads of a run.

use serde::Serialize;

/// The mean of one value from each thread.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Mean {
    pub mean: f64,
    /// The standard error in percent of the mean, as `perf bench` gives it. One thread has none.
    pub spread_percent: Option<f64>,
}

impl Mean {
    pub fn of(values: impl Iterator<Item = f64> + Clone) -> Self {
        let count = values.clone().count() as f64;
        let mean = values.clone().sum::<f64>() / count;
        let variance = values.map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let spread = 100.0 * (variance / count).sqrt() / mean;
        Self { mean, spread_percent: spread.is_finite().then_some(spread) }
    }
}

/// A table's cell for a spread.
pub fn plus_minus(percent: Option<f64>) -> String {
    crate::output::cell(percent.map(|percent| format!("± {percent:.2} %")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spread_is_the_relative_standard_error() {
        // The deviation is 10 times the root of 2, so the error is 10.
        let two = Mean::of([190.0, 210.0].into_iter());
        assert_eq!(two, Mean { mean: 200.0, spread_percent: Some(5.0) });
        assert_eq!(Mean::of([7.0].into_iter()), Mean { mean: 7.0, spread_percent: None });
        assert_eq!(Mean::of([0.0, 0.0].into_iter()).spread_percent, None);
    }
}
