//! The objects of a JSON file, with the place of each key and value.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::key::Key;
use crate::source::Span;
use crate::syntax::TreeReader;
use crate::text::Guess;
use crate::{Code, Diagnostic, Expr, Source, limits};

const MOST_KEYS: usize = 100;

/// An event, a metric, or both.
pub(super) struct Entry<'a> {
    fields: Vec<Field<'a>>,
    /// For each [`Key`], its position in `fields`. Of two with one key, perf takes the last.
    positions: [u8; Key::COUNT],
}

/// A key and its value, each as it stands in the source.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    source: &'a Source,
    name: Name<'a>,
    value: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
enum Name<'a> {
    Known(Key),
    /// A part of the source, unless it is written with escapes.
    Other(Option<&'a str>),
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
    let mut json = serde_json::Deserializer::from_str(text);
    let entries = json.deserialize_seq(Entries(source)).and_then(|all| json.end().map(|()| all));
    Ok((entries.map_err(|error| invalid(source, &error))?, HashMap::new()))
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
    fn push(&mut self, field: Field<'a>) {
        if let Name::Known(key) = field.name {
            self.positions[key as usize] = self.fields.len() as u8;
        }
        self.fields.push(field);
    }

    pub fn field(&self, key: Key) -> Option<Field<'a>> {
        self.fields.get(usize::from(self.positions[key as usize])).copied()
    }

    /// A field, unless it is empty.
    pub fn filled(&self, key: Key) -> Option<Field<'a>> {
        self.field(key).filter(|field| field.value != "\"\"")
    }

    pub fn text(&self, key: Key) -> Option<Cow<'a, str>> {
        self.filled(key).map(Field::text)
    }

    pub fn inherit(&mut self, parent: &Self) {
        for field in parent.fields.iter().rev() {
            if matches!(field.name, Name::Known(key) if self.filled(key).is_none()) {
                self.push(*field);
            }
        }
    }

    /// Whether perf reads anything from it. `counter.json` only lists how many counters there are.
    pub fn is_for_perf(&self) -> bool {
        use Key::*;
        let keys = [EventName, MetricName, MetricExpr, ArchStdEvent, CountersNumGeneric];
        keys.into_iter().any(|key| self.filled(key).is_some())
    }

    /// Whether the two have the same keys and values, in any order.
    pub fn repeats(&self, other: &Self) -> bool {
        let is_in_other = |it: &Field| {
            other.fields.iter().rfind(|own| own.name == it.name).map(|own| own.value)
                == Some(it.value)
        };
        self.fields.len() == other.fields.len() && self.fields.iter().all(is_in_other)
    }

    /// The bytes that count towards [`TOKENS`](crate::limits::TOKENS).
    pub fn definition_bytes(&self) -> usize {
        let keys = [Key::MetricName, Key::MetricExpr, Key::MetricThreshold, Key::MetricGroup];
        keys.into_iter().filter_map(|key| self.field(key)).map(|field| field.value.len()).sum()
    }

    pub fn check_keys(&self) -> Vec<Diagnostic> {
        let check = |field: &Field| match field.name {
            Name::Known(key) => field.check_text(key),
            Name::Other(name) => field.check_spelling(name?),
        };
        self.fields.iter().filter_map(check).collect()
    }
}

impl<'a> Field<'a> {
    fn check_text(self, key: Key) -> Option<Diagnostic> {
        // Only an escape such as `\ud800` can make a string that is no text.
        let is_text = self.value.starts_with('"')
            && (!self.value.contains('\\')
                || !self.value.contains("\\u")
                || self.decoded().is_some());
        (!is_text && Key::MAIN.contains(&key)).then(|| {
            let message = format!("`{}` must be a string", key.as_str());
            Diagnostic::new(Code::BadValue, message).at(&self.span(), "")
        })
    }

    fn check_spelling(self, name: &str) -> Option<Diagnostic> {
        let could_be = |key: &&str| {
            key.len().abs_diff(name.len()) <= 1
                && name.get(..2).is_some_and(|start| start.eq_ignore_ascii_case(&key[..2]))
        };
        let key = Guess::new(name, Key::MAIN.into_iter().map(Key::as_str).filter(could_be))?;
        let span = self.span_of(name);
        let error = Diagnostic::new(Code::UnknownKey, format!("perf ignores the key `{name}`"));
        let error = if key.name.ends_with("Description") { error.into_warning() } else { error };
        Some(error.at(&span, "").suggest(&span, Some(key)))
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
        TreeReader::new(self.source, self.offset_of(written), &offsets).perf_formula(&text)
    }
}

fn unquoted(value: &str) -> &str {
    value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value)
}

/// Reads the list that a source holds.
struct Entries<'a>(&'a Source);

impl<'a> Visitor<'a> for Entries<'a> {
    type Value = Vec<Entry<'a>>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = list.next_element_seed(Object(self.0))? {
            entries.push(entry);
            if entries.len() > limits::JSON_ENTRIES {
                // The budget refuses the file.
                while list.next_element::<IgnoredAny>()?.is_some() {}
                break;
            }
        }
        Ok(entries)
    }
}

struct Object<'a>(&'a Source);

impl<'a> DeserializeSeed<'a> for Object<'a> {
    type Value = Entry<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Entry<'a>, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Entry<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event or a metric, in braces")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Entry<'a>, A::Error> {
        let mut entry = Entry { fields: Vec::new(), positions: [u8::MAX; Key::COUNT] };
        while let Some((KeyText(text), value)) = map.next_entry::<_, &RawValue>()? {
            if entry.fields.len() == MOST_KEYS {
                return Err(serde::de::Error::custom(format!("more than {MOST_KEYS} keys")));
            }
            let name = match (Key::named(&text), text) {
                (Some(key), _) => Name::Known(key),
                (None, Cow::Borrowed(name)) => Name::Other(Some(name)),
                (None, Cow::Owned(_)) => Name::Other(None),
            };
            if entry.fields.is_empty() {
                entry.fields.reserve_exact(12);
            }
            entry.push(Field { source: self.0, name, value: value.get() });
        }
        Ok(entry)
    }
}

#[derive(Deserialize)]
struct KeyText<'a>(#[serde(borrow)] Cow<'a, str>);
