//! Checks each finding as a whole, and joins it with its compiled formulas.

use super::report::{Report, missing_description};
use super::symbols::Symbols;
use crate::finding::{Command, Condition, FindingDef};
use crate::rules::Rules;
use crate::source::Span;
use crate::syntax::{Finding, Purpose};
use crate::{Code, Diagnostic, Formula, Models, Text};

/// The new findings, then those of the base that they do not replace. `compiled` has the variants
/// of each definition, and a finding's clauses are the definitions from the position beside it.
pub(super) fn all(
    symbols: &Symbols,
    compiled: &[Vec<(Models, Formula)>],
    base: &[FindingDef],
    report: &mut Report,
) -> Vec<FindingDef> {
    let own = symbols.findings.iter().map(|(finding, _)| spelt(&finding.head.name));
    let names: Vec<Text> = own.chain(base.iter().map(|it| it.name.clone())).collect();
    let mut findings = Vec::new();
    for (at, (finding, first)) in symbols.findings.iter().enumerate() {
        let head = &finding.head;
        if let Some(earlier) = names[..at].iter().position(|name| *name == names[at]) {
            let earlier = &symbols.findings[earlier].0.head;
            report.duplicate(
                Rules::default(),
                (&head.name, &head.span),
                (&earlier.name, &earlier.span),
            );
        }
        check_parts(finding, report);

        let command = |text: &String| Command { text: text.clone().into(), condition: None };
        let mut commands: Vec<Command> = finding.commands.iter().map(command).collect();
        let mut conditions = Vec::new();
        for (clause, variants) in finding.clauses.iter().zip(compiled.iter().skip(*first)) {
            match &clause.purpose {
                Purpose::When(levels) => conditions.extend(levels.iter().flat_map(|&level| {
                    variants.iter().cloned().map(move |(models, formula)| Condition {
                        level,
                        models,
                        formula,
                    })
                })),
                Purpose::Command(at) => {
                    commands[*at].condition = variants.last().map(|it| it.1.clone())
                }
            }
        }
        let others =
            names.iter().filter(|name| **name != names[at]).map(|name| name.replace('-', "_"));
        let others = Vec::from_iter(others);
        let unless =
            resolve(&finding.unless, "other finding", others.iter().map(String::as_str), report);
        let metrics =
            Vec::from_iter(symbols.metric_names().filter(|_| !finding.evidence.is_empty()));
        findings.push(FindingDef {
            name: names[at].clone(),
            severity: finding.severity,
            summary: head.description.clone().into(),
            cause: finding.cause.clone().into(),
            conditions: conditions.into(),
            unless: unless.iter().map(|name| spelt(name)).collect(),
            evidence: resolve(&finding.evidence, "metric", metrics.into_iter(), report).into(),
            remedy: finding.remedy.clone().unwrap_or_default().into(),
            commands: commands.into(),
            price: finding.price.clone().unwrap_or_default().into(),
        });
    }
    let new = &names[..findings.len()];
    findings.extend(base.iter().filter(|old| !new.contains(&old.name)).cloned());
    findings
}

/// A finding's name as output shows it.
fn spelt(name: &str) -> Text {
    name.to_ascii_lowercase().replace('_', "-").into()
}

fn check_parts(finding: &Finding, report: &mut Report) {
    let (head, rules) = (&finding.head, Rules::default());
    report.check_name(rules, &head.name, &head.span, "_");
    if head.description.is_empty() {
        report.add(rules, missing_description("finding", head, rules));
    }
    let conditions = || finding.clauses.iter().filter(|it| matches!(it.purpose, Purpose::When(_)));
    let is_said = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.trim().is_empty());
    for (is_there, what, form) in [
        (conditions().next().is_some(), "condition", "when device: FORMULA;"),
        (!finding.evidence.is_empty(), "evidence", "evidence METRIC, ...;"),
        (is_said(&finding.remedy), "remedy", "remedy \"...\";"),
        (is_said(&finding.price), "price", "price \"...\";"),
    ] {
        if !is_there && !finding.is_broken {
            let error =
                Diagnostic::new(Code::MissingDescription, format!("`{}` has no {what}", head.name));
            report.add(rules, error.at(&head.span, "").help(format!("add `{form}`")));
        }
    }
    for clause in conditions().filter(|_| !finding.is_broken) {
        let shows = |value: f64| clause.examples.iter().any(|case| case.value == value);
        if !shows(1.0) || !shows(0.0) {
            let message = "a condition needs an example that fires, and one that does not";
            let help = "add `#[example(NAME = N, ... => 1)]` and `#[example(NAME = N, ... => 0)]`";
            report.add(
                rules,
                Diagnostic::new(Code::FailedExample, message).at(&clause.head.span, "").help(help),
            );
        }
    }
}

/// The cited names, in the letter case of their definitions.
fn resolve<'k>(
    cited: &[(String, Span)],
    kind: &str,
    known: impl Iterator<Item = &'k str> + Clone,
    report: &mut Report,
) -> Vec<Text> {
    let find = |(name, span): &(String, Span)| {
        let found = known.clone().find(|known| known.eq_ignore_ascii_case(name));
        if found.is_none() {
            let error = Diagnostic::new(Code::UnknownName, format!("there is no {kind} `{name}`"));
            let nearest = report.nearest(name, known.clone());
            report.add(Rules::default(), error.at(span, "").suggest(span, nearest));
        }
        found.map(|name| name.to_owned().into())
    };
    cited.iter().filter_map(find).collect()
}
