//! How strictly a definition is judged. The readers decide it, and the checks follow it.

use crate::Code;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rules {
    /// It is an entry of perf's JSON.
    pub is_json: bool,
    /// It is only there for others to refer to, and gets no diagnostics.
    pub is_context: bool,
    /// All its model's events are declared, so any other name is a mistake.
    pub knows_all_events: bool,
    /// A bit for each waived [`Code`].
    pub waived: u64,
}

impl Rules {
    pub fn waives(self, code: Code) -> bool {
        self.waived & 1 << code as u32 != 0
    }

    pub fn allowing(self, codes: &[Code]) -> Self {
        let waivable = codes.iter().filter(|code| code.is_waivable());
        Self { waived: waivable.fold(self.waived, |all, &code| all | 1 << code as u32), ..self }
    }
}
