//! Which way is better, as far as a metric's definition tells.

use std::collections::HashMap;

use metrics_dsl::{BinaryOp, Formula, Input, MetricDef, Node};

/// The way in which a value gets better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Down,
    Up,
}

impl Direction {
    /// Away from the metric's threshold. Failing that, down, if it counts costs and nothing else.
    pub fn of(metric: &MetricDef, is_cost: impl Fn(&str) -> bool) -> Option<Self> {
        let bounds = metric.threshold.as_ref().map(|test| bounds(&metric.formula, test));
        match bounds.unwrap_or_default() {
            _ if metric.unit.scale <= 0.0 => None,
            Bounds { upper: true, lower: false } => Some(Self::Down),
            Bounds { upper: false, lower: true } => Some(Self::Up),
            Bounds { upper: true, lower: true } => None,
            Bounds { .. } => measures_costs(&metric.formula, is_cost).then_some(Self::Down),
        }
    }
}

/// The sides on which a threshold bounds its metric's value.
#[derive(Clone, Copy, Default)]
struct Bounds {
    upper: bool,
    lower: bool,
}

fn bounds(formula: &Formula, threshold: &Formula) -> Bounds {
    let mut numbers = HashMap::new();
    let value = number_steps(formula, &mut numbers).pop();
    let steps = number_steps(threshold, &mut numbers);
    let constant = |step: u32| match threshold.nodes().get(step as usize) {
        Some(Node::Number(number)) => Some(*number),
        _ => None,
    };
    let is_constant = |step: u32| constant(step).is_some();
    let is_unscaled = |step: u32| steps.get(step as usize).copied() == value;
    let is_scaled = |step, by| is_unscaled(step) && constant(by).is_some_and(|by| by > 0.0);
    let is_value = |step: u32| match threshold.nodes().get(step as usize) {
        _ if is_unscaled(step) => true,
        Some(&Node::Binary(BinaryOp::Mul, a, b)) => is_scaled(a, b) || is_scaled(b, a),
        _ => false,
    };
    let exceeds = |more: u32, less: u32| Bounds {
        upper: is_value(more) && is_constant(less),
        lower: is_constant(more) && is_value(less),
    };
    let mut each = threshold.fold(|node, at: &dyn Fn(u32) -> Bounds| match node {
        Node::Binary(BinaryOp::Greater, more, less) | Node::Binary(BinaryOp::Less, less, more) => {
            exceeds(more, less)
        }
        Node::Binary(BinaryOp::And | BinaryOp::Or, a, b) => {
            Bounds { upper: at(a).upper || at(b).upper, lower: at(a).lower || at(b).lower }
        }
        _ => Bounds::default(),
    });
    each.pop().unwrap_or_default()
}

/// A step, with its operands by their numbers.
#[derive(PartialEq, Eq, Hash)]
enum Shape<'f> {
    Number(u64),
    Input(Option<&'f Input>),
    Neg(usize),
    Binary(BinaryOp, usize, usize),
    If([usize; 3]),
}

/// Numbers the steps, so that those which are written alike have one number in all formulas.
fn number_steps<'f>(formula: &'f Formula, numbers: &mut HashMap<Shape<'f>, usize>) -> Vec<usize> {
    formula.fold(|node, at| {
        let shape = match node {
            Node::Number(value) => Shape::Number(value.to_bits()),
            Node::Input(input) => Shape::Input(formula.inputs().get(input as usize)),
            Node::Neg(operand) => Shape::Neg(at(operand)),
            Node::Binary(op, left, right) => Shape::Binary(op, at(left), at(right)),
            Node::If { condition, then, otherwise } => {
                Shape::If([condition, then, otherwise].map(at))
            }
        };
        let next = numbers.len() + 1;
        *numbers.entry(shape).or_insert(next)
    })
}

/// What a step stands for.
#[derive(Clone, Copy, Default, PartialEq)]
enum Meaning {
    /// A constant above 0.
    Factor,
    /// A sum of costs, maybe for each of something else.
    Costs,
    /// A time, or a sum that counts more than costs.
    Base,
    #[default]
    Unknown,
}

/// A share of costs in other costs has no direction: it rises when the others go away.
fn measures_costs(formula: &Formula, is_cost: impl Fn(&str) -> bool) -> bool {
    use BinaryOp::{Add, DRatio, Div, Min, Mul};
    use Meaning::{Base, Costs, Factor, Unknown};
    let meanings = formula.fold(|node, at| match node {
        Node::Number(value) if value > 0.0 => Factor,
        Node::Input(input) => match formula.inputs().get(input as usize) {
            Some(Input::Event(name)) if is_cost(name) => Costs,
            Some(Input::Event(_) | Input::IntervalSec) => Base,
            _ => Unknown,
        },
        Node::Binary(op, left, right) => match (op, at(left), at(right)) {
            (Mul | Min, Factor, other) | (Mul | Min | Div | DRatio, other, Factor) => other,
            (Add, Costs, Costs) | (Div | DRatio, Costs, Base) => Costs,
            (Add, Base | Costs, Base | Costs) => Base,
            _ => Unknown,
        },
        _ => Unknown,
    });
    meanings.last() == Some(&Costs)
}
