//! `--format json`

use std::io;
use std::ops::Not;

use metrics_dsl::Missing;
use serde::Serialize;

use super::Printer;
use crate::evaluate::Rows;

pub(super) struct Json;

#[derive(Serialize)]
struct Line<'a> {
    time: Option<f64>,
    scope: &'a str,
    metric: &'a str,
    value: Option<f64>,
    unit: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    missing: Option<Missing>,
    #[serde(skip_serializing_if = "Not::not")]
    estimate: bool,
    #[serde(skip_serializing_if = "Not::not")]
    idle: bool,
    #[serde(skip_serializing_if = "Not::not")]
    high: bool,
    #[serde(skip_serializing_if = "Not::not")]
    user_only: bool,
}

impl Printer for Json {
    fn print(&mut self, rows: &Rows<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        for (scope, metric, row) in rows.iter() {
            let line = Line {
                time: rows.time(),
                scope: &scope.name,
                metric: &metric.name,
                value: row.value.ok(),
                unit: &metric.unit.label,
                coverage: row.value.is_ok().then_some(row.coverage),
                missing: row.value.err(),
                estimate: row.is_estimate(),
                idle: row.idle,
                high: row.high == Some(true),
                user_only: row.user_only,
            };
            serde_json::to_writer(&mut *out, &line)?;
            out.push(b'\n');
        }
        Ok(())
    }
}
