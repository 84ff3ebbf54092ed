//! `--format table`

use std::collections::HashMap;
use std::io::{self, Write};

use super::{Printer, Run};
use crate::analyze::evaluate::{Rows, ScopeRows};
use crate::model::scope::{Division, Scope};
use crate::model::text::{Printable, Significant};

const VALUE_WIDTH: usize = 12;

pub(super) struct Table {
    by_interval: bool,
    /// The IOMMU of each device, where those of idle IOMMUs are left out.
    iommus: HashMap<Scope, String>,
    /// The lines that say what a scope is. An IOMMU's are shown once.
    captions: HashMap<Scope, Vec<String>>,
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
                if *run.division == Division::EachDevice {
                    iommus.insert(scope, name.clone());
                }
            }
            captions.insert(Scope::Pmu(name.clone()), lines);
        }
        Self { by_interval: run.by_interval, iommus, captions, started: false }
    }

    /// Whether the scope is a device, and none of its IOMMU's devices has traffic.
    fn hides(&self, scope: &ScopeRows, rows: &Rows<'_>) -> bool {
        let Some(iommu) = self.iommus.get(&scope.scope).filter(|_| scope.is_idle()) else {
            return false;
        };
        let mut neighbours =
            rows.scopes.iter().filter(|s| self.iommus.get(&s.scope) == Some(iommu));
        neighbours.all(ScopeRows::is_idle)
    }
}

impl Printer for Table {
    fn print(&mut self, rows: &Rows<'_>, out: &mut Vec<u8>) -> io::Result<()> {
        let scopes = width("scope", rows.scopes.iter().map(|scope| &*scope.name));
        let names = width("metric", rows.metrics.iter().map(|metric| &*metric.name));
        let units = width("unit", rows.metrics.iter().map(|metric| &*metric.unit.label));
        let first = !std::mem::replace(&mut self.started, true);
        if first {
            if self.by_interval {
                write!(out, "{:>10}  ", "time")?;
            }
            let (scope, metric, value, unit) = ("scope", "metric", "value", "unit");
            writeln!(
                out,
                "{scope:scopes$}  {metric:names$}  {value:>VALUE_WIDTH$}  {unit:units$}  note"
            )?;
        }

        let mut hidden = 0;
        for (at, scope) in rows.scopes.iter().enumerate() {
            if self.hides(scope, rows) {
                hidden += 1;
                continue;
            }
            let repeats = matches!(scope.scope, Scope::Device(_));
            let caption = self.captions.get(&scope.scope).filter(|_| first || repeats);
            if at == hidden || rows.metrics.len() > 1 || caption.is_some() {
                writeln!(out)?;
            }
            for line in caption.into_iter().flatten() {
                writeln!(out, "# {}", Printable(line))?;
            }
            for row in &scope.rows {
                let metric = &rows.metrics[row.metric];
                if let Some(time) = rows.time().filter(|_| self.by_interval) {
                    write!(out, "{time:10.3}  ")?;
                }
                write!(
                    out,
                    "{:scopes$}  {:names$}  ",
                    Printable(&scope.name),
                    Printable(&metric.name)
                )?;
                match row.value {
                    Ok(value) => write!(out, "{:>VALUE_WIDTH$}", Significant(value))?,
                    Err(_) => write!(out, "{:>VALUE_WIDTH$}", "-")?,
                }
                write!(out, "  {:units$}  ", Printable(&metric.unit.label))?;
                write!(out, "{}", row.note())?;
                out.truncate(out.iter().rposition(|byte| *byte != b' ').map_or(0, |last| last + 1));
                writeln!(out)?;
            }
        }
        if hidden > 0 {
            writeln!(out, "\n# {hidden} devices behind idle IOMMUs are left out")?;
        }
        if let Some(time) = rows.time().filter(|_| !self.by_interval) {
            writeln!(out, "\n# over {} s", Significant(time - rows.start_ns as f64 / 1e9))?;
        }
        Ok(())
    }
}

fn width<'t>(title: &'t str, texts: impl Iterator<Item = &'t str>) -> usize {
    texts.chain([title]).map(|text| text.chars().count()).max().unwrap_or(0)
}
