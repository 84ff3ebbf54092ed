//! Finds where perf would make a number from missing data.

use crate::expr::Kind;
use crate::graph::{Graph, Id};
use crate::{BinaryOp, Code, Diagnostic, Expr, Input, Node};

/// `x`, if the step is `x - x`: added to a value, that makes it missing whenever `x` is.
pub(super) fn guarded_by(graph: &Graph, id: Id) -> Option<Id> {
    match graph.step(id).node {
        Node::Binary(BinaryOp::Sub, left, right) if left == right => Some(left),
        _ => None,
    }
}

pub(super) fn check_step(
    graph: &Graph,
    expr: &Expr,
    node: Node,
    guarded: &[Id],
) -> Option<Diagnostic> {
    let is_exposed = |id: Id| graph.step(id).can_be_missing && !guarded.contains(&id);
    let (effect, operands) = match (expr.kind(), node) {
        (Kind::If { condition, .. }, Node::If { condition: id, .. }) => {
            ("takes a missing condition as true".to_owned(), vec![(condition, id)])
        }
        (Kind::Binary(op, left, right), Node::Binary(_, a, b)) => match op {
            BinaryOp::Min | BinaryOp::Max if a != b => {
                (format!("ignores a missing first argument of `{}`", op.as_str()), vec![(left, a)])
            }
            BinaryOp::Or | BinaryOp::And | BinaryOp::Rem => {
                let effect = format!("can ignore a missing operand of `{}`", op.as_str());
                (effect, vec![(left, a), (right, b)])
            }
            BinaryOp::Mul if is_zero(left) && !is_slots(graph, b) || is_zero(right) => {
                ("drops what is multiplied by 0".to_owned(), vec![(left, a), (right, b)])
            }
            _ => return None,
        },
        _ => return None,
    };
    let exposed: Vec<&Expr> =
        operands.iter().filter(|it| is_exposed(it.1)).map(|it| it.0).collect();
    let warning = Diagnostic::new(Code::NumberFromNoData, format!("perf {effect}"))
        .at(exposed.first()?.span(), "if this is not counted, perf still prints a number");
    Some(match (expr.kind(), node) {
        (
            Kind::Binary(op @ (BinaryOp::Min | BinaryOp::Max), left, right),
            Node::Binary(_, _, b),
        ) if !graph.step(b).can_be_missing => {
            let argument = |it: &Expr| match it.kind() {
                Kind::If { .. } => bracketed(it),
                _ => it.span().text().to_owned(),
            };
            let swapped = format!("{}({}, {})", op.as_str(), argument(right), argument(left));
            warning.help("swap the arguments").fix(expr.span(), swapped)
        }
        _ => {
            let guards: String =
                exposed.iter().map(|it| format!(" + ({0} - {0})", bracketed(it))).collect();
            let guarded = format!("({}{guards})", bracketed(expr));
            warning.help("add a term that is 0 or missing").fix(expr.span(), guarded)
        }
    })
}

fn is_zero(expr: &Expr) -> bool {
    matches!(expr.kind(), Kind::Number(0.0))
}

/// perf's build keeps `0 * slots`, with which Intel's metrics ask for that event.
fn is_slots(graph: &Graph, id: Id) -> bool {
    matches!(graph.input_at(id), Some(Input::Event(name)) if name.to_lowercase().contains("slots"))
}

fn bracketed(expr: &Expr) -> String {
    match expr.kind() {
        Kind::Binary(BinaryOp::Min | BinaryOp::Max | BinaryOp::DRatio, ..) => {
            expr.span().text().to_owned()
        }
        Kind::Binary(..) | Kind::If { .. } => format!("({})", expr.span().text()),
        _ => expr.span().text().to_owned(),
    }
}
