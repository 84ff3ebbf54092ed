//! Compiles one of perf's expressions, with no table of names.

use super::lower::{self_contained, too_large};
use crate::expr::Kind;
use crate::graph::{Graph, Id};
use crate::syntax::TreeReader;
use crate::{Diagnostic, Expr, Formula, Node, Source};

impl Formula {
    /// Parses one of perf's expressions by itself: each name in it is an event.
    ///
    /// # Errors
    /// The first, if the text is no expression or is past the [`limits`](crate::limits).
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        let source = Source::decode("expression", text.into())?;
        let (expr, errors) = TreeReader::new(&source, 0, &[]).perf_formula(source.text());
        if let Some(error) = errors.into_iter().next() {
            return Err(error);
        }
        let mut graph = Graph::default();
        let root = step(&mut graph, &expr)?;
        graph.formula(root).ok_or_else(|| too_large(expr.span()))
    }
}

fn step(graph: &mut Graph, expr: &Expr) -> Result<Id, Diagnostic> {
    let node = match expr.kind() {
        Kind::Neg(operand) => Node::Neg(step(graph, operand)?),
        Kind::Binary(op, left, right) => Node::Binary(*op, step(graph, left)?, step(graph, right)?),
        Kind::If { condition, then, otherwise } => Node::If {
            condition: step(graph, condition)?,
            then: step(graph, then)?,
            otherwise: step(graph, otherwise)?,
        },
        _ => return Ok(self_contained(graph, expr)?.unwrap_or_else(|| graph.number(f64::NAN))),
    };
    Ok(graph.add(node))
}
