//! Writes a rule file.

use std::fmt;

use super::Span;

/// A recording rule or an alert.
#[derive(Clone, Debug)]
pub(super) struct Rule {
    name: String,
    /// PromQL in printable ASCII.
    expr: String,
    /// Only an alert has one.
    hold: Option<Span>,
    labels: Vec<(&'static str, String)>,
    annotations: Vec<(&'static str, String)>,
}

impl Rule {
    pub fn record(name: &str, expr: String) -> Self {
        Self { name: name.into(), expr, hold: None, labels: Vec::new(), annotations: Vec::new() }
    }

    pub fn alert(name: &str, expr: String, hold: Span) -> Self {
        Self::alert_of("warning", name, expr, hold)
    }

    pub fn alert_of(severity: &str, name: &str, expr: String, hold: Span) -> Self {
        Self { hold: Some(hold), ..Self::record(name, expr) }.label("severity", severity.into())
    }

    pub fn label(mut self, name: &'static str, value: String) -> Self {
        self.labels.push((name, value));
        self
    }

    pub fn annotation(mut self, name: &'static str, template: String) -> Self {
        self.annotations.push((name, template));
        self
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.hold.is_some() { "alert" } else { "record" };
        writeln!(f, "      - {kind}: {}\n        expr: |-", self.name)?;
        self.expr.lines().try_for_each(|line| writeln!(f, "          {line}"))?;
        self.hold.iter().try_for_each(|hold| writeln!(f, "        for: {hold}"))?;
        for (key, pairs) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            if !pairs.is_empty() {
                writeln!(f, "        {key}:")?;
            }
            for (name, value) in pairs {
                writeln!(f, "          {name}: {}", quoted(value))?;
            }
        }
        Ok(())
    }
}

/// A string in printable ASCII, which YAML and PromQL read alike.
pub(super) fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        ' '..='~' => c.to_string(),
        ..='\u{ffff}' => format!("\\u{:04x}", u32::from(c)),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", String::from_iter(text.chars().map(escape)))
}

/// An alert's labels and annotations are Go templates, in which this gives `text` as it is.
pub(super) fn literal_in_template(text: &str) -> String {
    text.replace('{', "{{\"{\"}}")
}
