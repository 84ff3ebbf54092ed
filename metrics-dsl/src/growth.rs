//! How a formula's value scales with its counts and with time.

use crate::{BinaryOp, Formula, Input, Node};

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
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Step {
    /// A 0, which fits any growth.
    Zero,
    Grows(Growth),
    #[default]
    Irregular,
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
        use Step::{Grows, Irregular, Zero};

        let alike = |a, b| match (a, b) {
            (Zero, step) | (step, Zero) => step,
            _ if a == b => a,
            _ => Irregular,
        };
        let product = |a, b, sign: i32| match (a, b) {
            (Irregular, _) | (_, Irregular) => Irregular,
            (Zero, _) | (_, Zero) => Zero,
            (Grows(a), Grows(b)) => {
                let add = |a: i32, b: i32| a.checked_add(b.checked_mul(sign)?);
                let powers = add(a.counts, b.counts).zip(add(a.time, b.time));
                powers.map_or(Irregular, |(counts, time)| Grows(Growth { counts, time }))
            }
        };
        // A test of a rate against a constant says the same over any span, so it is let through.
        let steady = |step| match step {
            Grows(growth) if growth.is_free_of_span() => Grows(Growth::RATIO),
            _ => step,
        };
        let truth = |step| if step == Irregular { Irregular } else { Grows(Growth::RATIO) };
        let mut steps = self.fold(|node, at: &dyn Fn(u32) -> Step| match node {
            Node::Number(0.0) => Zero,
            Node::Number(_) => Grows(Growth::RATIO),
            Node::Input(input) => Grows(match self.inputs().get(input as usize) {
                Some(Input::Event(_)) => Growth::TOTAL,
                Some(Input::IntervalSec) => Growth { counts: 0, time: 1 },
                _ => Growth::RATIO,
            }),
            Node::Neg(operand) => at(operand),
            Node::If { condition, .. } if at(condition) == Irregular => Irregular,
            Node::If { then, otherwise, .. } => alike(at(then), at(otherwise)),
            Node::Binary(op, a, b) => match (op, at(a), at(b)) {
                (Min | Max, Grows(Growth::RATE), Grows(Growth::RATIO))
                | (Min | Max, Grows(Growth::RATIO), Grows(Growth::RATE)) => Grows(Growth::RATE),
                (Add | Sub | Min | Max, a, b) => alike(a, b),
                (Less | Greater, a, b) => truth(alike(steady(a), steady(b))),
                (And | Or | Xor, a, b) => alike(truth(a), truth(b)),
                (Mul, a, b) => product(a, b, 1),
                (Div | DRatio, a, b) => product(a, b, -1),
                (Rem, ..) => Irregular,
            },
        });
        match steps.pop()? {
            Zero => Some(Growth::RATIO),
            Grows(growth) => Some(growth),
            Irregular => None,
        }
    }
}
