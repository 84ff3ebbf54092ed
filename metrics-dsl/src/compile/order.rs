//! Puts each definition after those that it refers to, and finds cycles.

use super::report::Report;
use super::resolve::Meaning;
use super::symbols::Symbols;
use crate::source::Span;
use crate::{Code, Diagnostic, Zen};

#[derive(Clone, Copy, PartialEq)]
enum Visit {
    Never,
    /// It is on the path, at this depth.
    Open(usize),
    Done,
}

/// A definition on the path of the search, which keeps a stack of its own: chains can be long.
struct Frame<'a> {
    definition: usize,
    references: Vec<(usize, &'a Span)>,
    /// How many of them have been followed.
    followed: usize,
}

/// The positions of the model's definitions.
pub(super) fn order(symbols: &Symbols, zen: Option<Zen>, report: &mut Report) -> Vec<usize> {
    let frame = |definition: usize| {
        let (user, mut references) = (&symbols.definitions[definition], Vec::new());
        user.formula.walk(&mut |expr| {
            if let Meaning::Definition(other) = symbols.meaning(expr, user, zen) {
                references.push((other, expr.span()));
            }
        });
        Frame { definition, references, followed: 0 }
    };
    let mut visits = vec![Visit::Never; symbols.definitions.len()];
    let mut order = Vec::new();
    for (start, definition) in symbols.definitions.iter().enumerate() {
        if visits[start] != Visit::Never || !definition.head.models.contains(zen) {
            continue;
        }
        visits[start] = Visit::Open(0);
        let mut path = vec![frame(start)];
        while let Some(top) = path.last_mut() {
            let Some(&(next, _)) = top.references.get(top.followed) else {
                visits[top.definition] = Visit::Done;
                order.push(top.definition);
                path.pop();
                continue;
            };
            top.followed += 1;
            match visits[next] {
                Visit::Never => {
                    visits[next] = Visit::Open(path.len());
                    path.push(frame(next));
                }
                Visit::Open(depth) => report_cycle(symbols, &path[depth..], report),
                Visit::Done => {}
            }
        }
    }
    order
}

fn report_cycle(symbols: &Symbols, cycle: &[Frame], report: &mut Report) {
    let name = |at: usize| &symbols.definitions[at].head.name;
    let first = &symbols.definitions[cycle[0].definition];
    let message = format!("`{}` is defined in terms of itself", first.head.name);
    let error = cycle.iter().take(8).fold(Diagnostic::new(Code::Cycle, message), |error, frame| {
        let (next, span) = frame.references[frame.followed - 1];
        error.at(span, format!("`{}` uses `{}`", name(frame.definition), name(next)))
    });
    report.add(first.rules, error);
}
