//! Reads `.metrics` files for `metric-gen fmt`, and writes them back.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use metrics_dsl::Diagnostic;

use super::files::{self, Reader};
use crate::store::cannot_write;
use crate::{Context, Error, Result};

/// A file that is not in the standard layout.
pub(crate) struct Unformatted {
    pub path: PathBuf,
    /// The first line that differs, from 1.
    pub line: usize,
    formatted: String,
}

/// The `.metrics` files at and below `paths` that need formatting, and the errors of those that
/// cannot be formatted.
pub(crate) fn unformatted(paths: &[PathBuf]) -> Result<(Vec<Unformatted>, Vec<Diagnostic>)> {
    let texts = files::find(paths)?.texts;
    if texts.is_empty() {
        return Err(Error::new("there is no .metrics file to format")
            .with_help("perf's JSON is left as it is"));
    }
    let (mut reader, mut found, mut errors) = (Reader::default(), Vec::new(), Vec::new());
    for path in texts {
        let Some(source) = reader.read(&path)? else { continue };
        match metrics_dsl::format(&source) {
            Ok(formatted) if formatted == source.text() => {}
            Ok(formatted) => {
                let lines =
                    source.text().split_inclusive('\n').zip(formatted.split_inclusive('\n'));
                let line = lines.take_while(|(old, new)| old == new).count() + 1;
                found.push(Unformatted { path, line, formatted });
            }
            Err(mut more) => errors.append(&mut more),
        }
    }
    errors.append(&mut reader.not_text);
    Ok((found, errors))
}

impl Unformatted {
    /// Replaces the file in one step, so that a full disk loses nothing. A link stays a link.
    pub fn rewrite(&self) -> Result<()> {
        replace(&self.path, &self.formatted).context(|| cannot_write(&self.path))
    }
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let path = path.canonicalize()?;
    // A rename would replace a read-only file too.
    let old = File::options().append(true).open(&path)?.metadata()?;
    let draft = path.with_file_name(format!(".metric-gen-{}", std::process::id()));
    let mut file = File::create_new(&draft)?;
    // Only root can give a file away.
    let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
    (file.set_permissions(old.permissions()))
        .and_then(|()| file.write_all(text.as_bytes()))
        .and_then(|()| file.sync_all())
        .and_then(|()| fs::rename(&draft, &path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}
