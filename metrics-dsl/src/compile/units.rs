//! Checks that a formula gives what its unit says, and that it adds like to like.

use super::report::Rules;
use crate::dimension::Dimension;
use crate::expr::Kind;
use crate::graph::Graph;
use crate::{BinaryOp, Code, Diagnostic, Expr, Metric, Node, Unit};

pub(super) fn check_step(
    graph: &Graph,
    expr: &Expr,
    node: Node,
    rules: Rules,
) -> Option<Diagnostic> {
    let (verb, (left, a), (right, b)) = match (expr.kind(), node) {
        (Kind::Binary(op, left, right), Node::Binary(_, a, b)) => {
            let verb = match op {
                BinaryOp::Add => "added",
                BinaryOp::Sub => "subtracted",
                BinaryOp::Less | BinaryOp::Greater | BinaryOp::Min | BinaryOp::Max => "compared",
                _ => return None,
            };
            (verb, (left, a), (right, b))
        }
        (Kind::If { then, otherwise, .. }, Node::If { then: a, otherwise: b, .. }) => {
            ("alternatives", (then, a), (otherwise, b))
        }
        _ => return None,
    };
    let (a, b) = (graph.step(a).dimension, graph.step(b).dimension);
    if !a.clashes_with(b) {
        return None;
    }
    let mut error = Diagnostic::new(Code::MixedUnits, format!("{a} and {b} are {verb}"))
        .at(left.span(), a.to_string())
        .at(right.span(), b.to_string());
    for (side, own, other) in [(left, a, b), (right, b, a)] {
        if (own.time(), other.time()) == (Some(0), Some(-1)) {
            error = divide_by_time(error, side, rules);
        }
    }
    Some(waivable(error, rules))
}

pub(super) fn check_unit(
    metric: &Metric,
    dimension: Dimension,
    rules: Rules,
) -> Option<Diagnostic> {
    let Metric { unit, unit_span, formula, .. } = metric;
    let (time, label) = (dimension.time()?, unit.label.as_ref());
    let disagreement = |code, message: String, claim: &str| {
        Diagnostic::new(code, message)
            .at(formula.span(), dimension.to_string())
            .at(unit_span, claim)
    };
    let error = if is_percent(label) && dimension.clashes_with(Dimension::RATIO) {
        let message = format!("the unit `{label}` needs a pure ratio, but this is {dimension}");
        disagreement(Code::PercentUnit, message, "a share")
            .help("divide it by the whole that it is a part of")
    } else if is_rate(label) && time != -1 {
        let problem = if time < -1 { "divided by time twice" } else { "not divided by time" };
        let message = format!("the unit `{label}` is a rate, but the formula is {problem}");
        let error = disagreement(Code::RateUnit, message, "a rate");
        if time == 0 { divide_by_time(error, formula, rules) } else { error }
    } else if !is_rate(label) && time == -1 && !(rules.is_json && label.is_empty()) {
        let message = format!("the formula is divided by time, but the unit `{label}` is no rate");
        let rate = if label.is_empty() { "events" } else { label };
        disagreement(Code::RateUnit, message, "not a rate")
            .help(format!("make the unit `{rate}/s`"))
    } else {
        return None;
    };
    Some(waivable(error, rules))
}

/// Checks that the unit can be written into perf's C tables and read back.
pub(super) fn check_label(metric: &Metric) -> Option<Diagnostic> {
    let Unit { scale, label } = &metric.unit;
    let problem = if !scale.is_normal() {
        "a unit's scale must be a number other than 0"
    } else if label.contains(|c: char| c.is_control() || "\"\\".contains(c)) || label.len() > 64 {
        "a unit has at most 64 bytes, and no quotes or backslashes"
    } else {
        return None;
    };
    Some(
        Diagnostic::new(Code::BadValue, problem)
            .at(&metric.unit_span, "")
            .at(&metric.head.span, ""),
    )
}

fn is_percent(label: &str) -> bool {
    label.starts_with('%') || label.starts_with("percent")
}

fn is_rate(label: &str) -> bool {
    let label = label.to_ascii_lowercase().replace(['_', ' '], "").replace("per", "/");
    let is_time = |part: &str| matches!(part, "s" | "sec" | "second" | "ms" | "us" | "ns" | "min");
    label.ends_with("hz") || label.split('/').skip(1).any(is_time)
}

fn divide_by_time(error: Diagnostic, expr: &Expr, rules: Rules) -> Diagnostic {
    let interval = if rules.is_json { "duration_time" } else { "interval_sec" };
    let replacement = format!("d_ratio({}, {interval})", expr.span().text());
    error.help(format!("divide by `{interval}`")).fix(expr.span(), replacement)
}

fn waivable(error: Diagnostic, rules: Rules) -> Diagnostic {
    let note = format!("if that is meant, add `#[allow({})]`", error.code().as_str());
    if rules.is_json { error } else { error.note(note) }
}
