//! Restates what grows with the work done, for each unit of work.

use std::str::FromStr;

use metrics_dsl::{BinaryOp, Input, MetricDef, Node};

use super::steps::fold;
use crate::Error;

/// The units of work, such as packets, that each side did in a second. It is parsed from `A,B`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WorkRates([f64; 2]);

impl WorkRates {
    pub(super) fn get(self) -> [f64; 2] {
        self.0
    }
}

impl FromStr for WorkRates {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let rate =
            |text: &str| text.trim().parse().ok().filter(|r: &f64| r.is_normal() && *r > 0.0);
        let rates = text.split_once(',').and_then(|(a, b)| Some(Self([rate(a)?, rate(b)?])));
        rates.ok_or_else(|| Error::usage("give two numbers above 0, as in 1.2e6,1500000"))
    }
}

/// How a metric depends on time and work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// It grows with the work done in a second.
    Rate,
    /// It grows with that, and with the length of the run.
    Total,
    /// It grows with neither, as a ratio of counts.
    Other,
}

impl Kind {
    pub fn of(metric: &MetricDef) -> Self {
        // The power of the run's length to which each step is proportional.
        let powers = fold(&metric.formula, |node, at: &dyn Fn(u32) -> i32| match node {
            Node::Number(_) => 0,
            Node::Input(input) => {
                let input = metric.formula.inputs().get(input as usize);
                matches!(input, Some(Input::Event(_) | Input::IntervalSec)).into()
            }
            Node::Neg(operand) => at(operand),
            Node::Binary(op, a, b) => match op {
                BinaryOp::Mul => at(a).saturating_add(at(b)),
                BinaryOp::Div | BinaryOp::DRatio => at(a).saturating_sub(at(b)),
                BinaryOp::Add | BinaryOp::Sub | BinaryOp::Min | BinaryOp::Max => at(a).max(at(b)),
                _ => 0,
            },
            Node::If { then, otherwise, .. } => at(then).max(at(otherwise)),
        });
        match powers.last() {
            Some(1) => Self::Total,
            _ if each_second(&metric.unit.label).is_some() => Self::Rate,
            _ => Self::Other,
        }
    }
}

/// `misses` for `misses/s`.
fn each_second(unit: &str) -> Option<&str> {
    let suffixes = ["/s", "/sec", "/second", "per_sec", "per_second"];
    suffixes.iter().find_map(|suffix| Some(unit.strip_suffix(suffix)?.trim_end_matches('_')))
}

/// `misses/work` for `misses/s` and for `misses`.
pub(super) fn unit_per_work(unit: &str) -> String {
    format!("{}/work", each_second(unit).unwrap_or(unit))
}
