//! Translates a formula to PromQL, leaving blanks for its sums of events and host constants.
//!
//! A missing value is an absent series. Every operator joins its operands, so absence passes
//! through them all as it does in the evaluator.

use std::collections::BTreeMap;

use metrics_dsl::{BinaryOp, Formula, Growth, Input, Node, Number};

use super::series::constant_name;

/// PromQL cannot name a part that is used twice, so nested formulas grow exponentially.
const MOST_BYTES: usize = 4096;

/// Encloses the number of a blank.
const BLANK: char = '$';

/// Events and their weights. Only such a sum can be added up over hosts.
pub(super) type Sum = BTreeMap<String, f64>;

/// Why PromQL cannot express a formula.
pub(super) type Unsupported = String;

/// What goes into a blank.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Blank {
    /// A sum of rates.
    Sum(Sum),
    /// A host constant, by its name.
    Constant(String),
}

/// PromQL with blanks. Formulas that differ only in what they add up have the same `text`.
#[derive(Debug)]
pub(super) struct Template {
    pub text: String,
    pub blanks: Vec<Blank>,
    /// For each division by something counted, the events that it divides by.
    pub divisors: Vec<Sum>,
    /// Whether steady traffic gives another value over a longer time, as a plain count does.
    pub depends_on_span: bool,
}

#[derive(Clone, Debug)]
enum Term {
    /// Missing whatever is counted, as `x / 0` is.
    Undefined,
    Constant(f64),
    Sum(Sum),
    /// PromQL that can stand as an operand.
    Vector(String),
}

impl Template {
    /// The formula's value over `window` seconds, times `factor`.
    pub fn new(formula: &Formula, factor: f64, window: f64) -> Result<Self, Unsupported> {
        // Where the length of the span cancels out, the rates can stand for the counts.
        let depends_on_span = !formula.growth().is_some_and(Growth::is_free_of_span);
        let seconds = if depends_on_span { window } else { 1.0 };
        let mut template =
            Self { text: String::new(), blanks: Vec::new(), divisors: Vec::new(), depends_on_span };
        let mut terms: Vec<Term> = Vec::new();
        for node in formula.nodes() {
            let at = |index: u32| terms.get(index as usize).cloned().unwrap_or(Term::Undefined);
            let term = match *node {
                Node::Number(value) => constant(value),
                Node::Input(index) => {
                    template.input(formula.inputs().get(index as usize), seconds)?
                }
                Node::Neg(operand) => template.binary(BinaryOp::Mul, at(operand), constant(-1.0)),
                Node::Binary(BinaryOp::Rem, ..) => {
                    return Err("`%` needs whole counts, and Prometheus has only rates".into());
                }
                Node::Binary(op, left, right) => template.binary(op, at(left), at(right)),
                Node::If { condition, then, otherwise } => {
                    template.choice(at(condition), at(then), at(otherwise))
                }
            };
            if term.bytes() > MOST_BYTES {
                return Err("it would be too long in PromQL, which repeats shared parts".into());
            }
            terms.push(term);
        }
        let result = terms.pop().unwrap_or(Term::Undefined);
        template.text = match template.binary(BinaryOp::Mul, result, constant(factor)) {
            Term::Undefined => return Err("it never has a value".into()),
            term => template.operand(term),
        };
        if !template.blanks.iter().any(|blank| matches!(blank, Blank::Sum(_))) {
            return Err("it reads no event".into());
        }
        Ok(template)
    }

    /// The expression, with what `fill` gives for each blank's number.
    pub fn fill(&self, fill: impl Fn(usize) -> String) -> String {
        let pieces = self.text.split(BLANK).enumerate();
        pieces
            .map(|(at, piece)| match piece.parse() {
                Ok(blank) if at % 2 == 1 => fill(blank),
                _ => piece.to_owned(),
            })
            .collect()
    }

    fn operand(&mut self, term: Term) -> String {
        match term {
            Term::Undefined => "NaN".to_owned(),
            Term::Constant(value) => number(value),
            Term::Vector(text) => text,
            Term::Sum(sum) => self.blank(Blank::Sum(sum)),
        }
    }

    fn blank(&mut self, blank: Blank) -> String {
        self.blanks.push(blank);
        format!("{BLANK}{}{BLANK}", self.blanks.len() - 1)
    }

    fn input(&mut self, input: Option<&Input>, seconds: f64) -> Result<Term, Unsupported> {
        let unknown = |what, name| format!("it reads `{what}({name})`, which only the host knows");
        Ok(match input {
            Some(Input::Event(name)) => Term::Sum([(name.to_string(), seconds)].into()),
            Some(Input::IntervalSec) => Term::Constant(seconds),
            Some(Input::SourceCount(name)) => return Err(unknown("source_count", name)),
            Some(Input::AggrNr(name)) => return Err(unknown("aggr_nr", name)),
            other => (other.and_then(constant_name))
                .map_or(Term::Undefined, |name| Term::Vector(self.blank(Blank::Constant(name)))),
        })
    }

    fn binary(&mut self, op: BinaryOp, left: Term, right: Term) -> Term {
        use BinaryOp::{Add, DRatio, Div, Mul, Sub};
        use Term::{Constant, Undefined};

        let weighted = |mut sum: Sum, weigh: &dyn Fn(f64) -> f64| {
            sum.values_mut().for_each(|weight| *weight = weigh(*weight));
            if sum.values().all(|weight| weight.is_finite()) { Term::Sum(sum) } else { Undefined }
        };
        match (op, left, right) {
            (_, Undefined, _) | (_, _, Undefined) | (Div, _, Constant(0.0)) => Undefined,
            (_, Constant(a), Constant(b)) => {
                op.apply(Number::new(a), Number::new(b)).map_or(Undefined, |it| Constant(it.get()))
            }
            (Mul | Div | DRatio, term, Constant(1.0)) | (Mul, Constant(1.0), term) => term,
            (DRatio, term, Constant(0.0)) => self.binary(Mul, term, Constant(0.0)),
            (Add | Sub, Term::Sum(mut sum), Term::Sum(other)) => {
                // An event whose weight comes to 0 stays, since the result is missing without it.
                for (event, weight) in other {
                    *sum.entry(event).or_default() += if op == Add { weight } else { -weight };
                }
                weighted(sum, &|weight| weight)
            }
            (Mul, Term::Sum(sum), Constant(by)) | (Mul, Constant(by), Term::Sum(sum)) => {
                weighted(sum, &|weight| weight * by)
            }
            (Div | DRatio, Term::Sum(sum), Constant(by)) => weighted(sum, &|weight| weight / by),
            (_, left, right) => Term::Vector(self.operation(op, left, right)),
        }
    }

    /// At least one operand is a vector.
    fn operation(&mut self, op: BinaryOp, left: Term, right: Term) -> String {
        let fixed = [&left, &right].map(|term| matches!(term, Term::Constant(_)));
        let (a, b) = (self.operand(left), self.operand(right));
        if matches!(op, BinaryOp::Div | BinaryOp::DRatio) && !fixed[1] {
            self.note_divisor(&b);
        }
        let (vector, bound) = if fixed[0] { (&b, &a) } else { (&a, &b) };
        match op {
            BinaryOp::Add => format!("({a} + {b})"),
            BinaryOp::Sub => format!("({a} - {b})"),
            BinaryOp::Mul => format!("({a} * {b})"),
            BinaryOp::Rem => format!("({a} % {b})"),
            BinaryOp::Div | BinaryOp::DRatio if fixed[1] => format!("({a} / {b})"),
            BinaryOp::Div => format!("({a} / ({b} != 0))"),
            BinaryOp::DRatio => format!("({a} / ({b} != 0 or {b} + Inf))"),
            BinaryOp::Less => format!("({a} < bool {b})"),
            BinaryOp::Greater => format!("({a} > bool {b})"),
            BinaryOp::And => format!("(({a} != bool 0) * ({b} != bool 0))"),
            BinaryOp::Or => format!("(({a} != bool 0) + ({b} != bool 0) > bool 0)"),
            BinaryOp::Xor => format!("(({a} != bool 0) != bool ({b} != bool 0))"),
            BinaryOp::Min if fixed.contains(&true) => format!("clamp_max({vector}, {bound})"),
            BinaryOp::Max if fixed.contains(&true) => format!("clamp_min({vector}, {bound})"),
            BinaryOp::Min => format!("({a} <= {b} or {b} < {a})"),
            BinaryOp::Max => format!("({a} >= {b} or {b} > {a})"),
        }
    }

    fn note_divisor(&mut self, text: &str) {
        let blanks = text.split(BLANK).skip(1).step_by(2);
        let sums = blanks.filter_map(|blank| self.blanks.get(blank.parse::<usize>().ok()?)?.sum());
        let events: Sum = sums.flat_map(Sum::keys).map(|event| (event.clone(), 1.0)).collect();
        if !events.is_empty() && !self.divisors.contains(&events) {
            self.divisors.push(events);
        }
    }

    /// Only the branch that is taken needs a value.
    fn choice(&mut self, condition: Term, then: Term, otherwise: Term) -> Term {
        let test = match condition {
            Term::Undefined => return Term::Undefined,
            Term::Constant(test) => return if test != 0.0 { then } else { otherwise },
            term => self.operand(term),
        };
        let mut branch = |term: Term, relation: &str| match term {
            Term::Undefined => None,
            Term::Constant(value) => Some(format!("({test} {relation} 0) * 0 + {}", number(value))),
            term => Some(format!("{} and {test} {relation} 0", self.operand(term))),
        };
        let branches: Vec<String> =
            [branch(then, "!="), branch(otherwise, "==")].into_iter().flatten().collect();
        if branches.is_empty() {
            return Term::Undefined;
        }
        Term::Vector(format!("({})", branches.join(" or ")))
    }
}

impl Blank {
    pub fn sum(&self) -> Option<&Sum> {
        match self {
            Self::Sum(sum) => Some(sum),
            Self::Constant(_) => None,
        }
    }
}

impl Term {
    fn bytes(&self) -> usize {
        match self {
            Self::Undefined | Self::Constant(_) => 0,
            Self::Sum(sum) => sum.keys().map(String::len).sum(),
            Self::Vector(text) => text.len(),
        }
    }
}

fn constant(value: f64) -> Term {
    if value.is_finite() { Term::Constant(value) } else { Term::Undefined }
}

/// A literal that reads back as the same number.
pub(super) fn number(value: f64) -> String {
    let text = format!("{value:?}");
    text.strip_suffix(".0").unwrap_or(&text).to_owned()
}
