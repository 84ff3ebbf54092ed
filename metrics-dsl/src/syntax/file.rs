//! Turns the statements of a `.metrics` file into definitions.

use std::mem;
use std::ops::RangeBounds;

use super::attributes::Attributes;
use super::finding::Finding;
use super::formula::{FUNCTIONS, OWN_FUNCTIONS};
use super::grammar::Rule;
use super::reader::TreeReader;
use super::screen;
use super::tree::{Node, Tree};
use crate::expr::Kind;
use crate::model::{Body, Head, Member};
use crate::source::Span;
use crate::{
    Code, Comparison, Cpu, CpuDef, Diagnostic, Event, Expr, Metric, MetricGroup, ModelRange, Pmu,
    Source, limits,
};

/// What a file defines, as far as it could be read.
#[derive(Default)]
pub(crate) struct File {
    pub cpu_models: Vec<(ModelRange, Span)>,
    pub cpus: Vec<(CpuDef, Span)>,
    /// Each block of events. One of tracepoints is no PMU.
    pub blocks: Vec<Block>,
    pub members: Vec<Member>,
    pub errors: Vec<Diagnostic>,
    /// All of its text.
    pub extent: Span,
    /// The statements that break the grammar.
    pub unread: Vec<Span>,
}

pub(crate) struct Block {
    pub pmu: Pmu,
    pub is_tracepoints: bool,
    pub in_sysfs: bool,
    pub events: Vec<Event>,
}

pub(super) fn read(source: &Source, tree: Tree) -> File {
    let mut parser = FileParser {
        reader: TreeReader::new(source, 0, &[]),
        file: File { extent: source.span(0..source.text().len()), ..File::default() },
        groups: Vec::new(),
        block: None,
        finding: None,
        attributes: Attributes::default(),
        has_skipped: false,
    };
    parser.reader.errors = tree.errors;
    for node in tree.nodes {
        let span = parser.reader.span_of(&node);
        match node.rule {
            Rule::COMMENT => {}
            Rule::broken => parser.broken(&node),
            Rule::doc => parser.attributes.add_doc(node.text, span),
            Rule::attribute => parser.reader.attribute(&node, &mut parser.attributes),
            Rule::group if parser.groups.len() == limits::NESTING => {
                parser.reader.error(screen::nested_too_deeply(&span));
                parser.has_skipped = true;
                break;
            }
            _ => parser.definition(&node),
        }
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
    reader: TreeReader<'a>,
    file: File,
    /// The open groups, outermost first.
    groups: Vec<MetricGroup>,
    /// The open block of events.
    block: Option<Block>,
    /// The open finding.
    finding: Option<Finding>,
    attributes: Attributes,
    /// Text that was skipped may hold braces, so those can no longer be matched.
    has_skipped: bool,
}

impl FileParser<'_> {
    fn definition(&mut self, node: &Node) {
        let mut tokens = node.parts();
        let (keyword, name) = (tokens.next().unwrap_or(node), tokens.next().unwrap_or(node));
        let attributes = mem::take(&mut self.attributes);
        self.reader.check_places(&attributes, keyword.text);
        let head = attributes.head(name.unquoted(), self.reader.span_of(name));
        if let Some(place) = self.wrong_place(node.rule) {
            let message = format!("`{}` cannot stand {place}", keyword.text);
            let error = Diagnostic::new(Code::Syntax, message);
            self.reader.error(error.at(&self.reader.span_of(keyword), ""));
        }
        match node.rule {
            Rule::group => {
                let overview = attributes.has("overview");
                let extent = head.span.to(&self.file.extent);
                self.groups.push(MetricGroup { head, overview, members: Vec::new(), extent });
            }
            Rule::pmu => {
                self.file.blocks.extend(self.block.take());
                self.block = Some(Block {
                    in_sysfs: attributes.has("sysfs"),
                    pmu: Pmu { head, counters: attributes.counters, terms: attributes.terms },
                    is_tracepoints: keyword.rule == Rule::kw_tracepoints,
                    events: Vec::new(),
                });
            }
            Rule::finding => {
                self.close_finding();
                self.finding = Some(self.reader.finding(node, head, &attributes));
            }
            Rule::finding_part => {
                if let Some(finding) = &mut self.finding {
                    self.reader.finding_part(node, attributes, finding);
                }
            }
            Rule::end => {
                if let (None, None, Some(group)) =
                    (&self.finding, &self.block, self.groups.last_mut())
                {
                    group.extent = group.extent.to(&head.span);
                }
                self.close();
            }
            Rule::binding => {
                let formula = self.reader.formula(node.first(Rule::formula));
                self.add(Member::Formula(head, Body::Let(formula)));
            }
            Rule::function => self.function(head, node),
            Rule::relation => self.relation(head, node),
            Rule::metric => {
                let unit = node.first(Rule::string).unwrap_or(node);
                let formula = self.reader.formula(node.first(Rule::formula));
                self.add(Member::Metric(Box::new(Metric {
                    head,
                    help: attributes.help(),
                    unit_span: self.reader.span_of(unit),
                    threshold: attributes.threshold,
                    range: attributes.range,
                    examples: attributes.examples,
                    constraint: attributes.constraint,
                    perf_keys: attributes.perf_keys,
                    groups: attributes.groups,
                    ..Metric::new("", "", unit.unquoted(), formula)
                })));
            }
            Rule::event => {
                let (terms, constants) = self.reader.terms(node);
                for (_, name) in constants {
                    let error = Diagnostic::new(Code::BadValue, "an encoding is given in numbers");
                    let help = "a term can have a name for its value where the event is used";
                    self.reader.error(error.at(name.span(), "").help(help));
                }
                if let (Some((_, span)), Some(Block { is_tracepoints: false, .. })) =
                    (&attributes.filter, &self.block)
                {
                    let error =
                        Diagnostic::new(Code::BadAttribute, "only a tracepoint takes a filter");
                    self.reader.error(error.at(span, ""));
                }
                let alias = node.first(Rule::alias).and_then(|it| it.first(Rule::string));
                self.add_event(Event {
                    head,
                    pmu: String::new(),
                    terms,
                    known_as: alias.map(|it| it.unquoted().to_owned()),
                    cost: attributes.has("cost"),
                    role: attributes.role,
                    in_sysfs: self.block.as_ref().is_some_and(|block| block.in_sysfs),
                    scale: attributes.scale,
                    unit: attributes.unit,
                    filter: attributes.filter.map(|(filter, _)| filter),
                });
            }
            Rule::member => self.add(Member::Use(head.name, head.span)),
            Rule::cpus => drop(self.cpus(node)),
            Rule::cpu_ids => drop(self.cpu_ids(node)),
            _ => {}
        }
    }

    fn wrong_place(&self, rule: Rule) -> Option<&'static str> {
        let (in_block, in_group) = (self.block.is_some(), !self.groups.is_empty());
        match rule {
            _ if self.has_skipped => None,
            Rule::EOI => None,
            Rule::finding_part => self.finding.is_none().then_some("outside a `finding`"),
            Rule::end if self.finding.is_some() => None,
            _ if self.finding.is_some() => Some("inside a finding"),
            Rule::end => (!in_block && !in_group).then_some("here: nothing is open"),
            Rule::event => (!in_block).then_some("outside a `pmu` or `tracepoints` block"),
            _ if in_block => Some("among events"),
            Rule::pmu | Rule::cpus | Rule::cpu_ids | Rule::finding => {
                in_group.then_some("inside a group")
            }
            Rule::member => (!in_group).then_some("outside a group"),
            _ => None,
        }
    }

    fn function(&mut self, head: Head, node: &Node) {
        if FUNCTIONS.iter().chain(&OWN_FUNCTIONS).any(|it| it.eq_ignore_ascii_case(&head.name)) {
            let message = format!("`{}` is a built-in function", head.name);
            return self
                .reader
                .error(Diagnostic::new(Code::DuplicateName, message).at(&head.span, ""));
        }
        for word in node.all(Rule::parameters).flat_map(|list| list.all(Rule::word)) {
            let (earlier, span) = (&self.reader.parameters, self.reader.span_of(word));
            if earlier.len() == limits::PARAMETERS {
                let message = format!("a function has at most {} parameters", limits::PARAMETERS);
                self.reader.error(Diagnostic::new(Code::Limit, message).at(&span, ""));
                break;
            } else if earlier.iter().any(|it| it.0.eq_ignore_ascii_case(word.text)) {
                let message = format!("two parameters are called `{}`", word.text);
                self.reader.error(Diagnostic::new(Code::DuplicateName, message).at(&span, ""));
            }
            self.reader.parameters.push((word.text.to_owned(), span));
        }
        let formula = self.reader.formula(node.first(Rule::formula));
        let parameters = mem::take(&mut self.reader.parameters);
        self.add(Member::Formula(head, Body::Function { parameters, formula }));
    }

    fn relation(&mut self, head: Head, node: &Node) {
        let comparison = match node.first(Rule::comparison).map(|sign| sign.text) {
            Some("<=") => Comparison::AtMost,
            Some(">=") => Comparison::AtLeast,
            _ => Comparison::Equal,
        };
        let [left, right] = [0, 1].map(|at| self.reader.formula(node.all(Rule::formula).nth(at)));
        self.add(Member::Formula(head, Body::Relation { left, comparison, right }));
    }

    fn cpus(&mut self, node: &Node) -> Option<()> {
        let mut numbers = node.all(Rule::integer);
        let zen = self.reader.integer(numbers.next()?)?;
        let family = self.reader.integer(numbers.next()?)?;
        for range in node.all(Rule::range) {
            let bounds = self.reader.range(range)?;
            let mut models = (0..=u8::MAX).filter(|model| bounds.contains(model)).map(u32::from);
            let Some(first) = models.next().filter(|_| (1..=Cpu::MAX_ZEN).contains(&zen)) else {
                let message =
                    format!("expected a generation from 1 to {}, and its models", Cpu::MAX_ZEN);
                return self.reader.bad_value(node, message);
            };
            let last = models.next_back().unwrap_or(first);
            let span = self.reader.span_of(range);
            self.file.cpu_models.push((ModelRange { family, first, last, zen }, span));
        }
        Some(())
    }

    fn cpu_ids(&mut self, node: &Node) -> Option<()> {
        let folder = node.first(Rule::string)?;
        // `export` writes into this folder.
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        };
        if !folder.unquoted().split('/').all(is_name) || folder.text.len() > limits::NAME_BYTES {
            let message = "expected a folder below perf's `arch`, such as `x86/icelakex`";
            return self.reader.bad_value(folder, message);
        }
        let ids = node.all(Rule::sentence).map(|id| id.unquoted().to_owned());
        self.file.cpus.push((CpuDef::new(folder.unquoted(), ids), self.reader.span_of(folder)));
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

    fn close_finding(&mut self) -> Option<Head> {
        let finding = Finding { is_broken: self.has_skipped, ..self.finding.take()? };
        let head = finding.head.clone();
        self.add(Member::Finding(Box::new(finding)));
        Some(head)
    }

    /// Ends the innermost finding, block or group, if one is open.
    fn close(&mut self) -> Option<Head> {
        if self.finding.is_some() {
            return self.close_finding();
        }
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

    /// Keeps the name that a broken statement defines, so that its uses raise no further errors.
    fn broken(&mut self, node: &Node) {
        let (start, first) = (node.range().start, node.text.lines().next().unwrap_or_default());
        self.has_skipped = true;
        self.file.unread.push(self.reader.span_of(node));
        if !first.trim_start().starts_with("#[") {
            let words = first.split(|c: char| !c.is_ascii_alphanumeric() && !"_.".contains(c));
            let mut words = words.filter(|word| !word.is_empty()).map(|word| {
                let offset = word.as_ptr().addr() - first.as_ptr().addr();
                (word, offset, self.reader.span(start + offset..start + offset + word.len()))
            });
            let [(keyword, ..), (name, _, span)] =
                [(); 2].map(|()| words.next().unwrap_or_default());
            let brackets = first.find(')').unwrap_or(0);
            let parameters =
                words.take_while(|it| it.1 < brackets).map(|it| (it.0.to_owned(), it.2));
            let parameters = parameters.take(limits::PARAMETERS).collect();
            let mut head = mem::take(&mut self.attributes).head(name, span);
            if head.description.is_empty() {
                // The lack of one is not reported before the statement can be read.
                head.description = "?".to_owned();
            }
            let formula = Expr::new(Kind::Invalid, Span::default());
            match keyword {
                _ if !name.starts_with(|c: char| c.is_ascii_alphabetic()) => {}
                "let" => self.add(Member::Formula(head, Body::Let(formula))),
                "fn" => self.add(Member::Formula(head, Body::Function { parameters, formula })),
                "metric" => self.add(Member::Metric(Box::new(Metric {
                    head,
                    ..Metric::new("", "", "", formula)
                }))),
                "event" => self.add_event(Event { head, ..Event::new("", "", "") }),
                _ => {}
            }
        }
    }
}
