//! What kind of quantity a formula gives.

use std::fmt;

use crate::{BinaryOp, Input, perf_names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dimension {
    /// A constant, a fact about the host or a truth value: it suits whatever it meets.
    Plain,
    /// Event counts and time, each to a power.
    Powers { counts: i8, time: i8 },
    /// Unlike quantities were mixed, so nothing more can be said.
    Unknown,
}

impl Dimension {
    pub const RATIO: Self = Self::Powers { counts: 0, time: 0 };
    const COUNT: Self = Self::Powers { counts: 1, time: 0 };
    const TIME: Self = Self::Powers { counts: 0, time: 1 };
    const RATE: Self = Self::Powers { counts: 1, time: -1 };

    pub fn of(input: &Input) -> Self {
        match input {
            Input::IntervalSec => Self::TIME,
            Input::Event(name) if perf_names::is_clock(name) => Self::TIME,
            Input::Event(name) if perf_names::is_latency(name) => Self::Plain,
            Input::Event(_) => Self::COUNT,
            Input::Literal(name) if name == "system_tsc_freq" => Self::RATE,
            _ => Self::Plain,
        }
    }

    pub fn after(op: BinaryOp, left: Self, right: Self) -> Self {
        match op {
            BinaryOp::Add | BinaryOp::Sub | BinaryOp::Min | BinaryOp::Max => left.common(right),
            BinaryOp::Mul => left.times(right, 1),
            BinaryOp::Div | BinaryOp::DRatio => left.times(right, -1),
            BinaryOp::Rem => left,
            BinaryOp::Or | BinaryOp::Xor | BinaryOp::And | BinaryOp::Less | BinaryOp::Greater => {
                Self::Plain
            }
        }
    }

    /// The dimension of a sum of the two, or of a choice between them.
    pub fn common(self, other: Self) -> Self {
        match (self, other) {
            (Self::Plain, dimension) | (dimension, Self::Plain) => dimension,
            _ if self == other => self,
            _ => Self::Unknown,
        }
    }

    pub fn clashes_with(self, other: Self) -> bool {
        matches!((self, other), (Self::Powers { .. }, Self::Powers { .. })) && self != other
    }

    /// The power of time, if it is known.
    pub fn time(self) -> Option<i8> {
        self.powers().map(|(_, time)| time)
    }

    fn powers(self) -> Option<(i8, i8)> {
        match self {
            Self::Plain => Some((0, 0)),
            Self::Powers { counts, time } => Some((counts, time)),
            Self::Unknown => None,
        }
    }

    fn times(self, other: Self, power: i8) -> Self {
        let product = || {
            let (left, right) = (self.powers()?, other.powers()?);
            let add = |a: i8, b: i8| a.checked_add(b.checked_mul(power)?);
            Some(Self::Powers { counts: add(left.0, right.0)?, time: add(left.1, right.1)? })
        };
        if other == Self::Plain { self } else { product().unwrap_or(Self::Unknown) }
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Plain => f.write_str("a plain number"),
            Self::RATIO => f.write_str("a ratio"),
            Self::COUNT => f.write_str("a count"),
            Self::TIME => f.write_str("a time"),
            Self::RATE => f.write_str("a rate"),
            Self::Powers { counts: 0, time: -1 } => f.write_str("a ratio divided by time"),
            Self::Powers { counts: -1, time: 1 } => f.write_str("a time for each event"),
            Self::Powers { counts, time: 0 } => write!(f, "count^{counts}"),
            Self::Powers { counts, time } => write!(f, "count^{counts} * time^{time}"),
            Self::Unknown => f.write_str("a mixture"),
        }
    }
}
