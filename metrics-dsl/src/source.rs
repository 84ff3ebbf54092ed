//! The text of a definition file, and places in it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use encoding_rs::UTF_8;

use crate::{Code, Diagnostic, limits};

/// A named text, with no byte-order mark and with `\n` line ends. Cloning it is cheap.
#[derive(Clone)]
pub struct Source(Arc<Contents>);

struct Contents {
    name: String,
    text: String,
    line_starts: OnceLock<Vec<u32>>,
}

impl Source {
    /// Names a text. Diagnostics show `name` as its path.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        let mut text = text.into();
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        Self(Arc::new(Contents { name: name.into(), text, line_starts: OnceLock::new() }))
    }

    /// Decodes a file's bytes: UTF-8, or UTF-16 after a byte-order mark.
    ///
    /// # Errors
    /// If they are not text, or more than [`limits::FILE_BYTES`].
    pub fn decode(name: &str, bytes: Vec<u8>) -> Result<Self, Diagnostic> {
        if bytes.len() > limits::FILE_BYTES {
            return Err(Self::too_large(name));
        }
        // A byte-order mark overrides it.
        let (text, _, is_damaged) = UTF_8.decode(&bytes);
        let damage = is_damaged.then(|| text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        let (end, problem) = match (first_control(&text), damage) {
            (Some((at, '\0')), _) if at < 2 => {
                (0, "a NUL, as UTF-16 without a byte-order mark does".to_owned())
            }
            (control, Some(at)) => {
                let end = control.map_or(at, |it| it.0.min(at));
                (end, "bytes that are neither UTF-8 nor UTF-16".to_owned())
            }
            (Some((at, c)), None) => (at, format!("control character U+{:04X}", u32::from(c))),
            (None, None) => return Ok(Self::new(name, text)),
        };
        let good = Self::new(name, &text[..end]);
        let end = good.text().len();
        Err(Diagnostic::new(Code::NotText, format!("the file holds {problem}"))
            .at(&good.span(end..end), "the text is readable up to here")
            .help("save it as plain text in UTF-8"))
    }

    pub(crate) fn too_large(name: &str) -> Diagnostic {
        let message = format!("{name} is larger than {} MiB", limits::FILE_BYTES >> 20);
        Diagnostic::new(Code::Limit, message).help("split it into several files")
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its text.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// A stretch of it, in bytes.
    pub fn span(&self, range: Range<usize>) -> Span {
        Span(Some((self.clone(), range.start as u32, range.end as u32)))
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The number of the line that holds `offset`, from 1, and its extent without the line end.
    pub fn line(&self, offset: usize) -> (usize, Range<usize>) {
        let starts = self.0.line_starts.get_or_init(|| {
            let later = self.text().match_indices('\n').map(|(at, _)| at as u32 + 1);
            std::iter::once(0).chain(later).collect()
        });
        let number = starts.partition_point(|&start| start as usize <= offset);
        let end = starts.get(number).map_or(self.text().len(), |&next| next as usize - 1);
        (number, starts[number - 1] as usize..end)
    }

    /// The line and column of `offset`, from 1.
    pub(crate) fn position(&self, offset: usize) -> (usize, usize) {
        let (number, line) = self.line(offset);
        (number, self.text().get(line.start..offset).map_or(0, |text| text.chars().count()) + 1)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name()).finish()
    }
}

/// Whether a terminal would act on `c`, or let it reorder the text around it.
pub fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn first_control(text: &str) -> Option<(usize, char)> {
    const CHUNK: usize = 256;
    // A fold, unlike a search, is vectorised, and nearly all of a file is plain ASCII.
    let plain =
        |byte: u8| (byte.wrapping_sub(b' ') <= b'~' - b' ') | (byte == b'\n') | (byte == b'\t');
    let chunks = (0..).step_by(CHUNK).zip(text.as_bytes().chunks(CHUNK));
    let odd = chunks.filter(|(_, chunk)| !chunk.iter().fold(true, |all, byte| all & plain(*byte)));
    let offsets = odd.flat_map(|(start, chunk)| start..start + chunk.len());
    let mut chars = offsets.filter_map(|at| Some((at, text.get(at..)?.chars().next()?)));
    chars.find(|&(_, c)| is_control(c) && !matches!(c, '\t' | '\n' | '\r'))
}

/// A stretch of a source. What is built through the Rust API has none.
#[derive(Clone, Debug, Default)]
pub struct Span(Option<(Source, u32, u32)>);

impl Span {
    /// Its source, and its bytes there.
    pub fn place(&self) -> Option<(&Source, Range<usize>)> {
        self.0.as_ref().map(|(source, start, end)| (source, *start as usize..*end as usize))
    }

    /// From the start of this span to the end of `last`.
    #[must_use]
    pub fn to(&self, last: &Self) -> Self {
        match (&self.0, &last.0) {
            (Some((source, start, _)), Some((_, _, end))) => {
                Self(Some((source.clone(), *start, *end)))
            }
            _ => Self(None),
        }
    }

    /// Whether `other` lies within it.
    pub fn contains(&self, other: &Self) -> bool {
        self.place().zip(other.place()).is_some_and(|((source, own), (theirs, inner))| {
            source.is(theirs) && own.start <= inner.start && inner.end <= own.end
        })
    }

    /// The text that it covers.
    pub fn text(&self) -> &str {
        self.place().and_then(|(source, range)| source.text().get(range)).unwrap_or_default()
    }
}
