//! `--format csv`

use std::fmt::{self, Display};
use std::io::{self, Write};

use super::Printer;
use crate::analyze::evaluate::Rows;
use crate::model::text::Printable;

pub(super) struct Csv {
    pub needs_header: bool,
}

impl Printer for Csv {
    fn print(&mut self, rows: &Rows<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        if std::mem::take(&mut self.needs_header) {
            writeln!(out, "time,scope,metric,value,unit,coverage,missing,idle,high,user_only")?;
        }
        let cell = |text| Cell { text, separator: "," };
        for (scope, metric, row) in rows.iter() {
            writeln!(
                out,
                "{},{},{},{},{},{},{},{},{},{}",
                OrEmpty(rows.time()),
                cell(&scope.name),
                cell(&metric.name),
                OrEmpty(row.value.ok()),
                cell(&metric.unit.label),
                OrEmpty(row.value.ok().map(|_| row.coverage)),
                OrEmpty(row.value.err()),
                row.idle,
                OrEmpty(row.high),
                row.user_only,
            )?;
        }
        Ok(())
    }
}

/// Text as one field, which a spreadsheet will not take for a formula.
pub(super) struct Cell<'a> {
    pub text: &'a str,
    pub separator: &'a str,
}

impl Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { text, separator } = *self;
        let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
        if text.contains(separator) || text.contains('"') {
            write!(f, "\"{guard}{}\"", Printable(&text.replace('"', "\"\"")))
        } else {
            write!(f, "{guard}{}", Printable(text))
        }
    }
}

struct OrEmpty<T>(Option<T>);

impl<T: Display> Display for OrEmpty<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|value| value.fmt(f))
    }
}
