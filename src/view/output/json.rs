//! `--format json`

use std::io;
use std::ops::Not;

use metrics_dsl::Missing;
use serde::Serialize;
use serde_json::{to_string, to_writer};

use super::Printer;
use crate::analyze::evaluate::{Row, Rows};

/// It keeps what many lines share, since a replay writes millions.
#[derive(Default)]
pub(super) struct Json {
    /// For each metric, the text before its value and the text after it.
    around_value: Vec<(String, String)>,
    /// The text up to the scope's name.
    start: Vec<u8>,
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
        }
    }
}

impl Printer for Json {
    fn print(&mut self, rows: &Rows<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        for metric in rows.metrics.iter().skip(self.around_value.len()) {
            let (name, unit) = (to_string(&metric.name)?, to_string(&metric.unit.label)?);
            let around = (format!(r#","metric":{name},"value":"#), format!(r#","unit":{unit}"#));
            self.around_value.push(around);
        }
        self.start.clear();
        // Room for any time, whose digits vary from one interval to the next.
        self.start.reserve(128);
        self.start.extend(br#"{"time":"#);
        to_writer(&mut self.start, &rows.time())?;
        self.start.extend(br#","scope":"#);
        let before_scope = self.start.len();
        for scope in rows.scopes {
            self.start.truncate(before_scope);
            to_writer(&mut self.start, &scope.name)?;
            for row in &scope.rows {
                let (before, after) = &self.around_value[row.metric];
                out.extend_from_slice(&self.start);
                out.extend_from_slice(before.as_bytes());
                to_writer(&mut *out, &row.value.ok())?;
                out.extend_from_slice(after.as_bytes());
                // There is always a coverage or a reason, so the object is never empty.
                let brace = out.len();
                to_writer(&mut *out, &Marks::from(row))?;
                out[brace] = b',';
                out.push(b'\n');
            }
        }
        Ok(())
    }
}
