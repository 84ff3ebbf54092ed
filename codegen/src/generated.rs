//! Files that a back end has made.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// A file's place below some folder, and its text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GeneratedFile {
    /// A relative path.
    pub path: PathBuf,
    /// The text.
    pub contents: String,
}

impl GeneratedFile {
    /// Writes it below `folder`, and says whether that changed anything. A file that is already
    /// right is not touched, so `make` has nothing to do; a failed write leaves the old one whole.
    ///
    /// # Errors
    /// If a folder cannot be made or the file cannot be written.
    pub fn write_under(&self, folder: &Path) -> io::Result<bool> {
        let path = folder.join(&self.path);
        if path.is_file() && fs::read(&path).is_ok_and(|old| old == self.contents.as_bytes()) {
            return Ok(false);
        }
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let draft = path.with_extension(format!("{}.tmp", std::process::id()));
        let written = fs::write(&draft, &self.contents).and_then(|()| fs::rename(&draft, &path));
        if written.is_err() {
            let _ = fs::remove_file(&draft);
        }
        written.map(|()| true)
    }
}
