//! A metric's unit, and what its words claim.

use crate::Text;
use crate::print::number;

/// The unit of a metric: perf's `ScaleUnit`.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    /// What the formula's value is multiplied by: 100 for `%`.
    pub scale: f64,
    /// The unit's name. May be empty.
    pub label: Text,
}

const SECOND: [&str; 5] = ["s", "sec", "secs", "second", "seconds"];
const OTHER_TIMES: [&str; 11] =
    ["ns", "us", "µs", "ms", "msec", "usec", "min", "minute", "h", "hour", "day"];

/// The time that a rate is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Per {
    Second,
    OtherTime,
}

impl Unit {
    /// Reads a unit of a `.metrics` file: as perf does, but a percentage has a scale of 100.
    pub(crate) fn parse(text: &str) -> Self {
        let text = text.trim();
        Self::scaled(text).unwrap_or_else(|| {
            let unit = Self { scale: 1.0, label: text.to_owned().into() };
            Self { scale: if unit.is_percent() { 100.0 } else { 1.0 }, ..unit }
        })
    }

    /// Reads a number and the label after it.
    pub(crate) fn scaled(text: &str) -> Option<Self> {
        let in_number = |byte: &u8| byte.is_ascii_digit() || b".eE+-".contains(byte);
        let longest = text.bytes().take(64).take_while(in_number).count();
        (1..=longest).rev().find_map(|end| {
            Some(Self { scale: text[..end].parse().ok()?, label: text[end..].to_owned().into() })
        })
    }

    /// The unit as perf's `ScaleUnit`, unless it has neither scale nor label.
    pub fn scale_unit(&self) -> Option<String> {
        (self.scale != 1.0 || !self.label.is_empty())
            .then(|| format!("{}{}", number(self.scale), self.label))
    }

    /// What it counts each second, if its label ends so: `misses` for `misses/s`.
    pub fn each_second(&self) -> Option<&str> {
        let before = SECOND.iter().filter_map(|second| self.label.trim().strip_suffix(second));
        let mut quantities =
            before.flat_map(|it| ["/", "_per_", " per "].map(|per| it.strip_suffix(per)));
        quantities.find_map(|quantity| quantity)
    }

    /// Its words in lower case, with `per` for a slash.
    fn words(&self) -> Vec<String> {
        let spaced = self.label.replace("Per", " per ").to_lowercase().replace('/', " per ");
        let words = spaced.split(|c: char| !c.is_alphanumeric());
        words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
    }

    pub(crate) fn is_percent(&self) -> bool {
        let label = self.label.to_lowercase();
        label.contains('%')
            || label.contains("percent") && !label.contains("percentile")
            || label == "pct"
    }

    pub(crate) fn per(&self) -> Option<Per> {
        let words = self.words();
        let divisors = words.windows(2).filter(|pair| pair[0] == "per").map(|pair| &*pair[1]);
        let times = divisors.filter_map(|word| match word {
            _ if SECOND.contains(&word) => Some(Per::Second),
            _ => OTHER_TIMES.contains(&word).then_some(Per::OtherTime),
        });
        let hertz = words.iter().filter_map(|word| match &**word {
            "hz" => Some(Per::Second),
            "khz" | "mhz" | "ghz" => Some(Per::OtherTime),
            _ => None,
        });
        times.chain(hertz).next()
    }

    /// Whether what would be read as a scale is likely a page size, as in `4KiB misses`.
    pub(crate) fn starts_with_size(text: &str) -> bool {
        let Some(unit) = Self::scaled(text.trim()) else { return false };
        let is_size = |word: &str| {
            word.strip_prefix(['k', 'm', 'g']).is_some_and(|rest| ["", "b", "ib"].contains(&rest))
        };
        unit.scale > 1.0
            && unit.scale.fract() == 0.0
            && matches!(&unit.words()[..], [size, next, ..] if is_size(size) && next != "per")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_read_from_whole_words() {
        for (label, per, scale) in [
            ("misses/secs", Some(Per::Second), 1.0),
            ("misses/s (avg)", Some(Per::Second), 1.0),
            ("per_sec", Some(Per::Second), 1.0),
            ("misses/min", Some(Per::OtherTime), 1.0),
            ("GHz", Some(Per::OtherTime), 1.0),
            ("FaultsPerSec", Some(Per::Second), 1.0),
            ("faults (99th pct)", None, 1.0),
            ("Percent", None, 100.0),
            ("mappers", None, 1.0),
            ("reads/miss", None, 1.0),
            ("miss %", None, 100.0),
            ("percent", None, 100.0),
        ] {
            let unit = Unit::parse(label);
            assert_eq!((unit.per(), unit.scale), (per, scale), "{label}");
        }
        let sizes = ["4KiB misses/s", "2M pages", "4KiB/s", "1e-6MB read", "1MB read"];
        let found = sizes.map(Unit::starts_with_size);
        assert_eq!(found, [true, true, false, false, false]);
    }
}
