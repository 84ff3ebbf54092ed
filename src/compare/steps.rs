//! Walks a formula.

use metrics_dsl::{Formula, Node};

/// A result for each step, from those of its operands.
pub(super) fn fold<T: Copy + Default>(
    formula: &Formula,
    mut step: impl FnMut(Node, &dyn Fn(u32) -> T) -> T,
) -> Vec<T> {
    let mut results: Vec<T> = Vec::new();
    for node in formula.nodes() {
        let result = step(*node, &|at| results.get(at as usize).copied().unwrap_or_default());
        results.push(result);
    }
    results
}
