//! The built-in metrics, and those that a user loads from files.

mod baseline;
mod check;
mod files;
mod generators;
mod layout;
mod models;
mod tree;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::path::PathBuf;

pub(crate) use baseline::Baseline;
pub use check::check;
pub(crate) use check::{Checked, check_with};
use files::{Folder, Found};
use generators::Output;
pub(crate) use layout::unformatted;
use metrics_dsl::{Catalogue, Compiler, Definitions, Diagnostic, MetricDef, RangeDef, Severity};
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

/// What the compiler and the loader have to say of the files.
#[derive(Debug, Default)]
pub(crate) struct Messages {
    pub diagnostics: Vec<Diagnostic>,
    /// The built-in metrics that loaded ones replace.
    pub replaced: Vec<String>,
    /// The files that were read.
    pub files: Vec<PathBuf>,
}

/// [`load`](crate::definitions::load), without printing.
pub(crate) fn load_into(
    paths: &[PathBuf],
    messages: &mut Messages,
) -> Result<Cow<'static, Definitions>> {
    load_with(paths, None, messages)
}

/// The same, with the events of perf's tree.
pub(crate) fn load_with(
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
    // The compiler has merged the events, their units and the relations.
    let replaced = merge_metrics(&mut loaded.catalogue);
    merge_groups(&mut loaded.catalogue);
    let is_kept = |range: &&RangeDef| !replaced.iter().any(|name| *name == range.metric);
    loaded.ranges.to_mut().extend(builtin_all().ranges.iter().filter(is_kept).cloned());
    messages.replaced.extend(replaced);
    Ok(Cow::Owned(loaded))
}

/// Adds the built-in metrics. Gives the names of those that loaded ones replace.
fn merge_metrics(loaded: &mut Catalogue) -> Vec<String> {
    let mut by_name: HashMap<String, Vec<MetricDef>> = HashMap::new();
    let (mut new, mut replaced) = (Vec::new(), Vec::new());
    for metric in std::mem::take(&mut loaded.metrics).into_owned() {
        match builtin().metrics.iter().find(|old| old.name.eq_ignore_ascii_case(&metric.name)) {
            Some(old) => by_name.entry(old.name.to_string()).or_default().push(metric),
            None => new.push(metric),
        }
    }

    let mut metrics = Vec::new();
    for old in builtin().metrics.chunk_by(|a, b| a.name == b.name) {
        let Some(variants) = by_name.remove(&*old[0].name) else {
            metrics.extend_from_slice(old);
            continue;
        };
        // `use` gives back a built-in metric with only its groups changed.
        let is_old = |it: &MetricDef| {
            old.contains(&MetricDef { groups: old[0].groups.clone(), ..it.clone() })
        };
        if variants.iter().all(is_old) {
            let is_kept = |it: &&MetricDef| variants.iter().all(|used| used.models != it.models);
            metrics.extend(old.iter().filter(is_kept).cloned());
        } else {
            replaced.push(old[0].name.to_string());
        }
        metrics.extend(variants.into_iter().map(|metric| {
            let groups: BTreeSet<_> =
                metric.groups.iter().chain(&*old[0].groups).cloned().collect();
            MetricDef { groups: groups.into_iter().collect(), ..metric }
        }));
    }
    metrics.append(&mut new);
    loaded.metrics = metrics.into();
    replaced
}

fn merge_groups(loaded: &mut Catalogue) {
    let mut groups = builtin().groups.to_vec();
    for group in loaded.groups.iter() {
        match groups[..builtin().groups.len()].iter_mut().find(|old| old.name == group.name) {
            Some(old) => {
                old.models = old.models.hull(group.models);
                old.overview |= group.overview;
            }
            None => groups.push(group.clone()),
        }
    }
    loaded.groups = groups.into();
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

/// Writes diagnostics as text, in colour on a terminal unless `NO_COLOR` is set.
///
/// # Errors
/// If a write fails.
pub fn show(diagnostics: &[Diagnostic], out: &mut dyn Write, is_terminal: bool) -> io::Result<()> {
    let in_colour = is_terminal && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    diagnostics.iter().try_for_each(|diagnostic| {
        let text =
            if in_colour { format!("{diagnostic:#}\n\n") } else { format!("{diagnostic}\n\n") };
        out.write_all(text.as_bytes())
    })
}

/// How many errors and warnings there are, in words.
pub fn tally(diagnostics: &[Diagnostic]) -> String {
    let count =
        |severity, noun| match diagnostics.iter().filter(|it| it.severity() == severity).count() {
            1 => format!("1 {noun}"),
            count => format!("{count} {noun}s"),
        };
    format!("{} and {}", count(Severity::Error, "error"), count(Severity::Warning, "warning"))
}
