//! The built-in metrics, and those that a user loads from files.

mod baseline;
mod check;
mod files;
mod generators;
mod layout;
mod merge;
mod messages;
mod models;
mod tree;

use std::borrow::Cow;
use std::path::PathBuf;

pub(crate) use baseline::Baseline;
pub use check::check;
pub(crate) use check::{Checked, check_with};
use files::{Folder, Found};
use generators::Output;
pub(crate) use layout::unformatted;
pub(crate) use messages::Messages;
pub use messages::{show, tally};
use metrics_dsl::{Catalogue, Compiler, Definitions, Diagnostic};
pub(crate) use models::{compile_for_zen, compile_models};
pub(crate) use tree::Tree;

use crate::Result;
pub use crate::model::builtin::{builtin, builtin_all};

/// What a compilation gave.
struct Compiled {
    /// `None` if there is any error.
    definitions: Option<Definitions>,
    diagnostics: Vec<Diagnostic>,
}

/// [`load`](crate::definitions::load) without printing, and with the events of perf's tree.
pub(crate) fn load_into(
    paths: &[PathBuf],
    tree: Option<&Tree>,
    messages: &mut Messages,
) -> Result<Cow<'static, Definitions>> {
    if paths.is_empty() {
        return Ok(Cow::Borrowed(builtin_all()));
    }
    let mut loaded = compile_with(
        tree::compiler(tree).skip_broken_json(),
        tree::find(paths, tree, &[Output::Metrics])?,
        messages,
    )?;
    messages.replaced.extend(merge::add_builtin(&mut loaded));
    Ok(Cow::Owned(loaded))
}

/// [`compile`](crate::definitions::compile), without printing.
pub(crate) fn compile_into(paths: &[PathBuf], messages: &mut Messages) -> Result<Catalogue> {
    compile_with(tree::compiler(None), files::find(paths)?, messages).map(|all| all.catalogue)
}

fn compile_with(compiler: Compiler, found: Found, messages: &mut Messages) -> Result<Definitions> {
    let compiled = compile_together(compiler, &found.texts, &found.folders)?;
    messages.files = paths_of(found.texts, found.folders);
    messages.take(compiled)
}

/// The files that [`load`](crate::definitions::load) reads for `paths`.
///
/// # Errors
/// If a path cannot be read.
pub fn files(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let Found { texts, folders } = files::find(paths)?;
    Ok(paths_of(texts, folders))
}

fn paths_of(texts: Vec<PathBuf>, folders: Vec<Folder>) -> Vec<PathBuf> {
    texts.into_iter().chain(folders.into_iter().flat_map(|folder| folder.files)).collect()
}

fn compile_together(
    mut compiler: Compiler,
    texts: &[PathBuf],
    folders: &[Folder],
) -> Result<Compiled> {
    let mut reader = files::Reader::default();
    for path in texts {
        if let Some(source) = reader.read(path)? {
            compiler.add_source(&source);
        }
    }
    for folder in folders {
        compiler.add_perf_json(&folder.read(&mut reader)?);
    }
    let (definitions, diagnostics) = compiler.finish_all();
    let mut all = reader.not_text;
    let definitions = definitions.filter(|_| all.is_empty());
    all.extend(diagnostics);
    Ok(Compiled { definitions, diagnostics: all })
}
