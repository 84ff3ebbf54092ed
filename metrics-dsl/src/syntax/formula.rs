//! Turns the tree of a formula, of either grammar, into an [`Expr`].

use pest::Parser;

use super::error::syntax_error;
use super::grammar::{Grammar, Rule};
use super::reader::TreeReader;
use super::screen;
use super::tree::{Node, precedence};
use crate::expr::{Call, EventUse, Kind, Query, Term};
use crate::quantity::Quantity;
use crate::source::Span;
use crate::text::Guess;
use crate::{BinaryOp, Code, Diagnostic, Expr, limits, perf_names};

/// perf's functions.
pub const FUNCTIONS: [&str; 7] =
    ["d_ratio", "min", "max", "has_event", "source_count", "aggr_nr", "strcmp_cpuid_str"];

/// The functions that only `.metrics` files have.
pub const OWN_FUNCTIONS: [&str; 2] = ["first_of", "missing"];

/// A formula, and where it stands with any brackets around it.
struct Placed(Expr, Span);

impl Placed {
    fn new(kind: Kind, span: Span) -> Self {
        Self(Expr::new(kind, span.clone()), span)
    }
}

impl TreeReader<'_> {
    /// Parses one of perf's expressions. What has errors becomes [`Kind::Invalid`].
    pub fn perf_formula(mut self, text: &str) -> (Expr, Vec<Diagnostic>) {
        let parsed = if text.len() > limits::FORMULA_BYTES {
            Err(screen::formula_too_long(&self.span(0..0)))
        } else if let Some(at) = screen::too_nested(text) {
            Err(screen::nested_too_deeply(&self.span(at..at + 1)))
        } else {
            Grammar::parse(Rule::perf_whole, text)
                .map_err(|error| syntax_error(&error, text, |range| self.span(range)))
        };
        let whole = parsed.map_err(|error| self.error(error)).ok();
        let formula = whole.and_then(|mut pairs| pairs.next()?.into_inner().next());
        let tree = formula.map(|it| Node::of_pairs(it, text));
        (self.formula(tree.as_ref()), self.errors)
    }

    pub(super) fn formula(&mut self, node: Option<&Node>) -> Expr {
        node.map_or_else(invalid, |node| self.choice(node)).0
    }

    pub(super) fn operand(&mut self, node: Option<&Node>) -> Expr {
        node.map_or_else(invalid, |node| self.signed_operand(node)).0
    }

    /// `a if b else c if d else e` nests to the right.
    fn choice(&mut self, node: &Node) -> Placed {
        if let [only] = &*node.children {
            return self.chain(only);
        }
        let mut chains: Vec<Placed> = node.parts().step_by(2).map(|it| self.chain(it)).collect();
        let mut result = chains.pop().unwrap_or_else(invalid);
        while let (Some(condition), Some(then)) = (chains.pop(), chains.pop()) {
            let kind = Kind::If { condition: condition.0, then: then.0, otherwise: result.0 };
            result = Placed::new(kind, then.1.to(&result.1));
        }
        result
    }

    fn chain(&mut self, node: &Node) -> Placed {
        let mut parts = node.parts();
        // Left operands, each waiting until no tighter operator follows.
        let mut waiting: Vec<(Placed, Rule)> = Vec::new();
        loop {
            let mut right = parts.next().map_or_else(invalid, |it| self.signed_operand(it));
            let following = parts.next().map(sign_of);
            while let Some((left, sign)) =
                waiting.pop_if(|(_, sign)| precedence(*sign) >= following.and_then(precedence))
            {
                let span = left.1.to(&right.1);
                right = Placed::new(Kind::Binary(operator(sign), left.0, right.0), span);
            }
            let Some(sign) = following else { return right };
            waiting.push((right, sign));
        }
    }

    fn signed_operand(&mut self, node: &Node) -> Placed {
        if !matches!(node.rule, Rule::operand | Rule::perf_negated) {
            return self.primary(node);
        }
        let mut inside_out = node.parts().rev();
        let mut result = inside_out.next().map_or_else(invalid, |node| self.primary(node));
        for minus in inside_out {
            result = Placed::new(Kind::Neg(result.0), self.span_of(minus).to(&result.1));
        }
        result
    }

    fn primary(&mut self, node: &Node) -> Placed {
        let (text, span) = (node.text, self.span_of(node));
        let kind = match node.rule {
            Rule::bracket | Rule::perf_bracket => {
                return Placed(self.formula(node.parts().nth_back(1)), span);
            }
            Rule::call | Rule::perf_call => self.call(node),
            Rule::number | Rule::perf_number => {
                self.number(node).map_or(Kind::Invalid, Kind::Number)
            }
            Rule::measure => self.measure(node).unwrap_or(Kind::Invalid),
            Rule::literal | Rule::perf_literal => Kind::Literal(text[1..].into()),
            Rule::name | Rule::constant => self.name(text),
            Rule::perf_name if text.eq_ignore_ascii_case("duration_time") => Kind::IntervalSec,
            Rule::perf_name => Kind::PerfName(perf_names::unescaped(text).into()),
            Rule::reference => self.reference(node),
            _ => Kind::Name(node.unquoted().into()),
        };
        Placed::new(kind, span)
    }

    fn name(&self, name: &str) -> Kind {
        match self.parameters.iter().position(|it| it.0.eq_ignore_ascii_case(name)) {
            Some(position) => Kind::Parameter(position),
            None if name.eq_ignore_ascii_case("interval_sec") => Kind::IntervalSec,
            None => Kind::Name(name.into()),
        }
    }

    fn measure(&mut self, node: &Node) -> Option<Kind> {
        let value = self.number(node.first(Rule::number)?)?;
        Some(Kind::Measure(value, Box::new(Quantity::parse(node.first(Rule::string)?.unquoted()))))
    }

    fn reference(&mut self, node: &Node) -> Kind {
        let Some(path) = node.first(Rule::path) else { return Kind::Invalid };
        let (terms, constants) = self.terms(node);
        Kind::Event(Box::new(EventUse {
            path: path.text.to_owned(),
            path_span: self.span_of(path),
            terms,
            constants,
            modifiers: node.first(Rule::modifiers).map_or("", |it| &it.text[1..]).to_owned(),
            declaration: None,
        }))
    }

    /// The terms in brackets after an event's name, and their [`EventUse::constants`].
    pub(super) fn terms(&mut self, event: &Node) -> (Vec<Term>, Vec<(usize, Expr)>) {
        let (mut terms, mut constants) = (Vec::new(), Vec::new());
        for term in event.all(Rule::terms).flat_map(|terms| terms.all(Rule::term)) {
            let (Some(name), Some(value)) = (term.parts().next(), term.parts().next_back()) else {
                continue;
            };
            let value = if value.rule == Rule::constant {
                constants.push((terms.len(), self.primary(value).0));
                Some(0)
            } else {
                self.integer(value)
            };
            let (name, span) = (name.text.to_ascii_lowercase(), self.span_of(name));
            terms.extend(value.map(|value| Term { name, value, span }));
        }
        (terms, constants)
    }

    fn call(&mut self, node: &Node) -> Kind {
        let Some(function) = node.first(Rule::word) else { return Kind::Invalid };
        let (name, span) = (function.text, self.span_of(function));
        let arguments: Vec<&Node> =
            node.all(Rule::formula).chain(node.all(Rule::perf_formula)).collect();
        let mut formula = |node: &&Node| self.formula(Some(node));
        let mut binary = |op, a, b| Kind::Binary(op, formula(a), formula(b));
        let wrong_count = |wanted: &str, whole: Span| {
            Diagnostic::new(Code::Syntax, format!("`{name}` takes {wanted}"))
                .at(&whole, format!("{} given", arguments.len()))
        };
        let error = match (name, arguments.as_slice()) {
            ("d_ratio", [a, b]) => return binary(BinaryOp::DRatio, a, b),
            ("min", [a, b]) => return binary(BinaryOp::Min, a, b),
            ("max", [a, b]) => return binary(BinaryOp::Max, a, b),
            ("has_event", [event]) => return Kind::Query(Query::HasEvent, formula(event)),
            ("source_count", [event]) => return Kind::Query(Query::SourceCount, formula(event)),
            ("aggr_nr", [event]) => return Kind::Query(Query::AggrNr, formula(event)),
            ("strcmp_cpuid_str", [pattern]) => return self.cpuid_pattern(pattern),
            ("d_ratio" | "min" | "max", _) => wrong_count("two arguments", self.span_of(node)),
            _ if FUNCTIONS.contains(&name) => wrong_count("one argument", self.span_of(node)),
            _ if node.rule == Rule::perf_call => {
                Diagnostic::new(Code::UnknownFunction, format!("there is no function `{name}`"))
                    .at(&span, "unknown function")
                    .help(format!("the functions are {}", FUNCTIONS.join(", ")))
                    .suggest(&span, Guess::new(name, FUNCTIONS))
            }
            ("missing", []) => return Kind::Number(f64::NAN),
            ("missing", _) => wrong_count("no argument", self.span_of(node)),
            ("first_of", []) => wrong_count("one argument or more", self.span_of(node)),
            ("first_of", all) => return Kind::FirstOf(all.iter().map(formula).collect()),
            (_, all) => {
                let arguments = all.iter().map(formula).collect();
                return Kind::Call(Box::new(Call { name: name.to_owned(), span, arguments }));
            }
        };
        // The arguments are kept as factors of an invalid product, so their errors are found too.
        let invalid = self.refuse(error);
        arguments.iter().take(8).fold(invalid, |product, argument| {
            let product = Expr::new(product, span.clone());
            Kind::Binary(BinaryOp::Mul, product, self.formula(Some(argument)))
        })
    }

    fn cpuid_pattern(&mut self, argument: &Node) -> Kind {
        let token = argument.innermost();
        if matches!(token.rule, Rule::string | Rule::perf_name) {
            return Kind::CpuidMatches(perf_names::unescaped(token.unquoted()).into());
        }
        self.refuse(
            Diagnostic::new(Code::Syntax, "`strcmp_cpuid_str` takes a CPU id")
                .at(&self.span_of(argument), "not a CPU id"),
        )
    }

    fn refuse(&mut self, error: Diagnostic) -> Kind {
        self.error(error);
        Kind::Invalid
    }
}

/// The rule of an operator. perf's grammar has one for all.
fn sign_of(node: &Node) -> Rule {
    match node.text {
        "|" => Rule::or,
        "^" => Rule::xor,
        "&" => Rule::and,
        "<" => Rule::less,
        ">" => Rule::greater,
        "+" => Rule::add,
        "-" => Rule::sub,
        "*" => Rule::mul,
        "/" => Rule::div,
        _ => Rule::rem,
    }
}

fn operator(sign: Rule) -> BinaryOp {
    match sign {
        Rule::or => BinaryOp::Or,
        Rule::xor => BinaryOp::Xor,
        Rule::and => BinaryOp::And,
        Rule::less => BinaryOp::Less,
        Rule::greater => BinaryOp::Greater,
        Rule::add => BinaryOp::Add,
        Rule::sub => BinaryOp::Sub,
        Rule::mul => BinaryOp::Mul,
        Rule::div => BinaryOp::Div,
        _ => BinaryOp::Rem,
    }
}

fn invalid() -> Placed {
    Placed::new(Kind::Invalid, Span::default())
}
