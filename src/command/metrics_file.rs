//! `--metrics-file`, for every program that takes it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::definitions::{condense_json_warnings, with_messages};
use crate::Result;
use crate::store::definitions::load_into;
use crate::store::output_file::refuse_same_file;

// No doc comment is shown for it: clap would make that the command's description.
#[doc(hidden)]
#[derive(Clone, Debug, clap::Args)]
pub struct MetricsFiles {
    /// Load more metrics from a .metrics file, a perf JSON file, or a folder of them
    #[arg(long, value_name = "PATH")]
    metrics_file: Vec<PathBuf>,
}

/// The built-in metrics with the loaded ones.
pub(crate) struct Definitions {
    pub catalogue: Cow<'static, metrics_dsl::Definitions>,
    files: Vec<PathBuf>,
}

impl MetricsFiles {
    /// The built-in metrics with those of the files.
    pub fn catalogue(&self) -> Result<Cow<'static, metrics_dsl::Definitions>> {
        Ok(self.load()?.catalogue)
    }

    /// The same, for a command that writes files.
    pub(crate) fn load(&self) -> Result<Definitions> {
        with_messages(|messages| {
            let catalogue = load_into(&self.metrics_file, None, messages)?;
            condense_json_warnings(messages);
            Ok(Definitions { catalogue, files: std::mem::take(&mut messages.files) })
        })
    }

    pub(crate) fn paths(&self) -> &[PathBuf] {
        &self.metrics_file
    }
}

impl Definitions {
    /// Refuses an output that is one of the loaded files, or of `others`.
    pub fn protect_from<'p>(
        &'p self,
        output: &Path,
        others: impl IntoIterator<Item = &'p Path>,
    ) -> Result<()> {
        refuse_same_file(output, self.files.iter().map(PathBuf::as_path).chain(others))
    }
}
