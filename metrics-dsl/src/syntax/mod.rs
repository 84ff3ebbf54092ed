//! From text to a syntax tree, and from the tree to definitions or back to text.

mod attributes;
mod error;
mod file;
mod finding;
mod formula;
mod grammar;
mod printer;
mod reader;
mod screen;
mod tree;

pub(crate) use attributes::check_filter;
pub(crate) use file::{Block, File};
pub(crate) use finding::{Finding, Purpose};
pub(crate) use formula::{FUNCTIONS, OWN_FUNCTIONS};
pub(crate) use reader::TreeReader;
pub(crate) use screen::too_nested;
use tree::Tree;

/// The words of the language.
pub mod vocabulary {
    pub use super::attributes::PLACES as ATTRIBUTES;
    pub use super::error::KEYWORDS;
    pub use super::formula::{FUNCTIONS, OWN_FUNCTIONS};

    /// The words that can stand in the brackets of an attribute.
    pub fn arguments(attribute: &str) -> Vec<&'static str> {
        let waivable = crate::Code::ALL.iter().filter(|code| code.is_waivable());
        match attribute {
            "allow" => waivable.map(|code| code.as_str()).chain(["units"]).collect(),
            "constraint" => crate::Constraint::ALL.map(|it| it.as_str()).into(),
            "perf" => crate::model::PERF_KEYS.into(),
            "role" => crate::Role::ALL.map(|it| it.as_str()).into(),
            _ => Vec::new(),
        }
    }
}

use crate::budget::Budget;
use crate::{Code, Diagnostic, Source, limits};

pub(crate) fn parse_file(source: &Source) -> File {
    file::read(source, Tree::parse(source))
}

/// The text of a `.metrics` file in the standard layout, with every comment.
///
/// ```
/// let source = metrics_dsl::Source::new("a.metrics", "group g{let a=1+2; // Three\n}");
/// assert_eq!(metrics_dsl::format(&source).unwrap(), "group g {\n    let a = 1 + 2; // Three\n}\n");
/// ```
///
/// # Errors
/// Its syntax errors, or a [limit](limits) that it passes. No other error stands in the way.
pub fn format(source: &Source) -> Result<String, Vec<Diagnostic>> {
    let check = |source: &Source| {
        if source.text().len() > limits::FILE_BYTES {
            return Err(vec![Source::too_large(source.name())]);
        }
        Budget::default().spend_on_text(source).map_err(|error| vec![error])?;
        let mut errors = parse_file(source).errors;
        errors.retain(|error| matches!(error.code(), Code::Syntax | Code::Limit));
        errors.sort_by(|a, b| a.start().cmp(&b.start()));
        if errors.is_empty() { Ok(()) } else { Err(errors) }
    };
    check(source)?;
    let text = printer::print(&Tree::parse(source), source.text());
    // Indentation can take a line or a file past its limit.
    check(&Source::new(format!("{} (formatted)", source.name()), &*text))?;
    Ok(text)
}
