//! Zen generations, and gating by them.

use std::fmt;

/// A generation of AMD's Zen cores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Zen(pub u8);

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
    /// Whether a host of this generation is among them. `None` is a CPU that is no known Zen.
    pub fn contains(self, zen: Option<Zen>) -> bool {
        match self {
            Self::Any => true,
            Self::Zen { first, last } => zen.is_some_and(|zen| (first..=last).contains(&zen.0)),
        }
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
