//! A line of `perf stat -x`:
//! `[time] [place [counters]] count unit event [cgroup] [variance] runtime percent [metric unit]`

use super::events::KnownEvents;
use super::line::{
    ALWAYS_RUNNING, AggrId, CUT_OFF, Count, CountLine, OutputLine, Time, fixed, is_digits,
};

/// `::` comes before `:`, which would split it too.
pub(super) const SEPARATORS: [&str; 6] = [";", "\t", "|", ",", "::", ":"];
const MOST_FIELDS: usize = 64;

pub(super) fn parse(
    line: &str,
    separator: &str,
    known: &KnownEvents,
) -> Result<OutputLine, String> {
    let fields = split(line, separator);
    match count(&fields, separator, known)? {
        Some(count) => Ok(OutputLine::Count(count)),
        // A further metric of the last count.
        None if line.contains(&separator.repeat(4)) => Ok(OutputLine::Remark),
        None => Ok(OutputLine::Foreign),
    }
}

/// Whether `event` stands in it as in a count's line: as a field, after that of a unit.
pub(super) fn has_event_field(line: &str, event: &str, separator: &str) -> bool {
    let fields = |unit| ["", unit, event, ""].join(separator);
    line.contains(event)
        && ["", "msec", "ns"].into_iter().any(|unit| line.replace('"', "").contains(&fields(unit)))
}

/// Splits at `separator` outside quotes, which perf never writes but a spreadsheet adds.
fn split<'l>(line: &'l str, separator: &str) -> Vec<&'l str> {
    let (mut fields, mut start, mut scanned, mut quoted) = (Vec::new(), 0, 0, false);
    for (at, _) in line.match_indices(separator).take(MOST_FIELDS) {
        quoted ^= line[scanned..at].matches('"').count() % 2 == 1;
        scanned = at;
        if !quoted {
            fields.push(&line[start..at]);
            start = at + separator.len();
        }
    }
    fields.push(&line[start..]);
    fields.into_iter().map(|field| field.trim().trim_matches('"').trim()).collect()
}

fn count(
    fields: &[&str],
    separator: &str,
    known: &KnownEvents,
) -> Result<Option<CountLine>, String> {
    // The count, its unit and its event. The workload's text may run into the count.
    let is_count_and_event = |three: &[&str]| {
        let ends_as_count = three[0].ends_with(|c: char| c.is_ascii_digit() || c == '>');
        Count::parse(three[1], "").is_none()
            && three[2].starts_with(|c: char| c.is_ascii_alphabetic())
            && (ends_as_count || known.has(three[2]))
    };
    // A thread's name that holds the separator can look the same, but no times follow it.
    let mut candidates =
        (0..).zip(fields.windows(3)).filter(|(_, three)| is_count_and_event(three));
    candidates.find_map(|(at, _)| count_at(fields, at, separator, known).transpose()).transpose()
}

fn count_at(
    fields: &[&str],
    at: usize,
    separator: &str,
    known: &KnownEvents,
) -> Result<Option<CountLine>, String> {
    let (before, unit, rest) = (&fields[..=at], fields[at + 1], &fields[at + 2..]);
    // The terms in `cpu/event=1,umask=2/` are not quoted.
    let length = match rest[0].matches('/').count() {
        1 => rest.iter().skip(1).position(|field| field.contains('/')).map_or(1, |last| last + 2),
        _ => 1,
    };
    let (event, after) = (rest[..length].join(separator), &rest[length..]);
    let Some((cgroup, times)) = cgroup_and_times(after, separator) else {
        return match after {
            _ if Count::parse(fields[at], unit).is_none() => Ok(None),
            [runtime, percent, _, ..] if known.has(&event) => Err(format!(
                "this count is damaged: `{runtime}` and `{percent}` are no run time and percentage"
            )),
            _ if event.ends_with('/') => Err(CUT_OFF.to_owned()),
            _ => Ok(None),
        };
    };
    if !cgroup.is_empty() && separator == ":" {
        return Err(format!(
            "with the separator `:`, `{cgroup}` may be a cgroup or a part of the event's name"
        ));
    }

    let mut before: Vec<String> = before.iter().map(|field| (*field).to_owned()).collect();
    let is_scaled = !matches!(unit, "" | "ns");
    if times.is_split {
        join_fractions(&mut before, is_scaled);
    }
    let Some((value, before)) = before.split_last() else { return Ok(None) };
    let count = Count::parse(value, unit).filter(|_| is_scaled || !value.contains(['.', ',']));
    let count = count.ok_or_else(|| format!("`{value}` is not a count"))?;
    let (time, before) = match before {
        [summary, rest @ ..] if summary == "summary" => (Time::Summary, rest),
        [time, rest @ ..] if time.contains(['.', ',']) => {
            fixed(time, 9).map_or((Time::Whole, before), |ns| (Time::Until(ns), rest))
        }
        _ => (Time::Whole, before),
    };
    let (place, counters) = place(before, separator).ok_or_else(|| {
        format!("`{}` stands before this count, and is no time or place", before.join(" "))
    })?;
    Ok(Some(CountLine {
        time,
        place,
        counters,
        event,
        cgroup: Some(cgroup.to_owned()).filter(|path| !path.is_empty()),
        count,
        runtime_ns: Some(times.runtime_ns),
        running: times.running,
        repeated: times.has_variance,
    }))
}

/// Where the decimal comma is the separator too, the time and a scaled count have come apart.
fn join_fractions(fields: &mut Vec<String>, is_scaled: bool) {
    if fields.len() > 2 && fields[1].len() == 9 && is_digits(&fields[0]) {
        fields.splice(0..2, [format!("{}.{}", fields[0], fields[1])]);
    }
    if let [.., whole, fraction] = &fields[..]
        && is_scaled
        && is_digits(fraction)
    {
        fields.splice(fields.len() - 2.., [format!("{whole}.{fraction}")]);
    }
}

fn place(fields: &[String], separator: &str) -> Option<(AggrId, Option<u64>)> {
    match fields {
        [] => Some((AggrId::Everywhere, None)),
        [place, counters] if is_digits(counters) => AggrId::parse(place)
            .filter(|place| matches!(place, AggrId::Cpus(_)))
            .map(|place| (place, fixed(counters, 0))),
        // A thread's name may hold the separator.
        _ => AggrId::parse(&fields.join(separator)).map(|place| (place, None)),
    }
}

struct Times {
    has_variance: bool,
    runtime_ns: u64,
    running: u64,
    /// Whether the percentage has its two decimals, which a spreadsheet drops.
    has_decimals: bool,
    /// Whether those are a field of their own.
    is_split: bool,
}

/// A cgroup may be named by a number, so the percentage tells which field is the run time.
fn cgroup_and_times<'l>(fields: &[&'l str], separator: &str) -> Option<(&'l str, Times)> {
    let plain = times(fields, separator).map(|times| ("", times));
    if plain.as_ref().is_some_and(|(_, times)| times.has_decimals) {
        return plain;
    }
    let (cgroup, rest) = fields.split_first()?;
    // perf ends a line with two fields for a metric.
    let is_whole = |times: &Times| plain.is_none() || times.has_decimals && rest.len() >= 4;
    times(rest, separator).filter(is_whole).map(|times| (*cgroup, times)).or(plain)
}

fn times(fields: &[&str], separator: &str) -> Option<Times> {
    let variance = match fields {
        [variance, ..] if variance.ends_with('%') => 1,
        [whole, fraction, ..]
            if is_digits(whole) && fraction.strip_suffix('%').is_some_and(is_digits) =>
        {
            2
        }
        _ => 0,
    };
    let [runtime, percent, rest @ ..] = &fields[variance..] else { return None };
    let has_mark = percent.contains(['.', ',']);
    let hundredths = rest.first().filter(|field| field.len() == 2 && is_digits(field));
    let hundredths = hundredths.filter(|_| separator == "," && !has_mark);
    let running = match hundredths {
        Some(hundredths) => fixed(&format!("{percent}.{hundredths}"), 2)?,
        None => fixed(percent, 2)?,
    };
    (running <= ALWAYS_RUNNING && is_digits(runtime)).then_some(Times {
        has_variance: variance > 0,
        runtime_ns: fixed(runtime, 0)?,
        running,
        has_decimals: has_mark || hundredths.is_some(),
        is_split: hundredths.is_some(),
    })
}
