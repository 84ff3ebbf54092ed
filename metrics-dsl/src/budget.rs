//! How much has been read for one compilation.

use crate::{Code, Diagnostic, Source, limits};

#[derive(Default)]
pub(crate) struct Budget {
    bytes: usize,
    entries: usize,
}

impl Budget {
    pub fn spend(
        &mut self,
        source: &Source,
        bytes: usize,
        entries: usize,
    ) -> Result<(), Diagnostic> {
        let (bytes, entries) = (self.bytes + bytes, self.entries + entries);
        let passed = if bytes > limits::DEFINITION_BYTES {
            format!("{} MiB of definitions", limits::DEFINITION_BYTES >> 20)
        } else if entries > limits::JSON_ENTRIES {
            format!("{} entries of JSON", limits::JSON_ENTRIES)
        } else {
            *self = Self { bytes, entries };
            return Ok(());
        };
        let message = format!("with {}, there are more than {passed}", source.name());
        Err(Diagnostic::new(Code::Limit, message).help("compile fewer definitions at once"))
    }
}
