//! Finds and reads definition files.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use metrics_dsl::{Cpu, CpuDef, Diagnostic, Models, PerfJson, Source, limits};

use super::generators::is_generated;

use model::{Context, Error, Result};

/// The most bytes that are read for one compilation.
const TOTAL_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Found {
    /// `.metrics` files.
    pub texts: Vec<PathBuf>,
    pub folders: Vec<Folder>,
}

/// JSON files that lie in one folder.
#[derive(Clone)]
pub struct Folder {
    /// Its real path.
    pub path: PathBuf,
    pub files: Vec<PathBuf>,
    /// Whether all of it was asked for, rather than single files.
    pub is_whole: bool,
    /// The files that perf's build would add to it.
    pub generated: Vec<Source>,
    /// Where its metrics are offered, and its line of the model map.
    pub models: Models,
    pub line: Option<CpuDef>,
}

/// The definition files at and below `paths`, each once.
pub fn find(paths: &[PathBuf]) -> Result<Found> {
    let (mut files, mut walked) = (Vec::new(), Vec::new());
    for path in paths {
        let before = files.len();
        if fs::metadata(path).context(|| cannot_read(path))?.is_dir() {
            walk(path, &mut files)?;
            walked.push(path.canonicalize().context(|| cannot_read(path))?);
        } else {
            files.push(path.clone());
        }
        if files.len() == before {
            return Err(Error::new(format!("{} holds no .metrics or .json file", path.display())));
        }
    }

    let (mut texts, mut seen) = (Vec::new(), HashSet::new());
    let mut folders: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for siblings in files.chunk_by(|a, b| a.parent() == b.parent()) {
        // Not a file's own real path: in perf's tree, models share files through links.
        let parent = siblings[0].parent().filter(|it| !it.as_os_str().is_empty());
        let parent = parent.unwrap_or(".".as_ref());
        let folder = parent.canonicalize().context(|| cannot_read(parent))?;
        let real = |file: &Path| folder.join(file.file_name().unwrap_or_default()).into_os_string();
        let new = siblings.iter().filter(|file| seen.insert(real(file))).cloned();
        let (json, others): (Vec<_>, Vec<_>) = new.partition(|file| has_extension(file, "json"));
        texts.extend(others);
        if !json.is_empty() {
            folders.entry(folder).or_default().extend(json);
        }
    }
    let folders = folders.into_iter().map(|(path, files)| {
        let is_whole = walked.iter().any(|root| path.starts_with(root));
        let models = zen_of(&path).map_or(Models::Any, Models::from);
        Folder { path, files, is_whole, generated: Vec::new(), models, line: None }
    });
    Ok(Found { texts, folders: folders.collect() })
}

/// Links to folders are not followed, and hidden files, such as an editor's, are passed over.
fn walk(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for path in list(folder)? {
        // perf's own tests keep broken metrics in `arch/test`, on purpose.
        if path.ends_with("test") && path.join("test_soc").is_dir() {
            continue;
        } else if path.is_dir() && !path.is_symlink() {
            walk(&path, files)?;
        } else if (has_extension(&path, "json") || has_extension(&path, "metrics"))
            && path.is_file()
        {
            files.push(path);
        }
    }
    Ok(())
}

pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut paths: Vec<PathBuf> = (entries.context(|| cannot_read(folder))?.into_iter())
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .collect();
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

pub fn json_in(folder: &Path) -> Result<Vec<PathBuf>> {
    with_extension(folder, "json")
}

pub fn with_extension(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    Ok(list(folder)?
        .into_iter()
        .filter(|it| has_extension(it, extension) && it.is_file())
        .collect())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

/// The generation that a folder `amdzenN` is for.
pub fn zen_of(folder: &Path) -> Option<Cpu> {
    Some(Cpu::named(folder.file_name()?.to_str()?)).filter(|cpu| cpu.zen().is_some())
}

/// The rows of an architecture's `mapfile.csv`: a pattern of CPU ids, and the folder for them.
pub fn mapfile(architecture: &Path) -> Result<Vec<(String, String)>> {
    let path = architecture.join("mapfile.csv");
    let text =
        if path.is_file() { fs::read(&path).context(|| cannot_read(&path))? } else { Vec::new() };
    let row = |line: &str| match Vec::from_iter(line.trim().split(','))[..] {
        [id, _, folder, ..] if !id.starts_with('#') && id != "Family-model" => {
            Some((id.to_owned(), folder.to_owned()))
        }
        _ => None,
    };
    Ok(String::from_utf8_lossy(&text).lines().filter_map(row).collect())
}

/// The line of the model map for a folder at or below that of its architecture.
pub fn model_of(folder: &Path, architecture: &Path, rows: &[(String, String)]) -> Option<CpuDef> {
    let below = folder.strip_prefix(architecture).ok()?.to_str()?;
    let ids = rows.iter().filter(|(_, folder)| folder == below).map(|(id, _)| id.clone());
    let folder = format!("{}/{below}", architecture.file_name()?.to_str()?);
    Some(CpuDef::new(folder.trim_end_matches('/'), ids))
}

impl Folder {
    /// The folder of its architecture, if it lies in a tree that is laid out as perf's.
    fn architecture(&self) -> Option<&Path> {
        let is_architecture = |folder: &&Path| {
            folder.join("mapfile.csv").is_file()
                || folder.parent().is_some_and(|arch| arch.ends_with("pmu-events/arch"))
        };
        self.path.ancestors().take(4).find(is_architecture)
    }

    pub fn is_in_a_tree(&self) -> bool {
        self.architecture().is_some()
    }

    /// Whether perf's tree has it for a CPU that is no Zen.
    pub fn is_for_another_vendor(&self) -> bool {
        zen_of(&self.path).is_none()
            && self.architecture().is_some_and(|it| !it.ends_with("common"))
    }

    /// Offers its metrics on its own model only, if its place in a tree or its name tells that.
    pub fn gate(&mut self, known: &[CpuDef]) -> Result<()> {
        if zen_of(&self.path).is_some() {
            return Ok(());
        }
        // What `export` writes has no map file.
        let below_arch = self
            .path
            .ancestors()
            .take(4)
            .find(|it| it.parent().is_some_and(|it| it.ends_with("arch")));
        self.line = match self.architecture().or(below_arch) {
            Some(architecture) => model_of(&self.path, architecture, &mapfile(architecture)?),
            None => known.iter().find(|it| self.path.ends_with(it.cpu.name())).cloned(),
        };
        self.models = self.line.as_ref().map_or(Models::Any, |line| line.cpu.into());
        Ok(())
    }

    /// Within a tree laid out as perf's, the model's other files and the architecture's are read too.
    pub fn read(&self, reader: &mut SourceReader) -> Result<PerfJson> {
        let mut json = PerfJson::new(reader.read_all(&self.files)?);
        if !self.generated.is_empty() {
            json.files.extend(self.generated.iter().cloned());
            // Of two metrics with one name, perf keeps that of the file whose name comes first.
            json.files.sort_by_key(|it| Path::new(it.name()).file_name().map(OsStr::to_owned));
        }
        (json.models, json.folder) = (self.models, self.line.clone());
        let Some(architecture) = self.architecture() else { return Ok(json) };
        let mut siblings = json_in(&self.path)?;
        siblings.retain(|it| self.generated.is_empty() || !is_generated(it));
        siblings.retain(|it| self.files.iter().all(|named| named.file_name() != it.file_name()));
        json.siblings = reader.read_all(&siblings)?;
        json.standard = reader.read_all(&json_in(architecture)?)?;
        // perf's own test models, and the folders of a system's PMUs, leave events out.
        json.is_complete =
            architecture.join("mapfile.csv").is_file() && !self.path.ends_with("sys");
        Ok(json)
    }
}

#[derive(Default)]
pub struct SourceReader {
    /// An error for each file that is too large or is not text.
    pub not_text: Vec<Diagnostic>,
    bytes_read: usize,
}

impl SourceReader {
    pub fn read(&mut self, path: &Path) -> Result<Option<Source>> {
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| {
            let most = limits::FILE_BYTES as u64 + 1;
            bytes.reserve(file.metadata()?.len().min(most) as usize);
            file.take(most).read_to_end(&mut bytes)
        });
        self.bytes_read += read.context(|| cannot_read(path))?;
        if self.bytes_read > TOTAL_BYTES {
            let message =
                format!("with {}, the files pass {} MiB", path.display(), TOTAL_BYTES >> 20);
            return Err(Error::new(message).with_help("name fewer files"));
        }
        let source = Source::decode(&path.to_string_lossy(), bytes);
        Ok(source.map_err(|error| self.not_text.push(error)).ok())
    }

    pub fn read_all(&mut self, paths: &[PathBuf]) -> Result<Vec<Source>> {
        paths.iter().filter_map(|path| self.read(path).transpose()).collect()
    }
}
