//! Rewrites a formula so that, inside perf too, missing data gives no number.
//!
//! The text must pass two stages. perf's build evaluates it as Python and simplifies it, which
//! fails on `-a`, `1 ^ a` and any function of two constants, and turns `0 * a` into 0. Then perf's
//! evaluator drops a NaN in `min`, `max`, `%`, `|`, `&` and a condition.

use std::fmt;

use crate::graph::{Graph, Id};
use crate::{BinaryOp, Formula, Input, Node, Number, limits};

/// Why a formula cannot be handed to perf.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UnsafeInPerf {
    /// A part of it divides by a constant 0, or a constant in it is out of range.
    Undefined,
    /// It takes a remainder by something other than a constant.
    Remainder,
    /// Written out, it passes the limits.
    TooLarge,
    /// perf cannot read this name.
    Name(String),
    /// A threshold does not depend on its metric.
    DetachedThreshold,
}

impl fmt::Display for UnsafeInPerf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Undefined => f.write_str("it divides by 0, or a constant is out of range"),
            Self::Remainder => f.write_str("a remainder by a varying value can crash perf"),
            Self::TooLarge => f.write_str("written out with its guards, it is too long or deep"),
            Self::Name(name) => write!(f, "perf cannot read `{name}` as a name"),
            Self::DetachedThreshold => f.write_str("a threshold must depend on its metric's value"),
        }
    }
}

impl std::error::Error for UnsafeInPerf {}

type Result<T> = std::result::Result<T, UnsafeInPerf>;

impl Formula {
    /// The formula as a `MetricExpr` that perf evaluates as [`Formula::evaluate`] does. The one
    /// difference left is that perf gives 0 for `d_ratio(missing, 0)`.
    ///
    /// ```
    /// let formula = metrics_dsl::Formula::parse("min(misses / lookups, 1)")?;
    /// assert_eq!(formula.to_perf()?, "min(1, misses / lookups)");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// If there is no such text within the limits.
    pub fn to_perf(&self) -> Result<String> {
        Ok(guarded(self, Guards::All)?.to_string())
    }
}

/// Where a missing value is kept from getting lost.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Guards {
    All,
    /// `&` and `|` stay as they are.
    NoneInLogic,
}

/// The formula whose text perf can take.
pub(crate) fn guarded(formula: &Formula, guards: Guards) -> Result<Formula> {
    let mut safe = Rewriter(Graph::default(), guards);
    // A step's failure counts only if the result needs that step.
    let mut ids: Vec<Result<Id>> = Vec::with_capacity(formula.nodes().len());
    for &node in formula.nodes() {
        let at = |at: u32| ids.get(at as usize).cloned().unwrap_or(Err(UnsafeInPerf::Undefined));
        ids.push(safe.step(node, formula.inputs(), at));
    }
    let root = ids.pop().ok_or(UnsafeInPerf::Undefined)??;
    let step = safe.0.step(root);
    let fits = step.size as usize <= limits::STEPS && step.depth as usize <= limits::DEPTH;
    let safe = fits.then(|| safe.0.formula(root)).flatten().ok_or(UnsafeInPerf::TooLarge)?;
    safe.inputs().iter().try_for_each(check_name)?;
    let text = safe.to_string();
    if text.len() > limits::FORMULA_BYTES || crate::syntax::too_nested(&text).is_some() {
        return Err(UnsafeInPerf::TooLarge);
    }
    Ok(safe)
}

pub(crate) fn check_name(input: &Input) -> Result<()> {
    let name = match input {
        Input::IntervalSec | Input::Literal(_) => return Ok(()),
        Input::CpuidMatches(id)
            if id.strip_prefix("0x").is_some_and(|hex| u64::from_str_radix(hex, 16).is_ok()) =>
        {
            return Ok(());
        }
        Input::Event(name)
        | Input::HasEvent(name)
        | Input::SourceCount(name)
        | Input::AggrNr(name)
        | Input::CpuidMatches(name) => name.as_ref(),
    };
    let is_word = ["if", "else", "NaN", "duration_time"].contains(&name)
        || crate::syntax::FUNCTIONS.contains(&name);
    let is_readable = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.:/?-,=".contains(c));
    if is_readable && !is_word { Ok(()) } else { Err(UnsafeInPerf::Name(name.to_owned())) }
}

struct Rewriter(Graph, Guards);

impl Rewriter {
    fn step(&mut self, node: Node, inputs: &[Input], at: impl Fn(u32) -> Result<Id>) -> Result<Id> {
        match node {
            Node::Number(value) if value.is_nan() => Ok(self.0.number(value)),
            Node::Number(value) => self.constant(value),
            Node::Input(index) => {
                let input = inputs.get(index as usize).ok_or(UnsafeInPerf::Undefined)?;
                Ok(self.0.input(input.clone()))
            }
            Node::Neg(operand) => {
                let minus_one = self.0.number(-1.0);
                self.binary(BinaryOp::Mul, minus_one, at(operand)?)
            }
            Node::Binary(op, left, right) => self.binary(op, at(left)?, at(right)?),
            Node::If { condition, then, otherwise } => {
                let condition = at(condition)?;
                if let Some(test) = self.0.constant(condition) {
                    return at(if test != 0.0 { then } else { otherwise });
                }
                let (then, otherwise) = (at(then)?, at(otherwise)?);
                // perf's build makes this choice itself, and must not be left with two constants.
                let choice = if then == otherwise {
                    then
                } else {
                    self.0.add(Node::If { condition, then, otherwise })
                };
                self.missing_with(choice, condition)
            }
        }
    }

    fn constant(&mut self, value: f64) -> Result<Id> {
        match value {
            0.0 => Ok(self.0.number(0.0)),
            _ if value.is_normal() => Ok(self.0.number(value)),
            _ => Err(UnsafeInPerf::Undefined),
        }
    }

    fn binary(&mut self, op: BinaryOp, left: Id, right: Id) -> Result<Id> {
        use BinaryOp::*;
        match (op, self.0.constant(left), self.0.constant(right)) {
            (_, Some(a), Some(b)) => {
                let folded = op.apply(Number::new(a), Number::new(b));
                self.constant(folded.map_or(f64::NAN, Number::get))
            }
            (Add, Some(0.0), _) | (Mul, Some(1.0), _) => Ok(right),
            (Add, _, Some(0.0)) | (Mul, _, Some(1.0)) => Ok(left),
            (Mul, Some(0.0), _) => Ok(self.zero_or_missing(right)),
            (Mul, _, Some(0.0)) => Ok(self.zero_or_missing(left)),
            (Div, _, Some(0.0)) => Err(UnsafeInPerf::Undefined),
            (Xor, Some(_), _) => Ok(self.0.binary(Xor, right, left)),
            // Python turns these round; doing it first keeps equal branches equal.
            (Less, Some(_), _) => Ok(self.0.binary(Greater, right, left)),
            (Greater, Some(_), _) => Ok(self.0.binary(Less, right, left)),
            (Rem, _, None) => Err(UnsafeInPerf::Remainder),
            (Rem, _, Some(divisor)) if (1.0..i64::MAX as f64).contains(&divisor.abs()) => {
                // The sign changes nothing, but a NaN by -1 traps.
                let divisor = self.0.number(divisor.abs());
                let remainder = self.0.binary(Rem, left, divisor);
                self.missing_with(remainder, left)
            }
            (Rem, ..) => Err(UnsafeInPerf::Undefined),
            (And | Or, None, None) if self.1 == Guards::NoneInLogic => {
                Ok(self.0.binary(op, left, right))
            }
            (And, ..) => {
                let (left, right) = (self.truth(left)?, self.truth(right)?);
                self.binary(Mul, left, right)
            }
            (Or, ..) => {
                let (left, right) = (self.truth(left)?, self.truth(right)?);
                let (sum, zero) = (self.binary(Add, left, right)?, self.0.number(0.0));
                self.binary(Greater, sum, zero)
            }
            (Min | Max, ..) => {
                // perf keeps a NaN in second place. The first is guarded, so it should be short.
                let cost = |id| Some(self.0.step(id)).filter(|s| s.can_be_missing).map(|s| s.size);
                let (first, second) =
                    if cost(left) <= cost(right) { (left, right) } else { (right, left) };
                let extreme = self.0.binary(op, first, second);
                self.missing_with(extreme, first)
            }
            _ => Ok(self.0.binary(op, left, right)),
        }
    }

    /// 1, 0 or missing.
    fn truth(&mut self, id: Id) -> Result<Id> {
        if self.is_truth(id, 8) {
            return Ok(id);
        }
        let zero = self.0.number(0.0);
        self.binary(BinaryOp::Xor, id, zero)
    }

    fn is_truth(&self, id: Id, depth: u32) -> bool {
        match self.0.step(id).node {
            Node::Binary(BinaryOp::Less | BinaryOp::Greater | BinaryOp::Xor, ..) => true,
            Node::Binary(BinaryOp::Mul, a, b) if depth > 0 => {
                [a, b].iter().all(|&it| self.is_truth(it, depth - 1))
            }
            _ => false,
        }
    }

    fn zero_or_missing(&mut self, id: Id) -> Id {
        self.0.binary(BinaryOp::Sub, id, id)
    }

    /// `value`, but missing whenever `other` is.
    fn missing_with(&mut self, value: Id, other: Id) -> Result<Id> {
        if !self.0.step(other).can_be_missing {
            return Ok(value);
        }
        let guard = self.zero_or_missing(other);
        self.binary(BinaryOp::Add, value, guard)
    }
}
