//! Resolves the names in formulas for one model, and builds their steps.

use super::report::Report;
use super::resolve::Meaning;
use super::symbols::{Definition, Symbols};
use super::{misreading, no_data, units};
use crate::expr::{Kind, Query};
use crate::graph::{Graph, Id};
use crate::source::Span;
use crate::{
    BinaryOp, Code, Diagnostic, Expr, Formula, Input, Models, Node, Zen, limits, perf_names,
};

/// Something that a formula uses, and that this model does not have.
#[derive(Clone)]
pub(super) struct Lack {
    pub name: String,
    pub span: Span,
    pub exists_on: Vec<Models>,
}

/// A formula's result. An `Err` with no lacks stands for errors that have been reported.
pub(super) type Lowered = Result<Id, Vec<Lack>>;

/// The state for one model.
pub(super) struct Lowerer<'a> {
    pub symbols: &'a Symbols<'a>,
    pub report: &'a mut Report,
    pub zen: Option<Zen>,
    pub graph: Graph,
    /// By position in [`Symbols::definitions`].
    pub lowered: Vec<Lowered>,
}

/// The state for one formula.
pub(super) struct Site<'a> {
    user: &'a Definition,
    /// In a threshold, what `value` stands for.
    value: Option<Id>,
    /// Whether it is a `MetricExpr`, which perf takes as it is written.
    is_metric_expr: bool,
    /// The steps `x` for which `x - x` is added further out.
    guarded: Vec<Id>,
    lacks: Vec<Lack>,
}

impl<'a> Site<'a> {
    pub fn formula(user: &'a Definition) -> Self {
        Self { is_metric_expr: user.rules.is_json, ..Self::attribute(user, None) }
    }

    pub fn attribute(user: &'a Definition, value: Option<Id>) -> Self {
        Self { user, value, is_metric_expr: false, guarded: Vec::new(), lacks: Vec::new() }
    }

    fn lacks(&mut self, lack: Lack) {
        if self.lacks.len() < 8 && self.lacks.iter().all(|known| known.name != lack.name) {
            self.lacks.push(lack);
        }
    }
}

impl Lowerer<'_> {
    pub fn lower(&mut self, expr: &Expr, mut site: Site) -> Lowered {
        self.step(expr, &mut site).ok_or(site.lacks)
    }

    /// Every operand is visited even after one has failed, so that all errors are reported.
    fn step(&mut self, expr: &Expr, site: &mut Site) -> Option<Id> {
        let node = match expr.kind() {
            Kind::Neg(operand) => Node::Neg(self.step(operand, site)?),
            Kind::Binary(op, left, right) => {
                let right = self.step(right, site);
                let guard = right.filter(|_| *op == BinaryOp::Add);
                let outer_guards = site.guarded.len();
                site.guarded.extend(guard.and_then(|id| no_data::guarded_by(&self.graph, id)));
                let left = self.step(left, site);
                site.guarded.truncate(outer_guards);
                Node::Binary(*op, left?, right?)
            }
            Kind::If { condition, then, otherwise } => {
                let [condition, then, otherwise] =
                    [condition, then, otherwise].map(|it| self.step(it, site));
                Node::If { condition: condition?, then: then?, otherwise: otherwise? }
            }
            _ => return self.leaf(expr, site),
        };
        self.check_step(expr, node, site);
        Some(self.graph.add(node))
    }

    #[inline(never)] // Keeps the frames of the recursion small.
    fn check_step(&mut self, expr: &Expr, node: Node, site: &Site) {
        let mixed = units::check_step(&self.graph, expr, node, site.user.rules);
        let warn = || no_data::check_step(&self.graph, expr, node, &site.guarded);
        let misread = match (site.user.rules.is_json, site.is_metric_expr) {
            (false, _) => misreading::by_people(&self.graph, expr, node),
            (true, true) => misreading::by_perf(&self.graph, expr, node),
            (true, false) => None,
        };
        for diagnostic in
            [mixed, misread, site.is_metric_expr.then(warn).flatten()].into_iter().flatten()
        {
            self.report.add(site.user.rules, diagnostic);
        }
    }

    #[inline(never)]
    fn leaf(&mut self, expr: &Expr, site: &mut Site) -> Option<Id> {
        let (span, rules) = (expr.span(), site.user.rules);
        let error = match expr.kind() {
            Kind::Name(name) if site.value.is_some() && &**name == "value" => return site.value,
            Kind::Name(name) | Kind::PerfName(name) => return self.name(name, expr, site),
            Kind::Event(usage) => return self.name(&usage.path, expr, site),
            Kind::Literal(name) if !perf_names::LITERALS.contains(&&*name.to_ascii_lowercase()) => {
                let near = self.report.nearest(name, perf_names::LITERALS.into_iter());
                Diagnostic::new(Code::UnknownName, format!("there is no literal `#{name}`"))
                    .at(span, "unknown literal")
                    .help(format!("the literals are {}", perf_names::LITERALS.join(", ")))
                    .suggest(span, near.map(|name| format!("#{name}")))
            }
            Kind::Query(query, event) if !matches!(event.kind(), Kind::PerfName(_)) => {
                // The operand may be any formula, so its depth is bounded like any other.
                let id = self.step(event, site)?;
                match self.graph.input_at(id) {
                    Some(Input::Event(name)) => return Some(self.graph.input(ask(*query, name))),
                    _ => not_an_event(event),
                }
            }
            _ => match self_contained(&mut self.graph, expr) {
                Ok(id) => return id,
                Err(error) => error,
            },
        };
        self.report.add(rules, error);
        None
    }

    fn name(&mut self, name: &str, expr: &Expr, site: &mut Site) -> Option<Id> {
        let (symbols, user, span) = (self.symbols, site.user, expr.span());
        let lack = |exists_on| Lack { name: name.to_owned(), span: span.clone(), exists_on };
        match (symbols.meaning(expr, user, self.zen), expr.kind()) {
            (Meaning::Definition(at), _) => match &self.lowered[at] {
                Ok(id) => return Some(*id),
                Err(lacks) => {
                    lacks.iter().for_each(|lack| site.lacks(lack.clone()));
                    let is_silent = symbols.definitions[at].rules.is_context
                        || user.rules.is_json && self.report.skips_broken_json
                        || symbols.definitions[at].rules.is_json && !user.rules.is_json;
                    if lacks.is_empty() && is_silent {
                        let error =
                            Diagnostic::new(Code::UnknownName, format!("`{name}` has errors"));
                        self.report.add(user.rules, error.at(span, "used here"));
                    }
                }
            },
            (Meaning::BaseMetric(metric), _) => return Some(self.graph.import(&metric.formula)),
            (Meaning::Event(event), Kind::Event(usage)) => {
                let name = symbols.events.spell(event, (usage, span), user.rules, self.report)?;
                return Some(self.graph.input(Input::Event(name.into())));
            }
            (Meaning::Elsewhere(models), _) => site.lacks(lack(models)),
            (_, Kind::PerfName(_)) => {
                match symbols.perf_event((name, span), user, self.zen, self.report) {
                    Ok(name) => return Some(self.graph.input(Input::Event(name.into()))),
                    Err(models) if models.is_empty() => {}
                    Err(models) => site.lacks(lack(models)),
                }
            }
            (_, Kind::Event(usage)) => symbols.unknown_event(usage, user, self.report),
            _ => symbols.unknown_name(name, span, user, self.report),
        }
        None
    }
}

/// A leaf that needs no table. `None` where its error has been reported.
fn self_contained(graph: &mut Graph, expr: &Expr) -> Result<Option<Id>, Diagnostic> {
    let input = match expr.kind() {
        Kind::Number(value) => return Ok(Some(graph.number(*value))),
        Kind::IntervalSec => Input::IntervalSec,
        Kind::Literal(name) => Input::Literal(name.to_ascii_lowercase().into()),
        Kind::CpuidMatches(pattern) => Input::CpuidMatches(pattern.to_string().into()),
        Kind::PerfName(name) => Input::Event(name.to_string().into()),
        Kind::Query(query, event) => match event.kind() {
            Kind::PerfName(name) => ask(*query, name),
            _ => return Err(not_an_event(event)),
        },
        Kind::TooLarge => return Err(too_large(expr.span())),
        _ => return Ok(None),
    };
    Ok(Some(graph.input(input)))
}

/// One of perf's expressions, with each name taken for an event.
pub(super) fn alone(expr: &Expr) -> Result<Formula, Diagnostic> {
    fn step(graph: &mut Graph, expr: &Expr) -> Result<Id, Diagnostic> {
        let node = match expr.kind() {
            Kind::Neg(operand) => Node::Neg(step(graph, operand)?),
            Kind::Binary(op, left, right) => {
                Node::Binary(*op, step(graph, left)?, step(graph, right)?)
            }
            Kind::If { condition, then, otherwise } => Node::If {
                condition: step(graph, condition)?,
                then: step(graph, then)?,
                otherwise: step(graph, otherwise)?,
            },
            _ => return Ok(self_contained(graph, expr)?.unwrap_or_else(|| graph.number(f64::NAN))),
        };
        Ok(graph.add(node))
    }
    let mut graph = Graph::default();
    let root = step(&mut graph, expr)?;
    graph.formula(root).ok_or_else(|| too_large(expr.span()))
}

fn ask(query: Query, event: &str) -> Input {
    let event = event.to_owned().into();
    match query {
        Query::HasEvent => Input::HasEvent(event),
        Query::SourceCount => Input::SourceCount(event),
        Query::AggrNr => Input::AggrNr(event),
    }
}

fn not_an_event(argument: &Expr) -> Diagnostic {
    Diagnostic::new(Code::BadValue, "this function takes an event")
        .at(argument.span(), "not an event")
}

pub(super) fn too_large(span: &Span) -> Diagnostic {
    Diagnostic::new(Code::Limit, "this formula is too large").at(span, "").note(format!(
        "the limits are {} operators in a chain, and {} steps with every name expanded",
        limits::DEPTH,
        limits::STEPS
    ))
}
