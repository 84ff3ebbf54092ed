//! Random formulas, and the properties that need no perf.

use metrics_dsl::{Formula, Input, Missing, Number, Value};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::support::{compile_file, evaluate, rendered};

/// Each input as perf spells it, and as a `.metrics` file does.
pub const INPUTS: [(&str, &str); 5] = [
    (r"page\-faults", "software::page_faults"),
    ("iommu:map", "iommu::map"),
    (r"amd_iommu@tlb_inv\,devid\=0x21@", "amd_iommu::tlb_inv(devid = 0x21)"),
    ("duration_time", "interval_sec"),
    ("#smt_on", "#smt_on"),
];

/// A value for each of [`INPUTS`], or none.
pub type Counts = [Option<f64>; 5];

#[derive(Clone, Debug)]
pub enum Tree {
    Number(f64),
    Input(usize),
    Neg(Box<Tree>),
    Binary(&'static str, Box<[Tree; 2]>),
    /// Then, condition, otherwise.
    If(Box<[Tree; 3]>),
}

impl Tree {
    /// In perf's syntax, with every bracket.
    pub fn text(&self) -> String {
        match self {
            Self::Number(value) => format!("{value:e}"),
            Self::Input(at) => INPUTS[*at].0.to_owned(),
            Self::Neg(a) => format!("(-{})", a.text()),
            Self::Binary(name, it) if name.len() > 1 => {
                format!("{name}({}, {})", it[0].text(), it[1].text())
            }
            Self::Binary(sign, it) => format!("({} {sign} {})", it[0].text(), it[1].text()),
            Self::If(it) => format!("({} if {} else {})", it[0].text(), it[1].text(), it[2].text()),
        }
    }

    pub fn formula(&self) -> Formula {
        Formula::parse(&self.text()).unwrap()
    }

    /// The rules of values, stated a second time and apart from the evaluator. With `as_in_perf`,
    /// `d_ratio(missing, 0)` is 0.
    pub fn value(&self, counts: &Counts, as_in_perf: bool) -> Option<f64> {
        let value = |tree: &Tree| tree.value(counts, as_in_perf);
        let result = match self {
            Self::Number(number) => *number,
            Self::Input(at) => counts[*at]?,
            Self::Neg(a) => -value(a)?,
            Self::If(it) => value(&it[if value(&it[1])? != 0.0 { 0 } else { 2 }])?,
            Self::Binary(op, it) => match (*op, value(&it[0]), value(&it[1])?) {
                ("d_ratio", a, 0.0) => a.or(as_in_perf.then_some(0.0)).map(|_| 0.0)?,
                (_, None, _) => return None,
                ("+", Some(a), b) => a + b,
                ("-", Some(a), b) => a - b,
                ("*", Some(a), b) => a * b,
                ("/" | "d_ratio", Some(a), b) => a / b,
                ("%", Some(a), b) if a.abs().max(b.abs()) < 2f64.powi(63) => a.trunc() % b.trunc(),
                ("%", ..) => return None,
                ("<", Some(a), b) => (a < b).into(),
                (">", Some(a), b) => (a > b).into(),
                ("&", Some(a), b) => (a != 0.0 && b != 0.0).into(),
                ("|", Some(a), b) => (a != 0.0 || b != 0.0).into(),
                ("^", Some(a), b) => ((a == 0.0) != (b == 0.0)).into(),
                ("min", Some(a), b) => a.min(b),
                (_, Some(a), b) => a.max(b),
            },
        };
        Some(result).filter(|result| result.is_finite())
    }
}

pub fn trees() -> impl Strategy<Value = Tree> {
    let ops = ["+", "-", "*", "/", "%", "<", ">", "&", "|", "^", "min", "max", "d_ratio"];
    let numbers = select(vec![0.0, 0.0, 1.0, 1.0, 2.0, 7.0, 0.5, 0.1, 1000.0, 1.25e-7, 64.0]);
    let leaf = prop_oneof![2 => numbers.prop_map(Tree::Number), 3 => (0..INPUTS.len()).prop_map(Tree::Input)];
    leaf.prop_recursive(4, 24, 2, move |tree| {
        let pair = (select(ops.to_vec()), [tree.clone(), tree.clone()]);
        prop_oneof![
            10 => pair.prop_map(|(op, operands)| Tree::Binary(op, Box::new(operands))),
            1 => tree.clone().prop_map(|operand| Tree::Neg(Box::new(operand))),
            2 => [tree.clone(), tree.clone(), tree].prop_map(|it| Tree::If(Box::new(it))),
        ]
    })
}

/// A literal is always given: perf refuses to go on without it.
pub fn counts() -> impl Strategy<Value = Counts> {
    let count = || prop_oneof![1 => Just(None), 1 => Just(Some(0.0)), 4 => (1..1000u32).prop_map(|it| Some(it.into()))];
    [
        count().boxed(),
        count().boxed(),
        count().boxed(),
        count().boxed(),
        select(vec![Some(0.0), Some(1.0)]).boxed(),
    ]
}

fn runner(cases: u32) -> TestRunner {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha))
}

/// The same values on every run.
pub fn samples<S: Strategy>(strategy: S) -> impl Iterator<Item = S::Value> {
    let mut runner = runner(1);
    std::iter::repeat_with(move || strategy.new_tree(&mut runner).unwrap().current())
}

pub fn value_of(formula: &Formula, counts: &Counts) -> Option<f64> {
    let value = |input: &Input| -> Value {
        let at = INPUTS.iter().position(|(name, _)| *name == input.to_string()).unwrap();
        counts[at].map_or(Err(Missing::NeverScheduled), Number::new)
    };
    evaluate(formula, value).ok().map(Number::get)
}

#[test]
fn print_then_parse_is_the_identity() {
    let property = |tree: Tree| {
        let formula = tree.formula();
        prop_assert_eq!(Formula::parse(&formula.to_string()).unwrap(), formula);
        Ok(())
    };
    runner(1000).run(&trees(), property).unwrap();
}

#[test]
fn numbers_survive_printing() {
    let property = |value: f64| {
        let formula = Formula::parse(&format!("{value:e}")).unwrap();
        let text = formula.to_perf().unwrap();
        prop_assert!(!text.contains(['+', 'E']));
        prop_assert_eq!(Formula::parse(&text).unwrap(), formula);
        Ok(())
    };
    runner(1000)
        .run(&(proptest::num::f64::POSITIVE | proptest::num::f64::NORMAL), property)
        .unwrap();
}

#[test]
fn no_missing_input_that_matters_gives_a_number() {
    let property = |(tree, counts): (Tree, Counts)| {
        prop_assert_eq!(value_of(&tree.formula(), &counts), tree.value(&counts, false));
        Ok(())
    };
    runner(2000).run(&(trees(), counts()), property).unwrap();
}

#[test]
fn both_languages_read_a_formula_alike() {
    let property = |tree: Tree| {
        let formula = tree.formula();
        let text =
            INPUTS.iter().fold(formula.to_string(), |text, (perf, ours)| text.replace(perf, ours));
        let file = format!("/// M\n#[zen(2)] #[allow(units)] metric m: \"\" = {text};");
        let compiled = compile_file("m.metrics", file.as_bytes());
        // perf's own language takes `a ^ 2`.
        prop_assume!(!rendered(&compiled).contains("not a power"));
        prop_assert_eq!(
            compiled.catalogue.is_some(),
            formula.to_perf().is_ok(),
            "{}",
            rendered(&compiled)
        );
        prop_assert!(compiled.catalogue.is_none_or(|it| it.metrics[0].formula == formula));
        Ok(())
    };
    runner(300).run(&trees(), property).unwrap();
}

#[test]
fn what_we_emit_raises_no_warning_of_ours() {
    for text in samples(trees()).take(300).filter_map(|tree| tree.formula().to_perf().ok()) {
        let json =
            serde_json::json!([{"MetricName": "m", "BriefDescription": "M", "MetricExpr": text}]);
        let compiled = compile_file("m.json", json.to_string().as_bytes());
        for code in ["number_from_no_data", "unsafe_in_perf"] {
            assert!(!rendered(&compiled).contains(code), "{}", rendered(&compiled));
        }
        assert!(compiled.catalogue.is_some(), "{}", rendered(&compiled));
    }
}
