//! Reports a metric that is offered on a model which lacks something that it uses.

use super::lower::Lack;
use super::report::Report;
use super::symbols::Definition;
use crate::{Code, Diagnostic, Models, Zen};

pub(super) fn report(user: &Definition, lack: &Lack, report: &mut Report) {
    let (head, name) = (&user.head, &lack.name);
    let exists = |zen| lack.exists_on.iter().any(|models| models.contains(zen));
    let generations = (1..=u8::MAX).map(|zen| (zen, Some(Zen(zen))));
    let offered = generations
        .filter(|(_, zen)| head.models.contains(*zen) && report.known_models().contains(*zen));
    let (having, lacking): (Vec<_>, Vec<_>) = offered.partition(|(_, zen)| exists(*zen));
    let mut hosts: Vec<String> = (lacking.chunk_by(|a, b| a.0 + 1 == b.0))
        .map(|run| Models::Zen { first: run[0].0, last: run[run.len() - 1].0 }.to_string())
        .collect();
    if head.models == Models::Any {
        hosts.push("CPUs other than Zen".to_owned());
    }
    let mut error = Diagnostic::new(
        Code::NotOnModel,
        format!("`{}` uses `{name}`, which is missing on {}", head.name, hosts.join(" and on ")),
    )
    .at(&lack.span, "not on every model")
    .at(&head.span, format!("offered on {}", head.models));
    if let (Some(run), false) =
        (having.chunk_by(|a, b| a.0 + 1 == b.0).next_back(), user.rules.is_json)
    {
        let (first, last) = (run[0].0, run[run.len() - 1].0);
        let end = if report.newest == Some(Zen(last)) { String::new() } else { format!("={last}") };
        error = error.help(format!("put `#[zen({first}..{end})]` on the metric or its group"));
    }
    report.add(user.rules, error);
}
