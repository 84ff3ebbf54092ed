//! The main job: count or replay, evaluate, print.

use std::path::{Path, PathBuf};

use metric_eval::output::{OutputFile, refuse_same_file};
use metric_eval::{Result, definitions};

mod args;
mod live;
mod perf_flags;
mod replay;
mod sink;

pub use args::{Args, EXAMPLES, ScopeArgs};
pub use perf_flags::refuse_perf_flag;

pub fn run(args: Args) -> Result<u8> {
    let catalogue = definitions::load(&args.metrics_file)?;
    match &args.replay {
        Some(path) => replay::run(&args, &catalogue, path),
        None => live::run(&args, &catalogue),
    }
}

/// Opens an output of the run, unless it is one of its inputs or `other`.
fn open_output(
    args: &Args,
    path: Option<&Path>,
    append: bool,
    other: Option<&Path>,
) -> Result<Option<OutputFile>> {
    let Some(path) = path else { return Ok(None) };
    let file = OutputFile::open(path, append)?;
    refuse_same_file(path, args.metrics_file.iter().map(PathBuf::as_path).chain(other))?;
    Ok(Some(file))
}
