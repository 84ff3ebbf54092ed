//! The built-in metrics, and those that a user loads from files.

mod files;

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use files::{Folder, Found};
use metrics_dsl::{Catalogue, Compiled, Compiler, Diagnostic, MetricDef, Severity};

use crate::{Error, Result};

include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

/// The metrics that were compiled into this program.
pub fn builtin() -> &'static Catalogue {
    &CATALOGUE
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
) -> Result<Cow<'static, Catalogue>> {
    if paths.is_empty() {
        return Ok(Cow::Borrowed(builtin()));
    }
    let mut loaded =
        compile_with(Compiler::with_base(builtin()).skip_broken_json(), paths, messages)?;
    let mut by_name: HashMap<String, Vec<MetricDef>> = HashMap::new();
    let mut new = Vec::new();
    for metric in loaded.metrics.into_owned() {
        match CATALOGUE.metrics.iter().find(|old| old.name.eq_ignore_ascii_case(&metric.name)) {
            Some(old) => by_name.entry(old.name.to_string()).or_default().push(metric),
            None => new.push(metric),
        }
    }

    let mut metrics = Vec::new();
    for old in CATALOGUE.metrics.chunk_by(|a, b| a.name == b.name) {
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
            messages.replaced.push(old[0].name.to_string());
        }
        metrics.extend(variants.into_iter().map(|metric| {
            let groups: BTreeSet<_> =
                metric.groups.iter().chain(&*old[0].groups).cloned().collect();
            MetricDef { groups: groups.into_iter().collect(), ..metric }
        }));
    }
    metrics.append(&mut new);
    loaded.metrics = metrics.into();

    let mut groups = CATALOGUE.groups.to_vec();
    for group in loaded.groups.iter() {
        match groups[..CATALOGUE.groups.len()].iter_mut().find(|old| old.name == group.name) {
            Some(old) => {
                old.models = old.models.hull(group.models);
                old.overview |= group.overview;
            }
            None => groups.push(group.clone()),
        }
    }
    loaded.groups = groups.into();
    Ok(Cow::Owned(loaded))
}

/// [`compile`](crate::definitions::compile), without printing.
pub(crate) fn compile_into(paths: &[PathBuf], messages: &mut Messages) -> Result<Catalogue> {
    compile_with(Compiler::with_base(builtin()), paths, messages)
}

fn compile_with(
    compiler: Compiler,
    paths: &[PathBuf],
    messages: &mut Messages,
) -> Result<Catalogue> {
    let Found { texts, folders } = files::find(paths)?;
    let Compiled { catalogue, diagnostics } = compile_together(compiler, &texts, &folders)?;
    messages.diagnostics = diagnostics;
    messages.files = paths_of(texts, folders);
    catalogue
        .ok_or_else(|| Error::new(format!("the definitions have {}", tally(&messages.diagnostics))))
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

/// Every error and warning in these files and folders. Each folder of perf's JSON is one CPU
/// model, and is checked apart from the others.
///
/// # Errors
/// If a file cannot be read.
pub fn check(paths: &[PathBuf]) -> Result<Vec<Diagnostic>> {
    let Found { texts, folders } = files::find(paths)?;
    let jobs: Vec<(&[PathBuf], &[Folder])> = match folders.len() {
        0 | 1 => vec![(&texts, &folders)],
        _ => [(&texts[..], &[][..])]
            .into_iter()
            .chain(folders.chunks(1).map(|it| (&[][..], it)))
            .collect(),
    };
    let next = AtomicUsize::new(0);
    let work = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let done = turns.map_while(|turn| {
            let (texts, folders) = jobs.get(turn)?;
            let compiled = compile_together(Compiler::with_base(builtin()), texts, folders);
            Some((turn, compiled.map(|compiled| compiled.diagnostics)))
        });
        done.collect::<Vec<_>>()
    };
    // One helper: each thread reserves address space, which counts against a memory limit.
    let has_help = jobs.len() > 2 && thread::available_parallelism().map_or(1, NonZero::get) > 1;
    let mut results = thread::scope(|scope| {
        let helper = has_help.then(|| thread::Builder::new().spawn_scoped(scope, work).ok());
        let mut results = work();
        if let Some(helper) = helper.flatten() {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|(turn, _)| *turn);

    // Several models can take one entry from their architecture's files.
    let (mut all, mut seen) = (Vec::new(), BTreeSet::new());
    for (_, diagnostics) in results {
        let is_new = |it: &Diagnostic| seen.insert((it.location(), it.message().to_owned()));
        all.extend(diagnostics?.into_iter().filter(is_new));
    }
    Ok(all)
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
    let Compiled { catalogue, diagnostics } = compiler.finish();
    let mut all = reader.not_text;
    let catalogue = catalogue.filter(|_| all.is_empty());
    all.extend(diagnostics);
    Ok(Compiled { catalogue, diagnostics: all })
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
