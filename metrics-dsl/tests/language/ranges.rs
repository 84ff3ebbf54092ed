//! Relations, and the search for counts that take a metric out of its range.

use crate::{clean, complaints, described};

const PARTS: &str = "relation parts: p::a + p::b == p::c;";

fn leaves(relations: &str, range: &str, formula: &str) -> bool {
    let found =
        complaints(&format!("{relations} #[range({range})] metric m: \"100\" = {formula};"));
    assert!(found.iter().all(|it| it.starts_with("error[out_of_range]")), "{found:?}");
    !found.is_empty()
}

#[test]
fn a_metric_is_searched_under_the_relations() {
    let chain = "relation x: p::a <= p::b; relation y: p::c >= p::b;";
    let shares = "let x = p::a / (6 * p::c); let y = p::b / (6 * p::c); relation top: x + y == 1;";
    for (relations, range, formula, expected) in [
        ("", "0..=100", "p::a / (p::a + p::b)", false),
        ("", "0..=100", "p::a / p::c", true),
        (PARTS, "0..=100", "p::a / p::c", false),
        (PARTS, "0..=100", "1 - p::a / p::c", false),
        (PARTS, "100..=100", "p::a / p::c + p::b / p::c", false),
        (PARTS, "100..", "d_ratio(p::c, p::a)", false),
        (PARTS, "0..=100", "p::c / p::a", true),
        (PARTS, "0..=100", "p::a / p::c - 1", true),
        (PARTS, "0..=100", "p::a / p::b", true),
        (PARTS, "0..=100", "1.01 * p::a / p::c", true),
        (PARTS, "0..", "p::a - p::b", true),
        (PARTS, "..=1e8", "p::c", true),
        (chain, "0..=100", "p::a / p::c", false),
        (chain, "0..=100", "p::b / p::a", true),
        (shares, "0..=100", "1 - x", false),
        (shares, "0..=100", "6 * y", true),
        (&format!("#[zen(2..)] {PARTS}"), "0..=100", "p::a / p::c", true),
    ] {
        assert_eq!(leaves(relations, range, formula), expected, "{relations} {formula}");
    }
}

#[test]
fn the_counter_example_keeps_the_relations_and_gives_the_value_shown() {
    let (_, errors) =
        described(&format!("{PARTS} #[range(0..=100)] metric m: \"%\" = p::c / p::a;"));
    let text = errors[0].to_string();
    let after = |words: &str| -> f64 {
        let rest = text.rsplit_once(words).unwrap().1;
        rest.split([',', ' ', '\n']).next().unwrap().parse().unwrap()
    };
    let [a, b, c, value] = [" a = ", " b = ", " c = ", "this gives "].map(after);
    assert!(a + b == c && value > 100.0 && (100.0 * c / a - value).abs() < 0.01, "{text}");
}

#[test]
fn a_percentage_without_a_range_is_warned_of_only_if_it_is_never_a_share() {
    let check =
        |relations, formula| complaints(&format!("{relations} metric m: \"%\" = {formula};"));
    assert_eq!(
        check(PARTS, "p::c / p::a"),
        ["warning[out_of_range]: `m` can leave its range 0..=100"]
    );
    assert_eq!(check(PARTS, "p::a / p::b"), [""; 0]);
    assert_eq!(check("", "(p::a + p::b) / p::a"), [""; 0]);
}

#[test]
fn a_relation_holds_on_the_models_that_have_its_events() {
    let all = clean(&format!("{PARTS} relation late: first_of(p::old, p::new) <= p::a;"));
    assert_eq!(
        Vec::from_iter(all.relations.iter().map(|it| format!("{}: {it}", it.models))),
        ["any CPU: a + b == c", "Zen 1 to 2: old <= a", "Zen 3 to 5: new <= a"]
    );
}

#[test]
fn mistakes_in_relations_and_ranges_are_named() {
    for (text, complaint) in [
        ("relation r: 1 == 1;", "error[bad_value]: `r` reads no event"),
        ("relation r: p::a == p::bytes;", "error[mixed_units]"),
        ("relation r: p::a < p::b;", "error[syntax]: expected `(`, a comparison or an operator"),
        ("relation r: p::a == p::b; relation R: p::a == p::c;", "error[duplicate_name]"),
        ("#[zen(6)] relation r: p::old == p::a;", "error[not_on_model]"),
        ("#[range(2..=1)] metric m: \"\" = 1;", "error[bad_value]: this range is empty"),
        ("#[range(0..100)] metric m: \"\" = 1;", "error[bad_value]: a range of values is written"),
        ("#[range(..)] metric m: \"\" = 1;", "error[bad_value]: a range of values is written"),
    ] {
        let found = complaints(text);
        assert!(found.len() == 1 && found[0].starts_with(complaint), "{text}: {found:?}");
    }
}
