//! Reports each `let` and function that nothing uses.

use super::report::Report;
use super::symbols::Symbols;
use crate::expr::Kind;
use crate::{Code, Diagnostic};

pub(super) fn report(symbols: &Symbols, report: &mut Report) {
    let mut is_used = vec![false; symbols.definitions.len()];
    for user in symbols.definitions.iter().filter(|it| !it.rules.is_json) {
        let threshold = user.metric.iter().flat_map(|metric| &metric.threshold);
        for formula in [&user.formula].into_iter().chain(threshold) {
            formula.walk(&mut |expr| {
                let name = match expr.kind() {
                    Kind::Name(name) => &**name,
                    Kind::Call(call) => &call.name,
                    _ => return,
                };
                let mut variants = symbols.outwards(user.scope).map(|scope| scope.lets.get(name));
                let variants = variants.find(|found| !found.is_empty()).unwrap_or_default();
                variants.iter().for_each(|&at| is_used[at] = true);
            });
        }
    }
    for (unused, _) in symbols.definitions.iter().zip(is_used).filter(|(_, is_used)| !is_used) {
        let head = &unused.head;
        let is_let = symbols.scopes[unused.scope]
            .lets
            .get(&head.name)
            .iter()
            .any(|&at| std::ptr::eq(&symbols.definitions[at], unused));
        if is_let && !head.name.starts_with('_') {
            let warning =
                Diagnostic::new(Code::UnusedLet, format!("`{}` is never used", head.name));
            report.add(unused.rules, warning.at(&head.span, "").help("remove it"));
        }
    }
}
