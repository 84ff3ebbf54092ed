//! Checks a metric's `#[example]`s with the evaluator.

use std::collections::HashMap;

use super::lower::{Lowerer, Site};
use super::resolve::Meaning;
use super::symbols::Definition;
use crate::finding::{DEFAULT_MIN_RATE, MIN_RATE};
use crate::graph::Id;
use crate::model::Case;
use crate::print::{number, rounded};
use crate::{Code, Diagnostic, Example, Expr, Input, Missing, Number, Scratch, Text};

impl Lowerer<'_> {
    /// The example as users are shown it, if it holds.
    pub(super) fn example(
        &mut self,
        case: &Case,
        user: &Definition,
        root: Id,
        scale: f64,
    ) -> Option<Example> {
        let mut given = Vec::new();
        for (part, value) in &case.given {
            let id = match self.lower(part, Site::attribute(user, None)) {
                Ok(operand) => operand.id,
                // What is given for another model does no harm on this one.
                Err(lacks) if !lacks.is_empty() => continue,
                Err(_) => return None,
            };
            given.push(Given { part, id, value: value / self.scale_of(part, user) });
        }
        self.evaluate(case, &given, root, scale)
            .map_err(|error| self.report.add(user.rules, error))
            .ok()
    }

    /// A metric is given in its own unit.
    fn scale_of(&self, part: &Expr, user: &Definition) -> f64 {
        match self.symbols.meaning(part, user, self.zen) {
            Meaning::Definition(at) => {
                self.symbols.definitions[at].metric.as_ref().map_or(1.0, |it| it.unit.scale)
            }
            Meaning::BaseMetric(metric) => metric.unit.scale,
            _ => 1.0,
        }
    }

    fn evaluate(
        &self,
        case: &Case,
        given: &[Given],
        root: Id,
        scale: f64,
    ) -> Result<Example, Diagnostic> {
        let failed = |message: String| Diagnostic::new(Code::FailedExample, message);
        let by_id: HashMap<Id, usize> =
            given.iter().enumerate().map(|(at, it)| (it.id, at)).collect();
        let mut is_used = vec![false; given.len()];
        // No real literal starts with a digit.
        let formula = self.graph.formula_with(root, |id| {
            let at = *by_id.get(&id)?;
            is_used[at] = true;
            Some(Input::Literal(at.to_string().into()))
        });
        let formula = formula.ok_or_else(|| super::lower::too_large(&case.span))?;
        if let Some((unused, _)) = given.iter().zip(is_used).find(|(_, is_used)| !is_used) {
            return Err(failed("the example gives a value that has no effect".to_owned()).at(
                unused.part.span(),
                "the formula does not use this, or has it from another value",
            ));
        }

        let mut unset = Vec::new();
        let result = formula.evaluate(&mut Scratch::default(), |at| {
            let input = &formula.inputs()[at];
            let Input::Literal(name) = input else { return Err(unset_input(&mut unset, input)) };
            if name == MIN_RATE {
                return Number::new(DEFAULT_MIN_RATE);
            }
            let set = name.parse().ok().and_then(|at: usize| given.get(at));
            set.map_or_else(|| Err(unset_input(&mut unset, input)), |it| Number::new(it.value))
        });
        let expected = number(case.value);
        match result.map(|value| value.get() * scale) {
            Ok(value) if agrees(value, case) => {
                let shown = given.iter().map(|it| Some((self.text(it.id)?, it.value)));
                Ok(Example { given: shown.flatten().collect(), value: case.value })
            }
            Ok(value) => {
                let value = number(rounded(value, 10));
                let error = failed(format!(
                    "the example expects {expected}, but the formula gives {value}"
                ));
                let error = error.at(&case.span, format!("the formula gives {value}"));
                Err(if scale == 100.0 { error.note("the example is in percent") } else { error })
            }
            Err(Missing::Undefined) => {
                Err(failed(format!("the example expects {expected}, but the result is undefined"))
                    .at(&case.span, "the formula divides by 0 or overflows"))
            }
            Err(_) => Err(failed(format!("the example gives no value for {}", unset.join(", ")))
                .at(&case.span, "")),
        }
    }

    fn text(&self, id: Id) -> Option<Text> {
        // A bound on the work, as one example may name thousands of long parts.
        let formula = (self.graph.step(id).size < 200).then(|| self.graph.formula(id))?;
        Some(format!("{:#}", formula?).into())
    }
}

struct Given<'a> {
    part: &'a Expr,
    id: Id,
    value: f64,
}

fn unset_input(unset: &mut Vec<String>, input: &Input) -> Missing {
    unset.push(format!("`{input:#}`"));
    Missing::Unsupported
}

/// An expected value with decimals and at least three significant digits may be a rounded one.
fn agrees(value: f64, case: &Case) -> bool {
    let (expected, text) = (case.value, case.span.text());
    // Only the text has the 0 of `25.0`.
    let is_plain =
        text.contains('.') && text.bytes().all(|b| b.is_ascii_digit() || b"-.".contains(&b));
    let written = if is_plain && text.len() < 32 { text.to_owned() } else { expected.to_string() };
    let digits = written.trim_start_matches(['-', '0', '.']).replace('.', "").len();
    let rounds_to_it = |(_, decimals): (_, &str)| format!("{value:.0$}", decimals.len()) == written;
    (value - expected).abs() <= 1e-9 * expected.abs()
        || digits >= 3 && written.split_once('.').is_some_and(rounds_to_it)
}
