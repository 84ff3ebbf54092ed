//! A distribution of durations, in memory that does not grow with their number.

use std::collections::BTreeMap;

use serde::Serialize;

/// Durations that agree in so many leading bits share a bucket, so a percentile is within 0.1 %.
const PRECISION: u32 = 11;

/// Sparse, since each process has its own and most hold a few values.
#[derive(Clone, Debug, Default)]
pub struct Latencies {
    buckets: BTreeMap<u64, Bucket>,
    total: u64,
    range: Option<(u64, u64)>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Bucket {
    count: u64,
    longest: u64,
}

/// In nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub total: u64,
    pub min: u64,
    pub mean: f64,
    pub max: u64,
    pub p50: u64,
    pub p99: u64,
}

impl Latencies {
    pub fn add(&mut self, nanoseconds: u64) {
        let dropped = (u64::BITS - nanoseconds.leading_zeros()).saturating_sub(PRECISION);
        let bucket = self.buckets.entry(nanoseconds >> dropped << dropped).or_default();
        *bucket = Bucket { count: bucket.count + 1, longest: bucket.longest.max(nanoseconds) };
        self.total = self.total.saturating_add(nanoseconds);
        let (min, max) = self.range.unwrap_or((nanoseconds, nanoseconds));
        self.range = Some((min.min(nanoseconds), max.max(nanoseconds)));
    }

    pub fn count(&self) -> u64 {
        self.buckets.values().map(|bucket| bucket.count).sum()
    }

    pub fn summary(&self) -> Option<Summary> {
        let ((min, max), total, count) = (self.range?, self.total, self.count());
        let percentile = |percent: u64| {
            let (rank, mut seen) = ((count * percent).div_ceil(100), 0);
            let bucket = self.buckets.values().find(|bucket| {
                seen += bucket.count;
                seen >= rank
            })?;
            Some(bucket.longest)
        };
        let mean = total as f64 / count as f64;
        Some(Summary { total, min, mean, max, p50: percentile(50)?, p99: percentile(99)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(values: impl IntoIterator<Item = u64>) -> Option<Summary> {
        let mut latencies = Latencies::default();
        values.into_iter().for_each(|value| latencies.add(value));
        latencies.summary()
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let expected = Summary { total: 20100, min: 1, mean: 100.5, max: 200, p50: 100, p99: 198 };
        assert_eq!(summary((1..=200).rev()), Some(expected));
        assert_eq!(summary([]), None);
    }

    #[test]
    fn long_durations_stay_within_a_thousandth() {
        let many = summary((1..=1000).map(|step| step * 1_000_003)).unwrap();
        assert!((500_001_500..500_501_500).contains(&many.p50), "{many:?}");
        assert!((990_002_970..990_992_970).contains(&many.p99), "{many:?}");
        assert_eq!(summary([123_456_789]).unwrap().p99, 123_456_789);
    }
}
