//! Reads `--format json`.

use serde_json::Value;

use crate::json_lines;

/// The rows of one run.
#[derive(Debug, PartialEq)]
pub struct Rows(pub Vec<Value>);

impl Rows {
    pub fn parse(text: &str) -> Self {
        Self(json_lines(text))
    }

    /// A metric's rows in a scope, one an interval.
    pub fn series(&self, scope: &str, metric: &str) -> Vec<&Value> {
        self.0.iter().filter(|row| row["scope"] == scope && row["metric"] == metric).collect()
    }

    /// A metric's only row in a scope.
    #[track_caller]
    pub fn row(&self, scope: &str, metric: &str) -> &Value {
        match self.series(scope, metric)[..] {
            [row] => row,
            ref rows => panic!("{} rows of {metric} in {scope}: {self:?}", rows.len()),
        }
    }

    #[track_caller]
    pub fn value(&self, scope: &str, metric: &str) -> f64 {
        let row = self.row(scope, metric);
        row["value"].as_f64().unwrap_or_else(|| panic!("no value in {row}"))
    }

    /// Why a row has no value.
    #[track_caller]
    pub fn missing(&self, scope: &str, metric: &str) -> &str {
        let row = self.row(scope, metric);
        assert!(row["value"].is_null(), "{row}");
        row["missing"].as_str().unwrap()
    }

    /// The scopes, in the order in which they first appear.
    pub fn scopes(&self) -> Vec<&str> {
        let mut scopes = Vec::new();
        for scope in self.0.iter().map(|row| row["scope"].as_str().unwrap()) {
            if !scopes.contains(&scope) {
                scopes.push(scope);
            }
        }
        scopes
    }
}

/// Asserts that `value` is within `percent` of `expected`.
#[track_caller]
pub fn assert_near(value: f64, expected: f64, percent: f64) {
    let off = 100.0 * (value / expected - 1.0).abs();
    assert!(off <= percent, "{value} is {off:.2} % off {expected}; {percent} % is allowed");
}
