//! Tells perf's three forms of output apart, once for a file.

use super::events::KnownEvents;
use super::line::OutputLine;
use super::{json, separated, text};

#[derive(Clone, Debug)]
pub(super) enum Dialect {
    Json,
    Separated(&'static str),
    Text(text::Parser),
}

impl Dialect {
    /// The dialect in which this line is a count or a heading, even a damaged one.
    pub fn of(line: &str, known: &KnownEvents) -> Option<Self> {
        let is_comment = line.starts_with("# ");
        Self::of_unmistakable(line.trim_start_matches('#'), known).filter(|_| !is_comment).or_else(
            || {
                let is_count = matches!(
                    text::Parser::default().parse(line, known),
                    Ok(OutputLine::Heading(_) | OutputLine::Columns | OutputLine::Count(_))
                        | Err(_)
                );
                is_count.then(|| Self::Text(text::Parser::default()))
            },
        )
    }

    /// The same, without the counts of plain text, which prose can look like.
    fn of_unmistakable(line: &str, known: &KnownEvents) -> Option<Self> {
        if json::holds_count(line) {
            return Some(Self::Json);
        }
        if text::is_heading(line) {
            return Some(Self::Text(text::Parser::default()));
        }
        let parsed = separated::SEPARATORS.map(|it| (it, separated::parse(line, it, known)));
        let whole = parsed.iter().find(|(_, line)| matches!(line, Ok(OutputLine::Count(_))));
        let (separator, _) = whole.or(parsed.iter().find(|(_, line)| line.is_err()))?;
        Some(Self::Separated(separator))
    }

    pub fn parse(&mut self, line: &str, known: &KnownEvents) -> Result<OutputLine, String> {
        let parsed = match (&mut *self, line.strip_prefix('#')) {
            (Self::Text(parser), _) => parser.parse(line, known)?,
            (_, Some(comment)) if comment.starts_with(' ') => OutputLine::Remark,
            // A progress bar without a newline would hide a count, and leave a sum short.
            (_, Some(rest)) => match self.parse(rest.trim_start_matches(['#', ' ']), known) {
                Ok(OutputLine::Remark | OutputLine::Foreign) => OutputLine::Remark,
                _ => return Err("`#` stands before this count".to_owned()),
            },
            (Self::Json, _) => json::parse(line)?,
            (Self::Separated(separator), _) => separated::parse(line, separator, known)?,
        };
        if parsed == OutputLine::Foreign
            && let Some(other) = Self::of_unmistakable(line, known)
        {
            return Err(format!(
                "this is perf's {}, after its {}; keep each in a file of its own",
                other.name(),
                self.name()
            ));
        }
        Ok(parsed)
    }

    /// Whether a line that is no count looks like what is left of one of `event`.
    pub fn is_damaged_count(&self, line: &str, event: &str) -> bool {
        match self {
            Self::Json => false,
            Self::Separated(separator) => separated::has_event_field(line, event, separator),
            Self::Text(_) => line.split("  ").skip(1).any(|column| column.trim() == event),
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Json => "-j".to_owned(),
            Self::Separated(separator) => format!("-x '{}'", separator.escape_default()),
            Self::Text(_) => "plain text".to_owned(),
        }
    }
}
