//! The page around the metrics' sections: the run, its host, and the summary.

use std::fmt::{self, Display};

use super::Report;
use super::html::{Prose, Text};
use super::metric::{AFTER_OVERALL, Cell, Entry, Section};
use crate::model::sample::Header;
use crate::model::scope::Scope;
use crate::model::text::Significant;

/// The policy lets the page load nothing and run nothing.
const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"#;

const KEY: &str = "Overall values come from the counts of the whole time; min and max are those of \
single intervals that were not idle. A missing value is a dash or a gap, and an estimate has a ~ \
or a dashed line. The lanes under a plot mark both. Point at a row to pick out its line.";

pub(super) struct Page<'a>(pub &'a Report);

impl Display for Page<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let report = self.0;
        let name = Text(&report.name);
        writeln!(f, "{HEAD}<title>{name} · metric-eval</title>")?;
        self.style(f)?;
        writeln!(f, "<h1>{name} <small>metric-eval report</small></h1>")?;
        let Header { host, started, .. } = &report.header;
        let length =
            report.main.summary.seconds().map(|length| format!("{} s", Significant(length)));
        let outline = [Some(&host.name), Some(&host.cpu.name), started.as_ref(), length.as_ref()];
        for fact in outline.into_iter().flatten().filter(|fact| !fact.is_empty()) {
            write!(f, "{} · ", Text(fact))?;
        }
        writeln!(f, r##"<a href="#host">run and host</a>"##)?;
        if let Some(label) = &report.header.label {
            writeln!(f, r#"<div class="label">{}</div>"#, Prose(label))?;
        }
        for warning in &report.warnings {
            writeln!(f, r#"<div class="warning"><b>Warning</b>{}</div>"#, Prose(warning))?;
        }
        self.summary(f)?;
        (0..report.metrics.len()).try_for_each(|metric| Section { report, metric }.fmt(f))?;
        self.host(f)?;
        writeln!(f, "<footer>Made by metric-eval {}</footer>\n</html>", env!("CARGO_PKG_VERSION"))
    }
}

impl Page<'_> {
    fn style(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<style>\n{}", include_str!("style.css"))?;
        let scopes = self.0.panels().map(|panel| panel.summary.scopes.len()).max();
        for at in 0..scopes.unwrap_or(0) {
            writeln!(f, "figure:has(tr.s{at}:hover) .line:not(.s{at}) {{ opacity: .08 }}")?;
        }
        writeln!(f, "</style>")
    }

    fn summary(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary = &self.0.main.summary;
        let Some((all, parts)) = summary.scopes.split_last() else { return Ok(()) };
        write!(f, r#"<section id="summary"><h2>Summary</h2><table><tr><th>metric<th>unit"#)?;
        parts
            .iter()
            .try_for_each(|part| write!(f, r#"<th class="number">{}"#, Text(&part.name)))?;
        writeln!(f, r#"<th class="number">all{AFTER_OVERALL}"#)?;
        for (at, metric) in self.0.metrics.iter().enumerate() {
            let (name, unit) = (Text(&metric.name), Text(&metric.unit.label));
            write!(f, r##"<tr><th><a href="#m{at}">{name}</a><td class="note">{unit}"##)?;
            for part in parts {
                match part.row(at) {
                    Some(row) => Cell::of(row).fmt(f)?,
                    None => f.write_str("<td>")?,
                }
            }
            Entry::new(summary, all, 0, at).iter().try_for_each(|entry| writeln!(f, "{entry}"))?;
        }
        writeln!(f, r#"</table><div class="help"><p>{KEY}</p>"#)?;
        let per_column = self.0.main.traces.per_column();
        let coarse = (per_column > 1).then(|| {
            format!(
                "each step of a plot spans the least and the greatest of {per_column} intervals"
            )
        });
        for note in summary.notes.iter().cloned().chain(summary.short_last_note()).chain(coarse) {
            Prose(&format!("Note: {}.", note.replace('\n', "; "))).fmt(f)?;
        }
        writeln!(f, "</div></section>")
    }

    fn host(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { header, main, .. } = self.0;
        let summary = &main.summary;
        let seconds = |ns: u64| Significant(ns as f64 / 1e9);
        let time = summary.seconds().map(|_| {
            let (from, to) = (seconds(summary.start_ns), seconds(summary.end_ns));
            format!("{from} s to {to} s; intervals: {}", summary.interval_count)
        });
        let command = Some(header.command_line.join(" ")).filter(|line| !line.is_empty());
        let run = [("started", header.started.clone()), ("time", time), ("command", command)];
        let run = run.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));

        writeln!(f, r#"<section id="host"><h2>Run and host</h2><div class="columns"><table>"#)?;
        for (name, value) in run.chain(header.host.facts()) {
            writeln!(f, r#"<tr><th>{}<td class="text">{}"#, Text(name), Text(value))?;
        }
        writeln!(f, "</table><table>")?;
        for iommu in &header.host.iommus {
            let socket = iommu.location.socket.map_or(Scope::UnknownSocket, Scope::Socket);
            write!(
                f,
                r#"<tr><th>{}<td class="text">{socket}<td class="text">"#,
                Text(&iommu.name)
            )?;
            for device in &iommu.devices {
                let domain = Text(device.domain.as_deref().unwrap_or_default());
                writeln!(f, "<span>{} <small>{domain}</small></span>", Text(device))?;
            }
        }
        writeln!(f, "</table></div></section>")
    }
}
