//! A metric's section of the page: its help, and a plot and a table for each aggregation mode.

use std::collections::BTreeSet;

use maud::{Markup, html};
use metrics_dsl::{Growth, MetricDef, Missing};

use super::html::{Value, prose};
use super::plot::{Curve, Marker, Plot};
use super::{Panel, Report};
use crate::fit::cut;
use crate::time;
use analyze::evaluate::{Row, ScopeRows};
use analyze::survey::{Extreme, Intervals};
use model::scope::{AggrMode, Scope};
use model::text::Printable;

/// The scopes of a figure, besides `all`: as many as `style.css` has colours.
pub(super) const MAX_LINES: usize = 10;

pub(super) struct Section<'a> {
    report: &'a Report,
    position: usize,
    /// The constants of its threshold.
    limits: Vec<f64>,
    low_is_bad: bool,
    /// The widest aggregation mode first.
    figures: Vec<Figure<'a>>,
}

struct Figure<'a> {
    panel: &'a Panel,
    entries: Vec<Entry<'a>>,
    /// The scopes that are left out because every count was 0, and because others were worse.
    all_zero: usize,
    milder: usize,
    peak: Option<Peak>,
}

/// The metric in one scope.
struct Entry<'a> {
    scope: &'a ScopeRows,
    row: &'a Row,
    intervals: Intervals,
    /// The number of its colour.
    colour: usize,
}

/// The worst interval of a figure's worst scope.
pub(super) struct Peak {
    pub extreme: Extreme,
    /// The scope, its devices and the time.
    pub place: String,
}

impl<'a> Section<'a> {
    pub fn new(report: &'a Report, position: usize) -> Self {
        let (upper, lower) =
            (report.metrics[position].upper_limits(), report.metrics[position].lower_limits());
        let (low_is_bad, limits) = (upper.is_empty() && !lower.is_empty(), [upper, lower].concat());
        let mut section = Self { report, position, limits, low_is_bad, figures: Vec::new() };
        section.figures = report.panels().filter_map(|panel| section.figure(panel)).collect();
        section
    }

    /// The peak of a device if there is one, else of an IOMMU, else of a socket. Devices may be
    /// counted only at times, so one that is past the threshold comes first.
    pub fn finest_peak(&self) -> Option<&Peak> {
        self.figures.iter().filter_map(|it| it.peak.as_ref()).max_by_key(|peak| peak.extreme.high)
    }

    pub fn render(&self) -> Markup {
        let MetricDef { name, unit, description, help, .. } = self.metric();
        html! {
            section id={ "m" (self.position) } {
                h2 { (Printable(name)) " " small { (Printable(&unit.label)) } }
                (prose(description))
                .help { (prose(help)) }
                @for figure in self.figures.iter().filter(|it| !self.repeats(it)) { (self.render_figure(figure)) }
            }
        }
    }

    /// Whether a figure by IOMMU shows what the one by socket does.
    fn repeats(&self, figure: &Figure<'_>) -> bool {
        let iommus = &self.report.header.host.iommus;
        let sockets = BTreeSet::from_iter(iommus.iter().filter_map(|it| it.location.socket));
        figure.panel.aggr_mode == AggrMode::Iommu
            && !iommus.is_empty()
            && sockets.len() == iommus.len()
    }

    fn metric(&self) -> &'a MetricDef {
        &self.report.metrics[self.position]
    }

    /// `None` where no scope of the panel counts the metric.
    fn figure(&self, panel: &'a Panel) -> Option<Figure<'a>> {
        let entry = |(colour, scope): (usize, &'a ScopeRows)| {
            let intervals = panel.summary.intervals(&scope.scope, self.position);
            Some(Entry { scope, row: scope.row(self.position)?, intervals, colour })
        };
        let entries = panel.summary.scopes.iter().enumerate().filter_map(entry);
        let (all, mut parts): (Vec<_>, Vec<_>) =
            entries.partition(|it| it.scope.scope == Scope::All);
        if all.is_empty() && parts.iter().all(|entry| entry.row.value == Err(Missing::NoPmu)) {
            return None;
        }
        let counted = parts.len();
        parts.retain(|entry| !all.is_empty() || !entry.scope.is_idle() || entry.intervals.high > 0);
        let active = parts.len();

        let is_ratio = self.metric().formula.growth() == Some(Growth::RATIO);
        let low_is_bad = self.low_is_bad;
        parts.sort_by(|a, b| b.intervals.compare_harm(&a.intervals, is_ratio, low_is_bad));
        parts.truncate(MAX_LINES);
        let peak = parts.iter().chain(&all).find_map(|entry| {
            let extreme =
                entry.intervals.worst(low_is_bad).filter(|it| it.high || it.value != 0.0)?;
            let names = entry.scope.scope.device_names(&self.report.header.host);
            let names = if names.is_empty() { names } else { format!(" ({})", cut(&names, 24)) };
            let time =
                time::of_moment(self.report.clock.as_ref(), extreme.end_ns, self.report.span());
            Some(Peak { extreme, place: format!("{}{names} at {time}", entry.scope.name) })
        });
        // A scope keeps its place and colour from metric to metric, unless there are too many.
        if panel.summary.scopes.len() <= MAX_LINES {
            parts.sort_by_key(|entry| entry.colour);
        } else {
            parts.iter_mut().enumerate().for_each(|(at, entry)| entry.colour = at);
        }
        let (all_zero, milder) = (counted - active, active - parts.len());
        parts.extend(all.into_iter().map(|all| Entry { colour: MAX_LINES, ..all }));
        Some(Figure { panel, entries: parts, all_zero, milder, peak })
    }

    fn render_figure(&self, figure: &Figure<'_>) -> Markup {
        let Figure { panel, entries, all_zero, milder, peak } = figure;
        let caption = match (&panel.aggr_mode, &entries[..]) {
            (_, [only]) if only.scope.scope == Scope::All => "Overall",
            (AggrMode::Socket, _) => "By socket",
            (AggrMode::Iommu, _) => "By IOMMU",
            _ => "By device",
        };
        let lines = entries.iter().map(|entry| Curve {
            name: &entry.scope.name,
            class: entry.class(),
            columns: panel.traces.columns(&entry.scope.scope, self.position),
            always_idle: entry.intervals.idle == entry.intervals.valued,
        });
        let marker = peak.as_ref().map(|Peak { extreme, place }| Marker {
            label: format!("{} on {place}", Value::of_extreme(Some(*extreme)).text()),
            extreme: *extreme,
        });
        let clock = self.report.clock.as_ref();
        let plot = Plot::new(panel.traces.spans(), clock, lines.collect(), &self.limits);
        let title = format!("{} over time. {caption}", self.metric().name);
        html! {
            figure {
                figcaption { (caption) }
                @if let Some(plot) = plot { (plot.render(&title, marker)) }
                table {
                    tr {
                        th { "scope" }
                        @for title in ["overall", "min", "max"] { th.number { (title) } }
                        th { "note" }
                    }
                    @for entry in entries {
                        (entry.render(self.report, panel.summary.interval_count))
                    }
                    @for (count, why) in [(milder, "less affected"), (all_zero, "every count is 0")] {
                        @if *count > 0 { tr { td.note colspan="5" { (count) " left out: " (why) } } }
                    }
                }
            }
        }
    }
}

impl Entry<'_> {
    /// The style class of its row and of its line.
    fn class(&self) -> String {
        format!("s{}", self.colour)
    }

    fn render(&self, report: &Report, interval_count: u64) -> Markup {
        let Self { scope, row, intervals, .. } = self;
        let names = scope.scope.device_names(&report.header.host);
        let counts = [
            ("high", intervals.high),
            ("missing", interval_count - intervals.valued),
            ("idle", intervals.idle),
        ];
        let at_times = counts.into_iter().filter(|(_, count)| (1..interval_count).contains(count));
        let at_times = at_times.map(|(what, count)| format!("{what} {count}/{interval_count}"));
        // The value's own mark says that it is an estimate.
        let notes = [row.note().to_string().replace("estimate, ", "")]
            .into_iter()
            .filter(|it| !it.is_empty());
        let note = Vec::from_iter(notes.chain(at_times)).join(", ");
        html! {
            tr class=(self.class()) {
                th { i {} (Printable(&scope.name)) " " small { (Printable(&cut(&names, 40))) } }
                (Value::of(row).cell())
                @for extreme in [intervals.all.least, intervals.all.greatest] {
                    // Where it is idle throughout, a dash would say that it is missing.
                    @if extreme.is_none() && intervals.idle > 0 { td {} }
                    @else { (Value::of_extreme(extreme).cell()) }
                }
                td.note title=(note) { (note) }
            }
        }
    }
}
