//! Finds operators that do not do what they seem to: for a reader, or in perf's build.

use crate::expr::Kind;
use crate::graph::Graph;
use crate::{BinaryOp, Code, Diagnostic, Expr, Node};

/// Habits from other languages, in a `.metrics` file.
pub(super) fn by_people(graph: &Graph, expr: &Expr, node: Node) -> Option<Diagnostic> {
    let error = match node {
        Node::Binary(BinaryOp::Less | BinaryOp::Greater, ..) if holds_bare_comparison(expr) => {
            Diagnostic::new(Code::Syntax, "comparisons cannot be chained")
                .help("join them with `&`, as in `a < b & b < c`")
        }
        Node::Binary(BinaryOp::Xor, _, right) => {
            graph.constant(right).filter(|power| ![0.0, 1.0].contains(power))?;
            Diagnostic::new(Code::BadValue, "`^` is a logical exclusive or, not a power")
                .help("write the number out, as in `1e6`, or multiply")
        }
        _ => return None,
    };
    Some(error.at(expr.span(), ""))
}

/// What goes wrong when perf's build evaluates a `MetricExpr` as Python.
pub(super) fn by_perf(graph: &Graph, expr: &Expr, node: Node) -> Option<Diagnostic> {
    use BinaryOp::*;
    let (problem, help) = match (expr.kind(), node) {
        (Kind::Neg(operand), _) if !is_constant(operand) => {
            ("perf's build fails on a unary minus", "multiply by `-1`")
        }
        (Kind::Binary(Min | Max | DRatio, a, b), _) if is_constant(a) && is_constant(b) => {
            ("perf's build fails on a function of two constants", "write its value")
        }
        (Kind::Binary(Rem | Xor, a, b), _) if is_constant(a) && !is_constant(b) => {
            ("perf's build fails on a constant before this operator", "rearrange the formula")
        }
        (_, Node::Binary(Rem, _, divisor)) => {
            graph.constant(divisor).is_none_or(|it| it.abs() < 1.0).then_some(())?;
            ("a remainder by a value under 1 crashes perf", "divide by a constant of 1 or more")
        }
        (Kind::Binary(Less | Greater | And | Or | Xor, ..), _) if holds_bare_comparison(expr) => {
            ("perf's build groups this as Python does", "put each comparison in brackets")
        }
        _ => return None,
    };
    Some(Diagnostic::new(Code::UnsafeInPerf, problem).at(expr.span(), "").help(help).into_warning())
}

fn is_constant(expr: &Expr) -> bool {
    match expr.kind() {
        Kind::Number(_) => true,
        Kind::Neg(operand) => is_constant(operand),
        Kind::Binary(_, left, right) => is_constant(left) && is_constant(right),
        _ => false,
    }
}

/// Whether an operand is a comparison without brackets, and so reaches an end of `expr`.
fn holds_bare_comparison(expr: &Expr) -> bool {
    let Kind::Binary(_, left, right) = expr.kind() else { return false };
    let Some((_, whole)) = expr.span().place() else { return false };
    [left, right].into_iter().any(|operand| {
        let place = operand.span().place();
        matches!(operand.kind(), Kind::Binary(BinaryOp::Less | BinaryOp::Greater, ..))
            && place.is_some_and(|(_, part)| part.start == whole.start || part.end == whole.end)
    })
}
