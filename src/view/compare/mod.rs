//! Prints a comparison.

use std::io::{self, Write};

mod json;
pub(crate) mod table;

use crate::analyze::compare::Comparison;

impl Comparison {
    /// Writes a table for people.
    pub fn write_table(&self, out: &mut dyn Write) -> io::Result<()> {
        table::write(self, false, out)
    }

    /// Writes one JSON object a line: for each run, each setting that differs, and each change.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        json::write(self, out)
    }
}
