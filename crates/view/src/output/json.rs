//! `--format json`

use std::io;
use std::ops::Not;

use metrics_dsl::Missing;
use serde::Serialize;
use serde_json::to_writer;

use super::Printer;
use crate::time;
use crate::time::WallClock;
use analyze::evaluate::{Row, Rows};

/// What rows share is written once and then copied, which makes a replay faster.
#[derive(Default)]
pub(super) struct Json {
    clock: Option<WallClock>,
    /// For each metric, what stands before its value and after it.
    metrics: Vec<[Vec<u8>; 2]>,
    /// The start of a row and its end.
    start: Vec<u8>,
    end: Vec<u8>,
    last_marks: Option<Marks>,
    marks_text: Vec<u8>,
}

impl Json {
    pub fn new(clock: Option<WallClock>) -> Self {
        Self { clock, marks_text: Vec::with_capacity(256), ..Self::default() }
    }
}

/// What stands beside a value in JSON. Each member is left out where it does not apply.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Marks {
    /// See [`Row::coverage`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<f64>,
    /// Why there is no value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<Missing>,
    /// See [`Row::is_estimate`].
    #[serde(skip_serializing_if = "Not::not")]
    pub estimate: bool,
    /// See [`Row::idle`].
    #[serde(skip_serializing_if = "Not::not")]
    pub idle: bool,
    /// See [`Row::high`].
    #[serde(skip_serializing_if = "Not::not")]
    pub high: bool,
    /// See [`Row::user_only`].
    #[serde(skip_serializing_if = "Not::not")]
    pub user_only: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub with_children: bool,
    /// See [`Row::is_inconsistent`].
    #[serde(skip_serializing_if = "Not::not")]
    pub inconsistent: bool,
}

impl From<&Row> for Marks {
    fn from(row: &Row) -> Self {
        Self {
            coverage: row.value.is_ok().then_some(row.coverage),
            missing: row.value.err(),
            estimate: row.is_estimate(),
            idle: row.idle,
            high: row.high == Some(true),
            user_only: row.user_only,
            with_children: row.with_children,
            inconsistent: row.is_inconsistent(),
        }
    }
}

impl Printer for Json {
    fn print(&mut self, rows: &Rows<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        let Self { clock, metrics, start, end, last_marks, marks_text } = self;
        for metric in rows.metrics.iter().skip(metrics.len()) {
            let (mut before, mut after) = (Vec::new(), Vec::new());
            member(&mut before, "metric", &metric.name)?;
            before.extend(br#","value":"#);
            member(&mut after, "unit", &metric.unit.label)?;
            metrics.push([before, after]);
        }
        end.clear();
        if rows.is_summary {
            member(end, "summary", &true)?;
        }
        if let Some(clock) = clock {
            member(end, "timestamp", &time::timestamp(clock, rows.end_ns))?;
        }
        end.extend(b"}\n");

        start.clear();
        start.extend(br#"{"time":"#);
        to_writer(&mut *start, &rows.time().filter(|_| !rows.is_summary))?;
        let before_scope = start.len();
        for scope in rows.scopes {
            start.truncate(before_scope);
            member(start, "scope", &scope.name)?;
            for row in &scope.rows {
                let [before, after] = &metrics[row.metric];
                out.extend_from_slice(start);
                out.extend_from_slice(before);
                to_writer(&mut *out, &row.value.ok())?;
                out.extend_from_slice(after);
                // The marks, of which there is always one, join the row's own object.
                let marks = Marks::from(row);
                if last_marks.replace(marks) != Some(marks) {
                    marks_text.clear();
                    to_writer(&mut *marks_text, &marks)?;
                    marks_text[0] = b',';
                    marks_text.pop();
                }
                out.extend_from_slice(marks_text);
                out.extend_from_slice(end);
            }
        }
        Ok(())
    }
}

/// Appends a member that is not its object's first.
fn member(out: &mut Vec<u8>, key: &str, value: &impl Serialize) -> serde_json::Result<()> {
    [",\"", key, "\":"].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
    to_writer(out, value)
}
