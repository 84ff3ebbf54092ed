//! Joins the neighbouring models on which a definition comes out the same.

use super::report::Report;
use super::symbols::Definition;
use crate::{Code, Diagnostic, Models, Zen};

/// A compiled metric, relation or clause, once for each range of models.
pub(super) type Variants<T> = Vec<(Models, T)>;

/// Adds a definition as it is on one model. The models come in order, "no Zen" first.
pub(super) fn add<T>(
    variants: &mut Variants<T>,
    (zen, new): (Option<Zen>, T),
    is_same: impl Fn(&T, &T) -> bool,
    definition: &Definition,
    report: &mut Report,
) {
    let head = &definition.head;
    let (models, before) = (report.one_model(head.models, zen), zen.map(|Zen(zen)| Zen(zen - 1)));
    match variants.last_mut() {
        Some((range, last)) if range.contains(before) && is_same(last, &new) => {
            *range = range.hull(models);
        }
        // `Models` cannot say "any CPU but Zen", so both variants would apply on Zen.
        Some((Models::Any, _)) => {
            let message = format!("`{}` is offered on any CPU, but differs by model", head.name);
            let error = Diagnostic::new(Code::NotOnModel, message).help("add `#[zen(..)]` to it");
            report.add(definition.rules, error.at(&head.span, ""));
        }
        _ => variants.push((models, new)),
    }
}
