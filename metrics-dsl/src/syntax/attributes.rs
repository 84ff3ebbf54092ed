//! The doc comments and attributes that stand before a definition.

use std::ops::Bound;

use super::{Pair, Reader, Rule, part, parts};
use crate::model::{Case, Head};
use crate::source::Span;
use crate::{Code, Constraint, Diagnostic, Expr, Models, nearest};

/// Each attribute, and the definitions that take it.
const PLACES: [(&str, &[&str]); 9] = [
    ("allow", &["group", "let", "metric"]),
    ("constraint", &["metric"]),
    ("cost", &["event"]),
    ("counters", &["pmu"]),
    ("example", &["metric"]),
    ("overview", &["group"]),
    ("terms", &["pmu"]),
    ("threshold", &["metric"]),
    ("zen", &["event", "group", "let", "metric", "pmu", "tracepoints"]),
];

/// What has been said of the next definition.
#[derive(Default)]
pub(super) struct Attributes {
    written: Vec<(&'static str, Span)>,
    docs: Vec<String>,
    last_doc: Option<Span>,
    models: Option<(Models, Span)>,
    allowed: Vec<Code>,
    pub constraint: Option<Constraint>,
    pub counters: Option<u32>,
    pub examples: Vec<Case>,
    pub terms: Vec<String>,
    pub threshold: Option<Expr>,
}

impl Attributes {
    pub fn has(&self, name: &str) -> bool {
        self.written.iter().any(|(written, _)| *written == name)
    }

    pub fn add_doc(&mut self, line: &str, span: Span) {
        let line = line.trim_start_matches('/');
        self.docs.push(line.split_whitespace().collect::<Vec<_>>().join(" "));
        self.last_doc = Some(span);
    }

    /// The doc comment's paragraphs, each on one line.
    fn paragraphs(&self) -> impl Iterator<Item = String> {
        self.docs.split(String::is_empty).filter(|lines| !lines.is_empty()).map(|at| at.join(" "))
    }

    /// All of the doc comment but its first paragraph.
    pub fn help(&self) -> String {
        self.paragraphs().skip(1).collect::<Vec<_>>().join("\n\n")
    }

    pub fn head(&self, name: &str, span: Span) -> Head {
        let (models, models_span) = self.models.clone().unwrap_or((Models::Any, Span::default()));
        let head = Head::new(name, &self.paragraphs().next().unwrap_or_default());
        Head { span, models, models_span, allowed: self.allowed.clone(), ..head }
    }
}

impl Reader<'_> {
    pub(super) fn attribute(&mut self, pair: &Pair, into: &mut Attributes) {
        let Some(body) = pair.clone().into_inner().next() else { return };
        let Some(word) = body.clone().into_inner().next() else { return };
        let (span, word_span) = (self.span_of(pair), self.span_of(&word));
        let names = PLACES.map(|(name, _)| name);
        let Some(name) = names.into_iter().find(|&name| name == word.as_str()) else {
            let message = format!("there is no attribute `{}`", word.as_str());
            return self.error(
                Diagnostic::new(Code::BadAttribute, message)
                    .at(&word_span, "unknown attribute")
                    .help(format!("the attributes are {}", names.join(", ")))
                    .suggest(&word_span, nearest(word.as_str(), names)),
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

        let list = parts(&body, Rule::arguments).flat_map(|list| parts(&list, Rule::argument));
        match (name, list.collect::<Vec<_>>().as_slice()) {
            ("zen", _) => {
                let range = part(&body, Rule::range).and_then(|range| self.range(&range));
                into.models = range.map(|range| (Models::from_range(range), span));
            }
            ("example", _) => into.examples.extend(self.example(&body)),
            ("threshold", _) => into.threshold = Some(self.formula(part(&body, Rule::formula))),
            ("cost" | "overview", []) if part(&body, Rule::unread).is_none() => {}
            ("counters", [count]) => into.counters = self.integer(count),
            ("constraint", [name]) => {
                let all = Constraint::ALL.map(|it| (it.as_str(), it));
                into.constraint = self.one_of(name, &all);
            }
            ("terms", terms @ [_, ..]) => {
                into.terms = terms.iter().map(|term| term.as_str().to_ascii_lowercase()).collect();
            }
            ("allow", checks @ [_, ..]) => checks.iter().for_each(|it| self.allow(it, into)),
            _ => {
                let form = match name {
                    "counters" => "(NUMBER)",
                    "constraint" => "(NAME)",
                    "terms" | "allow" => "(NAME, ...)",
                    _ => "",
                };
                let message = format!("this attribute is written `#[{name}{form}]`");
                self.error(Diagnostic::new(Code::BadAttribute, message).at(&span, ""));
            }
        }
    }

    fn allow(&mut self, check: &Pair, into: &mut Attributes) {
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

    fn one_of<T: Copy>(&mut self, word: &Pair, choices: &[(&str, T)]) -> Option<T> {
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.as_str()));
        if chosen.is_none() {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            let (span, message) =
                (self.span_of(word), format!("`{}` is no choice here", word.as_str()));
            self.error(
                Diagnostic::new(Code::BadAttribute, message)
                    .at(&span, "")
                    .help(format!("the choices are {}", names.join(", ")))
                    .suggest(&span, nearest(word.as_str(), names)),
            );
        }
        chosen.map(|(_, value)| *value)
    }

    pub(super) fn range(&mut self, pair: &Pair) -> Option<(Bound<u8>, Bound<u8>)> {
        let (mut start, mut end, mut dots) = (Bound::Unbounded, Bound::Unbounded, None);
        for token in pair.clone().into_inner() {
            match (token.as_rule(), dots) {
                (Rule::integer, None) => start = Bound::Included(self.integer(&token)?),
                (Rule::integer, Some(Rule::until)) => end = Bound::Excluded(self.integer(&token)?),
                (Rule::integer, _) => end = Bound::Included(self.integer(&token)?),
                (rule, _) => dots = Some(rule),
            }
        }
        Some((start, if dots.is_some() { end } else { start }))
    }

    fn example(&mut self, pair: &Pair) -> Option<Case> {
        let mut given = Vec::new();
        for input in parts(pair, Rule::given) {
            given.push((self.operand(part(&input, Rule::operand)), self.signed(&input)?.0));
        }
        let (value, span) = self.signed(pair)?;
        Some(Case { given, value, span })
    }

    /// The signed number that is a part of `pair`.
    fn signed(&mut self, pair: &Pair) -> Option<(f64, Span)> {
        let signed = part(pair, Rule::signed)?;
        let size = self.number(&part(&signed, Rule::number)?)?;
        let value = if part(&signed, Rule::minus).is_some() { -size } else { size };
        Some((value, self.span_of(&signed)))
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
