//! The table: a row for each scope, a column for each metric, and the chosen metric's trend.

use std::ops::{Range, RangeInclusive};

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Cell, Row, Table, TableState};

use super::board::{Board, HISTORY, Point};
use super::draw::text;
use super::view::{self, View};
use crate::fit::{cells, cut};
use crate::heading::Heading;
use analyze::evaluate;
use model::scope::Scope;
use model::text::{Compact, Printable};

/// Two lines for a metric's name, and one for its unit.
pub(super) const HEADER_HEIGHT: u16 = 3;

/// The narrowest and the widest heading. A column is one cell wider, for the mark of its value.
const HEADING_WIDTHS: RangeInclusive<usize> = 9..=15;

/// The room that the trend and the devices' names get before another metric does.
const TREND_WIDTH: usize = 10;
const DEVICES_WIDTH: usize = 20;

/// How the width is shared out.
struct Columns {
    scope: usize,
    metrics: Range<usize>,
    trend: usize,
    devices: usize,
}

impl Columns {
    /// Scrolls the metrics so that the chosen one is among them.
    fn fit(
        width: usize,
        scope: usize,
        names: usize,
        headings: &[Heading],
        view: &mut View,
    ) -> Self {
        let scope = scope.min(width.saturating_sub(HEADING_WIDTHS.end() + 1));
        let room = width - scope;
        let needs =
            |range: Range<usize>| headings[range].iter().map(|h| h.width + 1).sum::<usize>();
        let devices = names.clamp("devices".len(), DEVICES_WIDTH);
        let fits = |range: Range<usize>| needs(range) + TREND_WIDTH + devices <= room;
        let mut metrics = view.metric..headings.len().min(view.metric + 1);
        while metrics.start > view.first_metric && fits(metrics.start - 1..metrics.end) {
            metrics.start -= 1;
        }
        while metrics.end < headings.len() && fits(metrics.start..metrics.end + 1) {
            metrics.end += 1;
        }
        while metrics.start > 0 && fits(metrics.start - 1..metrics.end) {
            metrics.start -= 1;
        }
        view.first_metric = metrics.start;
        let tail = room.saturating_sub(needs(metrics.clone()));
        let for_names = names.min(tail / 2).max(devices);
        let trend = tail.saturating_sub(for_names).max(TREND_WIDTH.min(tail / 2)).min(HISTORY + 2);
        Self { scope, metrics, trend, devices: tail - trend }
    }

    fn widths(&self, headings: &[Heading]) -> impl Iterator<Item = u16> {
        let values = headings[self.metrics.clone()].iter().map(|heading| heading.width + 1);
        let widths = [self.scope].into_iter().chain(values).chain([self.trend, self.devices]);
        widths.map(|width| width as u16)
    }
}

pub(super) fn draw(
    frame: &mut Frame<'_>,
    area: Rect,
    board: &Board,
    view: &mut View,
    lines: &[view::TreeRow<'_>],
) {
    let name = |line: &view::TreeRow<'_>| text(&(" ".repeat(line.depth) + &line.entry.values.name));
    let widest = lines.iter().map(|line| name(line).width()).fold(13, usize::max);
    let headings = Heading::of_all(board.selection.metrics(), HEADING_WIDTHS, 2);
    let devices = |line: &view::TreeRow<'_>| {
        Printable(&line.entry.values.scope.device_names(&board.header.host)).to_string()
    };
    let names = lines.iter().map(|line| cells(&devices(line))).max().unwrap_or(0);
    let columns = Columns::fit(area.width.into(), widest + 1, names, &headings, view);
    let bars = columns.trend.saturating_sub(2);

    let cursor = view.cursor(lines);
    let rows = lines.iter().enumerate().map(|(at, line)| {
        let values = &line.entry.values;
        let mut cells = vec![Cell::from(name(line))];
        cells.extend(columns.metrics.clone().map(|metric| value(values.row(metric)).into()));
        // Not the trend, which would look upside down.
        if at == cursor {
            cells = cells.into_iter().map(Cell::reversed).collect();
        }
        cells.push(sparkline(&board.points(&values.scope, view.metric, bars), bars).into());
        cells.push(cut(&devices(line), columns.devices).into());
        let is_sum =
            line.depth == 0 || matches!(values.scope, Scope::Socket(_) | Scope::UnknownSocket);
        Row::new(cells).style(if is_sum { Style::new().bold() } else { Style::new() })
    });
    let table = Table::new(rows, columns.widths(&headings))
        .header(header(&headings, &columns, view.metric))
        .column_spacing(0);
    let offset = view.first_row.min(lines.len().saturating_sub(view.page));
    let mut state = TableState::new().with_offset(offset).with_selected(cursor);
    frame.render_stateful_widget(table, area, &mut state);
    view.first_row = state.offset();
}

fn header(headings: &[Heading], columns: &Columns, chosen: usize) -> Row<'static> {
    let at_bottom = |mut lines: Vec<Line<'static>>| {
        lines.splice(..0, vec![Line::default(); usize::from(HEADER_HEIGHT) - lines.len()]);
        Cell::from(lines)
    };
    let more =
        |count: usize, text: String| Line::from(if count > 0 { text } else { String::new() }).dim();
    let (before, after) = (columns.metrics.start, headings.len() - columns.metrics.end);
    let mut cells = vec![at_bottom(vec![more(before, format!("← {before} more")), "scope".into()])];
    for at in columns.metrics.clone() {
        let Heading { name, unit, .. } = &headings[at];
        let style =
            if at == chosen { Style::new().cyan().bold().underlined() } else { Style::new() };
        let line = |text: &String, style| {
            Line::from(vec![Span::styled(text.clone(), style), " ".into()]).right_aligned()
        };
        let name = name.iter().map(|text| line(text, style));
        cells.push(at_bottom(name.chain([line(unit, Style::new().dim())]).collect()));
    }
    cells.push(at_bottom(vec![more(after, format!(" {after} more→")), " trend".into()]));
    cells.push(at_bottom(vec!["devices".into()]));
    Row::new(cells).height(HEADER_HEIGHT)
}

fn value(row: Option<&evaluate::Row>) -> Line<'static> {
    let span = match row.map(|row| (row, row.value)) {
        None => Span::default(),
        Some((_, Err(_))) => "- ".dim(),
        Some((row, Ok(0.0))) if row.idle && !row.is_inconsistent() => "idle ".dim(),
        Some((row, Ok(value))) => {
            let sign = if row.is_estimate() { "~" } else { "" };
            let mut number = format!("{sign}{}", Compact(value));
            // It must not be cut, since a part of a number is another number.
            if number.len() > *HEADING_WIDTHS.start() {
                number = format!("{sign}{value:.0e}");
            }
            match row.high {
                _ if row.is_inconsistent() => (number + "?").red(),
                Some(true) => (number + "!").red(),
                _ => (number + " ").into(),
            }
        }
    };
    Line::from(span).right_aligned()
}

/// The newest point is at the right. Only 0 gets the lowest bar, and a gap gets none.
fn sparkline(points: &[Point], width: usize) -> Line<'static> {
    const BARS: [&str; 7] = ["▁", "▂", "▃", "▄", "▅", "▆", "▇"];
    let values = || points.iter().flatten().map(|(value, _)| *value);
    let (low, high) = (values().fold(0.0, f64::min), values().fold(0.0, f64::max));
    let bar = |point: &Point| {
        let Some((value, is_estimate)) = *point else { return " ".into() };
        let level = ((value - low) / (high - low) * 6.0).round() as usize;
        let bar = BARS[level.clamp(usize::from(value > low), BARS.len() - 1)];
        if is_estimate { bar.green().dim() } else { bar.green() }
    };
    let margin = Span::from(" ".repeat(1 + width.saturating_sub(points.len())));
    [margin].into_iter().chain(points.iter().map(bar)).collect()
}
