//! Turns a parsed formula, of either grammar, into an [`Expr`].

use std::sync::LazyLock;

use pest::pratt_parser::{Assoc, Op, PrattParser};

use super::{Pair, Reader, Rule, part, parts};
use crate::expr::{EventUse, Kind, Query, Term};
use crate::source::Span;
use crate::{BinaryOp, Code, Diagnostic, Expr, nearest, perf_names};

pub(crate) const FUNCTIONS: [&str; 7] =
    ["d_ratio", "min", "max", "has_event", "source_count", "aggr_nr", "strcmp_cpuid_str"];

static PRECEDENCE: LazyLock<PrattParser<Rule>> = LazyLock::new(|| {
    let left = |rule| Op::infix(rule, Assoc::Left);
    PrattParser::new()
        .op(left(Rule::or))
        .op(left(Rule::xor))
        .op(left(Rule::and))
        .op(left(Rule::less) | left(Rule::greater))
        .op(left(Rule::add) | left(Rule::sub))
        .op(left(Rule::mul) | left(Rule::div) | left(Rule::rem))
});

/// A formula, and where it stands with any brackets around it.
struct Placed(Expr, Span);

impl Placed {
    fn new(kind: Kind, span: Span) -> Self {
        Self(Expr::new(kind, span.clone()), span)
    }
}

impl Reader<'_> {
    pub(super) fn formula(&mut self, pair: Option<Pair>) -> Expr {
        self.choice(pair).0
    }

    pub(super) fn operand(&mut self, pair: Option<Pair>) -> Expr {
        pair.map_or_else(invalid, |pair| self.signed_operand(pair)).0
    }

    /// `a if b else c if d else e` nests to the right.
    fn choice(&mut self, pair: Option<Pair>) -> Placed {
        let chains = pair.into_iter().flat_map(|pair| pair.into_inner().step_by(2));
        let mut chains: Vec<Placed> = chains.map(|chain| self.chain(chain)).collect();
        let mut result = chains.pop().unwrap_or_else(invalid);
        while let (Some(condition), Some(then)) = (chains.pop(), chains.pop()) {
            let kind = Kind::If { condition: condition.0, then: then.0, otherwise: result.0 };
            result = Placed::new(kind, then.1.to(&result.1));
        }
        result
    }

    fn chain(&mut self, pair: Pair) -> Placed {
        let join = |left: Placed, sign: Pair, right: Placed| {
            let op = match sign.as_rule() {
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
            };
            Placed::new(Kind::Binary(op, left.0, right.0), left.1.to(&right.1))
        };
        let operands = PRECEDENCE.map_primary(|operand| self.signed_operand(operand));
        operands.map_infix(join).parse(pair.into_inner())
    }

    fn signed_operand(&mut self, pair: Pair) -> Placed {
        let mut inside_out = pair.into_inner().rev();
        let mut result = inside_out.next().map_or_else(invalid, |pair| self.primary(&pair));
        for minus in inside_out {
            result = Placed::new(Kind::Neg(result.0), self.span_of(&minus).to(&result.1));
        }
        result
    }

    fn primary(&mut self, pair: &Pair) -> Placed {
        let (text, mut span) = (pair.as_str(), self.span_of(pair));
        let kind = match pair.as_rule() {
            Rule::bracket | Rule::perf_bracket => {
                return Placed(self.formula(pair.clone().into_inner().nth(1)), span);
            }
            Rule::call | Rule::perf_call => self.call(pair),
            Rule::number | Rule::perf_number => {
                self.number(pair).map_or(Kind::Invalid, Kind::Number)
            }
            Rule::literal | Rule::perf_literal => Kind::Literal(text[1..].into()),
            Rule::name if text.eq_ignore_ascii_case("interval_sec") => Kind::IntervalSec,
            Rule::name => Kind::Name(text.into()),
            Rule::perf_name if text.eq_ignore_ascii_case("duration_time") => Kind::IntervalSec,
            Rule::perf_name => Kind::PerfName(perf_names::unescaped(text).into()),
            Rule::reference => {
                // The pair itself runs on over any spaces after it.
                let last = pair.clone().into_inner().next_back();
                span = last.map_or(span.clone(), |last| span.to(&self.span_of(&last)));
                self.reference(pair)
            }
            _ => self.refuse(Diagnostic::new(Code::Syntax, "text is not a value").at(&span, "")),
        };
        Placed::new(kind, span)
    }

    pub(super) fn number(&mut self, pair: &Pair) -> Option<f64> {
        let text = pair.as_str();
        if text.contains(['x', 'X']) {
            return self.integer::<u64>(pair).map(|value| value as f64);
        }
        let value: f64 = text.replace('_', "").parse().ok()?;
        let is_zero =
            || text.bytes().take_while(|b| !b"eE".contains(b)).all(|b| b"0._".contains(&b));
        if value.is_normal() || value.is_nan() || is_zero() {
            return Some(value);
        }
        self.out_of_range(pair);
        None
    }

    fn reference(&mut self, pair: &Pair) -> Kind {
        let Some(path) = part(pair, Rule::path) else { return Kind::Invalid };
        let modifiers = part(pair, Rule::modifiers).map_or("", |pair| &pair.as_str()[1..]);
        Kind::Event(Box::new(EventUse {
            path: path.as_str().to_owned(),
            path_span: self.span_of(&path),
            terms: self.terms(pair),
            modifiers: modifiers.to_owned(),
        }))
    }

    /// The terms in brackets after an event's name.
    pub(super) fn terms(&mut self, event: &Pair) -> Vec<Term> {
        let terms = parts(event, Rule::terms).flat_map(|terms| parts(&terms, Rule::term));
        let term = |pair: Pair| {
            let name = part(&pair, Rule::word)?;
            let value = self.integer(&part(&pair, Rule::integer)?)?;
            Some(Term {
                name: name.as_str().to_ascii_lowercase(),
                value,
                span: self.span_of(&name),
            })
        };
        terms.filter_map(term).collect()
    }

    fn call(&mut self, pair: &Pair) -> Kind {
        let Some(function) = part(pair, Rule::word) else { return Kind::Invalid };
        let (name, span) = (function.as_str(), self.span_of(&function));
        let arguments = parts(pair, Rule::formula).chain(parts(pair, Rule::perf_formula));
        let arguments: Vec<Pair> = arguments.collect();
        let mut formula = |pair: &Pair| self.formula(Some(pair.clone()));
        let mut binary = |op, a, b| Kind::Binary(op, formula(a), formula(b));
        let error = match (name, arguments.as_slice()) {
            ("d_ratio", [a, b]) => return binary(BinaryOp::DRatio, a, b),
            ("min", [a, b]) => return binary(BinaryOp::Min, a, b),
            ("max", [a, b]) => return binary(BinaryOp::Max, a, b),
            ("has_event", [event]) => return Kind::Query(Query::HasEvent, formula(event)),
            ("source_count", [event]) => return Kind::Query(Query::SourceCount, formula(event)),
            ("aggr_nr", [event]) => return Kind::Query(Query::AggrNr, formula(event)),
            ("strcmp_cpuid_str", [pattern]) => return self.cpuid_pattern(pattern),
            _ if FUNCTIONS.contains(&name) => {
                let wanted =
                    if FUNCTIONS[..3].contains(&name) { "two arguments" } else { "one argument" };
                Diagnostic::new(Code::Syntax, format!("`{name}` takes {wanted}"))
                    .at(&self.span_of(pair), format!("{} given", arguments.len()))
            }
            _ => Diagnostic::new(Code::UnknownFunction, format!("there is no function `{name}`"))
                .at(&span, "unknown function")
                .help(format!("the functions are {}", FUNCTIONS.join(", ")))
                .suggest(&span, nearest(name, FUNCTIONS)),
        };
        // The arguments are kept as factors of an invalid product, so their errors are found too.
        let invalid = self.refuse(error);
        arguments.into_iter().take(8).fold(invalid, |product, argument| {
            let product = Expr::new(product, span.clone());
            Kind::Binary(BinaryOp::Mul, product, self.formula(Some(argument)))
        })
    }

    fn cpuid_pattern(&mut self, argument: &Pair) -> Kind {
        // The formula, its chain, its operand, and the token.
        let tokens: Vec<Pair> = argument.clone().into_inner().flatten().take(4).collect();
        match tokens.as_slice() {
            [_, _, token] if matches!(token.as_rule(), Rule::string | Rule::perf_name) => {
                Kind::CpuidMatches(perf_names::unescaped(token.as_str().trim_matches('"')).into())
            }
            _ => self.refuse(
                Diagnostic::new(Code::Syntax, "`strcmp_cpuid_str` takes a CPU id")
                    .at(&self.span_of(argument), "not a CPU id"),
            ),
        }
    }

    fn refuse(&mut self, error: Diagnostic) -> Kind {
        self.error(error);
        Kind::Invalid
    }
}

fn invalid() -> Placed {
    Placed::new(Kind::Invalid, Span::default())
}
