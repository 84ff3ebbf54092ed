//! Reads a `finding` and the statements within it.

use super::attributes::Attributes;
use super::grammar::Rule;
use super::reader::TreeReader;
use super::tree::Node;
use crate::finding::{Command, Level, PLACEHOLDERS, Severity};
use crate::model::{Case, Head};
use crate::source::Span;
use crate::{Code, Diagnostic, Expr, nearest};

/// A finding that is yet to be checked.
#[derive(Clone, Debug)]
pub(crate) struct Finding {
    pub head: Head,
    pub severity: Severity,
    pub cause: String,
    pub clauses: Vec<Clause>,
    pub unless: Vec<(String, Span)>,
    pub evidence: Vec<(String, Span)>,
    pub remedies: Vec<Remedy>,
    /// Whether a statement in it could not be read, so that its parts are not all known.
    pub is_broken: bool,
}

/// A `remedy`, with the `price` and the commands that follow it. Those of the first may precede it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Remedy {
    pub text: Option<String>,
    pub price: Option<String>,
    pub commands: Vec<String>,
}

/// One of a finding's formulas.
#[derive(Clone, Debug)]
pub(crate) struct Clause {
    pub head: Head,
    pub formula: Expr,
    pub examples: Vec<Case>,
    pub purpose: Purpose,
}

#[derive(Clone, Debug)]
pub(crate) enum Purpose {
    /// It detects the finding in the scopes of these levels.
    When(Vec<Level>),
    /// It tells whether the remedy at this position applies.
    Remedy(usize),
    /// The same for a command, by the positions of its remedy and of itself.
    Command(usize, usize),
}

impl TreeReader<'_> {
    pub(super) fn finding(&mut self, node: &Node, head: Head, attributes: &Attributes) -> Finding {
        let choices =
            [Severity::Note, Severity::Warning, Severity::Error].map(|it| (it.as_str(), it));
        let severity = node.all(Rule::word).nth(1).and_then(|word| self.one_of(word, &choices));
        Finding {
            head,
            severity: severity.unwrap_or(Severity::Warning),
            cause: attributes.help(),
            clauses: Vec::new(),
            unless: Vec::new(),
            evidence: Vec::new(),
            remedies: vec![Remedy::default()],
            is_broken: false,
        }
    }

    pub(super) fn finding_part(&mut self, node: &Node, attributes: Attributes, into: &mut Finding) {
        let keyword = node.parts().next().unwrap_or(node);
        let head = attributes.head(&into.head.name, self.span_of(keyword));
        let text = Vec::from_iter(node.all(Rule::sentence).map(Node::unquoted)).join(" ");
        let names = node.all(Rule::cited).map(|it| (it.text.to_owned(), self.span_of(it)));
        match keyword.rule {
            Rule::kw_unless => into.unless.extend(names),
            Rule::kw_evidence => into.evidence.extend(names),
            Rule::kw_when => {
                let choices =
                    [("device", Level::Device), ("iommu", Level::Iommu), ("host", Level::Host)];
                let levels = node.all(Rule::word).filter_map(|word| self.one_of(word, &choices));
                let purpose = Purpose::When(levels.collect());
                let formula = self.formula(node.first(Rule::formula));
                into.clauses.push(Clause { head, formula, examples: attributes.examples, purpose });
            }
            rule => {
                if rule == Rule::kw_remedy && into.remedies[0].text.is_some() {
                    into.remedies.push(Remedy::default());
                }
                let at = into.remedies.len() - 1;
                let remedy = &mut into.remedies[at];
                let purpose = match rule {
                    Rule::kw_remedy => {
                        remedy.text = Some(text);
                        Purpose::Remedy(at)
                    }
                    Rule::kw_command => {
                        self.check_placeholders(&text, node);
                        self.check_quoting(&text, node);
                        remedy.commands.push(text);
                        Purpose::Command(at, remedy.commands.len() - 1)
                    }
                    _ => {
                        if remedy.price.replace(text).is_some() {
                            let message = "this remedy has a price already";
                            self.error(
                                Diagnostic::new(Code::DuplicateName, message).at(&head.span, ""),
                            );
                        }
                        return;
                    }
                };
                if let Some(provided) = node.first(Rule::provided) {
                    let formula = self.formula(provided.first(Rule::formula));
                    into.clauses.push(Clause { head, formula, examples: Vec::new(), purpose });
                }
            }
        }
    }

    fn check_quoting(&mut self, text: &str, node: &Node) {
        let is_unfinished = |last: &String| {
            ["|", "||", "&&", ">", ">>", "<"].contains(&&**last) && text.trim_end().ends_with(last)
        };
        let message = match shlex::split(text) {
            None if text.ends_with('\\') => "this command ends in a backslash",
            None => "a quote in this command is not closed",
            Some(words) if words.is_empty() => "this command is empty",
            Some(words) if words.last().is_some_and(is_unfinished) => {
                "this command ends in an operator"
            }
            Some(_) => return,
        };
        let mut sentences = node.all(Rule::sentence).map(|it| self.span_of(it));
        let first = sentences.next().unwrap_or_default();
        let span = first.to(&sentences.last().unwrap_or(first.clone()));
        self.error(Diagnostic::new(Code::BadCommand, message).at(&span, "no shell runs this"));
    }

    fn check_placeholders(&mut self, text: &str, node: &Node) {
        let command = Command { text: text.to_owned().into(), condition: None };
        let Some(word) = command.placeholders().find(|word| !PLACEHOLDERS.contains(word)) else {
            return;
        };
        let help = match nearest(word, PLACEHOLDERS) {
            Some(nearest) => format!("did you mean `{{{nearest}}}`?"),
            None => format!("the placeholders are {}", PLACEHOLDERS.join(", ")),
        };
        let error =
            Diagnostic::new(Code::UnknownName, format!("there is no placeholder `{{{word}}}`"));
        self.error(
            error.at(&self.span_of(node.first(Rule::sentence).unwrap_or(node)), "").help(help),
        );
    }
}
