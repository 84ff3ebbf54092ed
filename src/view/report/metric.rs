//! A metric's section of the page: its help, and a plot and a table for each division.

use std::fmt::{self, Display};

use metrics_dsl::Missing;

use super::html::{Prose, Text};
use super::plot::{Line, Plot};
use super::{Panel, Report};
use crate::analyze::evaluate::{Row, ScopeRows};
use crate::analyze::survey::{Intervals, Summary};
use crate::model::scope::{Division, Scope};
use crate::model::text::Significant;

/// As many as `style.css` has.
const COLOURS: usize = 10;

pub(super) struct Section<'a> {
    pub report: &'a Report,
    pub metric: usize,
}

impl Display for Section<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let metric = &self.report.metrics[self.metric];
        let (name, unit) = (Text(&metric.name), Text(&metric.unit.label));
        writeln!(f, r#"<section id="m{}"><h2>{name} <small>{unit}</small></h2>"#, self.metric)?;
        write!(f, "{}", Prose(&metric.description))?;
        writeln!(f, r#"<div class="help">{}</div>"#, Prose(&metric.help))?;
        self.report.panels().try_for_each(|panel| self.figure(panel, f))?;
        writeln!(f, "</section>")
    }
}

impl Section<'_> {
    fn figure(&self, panel: &Panel, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Panel { division, summary, traces } = panel;
        let scopes = summary.scopes.iter().enumerate();
        let mut entries: Vec<_> =
            scopes.filter_map(|(at, scope)| Entry::new(summary, scope, at, self.metric)).collect();
        let is_main = entries.iter().any(|entry| entry.scope.scope == Scope::All);
        if !is_main && entries.iter().all(|entry| entry.row.value == Err(Missing::NoPmu)) {
            return Ok(());
        }
        let before = entries.len();
        entries.retain(|entry| *division != Division::EachDevice || !entry.scope.is_idle());

        let caption = match division {
            _ if is_main && entries.len() == 1 => "Overall",
            Division::Socket => "By socket",
            Division::Iommu => "By IOMMU",
            _ => "By device",
        };
        writeln!(f, "<figure><figcaption>{caption}</figcaption>")?;
        let lines = entries.iter().map(|entry| Line {
            name: &entry.scope.name,
            class: &entry.class,
            columns: traces.columns(&entry.scope.scope, self.metric),
            always_idle: entry.intervals.idle == entry.intervals.valued,
        });
        let title = format!("{} over time. {caption}", self.report.metrics[self.metric].name);
        if let Some(plot) = Plot::new(title, traces.spans(), lines.collect()) {
            plot.fmt(f)?;
        }
        writeln!(f, r#"<table><tr><th>scope<th class="number">overall{AFTER_OVERALL}"#)?;
        for entry in &entries {
            let name = Text(&entry.scope.name);
            write!(f, r#"<tr class="{}"><th><i></i>{name}"#, entry.class)?;
            let devices = Text(entry.scope.scope.device_names(&self.report.header.host));
            writeln!(f, " <small>{devices}</small>{entry}")?;
        }
        if before > entries.len() {
            let hidden = before - entries.len();
            writeln!(f, r#"<tr><td class="note" colspan="5">idle devices left out: {hidden}"#)?;
        }
        writeln!(f, "</table></figure>")
    }
}

pub(super) const AFTER_OVERALL: &str =
    r#"<th class="number">interval min<th class="number">interval max<th>note"#;

/// One metric in one scope. It is shown as its overall value and the cells of [`AFTER_OVERALL`].
pub(super) struct Entry<'a> {
    scope: &'a ScopeRows,
    row: &'a Row,
    intervals: Intervals,
    interval_count: u64,
    class: String,
}

impl<'a> Entry<'a> {
    pub fn new(summary: &Summary, scope: &'a ScopeRows, at: usize, metric: usize) -> Option<Self> {
        Some(Self {
            scope,
            row: scope.row(metric)?,
            intervals: summary.intervals(&scope.scope, metric),
            interval_count: summary.interval_count,
            class: match scope.scope {
                Scope::All => format!("s{at} all"),
                _ => format!("s{at} c{}", at % COLOURS),
            },
        })
    }

    fn notes(&self) -> Vec<String> {
        let Self { row, intervals, interval_count, .. } = *self;
        let mut notes = vec![row.note().to_string()];
        notes.retain(|note| !note.is_empty());
        let counts = [("missing", interval_count - intervals.valued), ("idle", intervals.idle)];
        for (what, count) in counts.into_iter().filter(|(_, n)| (1..interval_count).contains(n)) {
            notes.push(format!("{what} in {count} of {interval_count}"));
        }
        notes
    }
}

impl Display for Entry<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Cell::of(self.row).fmt(f)?;
        for extreme in [self.intervals.least, self.intervals.greatest] {
            let is_estimate = extreme.is_some_and(|extreme| extreme.is_estimate);
            match extreme.map(|extreme| extreme.value) {
                // It is idle throughout, and a dash would say that it is missing.
                None if self.intervals.idle > 0 => f.write_str("<td>")?,
                value => Cell { value, is_estimate, high: false }.fmt(f)?,
            }
        }
        write!(f, r#"<td class="note">{}"#, self.notes().join(", "))
    }
}

/// A value in a table.
pub(super) struct Cell {
    value: Option<f64>,
    is_estimate: bool,
    high: bool,
}

impl Cell {
    pub fn of(row: &Row) -> Self {
        Self { value: row.value.ok(), is_estimate: row.is_estimate(), high: row.high == Some(true) }
    }
}

impl Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.high { r#"<td class="high">"# } else { "<td>" })?;
        match self.value {
            Some(value) if self.is_estimate => write!(f, "~{}", Significant(value)),
            Some(value) => Significant(value).fmt(f),
            None => f.write_str("–"),
        }
    }
}
