//! The parsers of `.metrics` files and of perf's expressions.

mod attributes;
mod error;
mod file;
mod formula;
mod screen;

use std::ops::Range;

pub(crate) use file::{Block, File, parse_file};
pub(crate) use formula::FUNCTIONS;
use grammar::{Grammar, Rule};
use pest::Parser;
pub(crate) use screen::too_nested;

use crate::expr::Kind;
use crate::source::Span;
use crate::{Code, Diagnostic, Expr, Source, limits};

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "syntax/shared.pest"]
    #[grammar = "syntax/metrics.pest"]
    #[grammar = "syntax/perf.pest"]
    pub struct Grammar;
}

type Pair<'a> = pest::iterators::Pair<'a, Rule>;

/// Parses a text, and places what it finds in the source that the text came from.
pub(crate) struct Reader<'a> {
    source: &'a Source,
    start: usize,
    /// For a JSON string with escapes: each byte's distance from `start` in the source.
    offsets: &'a [u32],
    errors: Vec<Diagnostic>,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a Source, start: usize, offsets: &'a [u32]) -> Self {
        Self { source, start, offsets, errors: Vec::new() }
    }

    /// Parses one of perf's expressions. What has errors becomes [`Kind::Invalid`].
    pub fn perf_formula(mut self, text: &str) -> (Expr, Vec<Diagnostic>) {
        let parsed = if text.len() > limits::FORMULA_BYTES {
            Err(screen::formula_too_long(&self.span(0..0)))
        } else if let Some(at) = too_nested(text) {
            Err(screen::nested_too_deeply(&self.span(at..at + 1)))
        } else {
            Grammar::parse(Rule::perf_whole, text).map_err(|error| self.syntax_error(&error, text))
        };
        let whole = parsed.map(|mut pairs| pairs.next().and_then(|all| all.into_inner().next()));
        let formula = match whole {
            Ok(pair) => self.formula(pair),
            Err(error) => self.invalid(error),
        };
        (formula, self.errors)
    }

    fn span(&self, range: Range<usize>) -> Span {
        let place = |at: usize| self.start + self.offsets.get(at).map_or(at, |&at| at as usize);
        self.source.span(place(range.start)..place(range.end))
    }

    fn span_of(&self, pair: &Pair) -> Span {
        self.span(pair.as_span().start()..pair.as_span().end())
    }

    fn error(&mut self, error: Diagnostic) {
        // One more than is shown, so that the report knows of the cut.
        if self.errors.len() <= limits::DIAGNOSTICS {
            self.errors.push(error);
        }
    }

    fn invalid(&mut self, error: Diagnostic) -> Expr {
        self.error(error);
        Expr::new(Kind::Invalid, Span::default())
    }

    /// The value of an `integer`, if it fits in `T`.
    fn integer<T: TryFrom<u64>>(&mut self, pair: &Pair) -> Option<T> {
        let digits = pair.as_str().replace('_', "").to_ascii_lowercase();
        let value = match digits.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16),
            None => digits.parse(),
        };
        let value = value.ok().and_then(|value| T::try_from(value).ok());
        if value.is_none() {
            self.out_of_range(pair);
        }
        value
    }

    fn out_of_range(&mut self, pair: &Pair) {
        let error = Diagnostic::new(Code::BadValue, "this number is out of range");
        self.error(error.at(&self.span_of(pair), ""));
    }
}

/// The first part of `pair` that follows `rule`.
fn part<'a>(pair: &Pair<'a>, rule: Rule) -> Option<Pair<'a>> {
    parts(pair, rule).next()
}

fn parts<'a>(pair: &Pair<'a>, rule: Rule) -> impl Iterator<Item = Pair<'a>> + use<'a> {
    pair.clone().into_inner().filter(move |part| part.as_rule() == rule)
}
