//! A replay.

use analyze::notes::plan_notices;
use cli::Loaded;
use cli::{notify, tell};
use model::sample::Samples;
use model::scope::AggrMode;
use model::text::Printable;
use model::{Error, Result};
use store::replay::Replay;

use super::out::Out;
use super::printer::RowPrinter;
use super::spans::Spans;
use super::{Args, open_output};
use crate::run::Sink;

pub fn run(args: &Args, definitions: &Loaded, mut replay: Replay) -> Result<u8> {
    let selection = replay.select(&definitions.catalogue, &args.names())?;
    let cgroups = args.subject.cgroups.among(replay.outline())?;
    if cgroups.is_some() && args.scope.is_given() {
        return Err(Error::usage(
            "on replay, -G and --for-each-cgroup choose the scopes, so give no other",
        ));
    }
    let aggr_mode = match args.scope.aggr_mode(&replay.header().host)?.or(cgroups) {
        Some(aggr_mode) => replay.check(&aggr_mode).map(|()| aggr_mode)?,
        None if replay.is_one_run() => AggrMode::natural(replay.outline()),
        None => AggrMode::widest(replay.outline()),
    };
    replay.bound(&[&selection], std::slice::from_ref(&aggr_mode))?;
    let mut spans = Spans::new(args.timing.interval, &replay)?;
    let file = open_output(args, definitions)?;

    replay.header().label.iter().for_each(|label| tell("recording", Printable(label)));
    let lacking = replay.lacking_metrics(&selection);
    if args.names().is_empty() && !lacking.is_empty() {
        let lacking = lacking.join(", ");
        tell("note", format_args!("the run also had {lacking}; --metrics-file loads definitions"));
    }
    plan_notices(
        if replay.is_perf_output() { replay.outline() } else { replay.plan() },
        &selection,
        &aggr_mode,
    )
    .iter()
    .for_each(notify);
    let by_interval = !matches!(spans, Spans::Whole);
    let out = Out::new(args, file, None);
    let mut printer =
        RowPrinter::new(args, out, replay.header(), &selection, aggr_mode, by_interval);
    let mut left = args.timing.interval_count.unwrap_or(u64::MAX);
    let mut last_run = None;
    while left > 0 && !printer.is_closed() {
        let (sample, run) = match replay.next_with_run() {
            Ok(Some(next)) => next,
            Ok(None) => break,
            // The intervals before the damage stand; a total without the rest would be wrong.
            Err(error) => return printer.flush().and(Err(error)),
        };
        if last_run.replace(run).is_some_and(|last| last != run) {
            printer.end_run()?;
        }
        if spans.is_cut_before(sample) && !printer.is_empty() {
            printer.print()?;
            left -= 1;
            if left == 0 {
                break;
            }
        }
        printer.accumulate(sample);
        if spans.ends_with(sample) {
            printer.print()?;
            left -= 1;
        }
    }
    printer.print()?;
    printer.flush()?;
    replay.take_notices().iter().for_each(notify);
    printer.finish(|| Ok(replay.header().host.clone())).map(|()| 0)
}
