//! A time plot in SVG.

use std::fmt::{self, Display};

use super::axis::Axis;
use super::html::Text;
use super::trace::Column;

const WIDTH: i32 = 600;
const HEIGHT: i32 = 150;
const LEFT_MARGIN: i32 = 62;
const LANE_HEIGHT: i32 = 14;

/// A strip under a plot, which marks what a line alone would not show.
#[derive(Clone, Copy)]
enum Lane {
    Missing,
    Estimate,
    Idle,
}

impl Lane {
    const ALL: [Self; 3] = [Self::Missing, Self::Estimate, Self::Idle];

    fn name(self) -> &'static str {
        match self {
            Self::Missing => "missing",
            Self::Estimate => "estimate",
            Self::Idle => "idle",
        }
    }

    fn marks(self, line: &Line<'_>, column: &Column) -> bool {
        match self {
            Self::Missing => column.missing,
            Self::Estimate => column.estimate,
            Self::Idle => column.idle && !line.always_idle,
        }
    }
}

/// One scope's values.
pub(super) struct Line<'a> {
    pub name: &'a str,
    /// Its style class, which its row in the table has too.
    pub class: &'a str,
    pub columns: &'a [Column],
    /// An idle lane would only say again that it is idle throughout.
    pub always_idle: bool,
}

pub(super) struct Plot<'a> {
    title: String,
    lines: Vec<Line<'a>>,
    /// Where each column begins and ends.
    edges: Vec<(i32, i32)>,
    time: Axis,
    values: Axis,
}

impl<'a> Plot<'a> {
    /// `None` if there is no value, or no course of time, to show.
    pub fn new(title: String, spans: &[(u64, u64)], mut lines: Vec<Line<'a>>) -> Option<Self> {
        let [(start_ns, _), .., (_, end_ns)] = *spans else { return None };
        lines.retain(|line| line.columns.iter().any(|column| column.range.is_some()));
        let ranges = lines.iter().flat_map(|line| line.columns).filter_map(|column| column.range);
        let (least, greatest) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let time = Axis::of_time(start_ns as f64 / 1e9, end_ns as f64 / 1e9);
        let x = |ns: u64| time.place(ns as f64 / 1e9, WIDTH);
        let edges = spans.iter().map(|(start, end)| (x(*start), x(*end))).collect();
        Some(Self { title, lines, edges, time, values: Axis::of_values(least, greatest) })
    }

    fn y(&self, value: f64) -> i32 {
        HEIGHT - self.values.place(value, HEIGHT)
    }

    fn axes(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut grid = String::new();
        for (value, label) in &self.values.ticks {
            let y = self.y(*value);
            grid += &format!("M0 {y}h{WIDTH}");
            write!(f, r#"<text x="-8" y="{}">{label}</text>"#, y + 4)?;
        }
        f.write_str(r#"<g class="time">"#)?;
        for (time, label) in &self.time.ticks {
            let x = self.time.place(*time, WIDTH);
            grid += &format!("M{x} {HEIGHT}v4");
            write!(f, r#"<text x="{x}" y="{}">{label}</text>"#, HEIGHT + 17)?;
        }
        writeln!(f, r#"</g><path class="grid" d="{grid}"/>"#)
    }

    /// The exact and the estimated parts of a line, as steps: a value holds for its interval.
    fn steps(&self, line: &Line<'_>) -> [Path; 2] {
        let mut paths = [Path::default(), Path::default()];
        let mut previous_y: Option<i32> = None;
        for (column, &(left, right)) in line.columns.iter().zip(&self.edges) {
            let from = previous_y.take();
            let Some((least, greatest)) = column.range else { continue };
            let path = &mut paths[usize::from(column.estimate)];
            let mut ends = [self.y(least), self.y(greatest)];
            ends.sort_by_key(|y| from.map_or(0, |from| from.abs_diff(*y)));
            // A column with a gap in it stands alone, so that no line leads across the gap.
            let (left, right, from) = match column.missing {
                true => (left.midpoint(right), left.midpoint(right), None),
                false => (left, right, from),
            };
            path.move_to(left, from.unwrap_or(ends[0]));
            ends.into_iter().for_each(|y| path.vertical_to(y));
            path.horizontal_to(right);
            previous_y = Some(ends[1]).filter(|_| !column.missing);
        }
        paths
    }

    fn lane(&self, line: &Line<'_>, lane: Lane, y: i32) -> Path {
        let mut path = Path::default();
        let columns = line.columns.iter().zip(&self.edges);
        for (_, &(left, right)) in columns.filter(|(column, _)| lane.marks(line, column)) {
            path.move_to(left, y);
            path.horizontal_to(right.max(left + 1));
        }
        path
    }
}

impl Display for Plot<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_used = |lane: &Lane| {
            self.lines.iter().any(|line| line.columns.iter().any(|c| lane.marks(line, c)))
        };
        let lanes = Lane::ALL.into_iter().filter(is_used);
        let lanes: Vec<_> = lanes.zip((HEIGHT + 32..).step_by(LANE_HEIGHT as usize)).collect();
        let (width, height) =
            (LEFT_MARGIN + WIDTH + 24, HEIGHT + 36 + LANE_HEIGHT * lanes.len() as i32);
        writeln!(
            f,
            r#"<svg viewBox="-{LEFT_MARGIN} -10 {width} {height}" role="img" aria-label="{}">"#,
            Text(&self.title)
        )?;
        self.axes(f)?;
        for (lane, y) in &lanes {
            write!(f, r#"<text x="-8" y="{}">{}</text>"#, y + 4, lane.name())?;
        }
        // The first of the table is drawn last, and so on top.
        for line in self.lines.iter().rev() {
            write!(f, r#"<g class="line {}"><title>{}</title>"#, line.class, Text(line.name))?;
            for (class, path) in ["exact", "estimated"].into_iter().zip(self.steps(line)) {
                path.write(class, f)?;
            }
            for (lane, y) in &lanes {
                self.lane(line, *lane, *y).write(&format!("lane {}", lane.name()), f)?;
            }
            writeln!(f, "</g>")?;
        }
        writeln!(f, "</svg>")
    }
}

/// Path data in few bytes: whole numbers, relative moves, and one step for a level stretch.
#[derive(Default)]
struct Path {
    data: String,
    pen: Option<(i32, i32)>,
    /// The level stretch that is not in `data` yet. One of length 0 is drawn as a dot.
    level: Option<i32>,
}

impl Path {
    fn move_to(&mut self, x: i32, y: i32) {
        if self.pen.replace((x, y)) != Some((x, y)) {
            self.end_level();
            self.data += &format!("M{x} {y}");
        }
    }

    fn vertical_to(&mut self, y: i32) {
        if let Some((x, from)) = self.pen.filter(|(_, from)| *from != y) {
            self.end_level();
            self.data += &format!("v{}", y - from);
            self.pen = Some((x, y));
        }
    }

    fn horizontal_to(&mut self, x: i32) {
        if let Some((from, _)) = &mut self.pen {
            *self.level.get_or_insert(0) += x - std::mem::replace(from, x);
        }
    }

    fn end_level(&mut self) {
        self.data.extend(self.level.take().map(|length| format!("h{length}")));
    }

    fn write(mut self, class: &str, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.end_level();
        match self.pen {
            Some(_) => write!(f, r#"<path class="{class}" d="{}"/>"#, self.data),
            None => Ok(()),
        }
    }
}
