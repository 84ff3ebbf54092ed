//! Loads definitions, and prints what the compiler says of them.

use std::borrow::Cow;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use metrics_dsl::{Catalogue, Definitions, Diagnostic, Severity};

use super::cli::tell;
use crate::Result;
use crate::store::definitions::{Messages, compile_into, load_into, show};

const MOST_JSON_WARNINGS: usize = 2;

/// The built-in catalogue with the definitions of these `.metrics` files, perf JSON files and
/// folders. A loaded metric replaces a built-in one of its name, and stays in that one's groups.
/// An entry of perf's JSON that has an error is left out with a warning.
///
/// # Errors
/// As [`compile`].
pub fn load(paths: &[PathBuf]) -> Result<Cow<'static, Catalogue>> {
    Ok(match load_all(paths)? {
        Cow::Borrowed(all) => Cow::Borrowed(&all.catalogue),
        Cow::Owned(all) => Cow::Owned(all.catalogue),
    })
}

/// As [`load`], with the units, relations and ranges.
///
/// # Errors
/// As [`compile`].
pub fn load_all(paths: &[PathBuf]) -> Result<Cow<'static, Definitions>> {
    with_messages(|messages| load_into(paths, None, messages))
}

/// The definitions of these files and folders alone, with the built-in events still declared.
/// Diagnostics go to stderr.
///
/// # Errors
/// If a file cannot be read or has errors.
pub fn compile(paths: &[PathBuf]) -> Result<Catalogue> {
    with_messages(|messages| compile_into(paths, messages))
}

/// Leaves one line in place of many warnings about perf's JSON. A model's folder has hundreds of
/// metrics, and the user usually wants only a few of them.
pub(super) fn condense_json_warnings(messages: &mut Messages) {
    let is_of_json = |it: &Diagnostic| {
        it.severity() == Severity::Warning
            && it.location().is_some_and(|at| at.file.ends_with(".json"))
    };
    let count = messages.diagnostics.iter().filter(|it| is_of_json(it)).count();
    if count > MOST_JSON_WARNINGS {
        messages.diagnostics.retain(|it| !is_of_json(it));
        tell(
            "note",
            format_args!("the loaded JSON has {count} warnings; `metric-gen check` shows them"),
        );
    }
}

/// Prints diagnostics on stderr. If that fails, the exit status still tells.
pub(super) fn print(diagnostics: &[Diagnostic]) {
    let _ = show(diagnostics, &mut io::stderr().lock(), io::stderr().is_terminal());
}

pub(super) fn with_messages<T>(work: impl FnOnce(&mut Messages) -> T) -> T {
    let mut messages = Messages::default();
    let result = work(&mut messages);
    print(&messages.diagnostics);
    if !messages.replaced.is_empty() {
        let names = messages.replaced.join("`, `");
        tell("warning", format_args!("loaded metrics replace the built-in `{names}`"));
    }
    result
}
