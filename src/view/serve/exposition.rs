//! Prometheus's text format, version 0.0.4.
//!
//! The client crates write OpenMetrics, which `promtool check metrics` does not read.

use std::fmt::{Display, Write};

use crate::model::text::Printable;

pub(super) const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Labels, escaped and joined.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Labels(String);

impl Labels {
    /// Adds a label. To Prometheus an empty one is none.
    pub fn with(self, name: &str, value: impl Display) -> Self {
        match escaped(&value.to_string()).replace('"', "\\\"") {
            value if value.is_empty() => self,
            value => self.and(&Self(format!("{name}=\"{value}\""))),
        }
    }

    pub fn and(mut self, more: &Self) -> Self {
        if !self.0.is_empty() && !more.0.is_empty() {
            self.0.push(',');
        }
        self.0.push_str(&more.0);
        self
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum MetricType {
    Counter,
    Gauge,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Exposition(String);

impl Exposition {
    /// Writes the series of one name, and nothing if there are none.
    pub fn family(
        &mut self,
        name: &str,
        kind: MetricType,
        help: &str,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) {
        let kind = match kind {
            MetricType::Counter => "counter",
            MetricType::Gauge => "gauge",
        };
        let series = series.into_iter().filter(|(_, value)| value.is_finite());
        // Writing to a string cannot fail.
        for (at, (Labels(labels), value)) in series.enumerate() {
            if at == 0 {
                let _ = writeln!(self.0, "# HELP {name} {}\n# TYPE {name} {kind}", escaped(help));
            }
            let _ = match &*labels {
                "" => writeln!(self.0, "{name} {value}"),
                _ => writeln!(self.0, "{name}{{{labels}}} {value}"),
            };
        }
    }
}

impl From<Exposition> for String {
    fn from(exposition: Exposition) -> Self {
        exposition.0
    }
}

/// The format escapes only line ends. Other control characters are spelt out, for `curl`'s sake.
fn escaped(text: &str) -> String {
    let lines = text.split('\n').map(|line| Printable(line).to_string().replace('\\', "\\\\"));
    Vec::from_iter(lines).join("\\n")
}
