//! Text that stays text in a page.

use std::fmt::{self, Display, Write};

use crate::model::text::Printable;

/// One line, safe as an element's content and as a quoted attribute.
pub(super) struct Text<T>(pub T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(&self.0.to_string()).to_string().chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '"' => f.write_str("&quot;"),
            '\'' => f.write_str("&#39;"),
            _ => f.write_char(c),
        })
    }
}

/// Paragraphs, parted by blank lines, in which backticks enclose code.
pub(super) struct Prose<'a>(pub &'a str);

impl Display for Prose<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for paragraph in crate::model::text::paragraphs(self.0) {
            f.write_str("<p>")?;
            let mut rest = &*paragraph;
            while let Some((before, after)) = rest.split_once('`')
                && let Some((code, after)) = after.split_once('`')
            {
                write!(f, "{}<code>{}</code>", Text(before), Text(code))?;
                rest = after;
            }
            writeln!(f, "{}</p>", Text(rest))?;
        }
        Ok(())
    }
}
