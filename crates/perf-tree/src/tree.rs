//! Reads perf's source tree.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use metrics_codegen::perf_json::{GROUPS_FILE, METRICS_FILE};
use metrics_dsl::{
    Compiler, Cpu, CpuDef, Definitions, Diagnostic, PerfJson, PerfTree, Source, TreeCheck,
};

use super::files::{self, Folder, Found, SourceReader, cannot_read};
use super::generators::{self, Generator, Output, is_generated};
use model::{Context, Error, Result};

/// A kernel's `tools/perf`.
pub struct Tree {
    /// Its `pmu-events` folder.
    pub root: PathBuf,
    pub contents: PerfTree,
    real_root: PathBuf,
}

impl Tree {
    /// Also takes the top of the kernel's source, and `pmu-events` itself.
    pub fn open(perf: &Path) -> Result<Self> {
        let roots = [perf.join("pmu-events"), perf.join("tools/perf/pmu-events"), perf.to_owned()];
        let root = roots.into_iter().find(|root| root.join("arch/x86").is_dir());
        let cpus = root.as_ref().map(|root| models(&root.join("arch"))).transpose()?;
        let Some((root, cpus)) = root.zip(cpus.filter(|cpus| !cpus.is_empty())) else {
            let message = format!("{} has no models in pmu-events/arch/x86", perf.display());
            return Err(
                Error::new(message).with_help("name the tools/perf folder of a kernel's source")
            );
        };
        let real_root = root.canonicalize().context(|| cannot_read(&root))?;
        let arch = root.join("arch");
        let common = shipped(&arch.join("common/common"))?;
        let read = move |model: &CpuDef| -> Result<PerfJson> {
            let files = [common.clone(), shipped(&arch.join(&*model.folder))?].concat();
            Ok(PerfJson {
                standard: shipped(&arch.join(model.architecture()))?,
                ..PerfJson::new(files)
            })
        };
        let contents = PerfTree::new(cpus, move |model| read(model).map_err(|it| it.to_string()));
        Ok(Self { root, contents, real_root })
    }

    /// For each of these models, the names that are in use there, in lower case. That takes running
    /// the scripts with which the build generates more metrics.
    pub fn names(&self, models: &[CpuDef]) -> Result<Vec<HashSet<String>>> {
        let generator = |it: &CpuDef| Generator::of(&self.real_root.join("arch").join(&*it.folder));
        let all = Vec::from_iter(models.iter().filter_map(generator));
        let mut generated = generators::run_all(&all, Output::Metrics)?.into_iter();
        let names = |model: &CpuDef| {
            let file = generator(model).and_then(|_| generated.next());
            self.contents.names(model.cpu, &PerfJson::new(Vec::from_iter(file))).map_err(unreadable)
        };
        models.iter().map(names).collect()
    }

    /// The check of a catalogue on one model, if the tree has that.
    pub fn check<'a>(
        &'a self,
        catalogue: &'a Definitions,
        cpu: Cpu,
    ) -> Result<Option<TreeCheck<'a>>> {
        self.contents.check(catalogue, cpu).map_err(unreadable)
    }

    /// Gives each of its own models that was asked for the files that the build generates.
    pub(super) fn generate(&self, folders: &mut [Folder], outputs: &[Output]) -> Result<()> {
        generators::add_output(folders, outputs, |it| it.root == self.real_root)
    }
}

fn unreadable(error: Diagnostic) -> Error {
    let place = error.location().map(|it| format!("cannot read {}, line {}: ", it.file, it.line));
    Error::new(format!("{}{}", place.unwrap_or_default(), error.message()))
}

/// Every model's folder below `arch`, in the order of the map files.
fn models(arch: &Path) -> Result<Vec<CpuDef>> {
    let subfolders = |folder: &Path| -> Result<Vec<PathBuf>> {
        Ok(files::list(folder)?.into_iter().filter(|it| it.is_dir() && !it.is_symlink()).collect())
    };
    let mut all = Vec::new();
    // perf's own tests keep broken metrics in `arch/test`, on purpose.
    for architecture in subfolders(arch)?.iter().filter(|it| !it.ends_with("test")) {
        let (rows, mut left) = (files::mapfile(architecture)?, subfolders(architecture)?);
        let first = all.len();
        while let Some(folder) = left.pop() {
            let inner = subfolders(&folder)?;
            if inner.is_empty() || !files::json_in(&folder)?.is_empty() {
                all.extend(files::model_of(&folder, architecture, &rows));
            }
            left.extend(inner);
        }
        all[first..].sort_by_key(|it: &CpuDef| {
            (rows.iter().position(|(id, _)| it.ids.iter().any(|own| own == id)), it.cpu)
        });
    }
    Ok(all)
}

/// The JSON files of a folder, but for those that `install` or a build has put there.
fn shipped(folder: &Path) -> Result<Vec<Source>> {
    let is_installed = |file: &Path| file.ends_with(METRICS_FILE) || file.ends_with(GROUPS_FILE);
    let mut paths = if folder.is_dir() { files::json_in(folder)? } else { Vec::new() };
    paths.retain(|it| !is_installed(it) && !is_generated(it));
    let mut reader = SourceReader::default();
    let sources = reader.read_all(&paths)?;
    match reader.not_text.first() {
        Some(error) => Err(Error::new(format!("{}:\n{error}", cannot_read(folder)))),
        None => Ok(sources),
    }
}

/// The definition files at and below `paths`, with what the generators of `tree` add to them.
pub(super) fn find(paths: &[PathBuf], tree: Option<&Tree>, outputs: &[Output]) -> Result<Found> {
    let mut found = files::find(paths)?;
    tree.map(|tree| tree.generate(&mut found.folders, outputs)).transpose()?;
    Ok(found)
}

/// A compiler that knows `base`, and the events of `tree`.
pub fn compiler<'a>(base: &'a Definitions, tree: Option<&'a Tree>) -> Compiler<'a> {
    Compiler::extending(base).json_lints(crate::LINTS).perf_tree(tree.map(|tree| &tree.contents))
}
