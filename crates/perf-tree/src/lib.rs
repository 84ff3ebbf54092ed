//! Reads definitions from files: `.metrics`, perf's JSON and perf's tree.

mod check;
pub mod files;
mod generators;
mod lints;
mod merge;
mod messages;
mod models;
mod repeats;
mod tree;

use std::path::PathBuf;

pub use check::{Checked, check};
use files::{Folder, Found};
pub use generators::Output;
pub use lints::LINTS;
pub use messages::{Messages, show, tally};
use metrics_dsl::{Compiler, CpuDef, Definitions, Diagnostic, Models};
pub use models::{Inputs, compile};
pub use repeats::{Merge, merge_repeats};
pub use tree::Tree;

use model::Result;

/// What a compilation gave.
struct Compiled {
    /// `None` if there is any error.
    definitions: Option<Definitions>,
    diagnostics: Vec<Diagnostic>,
}

/// `base` with the definitions of these `.metrics` files, perf JSON files and folders. A loaded
/// metric replaces one of its name, and stays in that one's groups. An entry of perf's JSON that
/// has an error is left out with a warning.
pub fn load(
    paths: &[PathBuf],
    base: &Definitions,
    tree: Option<&Tree>,
    messages: &mut Messages,
) -> Result<Definitions> {
    if paths.is_empty() {
        return Ok(base.clone());
    }
    let Found { texts, mut folders } = tree::find(paths, tree, &[Output::Metrics])?;
    for folder in &mut folders {
        folder.gate(&base.cpus)?;
        // Only x86 CPUs are identified, so all that is known of another model is that it is none.
        match folder.line.as_ref().map(CpuDef::architecture) {
            None | Some("x86") => {}
            Some("common") => (folder.models, folder.line) = (Models::Any, None),
            Some(_) => (folder.models, folder.line) = (Models::UNKNOWN, None),
        }
    }
    let compiled =
        compile_together(tree::compiler(base, tree).skip_broken_json(), &texts, &folders)?;
    messages.files = paths_of(texts, folders);
    let mut loaded = messages.take(compiled)?;
    messages.replaced.extend(merge::add_base(&mut loaded, base));
    Ok(loaded)
}

/// The files that [`load`] reads for `paths`.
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
    let mut reader = files::SourceReader::default();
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
