//! `--format json`

use std::io;
use std::ops::Not;

use metrics_dsl::Missing;
use serde::Serialize;

use super::Printer;
use crate::analyze::evaluate::{Row, Rows};
use crate::view::time;
use crate::view::time::WallClock;

pub(super) struct Json {
    pub clock: Option<WallClock>,
}

#[derive(Serialize)]
struct Line<'a> {
    time: Option<f64>,
    scope: &'a str,
    metric: &'a str,
    value: Option<f64>,
    unit: &'a str,
    #[serde(flatten)]
    marks: Marks,
    #[serde(skip_serializing_if = "Not::not")]
    summary: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    timestamp: Option<&'a str>,
}

/// What stands beside a value in JSON. Each member is left out where it does not apply.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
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
            inconsistent: row.is_inconsistent(),
        }
    }
}

impl Printer for Json {
    fn print(&mut self, rows: &Rows<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        let timestamp = self.clock.as_ref().map(|clock| time::timestamp(clock, rows.end_ns));
        for (scope, metric, row) in rows.iter() {
            let line = Line {
                time: rows.time().filter(|_| !rows.is_summary),
                summary: rows.is_summary,
                scope: &scope.name,
                metric: &metric.name,
                value: row.value.ok(),
                unit: &metric.unit.label,
                marks: row.into(),
                timestamp: timestamp.as_deref(),
            };
            serde_json::to_writer(&mut *out, &line)?;
            out.push(b'\n');
        }
        Ok(())
    }
}
