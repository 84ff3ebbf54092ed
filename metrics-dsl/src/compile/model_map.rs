//! Reports CPU models that the model map gives to a generation twice.

use super::report::Report;
use crate::rules::Rules;
use crate::syntax::File;
use crate::{Code, Diagnostic};

/// A range may overlap those of the base catalogue: that is how a file corrects them.
pub(super) fn report(files: &[File], report: &mut Report) {
    let mut by_model = std::collections::HashMap::new();
    for later in files.iter().flat_map(|file| &file.cpu_models) {
        let (range, span) = later;
        let mut owners = (range.first..=range.last)
            .map(|model| *by_model.entry((range.family, model)).or_insert(later))
            .collect::<Vec<_>>();
        owners.retain(|owner| !std::ptr::eq(*owner, later));
        let Some((earlier, earlier_span)) = owners.first() else { continue };
        let (first, last) = (range.first.max(earlier.first), range.last.min(earlier.last));
        let message = format!(
            "the ranges of {} and {} overlap in family {:#x}, models {first:#x} to {last:#x}",
            earlier.zen, range.zen, range.family
        );
        let warning = Diagnostic::new(Code::OverlappingModels, message)
            .at(span, "this never matches those models")
            .at(earlier_span, "since this comes first")
            .help("take the models out of one of the two ranges");
        report.add(Rules::default(), warning);
    }
}
