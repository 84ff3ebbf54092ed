//! Checks definitions, one CPU model at a time.

use std::collections::BTreeSet;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use metrics_dsl::{Compiler, Definitions, Diagnostic, PerfJson, Source};

use super::files::{Folder, Found, SourceReader, zen_of};
use super::generators::{Generator, Output};
use super::tree::{self, Tree};
use model::Result;

#[derive(Default)]
pub struct Checked {
    pub diagnostics: Vec<Diagnostic>,
    /// The scripts that add metrics to the checked models, and were not run.
    pub scripts_not_run: BTreeSet<&'static str>,
    /// Whether the files are a version of the built-in catalogue, and were checked without it.
    pub replaces_base: bool,
}

/// Every error and warning in these files and folders, and in a text that is in no file. Each folder
/// of perf's JSON is one CPU model, and is checked apart from the others, with the metrics that
/// `tree` generates for it.
pub fn check(
    paths: &[PathBuf],
    piped: Option<&Source>,
    base: &Definitions,
    tree: Option<&Tree>,
) -> Result<Checked> {
    let Found { texts, folders } = tree::find(paths, tree, &[Output::Metrics])?;
    let mut reader = SourceReader::default();
    let mut texts = reader.read_all(&texts)?;
    // No statement starts with a bracket.
    let piped_json = piped.filter(|it| it.text().trim_start().starts_with(['[', '{']));
    texts.extend(piped.filter(|_| piped_json.is_none()).cloned());

    // Folders are checked with the texts, or only lend their events to them.
    let check_texts = |own: &[Folder], others: &[Folder]| {
        let needs_tree = !texts.is_empty() || piped.is_some() || !own.iter().all(is_model);
        let mut compiler = tree::compiler(base, tree.filter(|_| needs_tree));
        texts.iter().for_each(|text| _ = compiler.add_source(text));
        if let Some(json) = piped_json {
            compiler.add_perf_json(&PerfJson::new(vec![json.clone()]));
        }
        for folder in others.iter().filter(|it| !texts.is_empty() && zen_of(&it.path).is_some()) {
            let mut json = folder.read(&mut SourceReader::default())?;
            json.siblings.append(&mut json.files);
            compiler.add_perf_json(&PerfJson { standard: Vec::new(), ..json });
        }
        check_with(compiler, own)
    };
    let results = match folders.len() {
        0 | 1 => vec![check_texts(&folders, &[])],
        count => in_parallel(count + 1, |job| match job.checked_sub(1).map(|at| &folders[at]) {
            None => check_texts(&[], &folders),
            Some(folder) => {
                let compiler = tree::compiler(base, tree.filter(|_| !is_model(folder)));
                check_with(compiler, std::slice::from_ref(folder))
            }
        }),
    };

    // Several models can take one entry from their architecture's files.
    let mut all = Checked { diagnostics: reader.not_text, ..Checked::default() };
    let mut seen = BTreeSet::new();
    for result in results {
        let (diagnostics, replaces_base) = result?;
        let is_new = |it: &Diagnostic| seen.insert((it.location(), it.message().to_owned()));
        all.diagnostics.extend(diagnostics.into_iter().filter(is_new));
        all.replaces_base |= replaces_base;
    }
    let incomplete = folders.iter().filter(|it| it.is_whole && it.generated.is_empty());
    all.scripts_not_run =
        incomplete.filter_map(|it| Some(Generator::of(&it.path)?.script)).collect();
    Ok(all)
}

/// A model of perf's tree has all its events itself.
fn is_model(folder: &Folder) -> bool {
    folder.is_for_another_vendor() || zen_of(&folder.path).is_some()
}

/// The diagnostics, and whether the compiler's texts replace its base.
fn check_with(mut compiler: Compiler, folders: &[Folder]) -> Result<(Vec<Diagnostic>, bool)> {
    let (replaces_base, mut reader) = (compiler.drop_base_if_replaced(), SourceReader::default());
    for folder in folders {
        compiler.add_perf_json(&folder.read(&mut reader)?);
    }
    reader.not_text.extend(compiler.analyse().1);
    Ok((reader.not_text, replaces_base))
}

/// The result of each job, in order.
fn in_parallel<T: Send>(jobs: usize, run: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let work = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        taken.take_while(|&job| job < jobs).map(|job| (job, run(job))).collect::<Vec<_>>()
    };
    // One more thread only: each reserves address space, which counts against a memory limit.
    let has_cores = thread::available_parallelism().map_or(1, NonZero::get) > 1;
    let mut results = thread::scope(|scope| {
        let second = has_cores.then(|| thread::Builder::new().spawn_scoped(scope, work).ok());
        let mut results = work();
        if let Some(second) = second.flatten() {
            results.extend(second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(job, _)| *job);
    results.into_iter().map(|(_, result)| result).collect()
}
