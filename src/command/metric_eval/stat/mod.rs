//! The main job: count or replay, evaluate, print.

use std::path::{Path, PathBuf};

use crate::definitions;
use crate::store::output_file::{OutputFile, refuse_same_file};
use crate::{Error, Result};

mod args;
mod live;
mod out;
mod perf_flags;
mod replay;
mod sink;

pub use args::{Args, EXAMPLES, ScopeArgs};
pub use perf_flags::{refuse_perf_flag, refuse_perf_stat};

pub fn run(mut args: Args) -> Result<u8> {
    // As in perf.
    args.output.file.take_if(|path| path.as_os_str() == "-");
    if args.record.as_deref() == Some(Path::new("-")) {
        return Err(Error::usage("--record takes a file")
            .with_help("for a pipe, give a named one, or bash's `>(COMMAND)`"));
    }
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
    let definitions = definitions::files(&args.metrics_file)?;
    refuse_same_file(path, definitions.iter().map(PathBuf::as_path).chain(other))?;
    Ok(Some(file))
}
