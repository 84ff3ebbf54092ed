//! A replay.

use crate::analyze::notes::plan_notices;
use crate::command::cli::{notify, tell};
use crate::command::metrics_file::Definitions;
use crate::model::sample::{Header, Sample, Samples};
use crate::model::scope::Division;
use crate::store::replay::Replay;
use crate::{Error, Result};

use super::out::Out;
use super::sink::Sink;
use super::{Args, open_output};

pub fn run(args: &Args, definitions: &Definitions, mut replay: Replay) -> Result<u8> {
    let selection = replay.select(&definitions.catalogue, &args.metrics)?;
    let division = match args.scope.division(&replay.header().host)? {
        Some(division) => replay.check(&division).map(|()| division)?,
        None => Division::natural(replay.plan()),
    };
    let mut spans = Spans::new(args.timing.interval, replay.header())?;
    let file = open_output(args, definitions)?;

    replay.header().label.iter().for_each(|label| tell("recording", label));
    let lacking = replay.lacking_metrics(&selection);
    if args.metrics.is_empty() && !lacking.is_empty() {
        let lacking = lacking.join(", ");
        tell("note", format_args!("the run also had {lacking}; --metrics-file loads definitions"));
    }
    plan_notices(replay.plan(), &selection, &division).iter().for_each(notify);
    let by_interval = !matches!(spans, Spans::Whole);
    let out = Out::new(args, file, None);
    let mut sink = Sink::new(args, out, replay.header(), &selection, division, by_interval);
    let mut left = args.timing.interval_count.unwrap_or(u64::MAX);
    while left > 0 && !sink.is_closed() {
        let sample = match replay.next_sample() {
            Ok(Some(sample)) => sample,
            Ok(None) => break,
            // The intervals before the damage stand; a total without the rest would be wrong.
            Err(error) => return sink.flush().and(Err(error)),
        };
        sink.add(sample);
        if spans.ends_with(sample) {
            sink.print()?;
            left -= 1;
        }
    }
    sink.print()?;
    sink.flush()?;
    replay.take_warnings().iter().for_each(|warning| tell("warning", warning));
    sink.finish(|| Ok(replay.header().host.clone())).map(|()| 0)
}

/// How samples are put together for printing.
enum Spans {
    Whole,
    EachSample,
    Every { length_ns: u64, next_end_ns: u64 },
}

impl Spans {
    /// Without `-I`, as the live run printed them.
    fn new(interval_ms: Option<u32>, header: &Header) -> Result<Self> {
        match (interval_ms.map(u64::from), header.period_ms.filter(|ms| *ms > 0)) {
            (None, _) if header.by_interval => Ok(Self::EachSample),
            (None | Some(0), _) => Ok(Self::Whole),
            (Some(asked), Some(period)) if asked == period => Ok(Self::EachSample),
            (Some(asked), Some(period)) if !asked.is_multiple_of(period) => {
                Err(Error::new(format!(
                    "the recording has a sample every {period} ms, so -I {asked} cannot be given"
                ))
                .with_help(format!("give a multiple of {period}")))
            }
            (_, None) if !header.by_interval => {
                Err(Error::new("the file holds one total, and no intervals").with_help("drop -I"))
            }
            (Some(asked), _) => Ok(Self::Every { length_ns: asked * 1_000_000, next_end_ns: 0 }),
        }
    }

    fn ends_with(&mut self, sample: &Sample) -> bool {
        let Self::Every { length_ns, next_end_ns } = self else {
            return matches!(self, Self::EachSample);
        };
        let after = |ns: u64| (ns / *length_ns).saturating_add(1).saturating_mul(*length_ns);
        if *next_end_ns == 0 {
            *next_end_ns = after(sample.start_ns.midpoint(sample.end_ns));
        }
        // Ticks come a little late, never early, so a sample ends at or just after its boundary.
        let ends = sample.end_ns >= *next_end_ns;
        if ends {
            *next_end_ns = after(sample.end_ns);
        }
        ends
    }
}
