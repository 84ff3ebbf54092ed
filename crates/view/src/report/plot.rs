//! A time plot in SVG.

use maud::{Markup, html};

use super::axis::{self, Axis};
use super::trace::{Column, Span};
use crate::time::WallClock;
use analyze::survey::Extreme;
use model::text::Printable;

const WIDTH: i32 = 600;
const HEIGHT: i32 = 150;
const LEFT_MARGIN: i32 = 62;
const TOP_MARGIN: i32 = 22;
const LANE_HEIGHT: i32 = 14;

/// The axis reaches a threshold up to this many times the greatest value. One that is further off
/// would flatten the lines, so it is only named.
const THRESHOLD_REACH: f64 = 4.0;

/// A strip under a plot, which marks what a line alone would not show.
#[derive(Clone, Copy)]
enum Lane {
    High,
    Missing,
    Estimate,
    Idle,
}

impl Lane {
    const ALL: [Self; 4] = [Self::High, Self::Missing, Self::Estimate, Self::Idle];

    fn name(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Missing => "missing",
            Self::Estimate => "estimate",
            Self::Idle => "idle",
        }
    }

    fn marks(self, line: &Curve<'_>, column: &Column) -> bool {
        match self {
            Self::High => column.high,
            Self::Missing => column.missing,
            Self::Estimate => column.estimate,
            Self::Idle => column.idle && !line.always_idle,
        }
    }
}

/// One scope's values.
pub(super) struct Curve<'a> {
    pub name: &'a str,
    /// Its style class, which its row in the table has too.
    pub class: String,
    pub columns: &'a [Column],
    /// An idle lane would only say again that it is idle throughout.
    pub always_idle: bool,
}

/// A point that is ringed and labelled.
pub(super) struct Marker {
    pub extreme: Extreme,
    pub label: String,
}

pub(super) struct Plot<'a> {
    lines: Vec<Curve<'a>>,
    spans: &'a [Span],
    limits: &'a [f64],
    time: Axis,
    values: Axis,
}

impl<'a> Plot<'a> {
    /// `None` if there is no value to show, or only one interval.
    pub fn new(
        spans: &'a [Span],
        clock: Option<&WallClock>,
        mut lines: Vec<Curve<'a>>,
        limits: &'a [f64],
    ) -> Option<Self> {
        let [Span { start_ns, .. }, .., Span { end_ns, .. }] = *spans else { return None };
        lines.retain(|line| line.columns.iter().any(|column| column.range.is_some()));
        let ranges = lines.iter().flat_map(|line| line.columns).filter_map(|column| column.range);
        let (least, greatest) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        let near = limits.iter().copied().filter(|it| *it <= THRESHOLD_REACH * greatest);
        let values = Axis::of_values(least, near.fold(greatest, f64::max));
        let time = match clock {
            Some(clock) => Axis::of_clock(clock, start_ns, end_ns),
            None => Axis::of_time(start_ns as f64 / 1e9, end_ns as f64 / 1e9),
        };
        Some(Self { lines, spans, limits, time, values })
    }

    pub fn render(&self, title: &str, marker: Option<Marker>) -> Markup {
        let is_used = |lane: &Lane| {
            self.lines.iter().any(|line| line.columns.iter().any(|c| lane.marks(line, c)))
        };
        let lanes = Lane::ALL.into_iter().filter(is_used);
        let lanes: Vec<_> = lanes.zip((HEIGHT + 32..).step_by(LANE_HEIGHT as usize)).collect();
        let width = LEFT_MARGIN + WIDTH + 28;
        let height = TOP_MARGIN + HEIGHT + 26 + LANE_HEIGHT * lanes.len() as i32;
        let view_box = format!("-{LEFT_MARGIN} -{TOP_MARGIN} {width} {height}");
        html! {
            svg viewBox=(view_box) role="img" aria-label=(Printable(title)) {
                (self.axes())
                (self.gaps())
                @for (lane, y) in &lanes { text x="-8" y=(y + 4) { (lane.name()) } }
                // The first of the table is drawn last, and so on top.
                @for line in self.lines.iter().rev() {
                    g class={ "line " (line.class) } {
                        title { (Printable(line.name)) }
                        @for (class, path) in ["exact", "estimated"].into_iter().zip(self.steps(line)) {
                            (path.render(class))
                        }
                        @for (lane, y) in &lanes {
                            (self.lane(line, *lane, *y).render(&format!("lane {}", lane.name())))
                        }
                    }
                }
                (self.thresholds())
                @if let Some(marker) = marker { (self.marker(&marker)) }
            }
        }
    }

    fn x(&self, ns: u64) -> i32 {
        self.time.place(ns as f64 / 1e9, WIDTH)
    }

    fn y(&self, value: f64) -> i32 {
        HEIGHT - self.values.place(value, HEIGHT)
    }

    fn axes(&self) -> Markup {
        let values = self.values.ticks.iter().map(|(value, label)| (self.y(*value), label));
        let times =
            self.time.ticks.iter().map(|(time, label)| (self.time.place(*time, WIDTH), label));
        let rules = values.clone().map(|(y, _)| format!("M0 {y}h{WIDTH}"));
        let grid =
            String::from_iter(rules.chain(times.clone().map(|(x, _)| format!("M{x} {HEIGHT}v4"))));
        html! {
            @for (y, label) in values { text x="-8" y=(y + 4) { (label) } }
            g.time { @for (x, label) in times { text x=(x) y=(HEIGHT + 17) { (label) } } }
            path.grid d=(grid) {}
        }
    }

    /// Shades the times that have no samples.
    fn gaps(&self) -> Markup {
        let between = self.spans.windows(2).map(|pair| (pair[0].end_ns, pair[1].start_ns));
        let within = self.spans.iter().filter(|it| it.has_gap).map(|it| (it.start_ns, it.end_ns));
        html! {
            @for (from, to) in between.filter(|(from, to)| from < to).chain(within) {
                rect.gap x=(self.x(from)) width=((self.x(to) - self.x(from)).max(1)) height=(HEIGHT) {
                    title { "not recorded" }
                }
            }
        }
    }

    fn thresholds(&self) -> Markup {
        html! {
            @for value in self.limits {
                @let (y, label) = (self.y(*value), axis::label(*value));
                g.threshold {
                    @if self.values.holds(*value) {
                        path d={ "M0 " (y) "h" (WIDTH) } {}
                        text x=(WIDTH) y=(if y < 14 { y + 13 } else { y - 4 }) { "threshold " (label) }
                    } @else {
                        text x=(WIDTH) y="13" { "threshold " (label) ", off the scale" }
                    }
                }
            }
        }
    }

    /// The label stands above the plot, where no line can cross it.
    fn marker(&self, Marker { extreme, label }: &Marker) -> Markup {
        let span = self.spans.iter().find(|span| span.end_ns >= extreme.end_ns);
        let x = self.x(span.map_or(extreme.end_ns, |span| span.start_ns.midpoint(span.end_ns)));
        let y = self.y(extreme.value);
        let anchor = ["start", "middle", "end"][(3 * x / (WIDTH + 1)) as usize];
        html! {
            g.peak {
                path d={ "M" (x) " -6V" ((y - 4).max(-6)) } {}
                circle cx=(x) cy=(y) r="4" {}
                text class=(anchor) x=(x) y="-10" { (Printable(label)) }
            }
        }
    }

    /// The exact and the estimated parts of a line, as steps: a value holds for its interval.
    fn steps(&self, line: &Curve<'_>) -> [Path; 2] {
        let mut paths = [Path::default(), Path::default()];
        let mut previous_y: Option<i32> = None;
        let mut previous_end_ns = 0;
        for (column, span) in line.columns.iter().zip(self.spans) {
            let (left, right) = (self.x(span.start_ns), self.x(span.end_ns));
            let follows = std::mem::replace(&mut previous_end_ns, span.end_ns) >= span.start_ns;
            let from = previous_y.take().filter(|_| follows);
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

    fn lane(&self, line: &Curve<'_>, lane: Lane, y: i32) -> Path {
        let mut path = Path::default();
        let columns = line.columns.iter().zip(self.spans);
        for (_, span) in columns.filter(|(column, _)| lane.marks(line, column)) {
            let left = self.x(span.start_ns);
            path.move_to(left, y);
            path.horizontal_to(self.x(span.end_ns).max(left + 1));
        }
        path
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

    fn render(mut self, class: &str) -> Markup {
        self.end_level();
        html! { @if self.pen.is_some() { path class=(class) d=(self.data) {} } }
    }
}
