//! `metric-eval compare`

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use clap::{ArgAction, ValueHint};
use metrics_dsl::Definitions;

use super::input;
use super::stat::ScopeArgs;
use crate::builtin;
use analyze::compare::change::DEFAULT_TOLERANCE;
use analyze::compare::{Comparison, Run, Work};
use cli::MetricsFiles;
use cli::tell;
use model::sample::Samples;
use model::scope::AggrMode;
use model::{Error, Result};
use store::replay::{Replay, Time, TimeRange};
use view::compare::table;
use view::output::Terminal;

const EXAMPLES: &str = "\
Examples:
  metric-eval compare strict.jsonl lazy.jsonl           Did lazy invalidation help?
  metric-eval compare a1,a2,a3 b1,b2,b3 --from 5        Three runs each, without a warm-up
  metric-eval compare dir --from 02:00,03:10 --to 02:05,03:15
                                                        Two windows of one recording
  metric-eval compare a b --work-rate 1.2e6,1.5e6       For each packet, not each second
  metric-eval compare a b --per-iommu --format json     Each IOMMU, for a script
  metric-eval compare a b --fail-on worse --tolerance 5 In CI";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The recording before the change, or several runs of it: a1,a2,a3
    #[arg(value_hint = ValueHint::FilePath)]
    a: OsString,
    /// The recording after the change, or several runs of it [default: another window of A]
    #[arg(value_hint = ValueHint::FilePath)]
    b: Option<OsString>,
    /// Metrics and groups to compare [default: those that all recordings were made for]
    #[arg(short = 'M', long, value_name = "NAME,...", value_delimiter = ',')]
    metrics: Vec<String>,
    #[command(flatten)]
    metrics_files: MetricsFiles,
    /// The packets, I/Os or other work that each side did per second, or auto for each scope's recorded operations; restates rates per unit
    #[arg(long, value_name = "A,B|auto")]
    work_rate: Option<Work>,
    /// Call no change better or worse that is within this many percent of A
    #[arg(long, value_name = "PERCENT", value_parser = percent, default_value_t = 100.0 * DEFAULT_TOLERANCE)]
    tolerance: f64,
    /// Exit with 1 if a metric has this verdict, or if none could be judged
    #[arg(long, value_name = "VERDICT")]
    fail_on: Option<FailOn>,
    /// The format of the output [default: table, in colour on a terminal]
    #[arg(long)]
    format: Option<Format>,
    /// Skip what is before this: 90s from the start, -1h from the end, 03:10, '2026-12-20 03:10' or RFC 3339.
    /// Give two for a window on each side
    #[arg(long, value_name = "TIME[,TIME]", value_delimiter = ',', action = ArgAction::Set, allow_hyphen_values = true)]
    from: Vec<Time>,
    /// Skip what is after this
    #[arg(long, value_name = "TIME[,TIME]", value_delimiter = ',', action = ArgAction::Set, allow_hyphen_values = true)]
    to: Vec<Time>,
    #[command(flatten, next_help_heading = "Scopes")]
    scope: ScopeArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Worse,
}

fn percent(text: &str) -> Result<f64> {
    let percent = text.trim_end_matches('%').trim().parse().ok();
    (percent.filter(|percent: &f64| percent.is_finite() && *percent >= 0.0))
        .ok_or(Error::usage("give a percentage of 0 or more, as in 5 or 0.5"))
}

pub fn run(args: Args) -> Result<u8> {
    let catalogue = args.metrics_files.load(builtin())?.catalogue;
    // All are opened before any is read, so that a wrong name fails at once.
    let (a, b) = (files(&args.a)?, files(args.b.as_ref().unwrap_or(&args.a))?);
    let open = |side: &[&Path], range| -> Result<Vec<Replay>> {
        let open = |path| {
            let mut replay = input::open(&[path], range, &catalogue)?;
            replay.share_memory(a.len() + b.len()).map(|()| replay)
        };
        side.iter().copied().map(open).collect()
    };
    let [of_a, of_b] = windows(&args)?;
    let (mut a, mut b) = (open(&a, of_a)?, open(&b, of_b)?);
    if of_a != of_b {
        a.iter_mut().chain(&mut b).for_each(Replay::name_by_window);
    }
    // If a run counted only some devices, every run is narrowed to those.
    let widest = a.iter().chain(&b).map(|replay| AggrMode::widest(replay.outline()));
    let default = widest.min_by_key(|aggr_mode| match aggr_mode {
        AggrMode::Devices(devices) => devices.len(),
        _ => usize::MAX,
    });
    let default = default.unwrap_or_default();
    let read_all = |side: Vec<Replay>| -> Result<Vec<Run>> {
        side.into_iter().map(|replay| read(replay, &args, &catalogue, &default)).collect()
    };
    let comparison = Comparison::with_work(read_all(a)?, read_all(b)?, args.work_rate)?;
    let comparison = comparison.with_tolerance(args.tolerance);

    cli::print(|out| match args.format {
        None => table::write(&comparison, Terminal::stdout().is_some_and(|it| it.colour), out),
        Some(Format::Table) => view::compare::table::write(&comparison, false, out),
        Some(Format::Json) => view::compare::json::write(&comparison, out),
    })?;
    comparison.notes().iter().for_each(|note| tell("note", note));
    if !comparison.has_values() {
        return Err(Error::new("no metric has a value on both sides"));
    }
    match args.fail_on {
        Some(FailOn::Worse) => refuse_regressions(&comparison).map(|()| 0),
        None => Ok(0),
    }
}

/// The window of each side.
fn windows(args: &Args) -> Result<[TimeRange; 2]> {
    if args.from.len() > 2 || args.to.len() > 2 {
        return Err(Error::usage("--from and --to take one time, or one for each side"));
    }
    let a = TimeRange { from: args.from.first().copied(), to: args.to.first().copied() };
    let b = TimeRange { from: args.from.last().copied(), to: args.to.last().copied() };
    if args.b.is_none() && a == b {
        return Err(Error::usage("give two recordings, or two windows of one")
            .with_help("for example, --from 02:00,03:10 --to 02:05,03:15"));
    }
    Ok([a, b])
}

fn refuse_regressions(comparison: &Comparison) -> Result<()> {
    let worse = comparison.regressions().map(|(metric, scope)| format!("{metric} in {scope}"));
    match &Vec::from_iter(worse)[..] {
        [] if comparison.is_conclusive() => Ok(()),
        [] => Err(Error::new("no metric could be judged, so B may be worse").with_help(
            "both sides need similar traffic, two runs or intervals, and a metric that is better one way",
        )),
        [only] => Err(Error::new(format!("B is worse: {only}"))),
        [first, rest @ ..] => Err(Error::new(format!("B is worse: {first}, and {} more", rest.len()))),
    }
}

fn read(replay: Replay, args: &Args, catalogue: &Definitions, default: &AggrMode) -> Result<Run> {
    let divide = || match args.scope.aggr_mode(&replay.header().host)? {
        // No check is needed: a run without sockets still has `all`.
        None if *default == AggrMode::Socket => Ok(AggrMode::Socket),
        asked => {
            let aggr_mode = asked.unwrap_or_else(|| default.clone());
            replay.check(&aggr_mode).map(|()| aggr_mode)
        }
    };
    let aggr_mode = divide().map_err(|error| Error::new(format!("{}: {error}", replay.name())))?;
    let selection = replay.select(catalogue, &args.metrics)?;
    let run = Run::read(replay, catalogue, selection, aggr_mode)?;
    run.warnings().iter().for_each(|warning| tell("warning", warning));
    Ok(run)
}

/// The files of a side. A comma separates them, unless it is in the name of a file that exists.
fn files(side: &OsStr) -> Result<Vec<&Path>> {
    let (mut files, mut seen, mut rest) = (Vec::new(), HashSet::new(), side.as_bytes());
    while !rest.is_empty() {
        let path = |end: usize| Path::new(OsStr::from_bytes(&rest[..end]));
        let ends = || (1..=rest.len()).filter(|end| rest.get(*end).is_none_or(|b| *b == b','));
        let is_file = |end: &usize| path(*end).exists();
        let end = ends().rfind(is_file).or(ends().next()).unwrap_or(rest.len());
        if path(end).metadata().is_ok_and(|file| !seen.insert((file.dev(), file.ino()))) {
            return Err(Error::usage(format!("{} is twice on one side", path(end).display()))
                .with_help("the spread between runs needs different runs"));
        }
        files.push(path(end));
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    Ok(files)
}
