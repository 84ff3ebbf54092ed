//! Gathers the variants of each relation, model by model.

use super::report::Report;
use super::symbols::Definition;
use crate::{Code, Comparison, Diagnostic, Formula, Models, RelationDef, Zen};

/// Adds a relation as it is on one model. The models come in order, "no Zen" first.
pub(super) fn add(
    variants: &mut Vec<RelationDef>,
    definition: &Definition,
    zen: Option<Zen>,
    comparison: Comparison,
    [left, right]: [Formula; 2],
    report: &mut Report,
) {
    let (head, models) = (&definition.head, report.one_model(definition.head.models, zen));
    let before = zen.map(|Zen(zen)| Zen(zen - 1));
    let problem = match variants.last_mut() {
        _ if left.events().chain(right.events()).next().is_none() => {
            Diagnostic::new(Code::BadValue, format!("`{}` reads no event", head.name))
        }
        Some(last) if last.models.contains(before) && last.left == left && last.right == right => {
            return last.models = last.models.hull(models);
        }
        Some(last) if last.models == Models::Any => {
            let message = format!("`{}` holds on any CPU, but differs by model", head.name);
            Diagnostic::new(Code::NotOnModel, message).help("add `#[zen(..)]` to it")
        }
        _ => {
            let (name, description) = (head.name.clone().into(), head.description.clone().into());
            return variants.push(RelationDef {
                name,
                description,
                models,
                left,
                comparison,
                right,
            });
        }
    };
    report.add(definition.rules, problem.at(&head.span, ""));
}

/// Adds the base's relations, except those that a new one of the same name replaces.
pub(super) fn inherit(relations: &mut Vec<RelationDef>, base: &[RelationDef]) {
    let is_kept =
        |old: &&RelationDef| !relations.iter().any(|it| it.name.eq_ignore_ascii_case(&old.name));
    let kept: Vec<_> = base.iter().filter(is_kept).cloned().collect();
    relations.extend(kept);
}
