//! The doc comments and attributes that stand before a definition.

use std::ops::{Bound, Range};

use pest::Parser;

use super::error::filter_error;
use super::grammar::{Grammar, Rule};
use super::reader::TreeReader;
use super::screen;
use super::tree::Node;
use crate::model::{Case, Head, PERF_KEYS, ValueRange};
use crate::source::Span;
use crate::text::Guess;
use crate::{Code, Constraint, Cpu, Diagnostic, Expr, Models, Role, paragraphs};

/// Each attribute, and the definitions that take it.
pub const PLACES: [(&str, &[&str]); 18] = [
    ("allow", &["fn", "group", "let", "metric", "relation", "when"]),
    ("constraint", &["metric"]),
    ("cost", &["event"]),
    ("counters", &["pmu"]),
    ("cpu", GATED),
    ("example", &["metric", "when"]),
    ("filter", &["event"]),
    ("groups", &["metric"]),
    ("overview", &["group"]),
    ("perf", &["metric"]),
    ("range", &["metric"]),
    ("role", &["event"]),
    ("scale", &["event"]),
    ("sysfs", &["pmu"]),
    ("terms", &["pmu"]),
    ("threshold", &["metric"]),
    ("unit", &["event"]),
    ("zen", GATED),
];
const GATED: &[&str] =
    &["event", "fn", "group", "let", "metric", "pmu", "relation", "tracepoints", "when"];

/// What has been said of the next definition.
#[derive(Default)]
pub(super) struct Attributes {
    written: Vec<(&'static str, Span)>,
    docs: String,
    last_doc: Option<Span>,
    models: Option<(Models, Span)>,
    allowed: Vec<Code>,
    pub constraint: Option<Constraint>,
    pub counters: Option<u32>,
    pub examples: Vec<Case>,
    pub filter: Option<(String, Span)>,
    pub groups: Vec<(String, Span)>,
    pub perf_keys: Vec<(&'static str, String)>,
    pub range: Option<ValueRange>,
    pub role: Option<Role>,
    pub scale: Option<f64>,
    pub terms: Vec<String>,
    pub threshold: Option<Expr>,
    pub unit: Option<String>,
}

impl Attributes {
    pub fn has(&self, name: &str) -> bool {
        self.written.iter().any(|(written, _)| *written == name)
    }

    /// `#[zen]` and `#[cpu]` add up.
    fn offer_on(&mut self, models: Models, span: &Span) {
        self.models = Some(match self.models.take() {
            Some((earlier, first)) => (earlier.union(models), first.to(span)),
            None => (models, span.clone()),
        });
    }

    pub fn add_doc(&mut self, line: &str, span: Span) {
        let line = line.trim_start_matches('/');
        self.docs += &Vec::from_iter(line.split_whitespace()).join(" ");
        self.docs.push('\n');
        self.last_doc = Some(span);
    }

    /// All of the doc comment but its first paragraph.
    pub fn help(&self) -> String {
        paragraphs(&self.docs).get(1..).unwrap_or_default().join("\n\n")
    }

    pub fn head(&self, name: &str, span: Span) -> Head {
        let (models, models_span) = self.models.clone().unwrap_or((Models::Any, Span::default()));
        let head = Head::new(name, paragraphs(&self.docs).first().map_or("", String::as_str));
        Head { span, models, models_span, allowed: self.allowed.clone(), ..head }
    }
}

/// Only the kernel knows the fields, and checks those when the event is opened.
pub(crate) fn check_filter(
    text: &str,
    span_of: impl Fn(Range<usize>) -> Span,
) -> Option<Diagnostic> {
    match screen::too_nested(text) {
        Some(at) => Some(screen::nested_too_deeply(&span_of(at..at + 1))),
        None => Some(filter_error(&Grammar::parse(Rule::filter_whole, text).err()?, text, span_of)),
    }
}

impl TreeReader<'_> {
    pub(super) fn attribute(&mut self, node: &Node, into: &mut Attributes) {
        let Some(body) = node.parts().next() else { return };
        let Some(word) = body.parts().next() else { return };
        let (span, word_span) = (self.span_of(node), self.span_of(word));
        let names = PLACES.map(|(name, _)| name);
        let Some(name) = names.into_iter().find(|&name| name == word.text) else {
            let message = format!("there is no attribute `{}`", word.text);
            return self.error(
                Diagnostic::new(Code::BadAttribute, message)
                    .at(&word_span, "unknown attribute")
                    .help(format!("the attributes are {}", names.join(", ")))
                    .suggest(&word_span, Guess::new(word.text, names)),
            );
        };
        match into.written.iter().find(|(written, _)| *written == name) {
            None => into.written.push((name, span.clone())),
            Some(_) if matches!(name, "example" | "allow") => {}
            Some((_, first)) => self.error(
                Diagnostic::new(Code::BadAttribute, format!("`#[{name}]` is given twice"))
                    .at(&span, "the second")
                    .at(first, "the first"),
            ),
        }

        let list = body.all(Rule::arguments).flat_map(|list| list.all(Rule::argument));
        match (name, list.collect::<Vec<_>>().as_slice()) {
            ("zen", _) => {
                let range = body.first(Rule::range).and_then(|range| self.range(range));
                range.into_iter().for_each(|range| into.offer_on(Models::zen(range), &span));
            }
            ("cpu", _) => {
                let names = body.all(Rule::label).map(Node::unquoted);
                into.offer_on(names.map(Cpu::named).collect(), &span);
            }
            ("groups", _) => {
                let names = body.all(Rule::label);
                into.groups =
                    names.map(|it| (it.unquoted().to_owned(), self.span_of(it))).collect();
            }
            ("example", _) => into.examples.extend(self.example(body)),
            ("threshold", _) => into.threshold = Some(self.formula(body.first(Rule::formula))),
            ("range", _) => into.range = self.value_range(body),
            ("unit", _) => into.unit = body.first(Rule::string).map(|it| it.unquoted().to_owned()),
            ("filter", _) => into.filter = self.filter(body),
            ("scale", _) => into.scale = self.scale(body),
            ("perf", _) => {
                for key in body.all(Rule::key) {
                    self.perf_key(key, &mut into.perf_keys);
                }
            }
            ("cost" | "overview" | "sysfs", []) if body.first(Rule::unread).is_none() => {}
            ("counters", [count]) => into.counters = self.integer(count),
            ("constraint", [name]) => {
                let all = Constraint::ALL.map(|it| (it.as_str(), it));
                into.constraint = self.one_of(name, &all);
            }
            ("role", [name]) => {
                into.role = self.one_of(name, &Role::ALL.map(|it| (it.as_str(), it)))
            }
            ("terms", terms @ [_, ..]) => {
                into.terms = terms.iter().map(|term| term.text.to_ascii_lowercase()).collect();
            }
            ("allow", checks @ [_, ..]) => checks.iter().for_each(|it| self.allow(it, into)),
            _ => {
                let form = match name {
                    "counters" => "(NUMBER)",
                    "constraint" | "role" => "(NAME)",
                    "terms" | "allow" => "(NAME, ...)",
                    _ => "",
                };
                let message = format!("this attribute is written `#[{name}{form}]`");
                self.error(Diagnostic::new(Code::BadAttribute, message).at(&span, ""));
            }
        }
    }

    fn allow(&mut self, check: &Node, into: &mut Attributes) {
        let waivable = Code::ALL.iter().filter(|code| code.is_waivable());
        let mut choices: Vec<_> =
            waivable.map(|it| (it.as_str(), std::slice::from_ref(it))).collect();
        choices.push(("units", &Code::UNITS));
        for code in self.one_of(check, &choices).unwrap_or_default() {
            if !into.allowed.contains(code) {
                into.allowed.push(*code);
            }
        }
    }

    pub(super) fn one_of<T: Copy>(&mut self, word: &Node, choices: &[(&str, T)]) -> Option<T> {
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.text));
        if chosen.is_none() {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            let (span, message) =
                (self.span_of(word), format!("`{}` is not allowed here", word.text));
            self.error(
                Diagnostic::new(Code::BadAttribute, message)
                    .at(&span, "")
                    .help(format!("the choices are {}", names.join(", ")))
                    .suggest(&span, Guess::new(word.text, names)),
            );
        }
        chosen.map(|(_, value)| *value)
    }

    pub(super) fn range(&mut self, node: &Node) -> Option<(Bound<u8>, Bound<u8>)> {
        let (mut start, mut end, mut dots) = (Bound::Unbounded, Bound::Unbounded, None);
        for token in node.parts() {
            match (token.rule, dots) {
                (Rule::integer, None) => start = Bound::Included(self.integer(token)?),
                (Rule::integer, Some(Rule::until)) => end = Bound::Excluded(self.integer(token)?),
                (Rule::integer, _) => end = Bound::Included(self.integer(token)?),
                (rule, _) => dots = Some(rule),
            }
        }
        Some((start, if dots.is_some() { end } else { start }))
    }

    fn example(&mut self, node: &Node) -> Option<Case> {
        let mut given = Vec::new();
        for input in node.all(Rule::given) {
            let part = self.operand(input.first(Rule::operand));
            given.push((part, self.signed(input.first(Rule::signed)?)?));
        }
        if let Some(result) = node.first(Rule::no_value) {
            return Some(Case { given, value: f64::NAN, span: self.span_of(result) });
        }
        let result = node.first(Rule::signed)?;
        Some(Case { given, value: self.signed(result)?, span: self.span_of(result) })
    }

    fn signed(&mut self, node: &Node) -> Option<f64> {
        let size = self.number(node.first(Rule::number)?)?;
        Some(if node.first(Rule::minus).is_some() { -size } else { size })
    }

    fn value_range(&mut self, attribute: &Node) -> Option<ValueRange> {
        let node = attribute.first(Rule::bounds)?;
        let mut end = |end: Option<&Node>| match end.filter(|it| it.rule == Rule::signed) {
            Some(number) => self.signed(number).map(Some),
            None => Some(None),
        };
        let (low, high) = (end(node.parts().next())?, end(node.parts().next_back())?);
        match (low, node.first(Rule::through), high) {
            (Some(low), _, Some(high)) if low > high => self.bad_value(node, "this range is empty"),
            (_, Some(_), Some(_)) | (Some(_), None, None) => {
                Some(ValueRange { low, high, span: self.span_of(node) })
            }
            _ => self.bad_value(node, "a range of values is written `0..=100`, `0..` or `..=100`"),
        }
    }

    fn filter(&mut self, attribute: &Node) -> Option<(String, Span)> {
        let node = attribute.first(Rule::string)?;
        let (text, start) = (node.unquoted(), node.range().start + 1);
        let span_of = |range: Range<usize>| self.span(start + range.start..start + range.end);
        let error = check_filter(text, span_of);
        error.into_iter().for_each(|error| self.error(error));
        Some((text.trim().to_owned(), self.span_of(node)))
    }

    fn scale(&mut self, attribute: &Node) -> Option<f64> {
        let node = attribute.first(Rule::number)?;
        match self.number(node)? {
            0.0 => self.bad_value(node, "a scale cannot be 0"),
            scale => Some(scale),
        }
    }

    /// Adds a key in its sorted place, as the reader of perf's JSON has it.
    fn perf_key(&mut self, node: &Node, keys: &mut Vec<(&'static str, String)>) -> Option<()> {
        let (word, string) = (node.first(Rule::word)?, node.first(Rule::string)?);
        let (key, value) = (self.one_of(word, &PERF_KEYS.map(|it| (it, it)))?, string.unquoted());
        // perf's build looks these up, and pastes the others into C strings.
        let choices: &[&str] = match key {
            "AggregationMode" => &["PerChip", "PerCore"],
            "DefaultShowEvents" | "PerPkg" => &["0", "1"],
            _ => &[],
        };
        if !choices.is_empty() && !choices.contains(&value) {
            return self.bad_value(string, format!("`{key}` is `{}`", choices.join("` or `")));
        }
        let is_plain = |c: char| c == ' ' || c.is_ascii_graphic() && c != '\\';
        if value.is_empty()
            || !value.chars().all(is_plain)
            || value.contains("/*")
            || value.contains("*/")
        {
            return self.bad_value(string, "expected ASCII text without `\\`, `/*` or `*/`");
        }
        match keys.binary_search_by_key(&key, |(key, _)| key) {
            Ok(_) => return self.bad_value(word, format!("`{key}` is given twice")),
            Err(at) => keys.insert(at, (key, value.to_owned())),
        }
        Some(())
    }

    /// Reports what does not belong before a definition that starts with `keyword`.
    pub(super) fn check_places(&mut self, attributes: &Attributes, keyword: &str) {
        for (name, span) in &attributes.written {
            let places = PLACES.iter().find(|(known, _)| known == name).map_or(&[][..], |it| it.1);
            if !places.contains(&keyword) {
                self.error(
                    Diagnostic::new(Code::BadAttribute, format!("`#[{name}]` has no effect here"))
                        .at(span, "")
                        .help(format!("it goes before `{}`", places.join("`, `"))),
                );
            }
        }
        if let (Some(doc), "}" | "") = (&attributes.last_doc, keyword) {
            self.error(
                Diagnostic::new(Code::Syntax, "this doc comment describes nothing")
                    .at(doc, "no definition follows")
                    .help("a plain comment starts with `//`"),
            );
        }
    }
}
