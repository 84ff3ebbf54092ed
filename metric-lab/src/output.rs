//! A subcommand's result, as text or as one JSON object.

use std::io::{self, Write};

use metric_eval::text::Printable;
use metric_eval::{Result, cli};
use serde::Serialize;

/// Stands in a table for a value that does not exist.
pub const NO_VALUE: &str = "-";

/// A result. Its serialized form is the JSON format.
pub trait Report: Serialize {
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Tables
    Table,
    /// One object
    Json,
}

impl Format {
    pub fn print(self, report: &impl Report) -> Result<()> {
        cli::print(|out| match self {
            Self::Table => report.write_text(out),
            Self::Json => {
                serde_json::to_writer(&mut *out, report)?;
                writeln!(out)
            }
        })
    }
}

/// Rows of cells in aligned columns.
pub struct Table {
    /// So many columns are text, and flush left. Numbers follow them.
    labels: usize,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<S: ToString>(labels: usize, header: impl IntoIterator<Item = S>) -> Self {
        let mut table = Self { labels, rows: Vec::new() };
        table.row(header);
        table
    }

    pub fn row<S: ToString>(&mut self, cells: impl IntoIterator<Item = S>) {
        let printable = |cell: S| Printable(&cell.to_string()).to_string();
        self.rows.push(cells.into_iter().map(printable).collect());
    }

    /// Writes an empty line, then the table.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut widths = Vec::new();
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.chars().count().max(*width);
            }
        }
        writeln!(out)?;
        for row in &self.rows {
            let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
                let gap = " ".repeat(width - cell.chars().count());
                if column < self.labels { format!("{cell}{gap}") } else { format!("{gap}{cell}") }
            });
            writeln!(out, "{}", cells.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}

/// A cell for a value that may not exist.
pub fn cell(value: Option<impl ToString>) -> String {
    value.map_or_else(|| NO_VALUE.to_owned(), |value| value.to_string())
}

/// "1 thread", "2 threads".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
pub fn text_of(report: &impl Report) -> String {
    let mut text = Vec::new();
    report.write_text(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}
