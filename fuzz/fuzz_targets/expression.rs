//! One of perf's expressions.

#![no_main]

use metrics_dsl::{Formula, Number, Scratch};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let formula = match Formula::parse(text) {
        Ok(formula) => formula,
        Err(error) => return drop(error.to_string()),
    };
    let value = formula.evaluate(&mut Scratch::default(), |at| Number::new(at as f64));
    assert!(value.is_err() || value.is_ok_and(|number| number.get().is_finite()));
    // Brackets and escapes can take the printed text past a limit that the given one kept.
    if text.len() < 64 {
        // As text, since NaN does not equal itself.
        let again = Formula::parse(&formula.to_string()).unwrap();
        assert_eq!(format!("{again:?}"), format!("{formula:?}"));
    }
    drop(formula.to_perf());
});
