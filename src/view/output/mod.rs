//! Prints rows: a file for each format.

use std::io;

mod compact;
mod csv;
mod grid;
mod json;
mod perf;
mod table;

pub use csv::CsvColumn;
pub use json::Marks;
pub use perf::{PerfLayout, PerfSyntax};

use crate::analyze::evaluate::Rows;
use crate::analyze::notes::Notes;
use crate::model::notice::Notice;
use crate::model::sample::Header;
use crate::model::scope::Division;
use crate::view::time::WallClock;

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
    /// A grid of scopes and metrics, for a terminal.
    Compact(Terminal),
    /// CSV with these columns.
    CsvColumns(Vec<CsvColumn>),
}

/// What a table must know of its terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Terminal {
    /// Its width.
    pub columns: u16,
    /// Its height.
    pub rows: u16,
    /// Whether to use colour.
    pub colour: bool,
}

impl Terminal {
    /// The terminal that stdout is, if it is one.
    pub fn stdout() -> Option<Self> {
        let stdout = io::stdout();
        let size = rustix::termios::tcgetwinsize(&stdout).ok()?;
        // A serial console has a size of 0.
        let known = |length, usual| if length > 0 { length } else { usual };
        Some(Self {
            columns: known(size.ws_col, 80),
            rows: known(size.ws_row, 24),
            colour: anstream::AutoStream::choice(&stdout) != anstream::ColorChoice::Never,
        })
    }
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
    /// Whether programs read it from stderr, where a note that is mere advice would be in their way.
    pub(crate) fn is_parsed_on_stderr(&self) -> bool {
        matches!(self, Self::Perf(layout) if !layout.to_file && layout.syntax != PerfSyntax::Text)
    }

    /// Whether its lines have their percentage of running time, and share a stream with the notes.
    pub(crate) fn shows_coverage(&self) -> bool {
        matches!(self, Self::Perf(layout) if !layout.metric_only)
    }

    /// A printer for one run.
    pub fn printer(&self, run: Run<'_>) -> Box<dyn Printer> {
        match self {
            Self::Table => Box::new(table::Table::new(run)),
            Self::Json => Box::new(json::Json::new(WallClock::of(run.header))),
            Self::Csv => Box::new(csv::Csv::new(run, &CsvColumn::DEFAULT)),
            Self::CsvColumns(columns) => Box::new(csv::Csv::new(run, columns)),
            Self::Compact(terminal) => Box::new(compact::Compact::new(run, *terminal)),
            Self::Perf(layout) => Box::new(perf::Perf::new(layout.clone(), run)),
        }
    }
}

impl Notes {
    /// What to say at the end of output in this format.
    pub fn closing(&self, format: &Format) -> Vec<String> {
        Notice::texts(&self.notices(format.shows_coverage()))
    }
}
