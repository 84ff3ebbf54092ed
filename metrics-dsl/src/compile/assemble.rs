//! Compiles every metric for every model, and joins the models on which it comes out the same.

use std::collections::BTreeSet;

use super::lower::{Lack, Lowerer, Site, too_large};
use super::report::{Report, Rules};
use super::symbols::{Definition, Symbols};
use super::{counters, lacks, order, units, unused};
use crate::graph::{Graph, Id};
use crate::{Code, Diagnostic, Formula, List, Metric, MetricDef, Models, Text, Zen, limits};

/// What became of one metric.
#[derive(Clone, Default)]
struct Variants {
    compiled: Vec<MetricDef>,
    lacks: Vec<Lack>,
}

pub(super) fn metrics(symbols: &Symbols, report: &mut Report) -> Vec<MetricDef> {
    let mut all = vec![Variants::default(); symbols.definitions.len()];
    let mut bytes = 0;
    let known = report.known_models();
    let generations =
        (1..=u8::MAX).map(|zen| Some(Zen(zen))).take_while(|&zen| known.contains(zen));
    for zen in [None].into_iter().chain(generations) {
        // perf's JSON for an unnamed model is the same on all.
        let needs_it = |it: &Definition| {
            it.head.models.contains(zen)
                && (zen.is_none() || it.head.models != Models::Any || !it.rules.is_json)
        };
        if !symbols.definitions.iter().any(needs_it) {
            continue;
        }
        let order = order::order(symbols, zen, report);
        let lowered = vec![Err(Vec::new()); symbols.definitions.len()];
        let mut model = Lowerer { symbols, report, zen, graph: Graph::default(), lowered };
        for &at in &order {
            let definition = &symbols.definitions[at];
            model.lowered[at] = model.lower(&definition.formula, Site::formula(definition));
        }
        for at in order {
            let definition = &symbols.definitions[at];
            let Some(metric) = definition.metric.as_deref() else { continue };
            if definition.rules.is_context || !needs_it(definition) {
                continue;
            }
            match model.lowered[at]
                .clone()
                .and_then(|root| model.metric(definition, metric, root, &mut bytes))
            {
                Ok(compiled) => all[at].add(compiled, definition, zen, model.report),
                Err(lacks) if all[at].lacks.len() < 8 => all[at].lacks.extend(lacks),
                Err(_) => {}
            }
            if bytes > limits::COMPILED_BYTES {
                let message =
                    format!("the metrics expand to more than {} MiB", limits::COMPILED_BYTES >> 20);
                report.add(
                    Rules::default(),
                    Diagnostic::new(Code::Limit, message).at(&definition.head.span, ""),
                );
                return Vec::new();
            }
        }
    }
    for (definition, variants) in symbols.definitions.iter().zip(&all) {
        variants.lacks.iter().for_each(|lack| lacks::report(definition, lack, report));
    }
    unused::report(symbols, report);
    let own = all.into_iter().filter(|it| it.lacks.is_empty()).flat_map(|it| it.compiled);
    own.chain(borrowed(symbols)).collect()
}

impl Variants {
    fn add(
        &mut self,
        mut metric: MetricDef,
        definition: &Definition,
        zen: Option<Zen>,
        report: &mut Report,
    ) {
        if let (Some(Zen(zen)), Models::Zen { last, .. }) = (zen, definition.head.models) {
            // The newest model stands for those to come.
            let is_newest = report.newest == Some(Zen(zen));
            metric.models = Models::Zen { first: zen, last: if is_newest { last } else { zen } };
        }
        let Some(previous) = self.compiled.last_mut() else { return self.compiled.push(metric) };
        if previous.formula == metric.formula && previous.threshold == metric.threshold {
            previous.models = previous.models.hull(metric.models);
        } else if metric.models == Models::Any {
            let message = format!("`{}` is offered on any CPU, but differs by model", metric.name);
            let error = Diagnostic::new(Code::NotOnModel, message).help("add `#[zen(..)]` to it");
            report.add(definition.rules, error.at(&definition.head.span, ""));
        } else {
            self.compiled.push(metric);
        }
    }
}

impl Lowerer<'_> {
    fn metric(
        &mut self,
        user: &Definition,
        metric: &Metric,
        root: Id,
        bytes: &mut usize,
    ) -> Result<MetricDef, Vec<Lack>> {
        let (head, rules) = (&user.head, user.rules);
        if let Some(error) = units::check_label(metric) {
            self.report.add(rules, error);
            return Err(Vec::new());
        }
        let formula = self.extract(root, user, bytes)?;
        let threshold = metric.threshold.as_ref().map(|threshold| {
            let value = self.graph.scaled(root, metric.unit.scale);
            let id = self.lower(threshold, Site::attribute(user, Some(value)))?;
            self.extract(id, user, bytes)
        });
        let mut examples = Vec::new();
        for case in &metric.examples {
            *bytes += size_of_val(formula.nodes()) + 64 * case.given.len();
            if *bytes <= limits::COMPILED_BYTES {
                examples.extend(self.example(case, user, root, metric.unit.scale));
                let shown = examples.last().into_iter().flat_map(|it| it.given.iter());
                *bytes += shown.map(|(text, _)| text.len()).sum::<usize>();
            }
        }
        let keys =
            metric.perf_keys.iter().map(|(key, value)| ((*key).into(), value.clone().into()));
        let compiled = MetricDef {
            name: head.name.clone().into(),
            groups: group_names(
                self.symbols,
                user.also_in.iter().copied().chain([user.scope]),
                &[],
            ),
            description: head.description.clone().into(),
            help: metric.help.clone().into(),
            models: head.models,
            unit: metric.unit.clone(),
            formula,
            threshold: threshold.transpose()?,
            examples: examples.into(),
            constraint: metric.constraint,
            perf_keys: keys.collect(),
        };
        *bytes += compiled.groups.iter().map(|name| name.len() + size_of::<Text>()).sum::<usize>();

        let unit =
            units::check_unit(metric, &compiled.formula, self.graph.step(root).dimension, rules);
        let counters = counters::check(&self.symbols.events, head, &compiled, self.zen);
        let in_perf = (!rules.is_json).then(|| self.check_for_perf(metric, &compiled, bytes));
        for diagnostic in [unit, counters, in_perf.flatten()].into_iter().flatten() {
            self.report.add(rules, diagnostic);
        }
        Ok(compiled)
    }

    fn extract(
        &mut self,
        root: Id,
        user: &Definition,
        bytes: &mut usize,
    ) -> Result<Formula, Vec<Lack>> {
        let Some(formula) = self.graph.formula(root) else {
            *bytes += limits::STEPS * size_of::<crate::Node>();
            self.report.add(user.rules, too_large(&user.head.span));
            return Err(Vec::new());
        };
        *bytes += size_of_val(formula.nodes()) + size_of_val(formula.inputs());
        *bytes += formula.inputs().iter().map(|input| format!("{input:#}").len()).sum::<usize>();
        Ok(formula)
    }

    fn check_for_perf(
        &self,
        metric: &Metric,
        compiled: &MetricDef,
        bytes: &mut usize,
    ) -> Option<Diagnostic> {
        let name = &compiled.name;
        if compiled.formula.events().any(|event| event.eq_ignore_ascii_case(name)) {
            let message = format!("perf would take the event `{name}` for the metric of that name");
            let error = Diagnostic::new(Code::DuplicateName, message).help("rename the metric");
            return Some(error.at(&metric.head.span, ""));
        }
        let threshold = metric.threshold.as_ref().map(|it| (compiled.threshold_to_perf(), it));
        let formula = (compiled.formula.to_perf().map(Some), &metric.formula);
        [formula].into_iter().chain(threshold).find_map(|(text, written)| {
            *bytes += text
                .as_ref()
                .map_or(limits::FORMULA_BYTES, |it| it.as_ref().map_or(0, String::len));
            let error =
                Diagnostic::new(Code::UnsafeInPerf, format!("`{name}` cannot be handed to perf"));
            text.err().map(|why| error.at(written.span(), "").note(why.to_string()))
        })
    }
}

/// The names of the groups around these scopes and `others`, sorted.
fn group_names(
    symbols: &Symbols,
    scopes: impl Iterator<Item = usize>,
    others: &[Text],
) -> List<Text> {
    let groups = scopes.flat_map(|scope| symbols.outwards(scope)).filter_map(|scope| scope.group);
    let names: BTreeSet<&Text> = groups.map(|at| &symbols.groups[at].name).chain(others).collect();
    names.into_iter().cloned().collect()
}

/// The base catalogue's metrics that new groups hold.
fn borrowed<'a>(symbols: &'a Symbols) -> impl Iterator<Item = MetricDef> + 'a {
    symbols.base.metrics.iter().filter_map(|metric| {
        let uses = symbols.borrowed.iter().filter(|(used, _)| std::ptr::eq(*used, metric));
        let groups = group_names(symbols, uses.clone().map(|(_, scope)| *scope), &metric.groups);
        (uses.count() > 0).then(|| MetricDef { groups, ..metric.clone() })
    })
}
