//! Prints rows: a file for each format.

use std::io;

mod csv;
mod json;
mod perf;
mod table;

pub use json::Marks;
pub use perf::{PerfLayout, PerfSyntax};

use crate::analyze::evaluate::Rows;
use crate::analyze::notes::Notes;
use crate::model::sample::Header;
use crate::model::scope::Division;

/// An output format.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A table for people.
    Table,
    /// One JSON object a row.
    Json,
    /// CSV with a header line.
    Csv,
    /// One of `perf stat`'s layouts.
    Perf(PerfLayout),
}

/// Writes one span after another in some format.
pub trait Printer {
    /// Writes a span's rows, after whatever comes before the first.
    fn print(&mut self, rows: &Rows<'_>, out: &mut Vec<u8>) -> io::Result<()>;
}

/// What a printer knows of the run.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    /// Its header.
    pub header: &'a Header,
    /// How it is divided into scopes.
    pub division: &'a Division,
    /// Whether there is a span for each interval, not one for the whole.
    pub by_interval: bool,
    /// Whether the output goes after earlier output of the same format.
    pub appends: bool,
}

impl Format {
    /// A printer for one run.
    pub fn printer(&self, run: Run<'_>) -> Box<dyn Printer> {
        match self {
            Self::Table => Box::new(table::Table::new(run)),
            Self::Json => Box::new(json::Json),
            Self::Csv => Box::new(csv::Csv { needs_header: !run.appends }),
            Self::Perf(layout) => Box::new(perf::Perf::new(layout.clone(), run)),
        }
    }
}

impl Notes {
    /// What to say at the end of output in this format.
    pub fn closing(&self, format: &Format) -> Vec<String> {
        // Those lines have their percentage, and share their stream with the notes.
        self.summary(matches!(format, Format::Perf(layout) if !layout.metric_only))
    }
}
