//! Finds and reads definition files.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use metrics_dsl::{Diagnostic, Models, PerfJson, Source, limits};

use crate::{Context, Error, Result};

/// The most bytes that are read for one compilation.
const TOTAL_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Found {
    /// `.metrics` files.
    pub texts: Vec<PathBuf>,
    pub folders: Vec<Folder>,
}

/// JSON files that lie in one folder.
pub struct Folder {
    path: PathBuf,
    pub files: Vec<PathBuf>,
}

/// The definition files at and below `paths`, each once.
pub fn find(paths: &[PathBuf]) -> Result<Found> {
    let mut files = Vec::new();
    for path in paths {
        let before = files.len();
        if fs::metadata(path).context(|| cannot_read(path))?.is_dir() {
            walk(path, &mut files)?;
        } else {
            files.push(path.clone());
        }
        if files.len() == before {
            return Err(Error::new(format!("{} holds no .metrics or .json file", path.display())));
        }
    }

    let (mut texts, mut seen) = (Vec::new(), HashSet::new());
    let mut folders: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for file in files {
        // Not the file's own real path: in perf's tree, models share files through links.
        let parent = file.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(".".as_ref());
        let folder = parent.canonicalize().context(|| cannot_read(parent))?;
        if !seen.insert(folder.join(file.file_name().unwrap_or_default())) {
            continue;
        }
        if has_extension(&file, "json") { folders.entry(folder).or_default() } else { &mut texts }
            .push(file);
    }
    let folders = folders.into_iter().map(|(path, files)| Folder { path, files }).collect();
    Ok(Found { texts, folders })
}

/// Links to folders are not followed, and hidden files, such as an editor's, are passed over.
fn walk(folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for path in list(folder)? {
        if path.is_dir() && !path.is_symlink() {
            walk(&path, files)?;
        } else if (has_extension(&path, "json") || has_extension(&path, "metrics"))
            && path.is_file()
        {
            files.push(path);
        }
    }
    Ok(())
}

fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
    let mut paths: Vec<PathBuf> = (entries.context(|| cannot_read(folder))?.into_iter())
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    Ok(paths)
}

fn json_in(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(list(folder)?.into_iter().filter(|it| has_extension(it, "json") && it.is_file()).collect())
}

fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}

fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

impl Folder {
    /// Within a tree laid out as perf's, the model's other files and the architecture's are read too.
    pub fn read(&self, reader: &mut Reader) -> Result<PerfJson> {
        let mut json = PerfJson::new(reader.read_all(&self.files)?);
        let name = self.path.file_name().and_then(OsStr::to_str).unwrap_or_default();
        if let Some(zen) = name.strip_prefix("amdzen").and_then(|zen| zen.parse().ok()) {
            json.models = Models::Zen { first: zen, last: zen };
        }
        let is_architecture = |folder: &&Path| {
            folder.join("mapfile.csv").is_file()
                || folder.parent().is_some_and(|arch| arch.ends_with("pmu-events/arch"))
        };
        let Some(architecture) = self.path.ancestors().take(4).find(is_architecture) else {
            return Ok(json);
        };
        let mut siblings = json_in(&self.path)?;
        siblings.retain(|it| self.files.iter().all(|named| named.file_name() != it.file_name()));
        json.siblings = reader.read_all(&siblings)?;
        json.standard = reader.read_all(&json_in(architecture)?)?;
        // perf's own test models, and the folders of a system's PMUs, leave events out.
        json.is_complete = architecture.join("mapfile.csv").is_file() && name != "sys";
        Ok(json)
    }
}

#[derive(Default)]
pub struct Reader {
    /// An error for each file that is too large or is not text.
    pub not_text: Vec<Diagnostic>,
    bytes_read: usize,
}

impl Reader {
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

    fn read_all(&mut self, paths: &[PathBuf]) -> Result<Vec<Source>> {
        paths.iter().filter_map(|path| self.read(path).transpose()).collect()
    }
}
