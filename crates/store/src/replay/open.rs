//! Opens a replay: finds its files, and learns its header and its sources before the first sample.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::budget::Budget;
use super::opener::Opener;
use super::outline::Outline;
use super::part::Part;
use super::stream::Stream;
use super::{Replay, TimeRange, timeline};
use crate::origin::{Origin, belong_together};
use crate::perf_stat;
use crate::segment::Start;
use model::notice::Notice;
use model::sample::{Header, Sample};
use model::{Error, Result};

impl Opener {
    /// Reads from `input`, which messages call `name`.
    pub fn read(self, name: String, input: impl Read + 'static) -> Result<Replay> {
        let part = Part::of_pipe(Stream::new(name.clone(), input, &self)?);
        Replay::new(name, vec![part], TimeRange::ALL, self)
    }

    /// The files that a replay of `folder` is made of.
    pub fn files_in(&self, folder: &Path) -> Vec<PathBuf> {
        Part::find(folder, self).unwrap_or_default().into_iter().map(|part| part.path).collect()
    }

    /// Opens files and folders as one recording, and tells each file's kind from its content. Of a
    /// folder, it reads only what `range` needs.
    pub fn open(self, paths: &[&Path], range: TimeRange) -> Result<Replay> {
        let mut parts = Vec::new();
        for path in paths {
            parts.append(&mut Part::find(path, &self)?);
        }
        let name = match paths {
            [] => return Err(Error::usage("no recording is given")),
            [only] => only.display().to_string(),
            [first, others @ ..] => format!("{} and {} more", first.display(), others.len()),
        };
        Replay::new(name, parts, range, self)
    }
}

impl Replay {
    fn new(name: String, mut parts: Vec<Part>, range: TimeRange, opener: Opener) -> Result<Self> {
        timeline::put_in_order(&mut parts, range)?;
        let origin = parts.first().and_then(|part| part.start);
        let clock_steps = timeline::clock_steps(&parts);
        let is_one_run = matches!(&parts[..], [it] if !it.is_segment);
        let mut notes = Vec::new();
        let extent = timeline::extent(&parts, range, &opener);
        // `-1h` would otherwise pass for the last hour, long after the recorder has stopped.
        let is_stale = Timestamp::now().duration_since(extent.end).as_mins() > 0;
        if range.counts_from_end() && is_stale && parts.iter().any(|it| it.is_segment) {
            let end = extent.end.to_zoned(TimeZone::system()).strftime("%F %T %Z");
            notes.push(Notice::note(format!(
                "the window counts back from the last sample, at {end}"
            )));
        }
        let window = range.resolve(extent, &mut notes)?;
        let mut parts = timeline::within(parts, window);
        let [first, last] = [parts.first(), parts.last()].map(|it| it?.start);
        let window_ns =
            window.since(origin.unwrap_or_default(), [first, last].map(Option::unwrap_or_default));

        let (mut outline, mut warnings) = (Outline::default(), Vec::new());
        if !is_one_run {
            outline = outline_of(&mut parts, &opener)?;
            warnings = leave_out_strangers(&mut parts)?;
            if !warnings.is_empty() {
                outline = outline_of(&mut parts, &opener)?;
            }
        }
        opener.start(parts.iter().map(Part::size).sum());

        let mut replay = Self {
            name,
            header: Header::default(),
            outline: Arc::default(),
            budget: Budget::new(),
            is_one_run,
            is_perf_output: false,
            origin: origin.unwrap_or_default(),
            window_ns,
            parts: parts.into(),
            stream: None,
            sample: Sample::default(),
            ahead: false,
            opener,
            notes,
            warnings,
        };
        replay.ahead = replay.advance()?;
        replay.is_perf_output = replay.perf().is_some();
        let (header, plan) = outline.finish(&mut replay.notes);
        replay.outline = match replay.perf().and_then(perf_stat::PerfStatReader::outline) {
            Some(plan) => plan,
            None if is_one_run => replay.sample.plan.clone(),
            None => Arc::new(plan),
        };
        let own = || replay.stream.as_ref().map(|stream| stream.header.clone());
        replay.header = header.or_else(own).unwrap_or_default();
        if let Some(started) = origin.and_then(Start::wall) {
            replay.header.started = Some(format!("{started:.3}"));
            replay.header.clock_steps = clock_steps;
        }
        replay.or_empty(range.uses_wall_clock())
    }
}

fn outline_of(parts: &mut [Part], opener: &Opener) -> Result<Outline> {
    let mut outline = Outline::default();
    opener.start(parts.iter().map(Part::size).sum());
    parts.iter_mut().try_for_each(|part| part.outline(&mut outline, opener))?;
    Ok(outline)
}

/// Drops the segments of another host or subject than a folder's own, and names them. Files that
/// the user has put together are refused instead.
fn leave_out_strangers(parts: &mut Vec<Part>) -> Result<Vec<Notice>> {
    let each = parts.iter().flat_map(|part| part.origins.iter().map(move |it| (part, it)));
    let (owners, origins): (Vec<&Part>, Vec<&Origin>) = each.unzip();
    let mut strangers = BTreeMap::<String, Vec<PathBuf>>::new();
    let mut kept = String::new();
    for ((part, origin), belongs) in owners.iter().zip(&origins).zip(belong_together(&origins)) {
        if belongs {
            kept = format!("{} counts {origin}", part.path.display());
        } else {
            strangers.entry(origin.to_string()).or_default().push(part.path.clone());
        }
    }
    let is_beside = |pair: &[Part]| pair[0].path.parent() == pair[1].path.parent();
    let is_one_folder = parts.iter().all(|it| it.is_segment) && parts.windows(2).all(is_beside);
    let mut warnings = Vec::new();
    for (origin, mut paths) in strangers {
        paths.dedup();
        let mut other = format!("{} counts {origin}", paths[0].display());
        if !is_one_folder {
            return Err(Error::new(format!("{kept}, and {other}"))
                .with_help("replay them apart; `compare` sets two side by side"));
        }
        if let [_, .., last] = &paths[..] {
            other += &format!(", as do {} more up to {}", paths.len() - 1, last.display());
        }
        let warning = format!("{other}: left out, since {kept}");
        warnings.push(
            Notice::warning(warning).with_help("replay that by name, or with --from and --to"),
        );
        parts.retain(|part| !paths.contains(&part.path));
    }
    Ok(warnings)
}
