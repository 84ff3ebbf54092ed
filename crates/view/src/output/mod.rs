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

use crate::time::WallClock;
use analyze::evaluate::Rows;
use metrics_dsl::Missing;
use model::sample::Header;
use model::scope::{AggrMode, Scope};

/// An output format.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Format {
    /// A table for people.
    Table,
    /// One JSON object a row.
    Json,
    /// One of `perf stat`'s layouts.
    Perf(PerfLayout),
    /// A grid of scopes and metrics, for a terminal.
    Compact(Terminal),
    /// CSV with a header line and these columns.
    Csv(Vec<CsvColumn>),
}

/// What a table must know of its terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub aggr_mode: &'a AggrMode,
    /// Whether there is a span for each interval, not one for the whole.
    pub by_interval: bool,
    /// Whether the output goes after earlier output of the same format.
    pub appends: bool,
}

impl Format {
    /// Whether programs read it from stderr, where a note that is mere advice would be in their way.
    pub fn is_parsed_on_stderr(&self) -> bool {
        matches!(self, Self::Perf(layout) if !layout.to_file && layout.syntax != PerfSyntax::Text)
    }

    /// Whether its lines have their percentage of running time, and share a stream with the notes.
    pub fn shows_coverage(&self) -> bool {
        matches!(self, Self::Perf(layout) if !layout.metric_only)
    }

    /// A printer for one run.
    pub fn printer(&self, run: Run<'_>) -> Box<dyn Printer> {
        match self {
            Self::Table => Box::new(table::Table::new(run)),
            Self::Json => Box::new(json::Json::new(WallClock::of(run.header))),
            Self::Csv(columns) => Box::new(csv::Csv::new(run, columns)),
            Self::Compact(terminal) => Box::new(compact::Compact::new(run, *terminal)),
            Self::Perf(layout) => Box::new(perf::Perf::new(layout.clone(), run)),
        }
    }
}

/// The positions of the metrics that only `all` has, if they are enough to make a block of dashes.
fn host_wide(rows: &Rows<'_>) -> Vec<usize> {
    let parts = || rows.scopes.iter().filter(|it| it.scope != Scope::All);
    let is_by_device = parts().any(|it| matches!(it.scope, Scope::Device(_) | Scope::Vm(_)));
    if !is_by_device || rows.scopes.last().is_none_or(|it| it.scope != Scope::All) {
        return Vec::new();
    }
    let lacks =
        |at: &usize| parts().filter_map(|it| it.row(*at)).all(|it| it.value == Err(Missing::NoPmu));
    Some(Vec::from_iter((0..rows.metrics.len()).filter(lacks)))
        .filter(|it| it.len() > 2)
        .unwrap_or_default()
}
