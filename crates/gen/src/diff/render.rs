//! Prints differences as text, Markdown or JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use metrics_dsl::{Aspect, Change, Counterexample, Cpu, Models, Subject};
use serde_json::json;

use super::{Differences, Hosts};
use model::text::Printable;

pub fn text(differences: &Differences, out: &mut dyn Write) -> io::Result<()> {
    for (change, hosts) in &differences.changes {
        writeln!(out, "{}", Printable(&heading(change, *hosts)))?;
        details(change).iter().try_for_each(|line| writeln!(out, "  {}", Printable(line)))?;
        writeln!(out)?;
    }
    writeln!(out, "{}", summary(differences))?;
    differences.not_compared.iter().try_for_each(|it| writeln!(out, "not compared: {it}"))
}

pub fn markdown(differences: &Differences, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "**{}**", summary(differences))?;
    differences.not_compared.iter().try_for_each(|it| writeln!(out, "\nNot compared: {it}."))?;
    if !differences.changes.is_empty() {
        writeln!(out, "\n| Definition | Models | Change |\n|---|---|---|")?;
    }
    for (change, hosts) in &differences.changes {
        let what = match &change.aspect {
            Aspect::Encoding(event) => format!("encoding of {}", code(event)),
            aspect => what(aspect),
        };
        let models = in_words(*hosts).as_deref().map(code).unwrap_or_default();
        writeln!(out, "| {} | {models} | {what} |", code(&title(change)))?;
    }
    for (change, hosts) in &differences.changes {
        // No line in the block starts with a backtick, so none can end it.
        writeln!(out, "\n```diff\n@@ {} @@", Printable(&heading(change, *hosts)))?;
        details(change).iter().try_for_each(|line| writeln!(out, "{}", Printable(line)))?;
        writeln!(out, "```")?;
    }
    Ok(())
}

pub fn json(differences: &Differences, out: &mut dyn Write) -> io::Result<()> {
    let text = |text: &String| Some(text.clone()).filter(|it| !it.is_empty());
    let changes = differences.changes.iter().map(|(change, hosts)| {
        let counterexample = change.counterexample.as_ref().map(|it| {
            json!({"inputs": BTreeMap::from_iter(it.inputs.clone()), "old": it.old, "new": it.new})
        });
        let models = (hosts.models != Models::Any)
            .then(|| Vec::from_iter(hosts.models.iter().map(Cpu::name)));
        json!({
            "kind": kind(change.subject), "name": change.name, "change": what(&change.aspect),
            "models": models, "other_cpus": hosts.others,
            "old": text(&change.old), "new": text(&change.new), "counterexample": counterexample,
        })
    });
    let all = json!({"changes": Vec::from_iter(changes), "not_compared": differences.not_compared});
    writeln!(out, "{all:#}")
}

fn kind(subject: Subject) -> &'static str {
    match subject {
        Subject::Metric => "metric",
        Subject::Group => "group",
        Subject::Event => "event",
        Subject::Pmu => "pmu",
        Subject::Relation => "relation",
        Subject::Finding => "finding",
        Subject::Cpus => "cpu",
    }
}

fn title(change: &Change) -> String {
    match change.subject {
        Subject::Metric => change.name.clone(),
        subject => format!("{} {}", kind(subject), change.name),
    }
}

fn heading(change: &Change, hosts: Hosts) -> String {
    let on = in_words(hosts).map(|models| format!(" on {models}")).unwrap_or_default();
    format!("{}{on}: {}", title(change), what(&change.aspect))
}

fn in_words(Hosts { models, others }: Hosts) -> Option<String> {
    match (models, others) {
        (Models::NONE, _) => others.then(|| "other CPUs".to_owned()),
        (Models::Any, _) | (_, false) => Some(format!("{models:#}")),
        _ => Some(format!("{models:#}, other CPUs")),
    }
}

/// Text as code in a table's cell.
fn code(text: &str) -> String {
    format!("`{}`", Printable(text).to_string().replace('`', "'").replace('|', r"\|"))
}

fn summary(differences: &Differences) -> String {
    let names = BTreeSet::from_iter(
        differences.changes.iter().map(|(it, _)| (it.subject, it.name.to_ascii_lowercase())),
    );
    let names = Vec::from_iter(names);
    let parts = names.chunk_by(|a, b| a.0 == b.0).map(|all| match (all[0].0, all.len()) {
        (Subject::Cpus, _) => "the CPU model map".to_owned(),
        (subject, count) => {
            format!("{count} {}{}", kind(subject), if count == 1 { "" } else { "s" })
        }
    });
    match &Vec::from_iter(parts)[..] {
        [] => "no change in meaning".to_owned(),
        [only] => format!("{only} changed in meaning"),
        [others @ .., last] => format!("{} and {last} changed in meaning", others.join(", ")),
    }
}

fn what(aspect: &Aspect) -> String {
    match aspect {
        Aspect::Added => "added",
        Aspect::Removed => "removed",
        Aspect::Formula => "formula",
        Aspect::Encoding(event) => return format!("encoding of {event}"),
        Aspect::Unit => "unit",
        Aspect::Threshold => "threshold",
        Aspect::Groups => "groups",
        Aspect::Key(key) => key,
    }
    .to_owned()
}

fn details(change: &Change) -> Vec<String> {
    let sides = [("-", &change.old), ("+", &change.new)].into_iter().filter(|it| !it.1.is_empty());
    let lines =
        sides.flat_map(|(sign, text)| text.lines().map(move |line| format!("{sign} {line}")));
    lines.chain(change.counterexample.iter().map(|it| example(it, &change.aspect))).collect()
}

fn example(counterexample: &Counterexample, aspect: &Aspect) -> String {
    let number = |value: Option<f64>| value.map_or("missing".to_owned(), |it| it.to_string());
    let result = |value| match (aspect, value) {
        (Aspect::Threshold, Some(0.0)) => "not marked".to_owned(),
        (Aspect::Threshold, Some(_)) => "marked".to_owned(),
        (Aspect::Key(_), Some(0.0)) => "does not hold".to_owned(),
        (Aspect::Key(_), Some(_)) => "holds".to_owned(),
        _ => number(value),
    };
    let inputs =
        counterexample.inputs.iter().map(|(name, value)| format!("{name} = {}", number(*value)));
    let inputs = if counterexample.inputs.is_empty() {
        "any counts".to_owned()
    } else {
        Vec::from_iter(inputs).join(", ")
    };
    format!(
        "with {inputs}: {} before, {} now",
        result(counterexample.old),
        result(counterexample.new)
    )
}
