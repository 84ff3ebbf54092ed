//! What every reader of the syntax tree needs: places, numbers, and a list of errors.

use std::ops::Range;

use super::tree::Node;
use crate::source::Span;
use crate::{Code, Diagnostic, Source, limits, perf_names};

/// Reads a text's tree, and places what it finds in the source that the text came from.
pub(crate) struct TreeReader<'a> {
    source: &'a Source,
    start: usize,
    /// For a JSON string with escapes: each byte's distance from `start` in the source.
    offsets: &'a [u32],
    pub(super) errors: Vec<Diagnostic>,
    /// In the body of a function: its parameters.
    pub(super) parameters: Vec<(String, Span)>,
}

impl<'a> TreeReader<'a> {
    pub fn new(source: &'a Source, start: usize, offsets: &'a [u32]) -> Self {
        Self { source, start, offsets, errors: Vec::new(), parameters: Vec::new() }
    }

    pub(super) fn span(&self, range: Range<usize>) -> Span {
        let place = |at: usize| self.start + self.offsets.get(at).map_or(at, |&at| at as usize);
        self.source.span(place(range.start)..place(range.end))
    }

    pub(super) fn span_of(&self, node: &Node) -> Span {
        self.span(node.range())
    }

    pub(super) fn error(&mut self, error: Diagnostic) {
        // One more than is shown, so that the report knows of the cut.
        if self.errors.len() <= limits::DIAGNOSTICS {
            self.errors.push(error);
        }
    }

    /// Reports a value that `node` cannot have.
    pub(super) fn bad_value<T>(&mut self, node: &Node, message: impl AsRef<str>) -> Option<T> {
        self.error(Diagnostic::new(Code::BadValue, message).at(&self.span_of(node), ""));
        None
    }

    /// The value of an `integer`, if it fits in `T`.
    pub(super) fn integer<T: TryFrom<u64>>(&mut self, node: &Node) -> Option<T> {
        let value = perf_names::term_value(&node.text.replace('_', ""));
        let value = value.and_then(|value| T::try_from(value).ok());
        value.or_else(|| self.bad_value(node, OUT_OF_RANGE))
    }

    pub(super) fn number(&mut self, node: &Node) -> Option<f64> {
        let text = node.text;
        if text.contains(['x', 'X']) {
            return self.integer::<u64>(node).map(|value| value as f64);
        }
        let value: f64 = text.replace('_', "").parse().ok()?;
        let is_zero =
            || text.bytes().take_while(|b| !b"eE".contains(b)).all(|b| b"0._".contains(&b));
        if value.is_normal() || value.is_nan() || is_zero() {
            return Some(value);
        }
        self.bad_value(node, OUT_OF_RANGE)
    }
}

const OUT_OF_RANGE: &str = "this number is out of range";
