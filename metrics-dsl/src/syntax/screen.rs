//! Limits that are checked before parsing, since the parser recurses and keeps every token.

use crate::source::Span;
use crate::{Code, Diagnostic, Source, limits};

/// The offset of the first bracket in a formula that is nested too deeply.
pub(crate) fn too_nested(formula: &str) -> Option<usize> {
    let mut brackets = Brackets(0);
    formula.bytes().position(|byte| brackets.overflow_at(byte))
}

pub(super) fn screen_file(source: &Source) -> Result<(), Diagnostic> {
    let (mut brackets, mut statement_bytes, mut start) = (Brackets(0), 0, 0);
    for line in source.text().split('\n') {
        if line.len() > limits::LINE_BYTES {
            let message = format!("this line is longer than {} KiB", limits::LINE_BYTES >> 10);
            return Err(Diagnostic::new(Code::Limit, message)
                .at(&source.span(start..start), "")
                .help("break it into several lines"));
        }
        // Neither a string nor a comment goes on to the next line.
        let mut in_string = false;
        for (at, byte) in line.bytes().enumerate() {
            let here = || source.span(start + at..start + at);
            match byte {
                b'"' => in_string = !in_string,
                _ if in_string => {}
                b'/' if line[at..].starts_with("//") => break,
                b';' | b'{' | b'}' | b']' => (brackets, statement_bytes) = (Brackets(0), 0),
                _ if brackets.overflow_at(byte) => return Err(nested_too_deeply(&here())),
                b'!'..=b'~' if statement_bytes >= limits::FORMULA_BYTES => {
                    return Err(formula_too_long(&here()));
                }
                b'!'..=b'~' => statement_bytes += 1,
                _ => {}
            }
        }
        start += line.len() + 1;
    }
    Ok(())
}

struct Brackets(usize);

impl Brackets {
    fn overflow_at(&mut self, byte: u8) -> bool {
        match byte {
            b'(' => self.0 += 1,
            b')' => self.0 = self.0.saturating_sub(1),
            _ => {}
        }
        self.0 > limits::NESTING
    }
}

pub(super) fn nested_too_deeply(span: &Span) -> Diagnostic {
    Diagnostic::new(Code::Limit, format!("nesting is deeper than {} levels", limits::NESTING))
        .at(span, "")
}

pub(super) fn formula_too_long(span: &Span) -> Diagnostic {
    let message = format!("this formula is longer than {} KiB", limits::FORMULA_BYTES >> 10);
    Diagnostic::new(Code::Limit, message).at(span, "")
}
