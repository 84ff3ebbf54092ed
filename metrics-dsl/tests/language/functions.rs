//! Functions, `first_of`, `missing`, constants in terms, and perf's keys.

use metrics_dsl::{Missing, Number, Scratch};

use crate::{clean, complaints, formulas};

#[test]
fn a_function_sees_its_arguments_and_the_names_around_its_definition() {
    let text = r#"
        let x = 7;
        let factor = 2;
        fn share(x, whole) = d_ratio(twice(X), whole);
        fn twice(x) = factor * x;
        /// G
        group gg {
            let factor = 3;
            metric m: "" = share(p::a + x, share(p::b, p::c) * p::c) * factor;
        }"#;
    assert_eq!(formulas(text), ["any CPU: d_ratio(2 * (a + 7), d_ratio(2 * b, c) * c) * 3"]);
}

#[test]
fn a_function_can_differ_by_model_and_take_an_event() {
    let text = r#"
        #[zen(..=2)] fn or_zero(e) = e if has_event(e) else 0;
        #[zen(3..)] fn or_zero(e) = e;
        #[zen(2..)] metric m: "" = or_zero(p::a);"#;
    assert_eq!(formulas(text), ["Zen 2: a if has_event(a) else 0", "Zen 3 and later: a"]);
}

#[test]
fn new_keywords_are_still_names() {
    let text = r#"
        let fn = 1; let relation = 2; let missing = 3; let first_of = 4; let NaN = 5;
        let range = 6; let unit = 7; let scale = 8;
        metric perf: "" = fn + relation + missing + first_of + NaN + range + unit + scale;"#;
    assert_eq!(formulas(text), ["any CPU: 1 + 2 + 3 + 4 + 5 + 6 + 7 + 8"]);
}

#[test]
fn mistakes_with_functions_are_named() {
    for (text, complaint) in [
        ("fn f(x) = x; let _a = f(1, 2);", "error[bad_value]: `f` takes 1 argument"),
        ("fn f(x) = x; let _a = f;", "error[bad_value]: `f` is a function"),
        ("let f = 1; let _a = f(1);", "error[bad_value]: `f` is a `let`, and takes no arguments"),
        ("fn f(x) = x;", "warning[unused_let]: `f` is never used"),
        ("fn _f(x) = x + y;", "error[unknown_name]: there is no `let` or metric `y`"),
        ("fn _f(x, X) = x;", "error[duplicate_name]: two parameters are called `X`"),
        ("fn min(x) = x;", "error[duplicate_name]: `min` is a built-in function"),
        ("fn f(x) = g(x); fn g(x) = f(x); let _a = f(1);", "error[cycle]: `f` is defined in"),
        ("fn f(x) = ;\nlet _a = f(1);", "error[syntax]: expected a value"),
        ("fn f(x) = x + p::a; let _a = f(interval_sec);", "error[mixed_units]: a time and a count"),
        ("fn f() = p::old; metric m: \"\" = f();", "error[not_on_model]: `m` uses `p::old`"),
    ] {
        let found = complaints(text);
        assert!(found.len() == 1 && found[0].starts_with(complaint), "{text}: {found:?}");
    }
}

#[test]
fn the_expansion_of_calls_is_bounded() {
    let deep = format!("g(x){}", " + 1".repeat(250));
    for (count, body) in [(60, "g(x) + g(x + 1)"), (2000, "g(x)"), (20, &deep)] {
        let function =
            |at| format!("fn f{}(x) = {};\n", at + 1, body.replace('g', &format!("f{at}")));
        let functions: String = (0..count).map(function).collect();
        let found =
            complaints(&format!("fn f0(x) = x;\n{functions}metric m: \"\" = f{count}(p::a);"));
        assert!(
            !found.is_empty() && found.iter().all(|it| it.starts_with("error[limit]")),
            "{found:?}"
        );
    }
}

#[test]
fn first_of_takes_what_each_model_has() {
    assert_eq!(
        formulas(r#"#[zen(1..)] metric m: "" = first_of(p::new, p::old + p::a, 0);"#),
        ["Zen 1 to 2: old + a", "Zen 3 to 5: new", "Zen 6 and later: 0"]
    );
    assert_eq!(
        complaints(r#"#[zen(1..)] metric m: "" = first_of(p::new, p::old);"#),
        ["error[not_on_model]: `m` uses `first_of(p::new, p::old)`, which is missing on Zen 6"]
    );
    assert_eq!(
        complaints(r#"metric m: "" = first_of(p::a, p::typo);"#),
        ["error[unknown_event]: event `p::typo` is not declared"]
    );
}

#[test]
fn a_value_can_be_missing_on_purpose() {
    let all = clean(r#"metric m: "" = p::a if has_event(p::a) else missing();"#);
    let [metric] = &*all.metrics else { panic!("one variant serves every model") };
    assert_eq!(metric.formula.to_perf().unwrap(), "a if has_event(a) else NaN");
    let value =
        |has| metric.formula.evaluate(&mut Scratch::default(), |at| Number::new([5.0, has][at]));
    assert_eq!((value(1.0), value(0.0)), (Number::new(5.0), Err(Missing::Undefined)));
}

#[test]
fn a_term_takes_a_constant() {
    let text = r#"
        let two = 1 + 1;
        fn at_least(n) = p::a(cmask = n):k;
        metric m: "" = at_least(two) - at_least(two + 1);"#;
    assert_eq!(formulas(text), ["any CPU: p/event=0x1,cmask=0x2/k - p/event=0x1,cmask=0x3/k"]);
    for value in ["0.5", "-1", "p::b", "1e16", "missing()"] {
        assert_eq!(
            complaints(&format!("let n = {value}; let _a = p::a(cmask = n);")),
            ["error[bad_value]: a term's value must be a constant whole number"]
        );
    }
}

#[test]
fn a_term_does_not_end_up_in_a_tracepoints_filter() {
    assert_eq!(
        complaints(
            "tracepoints t {\n/// E\n#[filter(\"n > 1\")] event e; } let _a = t::e(cmask = 1);"
        ),
        ["error[bad_value]: `t::e` takes no terms, since its encoding is not declared"]
    );
}

#[test]
fn a_name_means_the_metric_of_the_same_pmu() {
    let text = r#"
        #[perf(Unit = "cpu_atom")] metric base: "" = p::a;
        #[perf(Unit = "cpu_core", PerPkg = "1")] metric base: "" = p::b;
        #[perf(Unit = "cpu_core")] metric m: "" = 2 * base;"#;
    assert_eq!(formulas(text)[2], "any CPU: 2 * b");
    let keys = [("PerPkg".into(), "1".into()), ("Unit".into(), "cpu_core".into())];
    assert_eq!(*clean(text).metrics[1].perf_keys, keys);
    for keys in
        [r#"PerPkg = "yes""#, r#"Unit = "a\""#, r#"Unit = "a", Unit = "b""#, r#"Units = "a""#]
    {
        assert_eq!(complaints(&format!("#[perf({keys})] metric m: \"\" = 1;")).len(), 1, "{keys}");
    }
}
