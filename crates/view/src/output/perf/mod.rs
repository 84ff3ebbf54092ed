//! `perf stat`'s layouts: `-j`, `-x` and `--metric-only`.

use std::io::{self, Write};

use metrics_dsl::{MetricDef, Missing};

mod counts;
mod metric_only;
mod order;

use super::csv::Cell;
use super::{Printer, Run};
use analyze::evaluate::{Row, Rows, ScopeRows};
use metrics_dsl::perf_names::is_core_pmu;
use model::scope::{AggrMode, Scope};

/// One of perf's layouts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PerfLayout {
    /// JSON, separated fields or text.
    pub syntax: PerfSyntax,
    /// Whether the events' counts are left out. Text always leaves them out.
    pub metric_only: bool,
    /// Whether there is a row for each scope, in place of one for the whole host.
    pub by_scope: bool,
    /// The names that were given after `-M`, which decide perf's order.
    pub names: Vec<String>,
    /// Whether it goes to a file, which perf begins with the date.
    pub to_file: bool,
}

/// How perf's lines are written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PerfSyntax {
    /// `-j`
    Json,
    /// `-x SEP`
    Separated(String),
    /// Neither.
    Text,
}

pub(super) struct Perf {
    layout: PerfLayout,
    /// perf's name for the kind of scope, where there is a row for each.
    scope_key: Option<&'static str>,
    by_interval: bool,
    started: Option<String>,
    /// What the first span's metrics come to.
    columns: Option<Columns>,
}

struct Columns {
    lines: Vec<order::CountRow>,
    /// For each metric, `unit  name`.
    labels: Vec<String>,
}

/// What one span's lines are written with.
struct Page<'a> {
    perf: &'a Perf,
    columns: &'a Columns,
    rows: &'a Rows<'a>,
}

impl Perf {
    pub fn new(layout: PerfLayout, run: Run<'_>) -> Self {
        let scope_key = layout.by_scope.then_some(match run.aggr_mode {
            AggrMode::Socket => "socket",
            AggrMode::Node => "node",
            AggrMode::Iommu => "iommu",
            AggrMode::Instance => "cpu",
            AggrMode::Cgroups(_) => "cgroup",
            AggrMode::Thread => "thread",
            AggrMode::Core(_) => "core",
            AggrMode::Cache(_) => "cache",
            AggrMode::EachDevice | AggrMode::Devices(_) => "device",
            AggrMode::Vms(_) => "vm",
        });
        let started = run.header.started.clone();
        Self { layout, scope_key, by_interval: run.by_interval, started, columns: None }
    }
}

impl Printer for Perf {
    fn print(&mut self, rows: &Rows<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        let first = self.columns.is_none();
        let columns = self.columns.take().unwrap_or_else(|| Columns {
            lines: order::lines(rows.metrics, &self.layout.names),
            labels: rows.metrics.iter().map(label).collect(),
        });
        if first
            && !rows.is_summary
            && self.layout.to_file
            && self.layout.syntax != PerfSyntax::Json
        {
            let started =
                model::text::Printable(self.started.as_deref().unwrap_or("an unknown date"));
            writeln!(out, "# started on {started}\n")?;
        }
        let page = Page { perf: self, columns: &columns, rows };
        let written = match &self.layout.syntax {
            PerfSyntax::Text => page.text(first, out),
            PerfSyntax::Json if self.layout.metric_only => page.json_metrics(out),
            PerfSyntax::Separated(by) if self.layout.metric_only => {
                page.separated_metrics(by, first, out)
            }
            _ => page.counts(out),
        };
        self.columns = Some(columns);
        written
    }
}

impl Page<'_> {
    /// The scopes that get lines: each but `all`, or else `all` alone. So that no value is lost,
    /// `all` also gets lines where some metric has a row nowhere else.
    fn scopes(&self) -> impl Iterator<Item = &ScopeRows> {
        let scopes = self.rows.scopes;
        let parts = &scopes[..scopes.len().saturating_sub(1)];
        let is_core_pmu = |scope: &Scope| matches!(scope, Scope::Pmu(name) if is_core_pmu(name));
        let parts =
            parts.iter().filter(move |it| self.perf.scope_key.is_some() || is_core_pmu(&it.scope));
        let lacks_uncore =
            matches!(self.perf.scope_key, Some("cgroup" | "thread" | "core" | "cache"));
        let has_place = |row: &Row| !lacks_uncore || row.value != Err(Missing::NoPmu);
        let is_shown =
            |metric: usize| parts.clone().any(|scope| scope.row(metric).is_some_and(has_place));
        parts.clone().chain(scopes.last().filter(|_| !(0..self.rows.metrics.len()).all(is_shown)))
    }

    fn time(&self) -> Option<f64> {
        self.rows.time().filter(|_| self.perf.by_interval)
    }

    /// Under `-A`, perf shows an uncore instance as the CPU that it is opened on, and tells
    /// instances apart in the events' names. Without those lines, its own name must stand there.
    fn instance_of<'s>(&self, scope: &'s ScopeRows) -> Option<(&'s str, u32)> {
        let Scope::Pmu(name) = &scope.scope else { return None };
        let (pmu, cpu) = name.split_once(":CPU").unwrap_or((name, "0"));
        let applies = self.perf.scope_key == Some("cpu") && !self.perf.layout.metric_only;
        Some((pmu, cpu.parse().ok()?)).filter(|_| applies)
    }

    /// perf's name for the kind of scope that stands before a line's own fields.
    fn leading_key(&self) -> Option<&'static str> {
        self.perf.scope_key.filter(|key| *key != "cgroup" || self.perf.layout.metric_only)
    }

    /// A cgroup stands after its event.
    fn cgroup_of<'s>(&self, scope: &'s ScopeRows) -> Option<&'s str> {
        let path = if scope.scope == Scope::All { "" } else { &*scope.name };
        (self.perf.scope_key == Some("cgroup")).then_some(path)
    }

    fn cpu_of(&self, scope: &ScopeRows) -> Option<u32> {
        match scope.scope {
            Scope::Cpu(cpu) => Some(cpu),
            _ => self.instance_of(scope).map(|(_, cpu)| cpu),
        }
    }

    /// Writes a JSON line up to its own members, and gives what must come before the first of them.
    fn begin_json(
        &self,
        scope: &ScopeRows,
        counters: usize,
        out: &mut Vec<u8>,
    ) -> io::Result<&'static str> {
        let mut comma = "";
        write!(out, "{{")?;
        if let Some(time) = self.time() {
            write!(out, "\"interval\" : {time:.9}")?;
            comma = ", ";
        }
        let Some(key) = self.leading_key() else { return Ok(comma) };
        write!(out, "{comma}\"{key}\" : ")?;
        match self.cpu_of(scope) {
            Some(cpu) => write!(out, "\"{cpu}\"")?,
            None => serde_json::to_writer(&mut *out, &scope.name)?,
        }
        if has_counters(key) {
            write!(out, ", \"counters\" : {counters}")?;
        }
        Ok(", ")
    }

    /// Writes the fields that come before a line's own, each with its separator.
    fn begin_separated(
        &self,
        scope: &ScopeRows,
        counters: usize,
        separator: &str,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        if let Some(time) = self.time() {
            write!(out, "{time:.9}{separator}")?;
        } else if self.rows.is_summary {
            write!(out, "summary{separator}")?;
        }
        if let Some(key) = self.leading_key() {
            match self.cpu_of(scope) {
                Some(cpu) => write!(out, "CPU{cpu}{separator}")?,
                None => write!(out, "{}{separator}", Cell { text: &scope.name, separator })?,
            }
            if has_counters(key) {
                write!(out, "{counters}{separator}")?;
            }
        }
        Ok(())
    }
}

/// Whether a column with the number of counters follows this kind of scope.
fn has_counters(key: &str) -> bool {
    !["cpu", "thread", "cgroup"].contains(&key)
}

fn label(metric: &MetricDef) -> String {
    match &*metric.unit.label {
        "" => metric.name.to_string(),
        unit => format!("{unit}  {}", metric.name),
    }
}

/// How many decimals perf gives a metric.
fn decimals(metric: &MetricDef) -> usize {
    if metric.unit.label.is_empty() { 2 } else { 1 }
}
