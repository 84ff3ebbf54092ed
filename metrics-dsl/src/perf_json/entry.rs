//! The objects of a JSON file, with the place of each key and value.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::source::Span;
use crate::syntax::Reader;
use crate::{Code, Diagnostic, Expr, Source, nearest};

/// The keys that give an entry its meaning. A near miss of one is likely a mistake.
const KEYS: [&str; 14] = [
    "ArchStdEvent",
    "BriefDescription",
    "ConfigCode",
    "EventCode",
    "EventName",
    "MetricConstraint",
    "MetricExpr",
    "MetricGroup",
    "MetricName",
    "MetricThreshold",
    "PublicDescription",
    "ScaleUnit",
    "UMask",
    "Unit",
];

/// perf's keys that are near one of [`KEYS`].
const LOOKALIKES: [&str; 2] = ["EventidCode", "FCMask"];

const MOST_KEYS: usize = 100;

/// An event, a metric, or both.
pub(super) struct Entry<'a>(Vec<Field<'a>>);

/// A key and its value, each as it stands in the source.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    source: &'a Source,
    key: &'a str,
    value: &'a str,
}

/// A file is a list of entries, or a map from each group to its description.
pub(super) fn parse(
    source: &Source,
) -> Result<(Vec<Entry<'_>>, HashMap<String, String>), Diagnostic> {
    let text = source.text();
    if text.trim_start().starts_with('{') {
        let groups: HashMap<String, String> =
            serde_json::from_str(text).map_err(|it| invalid(source, &it))?;
        if groups.contains_key("MetricName") || groups.contains_key("EventName") {
            let start = text.len() - text.trim_start().len();
            return Err(Diagnostic::new(
                Code::Syntax,
                "expected a list of entries, found one entry",
            )
            .at(&source.span(start..start + 1), "")
            .help("put `[` and `]` around it"));
        }
        return Ok((Vec::new(), groups));
    }
    let objects: Vec<Object> =
        serde_json::from_str(text).map_err(|error| invalid(source, &error))?;
    let field = |(key, value)| Field { source, key, value };
    let entries =
        objects.into_iter().map(|object| Entry(object.0.into_iter().map(field).collect()));
    Ok((entries.collect(), HashMap::new()))
}

fn invalid(source: &Source, error: &serde_json::Error) -> Diagnostic {
    let text = source.text();
    let lines = text.split_inclusive('\n').take(error.line().saturating_sub(1));
    let at =
        (lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1)).min(text.len());
    let at = (0..=at).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
    let message = error.to_string();
    let problem = message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem);
    Diagnostic::new(Code::Syntax, format!("this is not perf's JSON: {problem}"))
        .at(&source.span(at..at), "")
}

impl<'a> Entry<'a> {
    /// Of two with one key, perf takes the last.
    pub fn field(&self, key: &str) -> Option<Field<'a>> {
        self.0.iter().rfind(|field| field.name() == key).copied()
    }

    /// A field, unless it is empty.
    pub fn filled(&self, key: &str) -> Option<Field<'a>> {
        self.field(key).filter(|field| field.value != "\"\"")
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        self.filled(key).map(Field::text)
    }

    pub fn inherit(&mut self, parent: &Self) {
        let missing = parent.0.iter().filter(|field| self.filled(field.name()).is_none());
        self.0.extend(missing.collect::<Vec<_>>());
    }

    /// Whether perf reads anything from it. `counter.json` only lists how many counters there are.
    pub fn is_for_perf(&self) -> bool {
        let keys = ["EventName", "MetricName", "MetricExpr", "ArchStdEvent", "CountersNumGeneric"];
        keys.into_iter().any(|key| self.filled(key).is_some())
    }

    /// Whether the two have the same keys and values, in any order.
    pub fn repeats(&self, other: &Self) -> bool {
        let is_in_other =
            |it: &Field| other.field(it.name()).is_some_and(|own| own.value == it.value);
        self.0.len() == other.0.len() && self.0.iter().all(is_in_other)
    }

    /// The bytes that count towards [`DEFINITION_BYTES`](crate::limits::DEFINITION_BYTES).
    pub fn definition_bytes(&self) -> usize {
        let fields = self.0.iter().filter(|field| field.name().starts_with("Metric"));
        fields.map(|field| field.value.len()).sum()
    }

    pub fn check_keys(&self) -> Vec<Diagnostic> {
        let check = |field: &Field| {
            let name = field.name();
            if KEYS.contains(&name) {
                let is_text = field.value.starts_with('"')
                    && (!field.value.contains("\\u") || field.decoded().is_some());
                let error =
                    || Diagnostic::new(Code::BadValue, format!("`{name}` must be a string"));
                return (!is_text).then(|| error().at(&field.span(), ""));
            }
            let could_be = |key: &&str| {
                key.len().abs_diff(name.len()) <= 1
                    && name.get(..2).is_some_and(|start| start.eq_ignore_ascii_case(&key[..2]))
            };
            let key = nearest(name, KEYS.into_iter().filter(could_be))
                .filter(|_| !LOOKALIKES.contains(&name))?;
            let span = field.span_of(name);
            let error = Diagnostic::new(Code::UnknownKey, format!("perf ignores the key `{name}`"));
            let error = error.at(&span, "").suggest(&span, Some(key));
            Some(if key.ends_with("Description") { error.into_warning() } else { error })
        };
        self.0.iter().filter_map(check).collect()
    }
}

impl<'a> Field<'a> {
    pub fn name(self) -> &'a str {
        unquoted(self.key)
    }

    /// A string's text, or any other value as it is written.
    pub fn text(self) -> Cow<'a, str> {
        let decoded = self.value.contains('\\').then(|| self.decoded()).flatten();
        decoded.map_or(unquoted(self.value).into(), Cow::Owned)
    }

    fn decoded(self) -> Option<String> {
        serde_json::from_str(self.value).ok()
    }

    pub fn span(self) -> Span {
        self.span_of(self.value)
    }

    /// The value without its quotes.
    pub fn inner_span(self) -> Span {
        self.span_of(unquoted(self.value))
    }

    fn span_of(self, part: &str) -> Span {
        let start = self.offset_of(part);
        self.source.span(start..start + part.len())
    }

    fn offset_of(self, part: &str) -> usize {
        part.as_ptr().addr() - self.source.text().as_ptr().addr()
    }

    /// Parses the value as an expression.
    pub fn formula(self) -> (Expr, Vec<Diagnostic>) {
        let (written, text) = (unquoted(self.value), self.text());
        let mut offsets = Vec::new();
        if written.len() != text.len() {
            let mut at = 0;
            for c in text.chars() {
                offsets.extend(std::iter::repeat_n(at as u32, c.len_utf8()));
                at += match written.as_bytes().get(at..) {
                    Some([b'\\', b'u', ..]) => 6 * c.len_utf16(),
                    Some([b'\\', ..]) => 2,
                    _ => c.len_utf8(),
                };
            }
            offsets.push(written.len() as u32);
        }
        Reader::new(self.source, self.offset_of(written), &offsets).perf_formula(&text)
    }
}

fn unquoted(value: &str) -> &str {
    value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value)
}

/// An object's keys and values, in order and unparsed.
struct Object<'a>(Vec<(&'a str, &'a str)>);

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event or a metric, in braces")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            if self.0.len() == MOST_KEYS {
                return Err(serde::de::Error::custom(format!("more than {MOST_KEYS} keys")));
            }
            self.0.push((key.get(), value.get()));
        }
        Ok(self)
    }
}
