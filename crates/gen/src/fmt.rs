//! `metric-gen fmt`

use std::path::PathBuf;

use metrics_dsl::Source;

use crate::text_files::{is_stdin, read_stdin, rewrite};
use cli::definitions;
use model::{Error, Result};
use perf_tree::files::{self, SourceReader};

/// Rewrite .metrics files in the standard layout
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metric-gen fmt my.metrics
  metric-gen fmt --check pmu-events")]
pub struct Args {
    /// .metrics files, or folders of them; `-` formats stdin to stdout
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Change nothing: name the files that would change, and exit with status 1 if there are any
    #[arg(long)]
    check: bool,
}

pub fn run(args: &Args) -> Result<u8> {
    let (mut errors, mut has_unformatted) = (Vec::new(), false);
    let mut sources: Vec<(Option<PathBuf>, Source)> = Vec::new();
    if args.paths.iter().any(|path| is_stdin(path)) {
        if args.paths.len() > 1 {
            return Err(Error::usage("`-` cannot be formatted together with files"));
        }
        sources.extend(read_stdin()?.map(|it| (None, it)).map_err(|it| errors.push(it)).ok());
    } else {
        let (texts, mut reader) = (files::find(&args.paths)?.texts, SourceReader::default());
        if texts.is_empty() {
            return Err(Error::new("there is no .metrics file to format")
                .with_help("perf's JSON is left as it is"));
        }
        for path in texts {
            sources.extend(reader.read(&path)?.map(|source| (Some(path), source)));
        }
        errors = reader.not_text;
    }

    for (path, source) in sources {
        match (metrics_dsl::format(&source), path) {
            (Err(mut more), _) => errors.append(&mut more),
            (Ok(text), None) if !args.check => cli::print(|out| out.write_all(text.as_bytes()))?,
            (Ok(text), _) if text == source.text() => {}
            (Ok(text), Some(path)) if !args.check => {
                rewrite(&path, &text)?;
                cli::tell("formatted", source.name());
            }
            (Ok(text), _) => {
                let lines = source.text().split_inclusive('\n').zip(text.split_inclusive('\n'));
                let line = lines.take_while(|(old, new)| old == new).count() + 1;
                cli::tell("not formatted", format_args!("{}:{line}", source.name()));
                has_unformatted = true;
            }
        }
    }
    definitions::print(&errors);
    Ok((!errors.is_empty() || has_unformatted).into())
}
