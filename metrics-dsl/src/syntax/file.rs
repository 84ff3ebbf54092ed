//! Turns the statements of a `.metrics` file into definitions.

use std::mem;
use std::ops::RangeBounds;

use pest::Parser;

use super::attributes::Attributes;
use super::{Grammar, Pair, Reader, Rule, part, parts, screen};
use crate::expr::Kind;
use crate::model::{Head, Member};
use crate::source::Span;
use crate::{
    Code, Diagnostic, Event, Expr, Metric, MetricGroup, ModelRange, Pmu, Source, Zen, limits,
};

pub(super) const KEYWORDS: [&str; 8] =
    ["event", "group", "let", "metric", "pmu", "tracepoints", "use", "zen"];

/// What a file defines, as far as it could be read.
#[derive(Default)]
pub(crate) struct File {
    pub cpu_models: Vec<ModelRange>,
    /// Each block of events. One of tracepoints is no PMU.
    pub blocks: Vec<Block>,
    pub members: Vec<Member>,
    pub errors: Vec<Diagnostic>,
}

pub(crate) struct Block {
    pub pmu: Pmu,
    pub is_tracepoints: bool,
    pub events: Vec<Event>,
}

pub(crate) fn parse_file(source: &Source) -> File {
    if let Err(error) = screen::screen_file(source) {
        return File { errors: vec![error], ..File::default() };
    }
    let mut parser = FileParser {
        reader: Reader::new(source, 0, &[]),
        file: File::default(),
        groups: Vec::new(),
        block: None,
        attributes: Attributes::default(),
        has_skipped: false,
    };
    while parser.reader.errors.len() <= limits::DIAGNOSTICS {
        let rest = &source.text()[parser.reader.start..];
        let length = match Grammar::parse(Rule::next, rest) {
            Ok(mut pairs) => (pairs.next().and_then(|pair| pair.into_inner().next()))
                .and_then(|statement| parser.statement(&statement)),
            Err(error) => {
                parser.reader.error(parser.reader.syntax_error(&error, rest));
                Some(parser.skip_statement(rest))
            }
        };
        let Some(length) = length else { break };
        parser.reader.start += length;
    }
    while let Some(head) = parser.close() {
        if !parser.has_skipped {
            let error = Diagnostic::new(Code::Syntax, format!("`{}` is never closed", head.name));
            parser.reader.error(error.at(&head.span, "").help("add `}` after its last definition"));
        }
    }
    File { errors: parser.reader.errors, ..parser.file }
}

struct FileParser<'a> {
    reader: Reader<'a>,
    file: File,
    /// The open groups, outermost first.
    groups: Vec<MetricGroup>,
    /// The open block of events.
    block: Option<Block>,
    attributes: Attributes,
    /// Text that was skipped may hold braces, so those can no longer be matched.
    has_skipped: bool,
}

impl FileParser<'_> {
    /// Takes in a statement. Gives where it ends, unless the reading should stop.
    fn statement(&mut self, pair: &Pair) -> Option<usize> {
        let span = self.reader.span_of(pair);
        match pair.as_rule() {
            Rule::doc => self.attributes.add_doc(pair.as_str(), span),
            Rule::attribute => self.reader.attribute(pair, &mut self.attributes),
            Rule::group if self.groups.len() == limits::NESTING => {
                self.reader.error(screen::nested_too_deeply(&span));
                self.has_skipped = true;
                return None;
            }
            _ => self.definition(pair),
        }
        (pair.as_rule() != Rule::EOI).then(|| pair.as_span().end())
    }

    fn definition(&mut self, pair: &Pair) {
        let mut tokens = pair.clone().into_inner();
        let keyword = tokens.next().unwrap_or_else(|| pair.clone());
        let name = tokens.next().unwrap_or_else(|| pair.clone());
        let attributes = mem::take(&mut self.attributes);
        self.reader.check_places(&attributes, keyword.as_str());
        let head = attributes.head(name.as_str(), self.reader.span_of(&name));
        if let Some(place) = self.wrong_place(pair.as_rule()) {
            let message = format!("`{}` cannot stand {place}", keyword.as_str());
            let error = Diagnostic::new(Code::Syntax, message);
            self.reader.error(error.at(&self.reader.span_of(&keyword), ""));
        }
        match pair.as_rule() {
            Rule::group => {
                let overview = attributes.has("overview");
                self.groups.push(MetricGroup { head, overview, members: Vec::new() });
            }
            Rule::pmu => {
                self.file.blocks.extend(self.block.take());
                self.block = Some(Block {
                    pmu: Pmu { head, counters: attributes.counters, terms: attributes.terms },
                    is_tracepoints: keyword.as_rule() == Rule::kw_tracepoints,
                    events: Vec::new(),
                });
            }
            Rule::end => drop(self.close()),
            Rule::binding => {
                let formula = self.reader.formula(part(pair, Rule::formula));
                self.add(Member::Let(head, formula));
            }
            Rule::metric => {
                let (unit, unit_span) = self.string(pair).unwrap_or_default();
                let formula = self.reader.formula(part(pair, Rule::formula));
                self.add(Member::Metric(Box::new(Metric {
                    head,
                    help: attributes.help(),
                    unit_span,
                    threshold: attributes.threshold,
                    examples: attributes.examples,
                    constraint: attributes.constraint,
                    ..Metric::new("", "", unit, formula)
                })));
            }
            Rule::event => {
                let terms = self.reader.terms(pair);
                let known_as = self.string(pair).map(|(name, _)| name.to_owned());
                let cost = attributes.has("cost");
                self.add_event(Event { head, pmu: String::new(), terms, known_as, cost });
            }
            Rule::member => self.add(Member::Use(head.name, head.span)),
            Rule::cpus => drop(self.cpus(pair)),
            _ => {}
        }
    }

    fn wrong_place(&self, rule: Rule) -> Option<&'static str> {
        let (in_block, in_group) = (self.block.is_some(), !self.groups.is_empty());
        match rule {
            _ if self.has_skipped => None,
            Rule::EOI => None,
            Rule::end => (!in_block && !in_group).then_some("here: nothing is open"),
            Rule::event => (!in_block).then_some("outside a `pmu` or `tracepoints` block"),
            _ if in_block => Some("among events"),
            Rule::pmu | Rule::cpus => in_group.then_some("inside a group"),
            Rule::member => (!in_group).then_some("outside a group"),
            _ => None,
        }
    }

    fn string<'a>(&self, pair: &Pair<'a>) -> Option<(&'a str, Span)> {
        let string = part(pair, Rule::string)?;
        Some((string.as_str().trim_matches('"'), self.reader.span_of(&string)))
    }

    fn cpus(&mut self, pair: &Pair) -> Option<()> {
        let mut numbers = parts(pair, Rule::integer);
        let zen = Zen(self.reader.integer(&numbers.next()?)?);
        let family = self.reader.integer(&numbers.next()?)?;
        for range in parts(pair, Rule::range) {
            let bounds = self.reader.range(&range)?;
            let mut models = (0..=u8::MAX).filter(|model| bounds.contains(model)).map(u32::from);
            let Some(first) = models.next().filter(|_| (1..=MAX_ZEN).contains(&zen.0)) else {
                let message = format!("expected a generation from 1 to {MAX_ZEN}, and its models");
                let error = Diagnostic::new(Code::BadValue, message);
                self.reader.error(error.at(&self.reader.span_of(pair), ""));
                return None;
            };
            let last = models.next_back().unwrap_or(first);
            self.file.cpu_models.push(ModelRange { family, first, last, zen });
        }
        Some(())
    }

    fn add(&mut self, member: Member) {
        self.groups.last_mut().map_or(&mut self.file.members, |it| &mut it.members).push(member);
    }

    fn add_event(&mut self, mut event: Event) {
        let Some(block) = &mut self.block else { return };
        event.pmu.clone_from(&block.pmu.head.name);
        if block.is_tracepoints && event.known_as.is_none() {
            event.known_as = Some(format!("{}:{}", event.pmu, event.head.name));
        }
        block.events.push(event);
    }

    /// Ends the innermost block or group, if one is open.
    fn close(&mut self) -> Option<Head> {
        if let Some(block) = self.block.take() {
            let head = block.pmu.head.clone();
            self.file.blocks.push(block);
            return Some(head);
        }
        let group = self.groups.pop()?;
        let head = group.head.clone();
        self.add(Member::Group(group));
        Some(head)
    }

    /// Passes over a statement that has a syntax error, and gives where the next line that
    /// starts one is. The name that it defines is kept, so that its uses raise no further errors.
    fn skip_statement(&mut self, text: &str) -> usize {
        let is_blank = |line: &str| {
            let line = line.trim_matches([' ', '\t', '\n']);
            line.is_empty() || line.starts_with("//") && !line.starts_with("///")
        };
        let starts_statement = |line: &str| {
            let line = line.trim_start();
            let is_keyword = line
                .split(|c: char| !c.is_ascii_graphic() || c == ';')
                .next()
                .is_some_and(|it| KEYWORDS.contains(&it));
            is_keyword || ["///", "#[", "}"].iter().any(|start| line.starts_with(start))
        };
        let mut lines = text.split_inclusive('\n').peekable();
        let start: usize =
            std::iter::from_fn(|| lines.next_if(|it| is_blank(it))).map(str::len).sum();
        let first = lines.next().unwrap_or_default();
        let others: usize = lines.take_while(|line| !starts_statement(line)).map(str::len).sum();

        self.has_skipped = true;
        if !first.trim_start().starts_with("#[") {
            let mut words = first.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c));
            let mut word = || words.find(|word| !word.is_empty()).unwrap_or_default();
            let (keyword, name) = (word(), word());
            let span = self.reader.span(start..start + first.trim_end().len());
            let mut head = mem::take(&mut self.attributes).head(name, span);
            head.description = "unread".to_owned();
            let formula = Expr::new(Kind::Invalid, Span::default());
            match keyword {
                _ if !name.starts_with(|c: char| c.is_ascii_alphabetic()) => {}
                "let" => self.add(Member::Let(head, formula)),
                "metric" => self.add(Member::Metric(Box::new(Metric {
                    head,
                    ..Metric::new("", "", "", formula)
                }))),
                "event" => self.add_event(Event { head, ..Event::new("", "", "") }),
                _ => {}
            }
        }
        start + first.len() + others
    }
}

/// Each generation is compiled apart, so their number is bounded.
const MAX_ZEN: u8 = 32;
