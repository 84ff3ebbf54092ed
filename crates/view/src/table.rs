//! Aligned columns of text: the one writer of every table.

use std::fmt::{self, Display, Write};

use model::text::{Printable, length};

/// How a cell stands out, where there is colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Bold,
    Faint,
    Bad,
    Good,
}

impl Tone {
    /// The parameters of its escape sequence.
    fn code(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::Bold => Some("1"),
            Self::Faint => Some("2"),
            Self::Bad => Some("1;31"),
            Self::Good => Some("32"),
        }
    }
}

/// A column's alignment and width. A longer cell is never cut: it moves the rest of its line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Left(usize),
    Right(usize),
}

/// Writes lines in fixed columns, one at a time and without allocating.
#[derive(Clone, Debug)]
pub struct Layout {
    columns: Vec<Column>,
    gap: usize,
    colour: bool,
    line: String,
    cell: String,
}

impl Layout {
    pub fn new(columns: impl IntoIterator<Item = Column>) -> Self {
        let [line, cell] = [(); 2].map(|()| String::with_capacity(256));
        Self { columns: columns.into_iter().collect(), gap: 2, colour: false, line, cell }
    }

    pub fn set_columns(&mut self, columns: &[Column]) {
        columns.clone_into(&mut self.columns);
    }

    /// Sets the number of spaces between columns, which is 2 at first.
    pub fn gap(self, gap: usize) -> Self {
        Self { gap, ..self }
    }

    pub fn colour(self, colour: bool) -> Self {
        Self { colour, ..self }
    }

    /// One line with its newline. Control characters in the cells are spelt out.
    pub fn line<T: Display>(&mut self, cells: impl IntoIterator<Item = (T, Tone)>) -> &str {
        let Self { line, cell, .. } = self;
        line.clear();
        // Writing to a string cannot fail.
        for ((text, tone), column) in cells.into_iter().zip(&self.columns) {
            cell.clear();
            let _ = write!(cell, "{text}");
            let (text, used) = (Printable(cell), width(cell));
            let (before, after) = match column {
                Column::Left(width) => (0, width.saturating_sub(used)),
                Column::Right(width) => (width.saturating_sub(used), 0),
            };
            line.extend(std::iter::repeat_n(' ', before));
            let _ = match tone.code().filter(|_| self.colour && !cell.trim().is_empty()) {
                Some(code) => write!(line, "\x1b[{code}m{text}\x1b[0m"),
                None => write!(line, "{text}"),
            };
            line.extend(std::iter::repeat_n(' ', after + self.gap));
        }
        line.truncate(line.trim_end_matches(' ').len());
        line.push('\n');
        line
    }
}

/// The number of characters that a cell of this text takes.
pub fn width(text: &str) -> usize {
    length(Printable(text))
}

/// Rows of cells, which display in columns as wide as their widest cell.
#[derive(Clone, Debug)]
pub struct Table {
    layout: Layout,
    lines: Vec<TableRow>,
}

#[derive(Clone, Debug)]
enum TableRow {
    Cells(Vec<(String, Tone)>),
    Text(String, Tone),
}

impl Table {
    /// A table whose first `labels` columns are flush left. The others are flush right.
    pub fn new<S: ToString>(labels: usize, header: impl IntoIterator<Item = S>) -> Self {
        let mut table = Self::of(Layout::new(vec![Column::Left(0); labels]));
        table.row(header);
        table
    }

    /// An empty table, whose columns are at least as wide as those of `layout`.
    pub fn of(layout: Layout) -> Self {
        Self { layout, lines: Vec::new() }
    }

    /// Adds a row.
    pub fn row<S: ToString>(&mut self, cells: impl IntoIterator<Item = S>) {
        self.toned_row(cells.into_iter().map(|cell| (cell.to_string(), Tone::Plain)));
    }

    pub fn toned_row(&mut self, cells: impl IntoIterator<Item = (String, Tone)>) {
        let (cells, columns) = (Vec::from_iter(cells), &mut self.layout.columns);
        columns.resize(columns.len().max(cells.len()), Column::Right(0));
        for ((text, _), Column::Left(least) | Column::Right(least)) in cells.iter().zip(columns) {
            *least = width(text).max(*least);
        }
        self.lines.push(TableRow::Cells(cells));
    }

    /// The width of its rows.
    pub fn width(&self) -> usize {
        let Layout { columns, gap, .. } = &self.layout;
        let widths = columns.iter().map(|(Column::Left(width) | Column::Right(width))| width + gap);
        widths.sum::<usize>().saturating_sub(*gap)
    }

    /// Adds a line that has no part in the columns.
    pub fn text(&mut self, text: impl ToString, tone: Tone) {
        self.lines.push(TableRow::Text(text.to_string(), tone));
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut columns = self.layout.clone();
        let mut whole = Layout::new([Column::Left(0)]).colour(self.layout.colour);
        self.lines.iter().try_for_each(|line| {
            f.write_str(match line {
                TableRow::Cells(cells) => {
                    columns.line(cells.iter().map(|(text, tone)| (text, *tone)))
                }
                TableRow::Text(text, tone) => whole.line([(text, *tone)]),
            })
        })
    }
}
