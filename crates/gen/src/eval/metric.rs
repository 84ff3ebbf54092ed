//! Evaluates a metric by its name.

use metrics_dsl::EventId;
use metrics_dsl::{Cpu, Definitions, Input, MetricDef, Missing, Number, Scratch, nearest};

use model::{Error, Result};

/// The metric's value in its unit. Where it differs by model, the given inputs may settle which
/// definition is meant.
pub fn evaluate(
    catalogue: &Definitions,
    name: &str,
    cpu: Option<Cpu>,
    given: &[(String, f64)],
) -> Result<Option<f64>> {
    let named = catalogue.metrics.iter().filter(|metric| metric.name.eq_ignore_ascii_case(name));
    if named.clone().next().is_none() {
        let error = Error::usage(format!("there is no metric `{name}`"));
        return Err(suggesting(error, nearest(name, catalogue.metrics.iter().map(|it| &*it.name))));
    }
    let offered = named.clone().filter(|metric| cpu.is_none() || metric.models.contains(cpu));
    let (mut fitting, mut refusals) = (Vec::new(), Vec::new());
    for metric in offered {
        match bind(catalogue, metric, given) {
            Ok(inputs) => fitting.push((metric, inputs)),
            Err(refusal) => refusals.push(refusal),
        }
    }
    let models = || Vec::from_iter(named.clone().map(|it| it.models.to_string())).join(", ");
    if fitting.is_empty() {
        let not_offered = || Error::usage(format!("`{name}` is only offered on {}", models()));
        return Err(refusals.pop().unwrap_or_else(not_offered));
    }
    // A definition that has all its inputs is the one that the user has in mind.
    if fitting.iter().any(|(_, inputs)| !inputs.contains(&None)) {
        fitting.retain(|(_, inputs)| !inputs.contains(&None));
    }
    let values: Vec<_> = fitting.iter().map(|(metric, inputs)| value(metric, inputs)).collect();
    if values.iter().any(|value| *value != values[0]) {
        let message = format!("`{name}` has several definitions, for {}", models());
        return Err(Error::usage(message).with_help("choose one with --model"));
    }
    let (metric, inputs) = &fitting[0];
    let absent = metric.formula.inputs().iter().zip(inputs).filter(|(_, value)| value.is_none());
    let absent: Vec<String> = absent.map(|(input, _)| format!("{input:#}")).collect();
    if values[0].is_none() && !absent.is_empty() {
        cli::tell("note", format_args!("not given: {}", absent.join(", ")));
    }
    Ok(values[0])
}

fn value(metric: &MetricDef, inputs: &[Option<f64>]) -> Option<f64> {
    let input = |at: usize| inputs[at].map_or(Err(Missing::Unsupported), Number::new);
    let value = metric.formula.evaluate(&mut Scratch::default(), input).ok()?;
    Number::new(value.get() * metric.unit.scale).ok().map(Number::get)
}

/// The given value of each of the metric's inputs.
fn bind(
    catalogue: &Definitions,
    metric: &MetricDef,
    given: &[(String, f64)],
) -> Result<Vec<Option<f64>>> {
    let inputs = metric.formula.inputs();
    let spellings: Vec<Vec<String>> =
        inputs.iter().map(|it| spellings(catalogue, metric, it)).collect();
    let mut values = vec![None; inputs.len()];
    for (name, value) in given {
        let event = EventId::new(name);
        let is_spelt = |it: &String| it.eq_ignore_ascii_case(name) || EventId::new(it) == event;
        let meant: Vec<usize> =
            (0..inputs.len()).filter(|&at| spellings[at].iter().any(is_spelt)).collect();
        let exact = meant.iter().find(|&&at| is_spelt(&spellings[at][0]));
        let all = || Vec::from_iter(spellings.iter().map(|it| &*it[0])).join(", ");
        match (exact, &meant[..]) {
            (Some(&at), _) | (None, &[at]) => values[at] = Some(*value),
            (None, []) => {
                let message = format!(
                    "`{}` has no input `{name}` on {}; it reads {}",
                    metric.name,
                    metric.models,
                    all()
                );
                let near = nearest(name, spellings.iter().flatten().map(String::as_str));
                return Err(suggesting(Error::usage(message), near));
            }
            (None, _) => {
                let error =
                    Error::usage(format!("`{name}` could be several inputs of `{}`", metric.name));
                return Err(error.with_help(format!("write it as one of {}", all())));
            }
        }
    }
    // As in an expression, the host has an event if its count is given.
    for (at, input) in inputs.iter().enumerate() {
        let count =
            |event| inputs.iter().position(|it| matches!(it, Input::Event(name) if name == event));
        match input {
            _ if values[at].is_some() => {}
            Input::HasEvent(event) => {
                values[at] = count(event).map(|it| values[it].is_some().into())
            }
            Input::SourceCount(event) | Input::AggrNr(event) => {
                values[at] = count(event).and_then(|it| values[it]).map(|_| 1.0);
            }
            _ => {}
        }
    }
    Ok(values)
}

/// perf's name of an input first; then for an event `pmu::name` and `name`.
fn spellings(catalogue: &Definitions, metric: &MetricDef, input: &Input) -> Vec<String> {
    let mut all = vec![format!("{input:#}")];
    match input {
        Input::IntervalSec => all.push("duration_time".to_owned()),
        Input::Event(event) => {
            let parsed = EventId::new(event);
            let plain = parsed.form().to_string();
            let declared = catalogue.events.iter().filter(|it| {
                it.name.eq_ignore_ascii_case(&plain)
                    && it.models.intersection(metric.models).is_some()
            });
            let names = declared
                .flat_map(|it| [&*it.path, it.path.rsplit("::").next().unwrap_or_default()]);
            let colon = if parsed.modifiers().is_empty() { "" } else { ":" };
            all.extend(
                names
                    .chain(parsed.name())
                    .map(|name| format!("{name}{colon}{}", parsed.modifiers())),
            );
        }
        _ => {}
    }
    all
}

fn suggesting(error: Error, name: Option<&str>) -> Error {
    match name {
        Some(name) => error.with_help(format!("did you mean `{name}`?")),
        None => error,
    }
}
