//! `--format table`

use std::collections::HashMap;
use std::fmt::Display;
use std::io::{self, Write};

use super::{Printer, Run, host_wide};
use crate::table::{Column, Layout, Tone, width};
use analyze::evaluate::{Row, Rows, ScopeRows};
use model::event::raw;
use model::scope::{AggrMode, Scope};
use model::text::{Printable, Significant};

const TIME_WIDTH: usize = 10;
const VALUE_WIDTH: usize = 12;

pub(super) struct Table {
    by_interval: bool,
    /// The IOMMU of each device, where those of IOMMUs that counted 0 are left out.
    iommus: HashMap<Scope, String>,
    /// The lines that say what a scope is. An IOMMU's are shown once.
    captions: HashMap<Scope, Vec<String>>,
    /// Kept from span to span, so that its buffers are.
    layout: Layout,
    started: bool,
}

impl Table {
    pub fn new(run: Run<'_>) -> Self {
        let (mut iommus, mut captions) = (HashMap::new(), HashMap::new());
        for iommu in &run.header.host.iommus {
            let name = &iommu.name;
            let socket = iommu.location.socket.map_or(Scope::UnknownSocket, Scope::Socket);
            let mut lines = vec![format!("{name} on {socket}")];
            for device in &iommu.devices {
                lines.push(format!("  {device}"));
                let scope = Scope::Device(device.address);
                captions
                    .insert(scope.clone(), vec![format!("{device}, behind {name} on {socket}")]);
                if *run.aggr_mode == AggrMode::EachDevice {
                    iommus.insert(scope, name.clone());
                }
            }
            iommus.insert(Scope::Unattributed(name.clone()), name.clone());
            captions.insert(Scope::Pmu(name.clone()), lines);
        }
        Self {
            by_interval: run.by_interval,
            iommus,
            captions,
            layout: Layout::new([]),
            started: false,
        }
    }

    /// Whether the scope is an empty remainder, or a device of an IOMMU that has counted nothing.
    fn hides(&self, scope: &ScopeRows, rows: &Rows<'_>) -> bool {
        let Some(iommu) = self.iommus.get(&scope.scope).filter(|_| scope.is_idle()) else {
            return false;
        };
        let mut neighbours =
            rows.scopes.iter().filter(|s| self.iommus.get(&s.scope) == Some(iommu));
        matches!(scope.scope, Scope::Unattributed(_)) || neighbours.all(ScopeRows::is_idle)
    }
}

impl Printer for Table {
    fn print(&mut self, rows: &Rows<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        let time = rows.time().filter(|_| self.by_interval);
        let skipped = usize::from(time.is_none());
        let columns = [
            Column::Right(TIME_WIDTH),
            widest("scope", rows.scopes.iter().map(|scope| &*scope.name)),
            widest("metric", rows.metrics.iter().map(|metric| &*metric.name)),
            Column::Right(VALUE_WIDTH),
            widest("unit", rows.metrics.iter().map(|metric| &*metric.unit.label)),
            Column::Left(0),
        ];
        let first = !std::mem::replace(&mut self.started, true);
        if first {
            out.extend(rows.is_summary.then_some(b'\n'));
            let skipped = usize::from(!self.by_interval);
            let titles = ["time", "scope", "metric", "value", "unit", "note"].map(plain);
            self.layout.set_columns(&columns[skipped..]);
            out.write_all(self.layout.line(titles.into_iter().skip(skipped)).as_bytes())?;
        }
        self.layout.set_columns(&columns[skipped..]);

        let (mut hidden, host_wide) = (0, host_wide(rows));
        let mut is_first_scope = true;
        for scope in rows.scopes {
            if self.hides(scope, rows) {
                hidden += usize::from(matches!(scope.scope, Scope::Device(_)));
                continue;
            }
            let repeats = matches!(scope.scope, Scope::Device(_));
            let caption = self.captions.get(&scope.scope).filter(|_| first || repeats);
            if std::mem::take(&mut is_first_scope) || rows.metrics.len() > 1 || caption.is_some() {
                writeln!(out)?;
            }
            for line in caption.into_iter().flatten() {
                writeln!(out, "# {}", Printable(line))?;
            }
            let is_shown = |it: &&Row| scope.scope == Scope::All || !host_wide.contains(&it.metric);
            for row in scope.rows.iter().filter(is_shown) {
                let metric = &rows.metrics[row.metric];
                let (time, value) = (Seconds(time.unwrap_or(0.0)), row.value.map(Significant));
                let count = row.value.ok().filter(|_| raw::is_count(metric)).map(f64::round);
                let value: &dyn Display = match (&count, &value) {
                    (Some(count), _) => count,
                    (_, Ok(value)) => value,
                    _ => &"-",
                };
                let cells: [&dyn Display; 6] =
                    [&time, &scope.name, &metric.name, value, &metric.unit.label, &row.note()];
                out.write_all(
                    self.layout.line(cells.into_iter().skip(skipped).map(plain)).as_bytes(),
                )?;
            }
        }
        if hidden > 0 {
            writeln!(out, "\n# {hidden} devices are left out, behind IOMMUs that counted 0")?;
        }
        if rows.time().is_some() && !self.by_interval {
            writeln!(out, "\n# over {} s", Significant(rows.sampled_ns as f64 / 1e9))?;
        }
        Ok(())
    }
}

struct Seconds(f64);

impl Display for Seconds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:.3}", self.0)
    }
}

fn plain<T>(text: T) -> (T, Tone) {
    (text, Tone::Plain)
}

fn widest<'t>(title: &'t str, texts: impl Iterator<Item = &'t str>) -> Column {
    Column::Left(texts.chain([title]).map(width).max().unwrap_or(0))
}
