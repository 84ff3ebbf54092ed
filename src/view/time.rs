//! Times in a run, as people read them: by the wall clock where the run's start is known.

use std::ops::Range;

use jiff::Zoned;
use jiff::tz::TimeZone;

use crate::model::sample::Header;

/// A moment of the run in the local time zone.
pub(super) fn local(header: &Header, ns: u64) -> Option<Zoned> {
    let start: jiff::Timestamp = header.started.as_ref()?.parse().ok()?;
    Some(start.checked_add(std::time::Duration::from_nanos(ns)).ok()?.to_zoned(TimeZone::system()))
}

/// `2026-12-20 03:10:00 to 03:15:00 CET`. The end has a date only if that differs.
pub(super) fn period(header: &Header, span: Range<u64>) -> Option<String> {
    let (start, end) = (local(header, span.start)?, local(header, span.end)?);
    let start_format = if start.offset() == end.offset() { "%F %T" } else { "%F %T %Z" };
    let end_format = if start.date() == end.date() { "%T %Z" } else { "%F %T %Z" };
    Some(format!("{} to {}", start.strftime(start_format), end.strftime(end_format)))
}

/// The end of an interval, with a fraction of a second only where intervals are shorter than one.
pub(super) fn of_interval(header: &Header, span: Range<u64>) -> String {
    let is_short = header.period_ms.is_none_or(|period| period < 1000)
        && span.end.saturating_sub(span.start) < 900_000_000;
    match local(header, span.end) {
        Some(end) => end.strftime(if is_short { "%T%.3f" } else { "%T" }).to_string(),
        None => format!("{:8.3}", span.end as f64 / 1e9),
    }
}
