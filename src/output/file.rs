//! Output files that a run which fails to start leaves as they were.

use std::fs::{self, File, OpenOptions};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{Context, Error, Result};

/// A file that is known to be writable, and has not been changed yet.
///
/// If it is dropped before [`commit`](Self::commit), a file that it created is removed again.
#[derive(Debug)]
pub struct OutputFile {
    file: File,
    append: bool,
    path: PathBuf,
    leftover: Leftover,
}

#[derive(Debug)]
struct Leftover(Option<PathBuf>);

impl Drop for Leftover {
    fn drop(&mut self) {
        let _ = self.0.as_ref().map(fs::remove_file);
    }
}

impl OutputFile {
    /// Opens or creates `path`, so that a bad one fails before anything is measured.
    pub fn open(path: &Path, append: bool) -> Result<Self> {
        let mut options = OpenOptions::new();
        options.write(true).append(append);
        let (file, created) = match options.clone().create_new(true).open(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                (options.create(true).truncate(false).open(path), false)
            }
            file => (file, true),
        };
        let file = file.context(|| cannot_write(path))?;
        let leftover = Leftover(created.then(|| path.to_owned()));
        Ok(Self { file, append, path: path.to_owned(), leftover })
    }

    /// Whether what is written will follow earlier content.
    pub fn appends(&self) -> bool {
        self.append && self.file.metadata().is_ok_and(|metadata| metadata.len() > 0)
    }

    /// Empties the file, unless it is appended to, and gives it up for writing.
    pub fn commit(mut self) -> Result<File> {
        self.leftover.0 = None;
        if !self.append && self.file.metadata().is_ok_and(|metadata| metadata.is_file()) {
            self.file.set_len(0).context(|| cannot_write(&self.path))?;
        }
        Ok(self.file)
    }
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Fails if `output` is one of `others` under any name, since writing would destroy that.
pub fn refuse_same_file<'p>(
    output: &Path,
    others: impl IntoIterator<Item = &'p Path>,
) -> Result<()> {
    let identity = |path: &Path| {
        let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some((metadata.dev(), metadata.ino()))
    };
    let Some(written) = identity(output) else { return Ok(()) };
    match others.into_iter().find(|other| identity(other) == Some(written)) {
        None => Ok(()),
        Some(other) => Err(Error::usage(format!(
            "{} is the same file as {}, which writing would destroy",
            output.display(),
            other.display()
        ))
        .with_help("give the output another name")),
    }
}
