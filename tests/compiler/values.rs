//! What each operator makes of missing inputs.

use std::fmt::Write;

use metrics_dsl::{Formula, Input, Missing, Number, Value};

use crate::support::evaluate;

const MISSING: Value = Err(Missing::NoPmu);

fn value(expression: &str, a: Value, b: Value) -> String {
    let formula = Formula::parse(expression).unwrap();
    match evaluate(&formula, |input| if *input == Input::Event("a".into()) { a } else { b }) {
        Ok(number) if number.is_idle() => format!("{} idle", number.get()),
        Ok(number) => number.get().to_string(),
        Err(reason) => reason.to_string(),
    }
}

#[test]
fn every_operator_against_missing_inputs() {
    let [six, four, zero] = [6.0, 4.0, 0.0].map(Number::new);
    let cases = [
        ("6, 4", six, four),
        ("6, 0", six, zero),
        ("0, 0", zero, zero),
        ("?, 4", MISSING, four),
        ("?, 0", MISSING, zero),
        ("6, ?", six, MISSING),
        ("0, ?", zero, MISSING),
        ("?, ?", MISSING, MISSING),
    ];
    let infix =
        ["+", "-", "*", "/", "%", "<", ">", "&", "|", "^"].map(|sign| format!("a {sign} b"));
    let others = [
        "min(a, b)",
        "max(a, b)",
        "d_ratio(a, b)",
        "-a",
        "0 * a",
        "b if a else 9",
        "9 if a else b",
    ];

    let heads: String = cases.iter().map(|(head, ..)| format!("{head:11}")).collect();
    let mut table = format!("{:15}{heads}for perf\n", "a, b");
    for expression in infix.iter().map(String::as_str).chain(others) {
        let cells: String =
            cases.iter().map(|&(_, a, b)| format!("{:11}", value(expression, a, b))).collect();
        let for_perf =
            Formula::parse(expression).unwrap().to_perf().unwrap_or("refused".to_owned());
        writeln!(table, "{expression:15}{cells}{for_perf}").unwrap();
    }
    insta::assert_snapshot!(table);
}

#[test]
fn overflow_is_undefined_and_stays_so() {
    let (huge, two) = (Number::new(1e200), Number::new(2.0));
    for expression in ["a * a", "1 / (a * a)", "min(1, a * a)", "a % b", "b % 0.5"] {
        assert_eq!(value(expression, huge, two), "undefined", "{expression}");
    }
}
