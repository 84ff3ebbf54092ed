//! Dimensions: the powers of counts, time, bytes and energy that a value is a product of.
//!
//! The checks of units and [`Formula::growth`] differ in what they take a constant and an event
//! for. They share the rules by which operators combine dimensions.

use std::fmt;

use crate::{BinaryOp, Formula, Input, Node};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dimension {
    /// It suits whatever it meets.
    Plain,
    Powers(Powers),
    /// Unlike quantities were mixed, so nothing more can be said.
    #[default]
    Unknown,
}

/// Of counts, time, bytes and energy.
pub(crate) type Powers = [i32; 4];

impl Dimension {
    pub const RATIO: Self = Self::Powers([0, 0, 0, 0]);
    pub const COUNT: Self = Self::Powers([1, 0, 0, 0]);
    pub const TIME: Self = Self::Powers([0, 1, 0, 0]);
    pub const RATE: Self = Self::Powers([1, -1, 0, 0]);
    pub const BYTES: Self = Self::Powers([0, 0, 1, 0]);
    pub const BANDWIDTH: Self = Self::Powers([0, -1, 1, 0]);
    pub const ENERGY: Self = Self::Powers([0, 0, 0, 1]);
    pub const POWER: Self = Self::Powers([0, -1, 0, 1]);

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
        matches!((self, other), (Self::Powers(_), Self::Powers(_))) && self != other
    }

    /// The power of time, if it is known.
    pub fn time(self) -> Option<i32> {
        self.powers().map(|[_, time, ..]| time)
    }

    /// The powers of time, bytes and energy, which are what a unit's words tell for certain.
    pub fn physical(self) -> Option<[i32; 3]> {
        self.powers().map(|[_, physical @ ..]| physical)
    }

    fn powers(self) -> Option<Powers> {
        match self {
            Self::Plain => Some([0; 4]),
            Self::Powers(powers) => Some(powers),
            Self::Unknown => None,
        }
    }

    fn times(self, other: Self, sign: i32) -> Self {
        let product = || {
            let mut powers = self.powers()?;
            for (power, other) in powers.iter_mut().zip(other.powers()?) {
                *power = power.checked_add(other.checked_mul(sign)?)?;
            }
            Some(Self::Powers(powers))
        };
        if other == Self::Plain { self } else { product().unwrap_or(Self::Unknown) }
    }
}

impl fmt::Display for Dimension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Plain => "a plain number",
            Self::RATIO => "a ratio",
            Self::COUNT => "a count",
            Self::TIME => "a time",
            Self::RATE => "a rate",
            Self::BYTES => "a number of bytes",
            Self::BANDWIDTH => "a bandwidth",
            Self::ENERGY => "an energy",
            Self::POWER => "a power",
            Self::Powers([0, -1, 0, 0]) => "a ratio divided by time",
            Self::Powers([-1, 1, 0, 0]) => "a time per event",
            Self::Unknown => "a mixture",
            Self::Powers(powers) => {
                let all = ["count", "time", "bytes", "energy"].into_iter().zip(powers);
                let factors =
                    all.filter(|it| it.1 != 0).map(|(base, power)| format!("{base}^{power}"));
                return f.write_str(&Vec::from_iter(factors).join(" * "));
            }
        })
    }
}

/// The powers of the counts and of the interval's length to which a value is proportional.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Growth {
    /// Twice the counts make the value 2 to this power times as large.
    pub counts: i32,
    /// The same for twice the length, with the counts unchanged.
    pub time: i32,
}

impl Growth {
    /// A ratio of counts, or a constant.
    pub const RATIO: Self = Self { counts: 0, time: 0 };
    /// A count.
    pub const TOTAL: Self = Self { counts: 1, time: 0 };
    /// A count divided by time.
    pub const RATE: Self = Self { counts: 1, time: -1 };

    /// Whether steady traffic gives the same value over any length of time.
    pub fn is_free_of_span(self) -> bool {
        self.time.checked_neg() == Some(self.counts)
    }

    fn of(dimension: Dimension) -> Option<Self> {
        dimension.powers().map(|[counts, time, ..]| Self { counts, time })
    }
}

impl Formula {
    /// How its value scales. `None` where it follows no one law, as `count + 1` does not.
    ///
    /// ```
    /// use metrics_dsl::{Formula, Growth};
    ///
    /// assert_eq!(Formula::parse("(a + b) / duration_time")?.growth(), Some(Growth::RATE));
    /// assert_eq!(Formula::parse("min(a / b, 1)")?.growth(), Some(Growth::RATIO));
    /// assert_eq!(Formula::parse("max(a, 1)")?.growth(), None);
    /// # Ok::<(), metrics_dsl::Diagnostic>(())
    /// ```
    pub fn growth(&self) -> Option<Growth> {
        use BinaryOp::*;
        use Dimension::{Plain, Unknown};
        const RATE: Dimension = Dimension::RATE;
        const RATIO: Dimension = Dimension::RATIO;

        // A test of a rate against a constant says the same over any span, so it is let through.
        let steady = |it| {
            if Growth::of(it).is_some_and(Growth::is_free_of_span) && it != Plain {
                RATIO
            } else {
                it
            }
        };
        let truth = |it| if it == Unknown { Unknown } else { RATIO };
        // Here every event is a count, and the only constant that suits any dimension is 0.
        let mut steps = self.fold(|node, at: &dyn Fn(u32) -> Dimension| match node {
            Node::Number(0.0) => Plain,
            Node::Number(_) => RATIO,
            Node::Input(input) => match self.inputs().get(input as usize) {
                Some(Input::Event(_)) => Dimension::COUNT,
                Some(Input::IntervalSec) => Dimension::TIME,
                _ => RATIO,
            },
            Node::Neg(operand) => at(operand),
            Node::If { condition, .. } if at(condition) == Unknown => Unknown,
            Node::If { then, otherwise, .. } => at(then).common(at(otherwise)),
            Node::Binary(op, a, b) => match (op, at(a), at(b)) {
                (Rem, ..) | (_, Unknown, _) | (_, _, Unknown) => Unknown,
                (Mul | Div | DRatio, Plain, _) | (Mul | Div | DRatio, _, Plain) => Plain,
                (Min | Max, RATE, RATIO) | (Min | Max, RATIO, RATE) => RATE,
                (Less | Greater, a, b) => truth(steady(a).common(steady(b))),
                (And | Or | Xor, ..) => RATIO,
                (_, a, b) => Dimension::after(op, a, b),
            },
        });
        Growth::of(steps.pop()?)
    }
}
