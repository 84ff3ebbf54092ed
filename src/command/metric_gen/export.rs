//! `metric-gen export`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::command::cli;
use crate::{Context, Result};
use metrics_codegen::{GeneratedFile, perf_json};
use metrics_dsl::Catalogue;

/// Write perf's JSON for each Zen model into DIR/arch/x86/amdzenN/
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metric-gen export out
  metric-gen export out --metrics-file my.metrics")]
pub struct Args {
    /// The folder to write into. It is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,

    #[command(flatten)]
    metrics: crate::command::metric_gen::Metrics,
}

pub fn run(args: &Args) -> Result<u8> {
    let catalogue = args.metrics.catalogue()?;
    let files = perf_json::files(&catalogue).context(|| "cannot export")?;
    note_tracepoints(&catalogue);
    let changed = write_all(&files, &args.folder)?;
    let folder = args.folder.join("arch/x86");
    cli::tell(
        "exported",
        format_args!("{} files in {}, {changed} changed", files.len(), folder.display()),
    );
    Ok(0)
}

/// Names the metrics that perf does not get.
pub fn note_tracepoints(catalogue: &Catalogue) {
    let left_out = catalogue.metrics.iter().filter(|it| perf_json::tracepoint(it).is_some());
    let names: BTreeSet<&str> = left_out.map(|metric| &*metric.name).collect();
    if !names.is_empty() {
        let names = Vec::from_iter(names).join(", ");
        cli::tell(
            "note",
            format_args!("perf's metrics cannot read tracepoints; left out: {names}"),
        );
    }
}

/// Gives how many of the files changed.
pub fn write_all(files: &[GeneratedFile], folder: &Path) -> Result<usize> {
    let write = |file: &GeneratedFile| {
        let written = file.write_under(folder).map(usize::from);
        written.context(|| format!("cannot write {}", folder.join(&file.path).display()))
    };
    files.iter().map(write).sum()
}
