//! Fits text to a terminal.

use ratatui::text::{Line, Span};

use crate::model::text::Printable;

/// Text that is not ours, made safe for the terminal.
pub(super) fn text(text: &str) -> Span<'static> {
    Span::raw(Printable(text).to_string())
}

/// Cuts text to `width` cells, with an ellipsis where more would follow.
pub(super) fn cut(text: &str, width: usize) -> String {
    if Line::from(text).width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |letter: &char| {
        used += Line::from(letter.to_string()).width();
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Breaks text into lines of `width` cells: in place of a `separator`, or within too long a word.
pub(super) fn wrap(text: &str, separator: char, width: usize) -> Vec<String> {
    let fits = |line: &str| Line::from(line).width() <= width;
    let (mut lines, mut line) = (Vec::new(), String::new());
    for word in text.split(separator) {
        if !line.is_empty() {
            if fits(&format!("{line}{separator}{word}")) {
                line.push(separator);
            } else {
                lines.push(std::mem::take(&mut line));
            }
        }
        for letter in word.chars() {
            if !fits(&format!("{line}{letter}")) {
                lines.push(std::mem::take(&mut line));
            }
            line.push(letter);
        }
    }
    lines.push(line);
    lines
}
