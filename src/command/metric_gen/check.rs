//! `metric-gen check`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use crate::Result;
use crate::command::cli;
use crate::definitions;
use metrics_dsl::Severity;

/// Report every error and warning in definitions
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metric-gen check my.metrics
  metric-gen check --format json --deny-warnings pmu-events
  metric-gen check linux/tools/perf/pmu-events/arch")]
pub struct Args {
    /// .metrics files, perf JSON files, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// How to print the diagnostics
    #[arg(long, value_enum, default_value_t)]
    format: Format,

    /// Exit with status 1 on a warning too
    #[arg(long)]
    deny_warnings: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// With source lines, on stderr
    #[default]
    Text,
    /// One object a line, on stdout
    Json,
}

pub fn run(args: &Args) -> Result<u8> {
    let diagnostics = definitions::check(&args.paths)?;
    match args.format {
        Format::Text => {
            let mut stderr = io::BufWriter::new(io::stderr().lock());
            // With no stderr, the exit status still tells.
            let _ = definitions::show(&diagnostics, &mut stderr, io::stderr().is_terminal());
            drop(stderr);
            cli::tell("checked", definitions::tally(&diagnostics));
        }
        Format::Json => cli::print(|out| {
            diagnostics.iter().try_for_each(|diagnostic| {
                serde_json::to_writer(&mut *out, diagnostic)?;
                writeln!(out)
            })
        })?,
    }
    let fails = diagnostics.iter().any(|it| args.deny_warnings || it.severity() == Severity::Error);
    Ok(fails.into())
}
