//! Zen generations, and gating by them.

use std::fmt;
use std::ops::{Bound, RangeBounds};

/// A generation of AMD's Zen cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Zen(pub u8);

impl Zen {
    pub(crate) fn newest<'a>(map: impl Iterator<Item = &'a ModelRange>) -> Self {
        map.map(|range| range.zen).max().unwrap_or(Self(6))
    }
}

impl fmt::Display for Zen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Zen {}", self.0)
    }
}

/// The hosts on which an item is offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Models {
    /// Every host, AMD or not.
    Any,
    /// The Zen generations from `first` to `last`; a `last` of `u8::MAX` is an open end.
    Zen {
        /// The oldest generation.
        first: u8,
        /// The newest generation.
        last: u8,
    },
}

impl Models {
    pub(crate) fn from_range(range: impl RangeBounds<u8>) -> Self {
        let first = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 1,
        };
        let last = match range.end_bound() {
            Bound::Included(&last) => last,
            Bound::Excluded(&after) => after.saturating_sub(1),
            Bound::Unbounded => u8::MAX,
        };
        Self::Zen { first: first.max(1), last }
    }

    /// `None`, for a CPU that is no Zen, and then each of its generations.
    pub(crate) fn and_other_cpus(self) -> impl Iterator<Item = Option<Zen>> {
        let generations = (1..=u8::MAX).map(|zen| Some(Zen(zen)));
        [None].into_iter().chain(generations.filter(move |&zen| self.contains(zen)))
    }

    /// The hosts that are among both, if there are any.
    pub fn intersection(self, other: Self) -> Option<Self> {
        let both = match (self, other) {
            (Self::Any, models) | (models, Self::Any) => models,
            (Self::Zen { first, last }, Self::Zen { first: from, last: to }) => {
                Self::Zen { first: first.max(from), last: last.min(to) }
            }
        };
        Some(both).filter(|both| !matches!(both, Self::Zen { first, last } if first > last))
    }

    /// The narrowest range that holds both.
    #[must_use]
    pub fn hull(self, other: Self) -> Self {
        match (self, other) {
            (Self::Zen { first, last }, Self::Zen { first: from, last: to }) => {
                Self::Zen { first: first.min(from), last: last.max(to) }
            }
            _ => Self::Any,
        }
    }

    /// Whether a host of this generation is among them. `None` is a CPU that is no known Zen.
    pub fn contains(self, zen: Option<Zen>) -> bool {
        match self {
            Self::Any => true,
            Self::Zen { first, last } => zen.is_some_and(|zen| (first..=last).contains(&zen.0)),
        }
    }
}

impl From<Zen> for Models {
    fn from(Zen(zen): Zen) -> Self {
        Self::Zen { first: zen, last: zen }
    }
}

impl fmt::Display for Models {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Any => f.write_str("any CPU"),
            Self::Zen { first, last: u8::MAX } => write!(f, "Zen {first} and later"),
            Self::Zen { first, last } if first == last => write!(f, "Zen {first}"),
            Self::Zen { first, last } => write!(f, "Zen {first} to {last}"),
        }
    }
}

/// One line of the CPU model map: AMD models that are of one generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModelRange {
    /// The CPUID family.
    pub family: u32,
    /// The first CPUID model.
    pub first: u32,
    /// The last CPUID model.
    pub last: u32,
    /// Their generation.
    pub zen: Zen,
}
