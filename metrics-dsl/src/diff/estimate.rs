//! Evaluates a formula with a bound on its rounding error, so that rounding is never a difference.

use crate::{BinaryOp, Formula, Node, Number};

#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Estimate {
    #[default]
    Missing,
    /// Rounding may have decided a comparison on the way.
    Unsure,
    Near {
        value: f64,
        error: f64,
    },
}

use Estimate::{Missing, Near, Unsure};

impl Estimate {
    /// `value`, rounded once more. Arithmetic on whole numbers is exact.
    fn rounded(value: f64, error: f64) -> Self {
        let is_exact = error == 0.0 && value.abs() < 9e15 && value == value as i64 as f64;
        let error = if is_exact { 0.0 } else { error + value.abs() * f64::EPSILON };
        if value.is_finite() { Near { value, error } } else { Missing }
    }

    pub fn value(self) -> Option<f64> {
        if let Near { value, .. } = self { Some(value) } else { None }
    }

    pub fn differs_from(self, other: Self) -> bool {
        match (self, other) {
            (Unsure, _) | (_, Unsure) | (Missing, Missing) => false,
            (Near { value: a, error: first }, Near { value: b, error: second }) => {
                (a - b).abs() > 4.0 * (first + second)
            }
            _ => true,
        }
    }
}

/// Whether the sign of `value` is known.
fn is_clear(value: f64, error: f64) -> bool {
    error == 0.0 || value.abs() > 4.0 * error
}

/// An estimate of each step.
pub(super) fn steps(formula: &Formula, input: impl Fn(usize) -> Option<f64>) -> Vec<Estimate> {
    formula.fold(|node, at: &dyn Fn(u32) -> Estimate| match node {
        Node::Number(value) => Estimate::rounded(value, 0.0),
        Node::Input(index) => {
            input(index as usize).map_or(Missing, |it| Estimate::rounded(it, 0.0))
        }
        Node::Neg(operand) => binary(BinaryOp::Sub, Estimate::rounded(0.0, 0.0), at(operand)),
        // The guard against missing data is exactly 0.
        Node::Binary(BinaryOp::Sub, a, b) if a == b && at(a).value().is_some() => {
            Estimate::rounded(0.0, 0.0)
        }
        Node::Binary(op, left, right) => binary(op, at(left), at(right)),
        Node::If { condition, then, otherwise } => match at(condition) {
            Near { value, error } if is_clear(value, error) => {
                at(if value != 0.0 { then } else { otherwise })
            }
            Missing => Missing,
            _ => Unsure,
        },
    })
}

fn binary(op: BinaryOp, left: Estimate, right: Estimate) -> Estimate {
    use BinaryOp::*;
    let (a, a_error, b, b_error) = match (left, right) {
        (Near { value: a, error: a_error }, Near { value: b, error: b_error }) => {
            (a, a_error, b, b_error)
        }
        (Missing, _) | (_, Missing) => return Missing,
        _ => return Unsure,
    };
    let is_whole_part_clear =
        |x: f64, error: f64| (x - 4.0 * error) as i64 == (x + 4.0 * error) as i64;
    let is_decided = match op {
        Less | Greater => is_clear(a - b, a_error + b_error),
        And | Or | Xor => is_clear(a, a_error) && is_clear(b, b_error),
        Div | DRatio => is_clear(b, b_error),
        Rem => is_whole_part_clear(a, a_error) && is_whole_part_clear(b, b_error),
        Add | Sub | Mul | Min | Max => true,
    };
    if !is_decided {
        return Unsure;
    }
    let Ok(value) = op.apply(Number::new(a), Number::new(b)).map(Number::get) else {
        return Missing;
    };
    let error = match op {
        Min | Max if is_clear(a - b, a_error + b_error) && value == a => a_error,
        Min | Max if is_clear(a - b, a_error + b_error) => b_error,
        Add | Sub | Min | Max => a_error + b_error,
        Mul => a_error * b.abs() + b_error * a.abs() + a_error * b_error,
        Div | DRatio if b != 0.0 => (a_error + b_error * value.abs()) / b.abs(),
        _ => 0.0,
    };
    Estimate::rounded(value, error)
}
