//! `metric-eval report`

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::command::cli::{self, tell};
use crate::definitions;
use crate::store::output_file::{OutputFile, refuse_same_file};
use crate::store::replay::{Replay, Window};
use crate::view::report::Report;
use crate::{Context, Result};

const EXAMPLES: &str = "\
Examples:
  metric-eval -M iommu -a --record run.jsonl -- sleep 60   Make a recording
  metric-eval report run.jsonl -o run.html                 All its metrics
  metric-eval report run.jsonl --from 10 -o run.html       Without the first ten seconds";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A recording, or the output of `perf stat -j` or `-x`; `-` is stdin
    recording: PathBuf,
    /// The page to write; `-` is stdout
    #[arg(short, long, value_name = "FILE.html")]
    output: PathBuf,
    /// Metrics and groups to show [default: those that the recording was made for]
    #[arg(short = 'M', long, value_name = "NAME,...", value_delimiter = ',')]
    metrics: Vec<String>,
    /// Load more metrics from a .metrics file or perf's JSON
    #[arg(long, value_name = "PATH")]
    metrics_file: Vec<PathBuf>,
    #[command(flatten)]
    window: Window,
}

pub fn run(args: Args) -> Result<u8> {
    let catalogue = definitions::load(&args.metrics_file)?;
    let is_dash = |path: &Path| path == Path::new("-");
    let input = if is_dash(&args.recording) { Path::new("/dev/stdin") } else { &args.recording };
    let replay = Replay::open(input)?.within(args.window)?;
    let selection = replay.select(&catalogue, &args.metrics)?;
    let definitions = definitions::files(&args.metrics_file)?;
    refuse_same_file(&args.output, definitions.iter().map(PathBuf::as_path).chain([input]))?;
    let file =
        (!is_dash(&args.output)).then(|| OutputFile::open(&args.output, false)).transpose()?;

    let report = Report::read(replay, &selection)?;
    report.warnings().iter().for_each(|warning| tell("warning", warning));
    let page = report.into_html();
    match file {
        Some(mut file) => (file.write_all(page.as_bytes()))
            .context(|| format!("cannot write {}", args.output.display()))?,
        None => cli::print(|out| out.write_all(page.as_bytes()))?,
    }
    Ok(0)
}
