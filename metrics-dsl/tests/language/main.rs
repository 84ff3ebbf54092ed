//! The language by itself, without the built-in catalogue.

#![allow(clippy::panic, clippy::unwrap_used)]

mod findings;
mod format;
mod functions;
mod ranges;
mod units;

use metrics_dsl::{Compiler, Definitions, Diagnostic, Source};

const EVENTS: &str = r#"
pmu p {
    /// A
    event a(event = 1) as "a";
    /// B
    event b(event = 2) as "b";
    /// C
    event c(event = 3) as "c";
    /// Old
    #[zen(..=2)]
    event old as "old";
    /// New
    #[zen(3..=5)]
    event new as "new";
    /// Bytes
    #[unit("B")]
    event bytes as "bytes";
    /// Cache lines
    #[unit("64B")]
    event lines as "lines";
    /// Energy
    #[scale(0.25)]
    #[unit("J")]
    event energy as "energy";
    /// Time on a CPU
    event clock as "task-clock";
}
"#;

/// Compiles `text` beside [`EVENTS`].
fn compile(text: &str) -> (Option<Definitions>, Vec<Diagnostic>) {
    let mut compiler = Compiler::new();
    compiler.add_source(&Source::new("events.metrics", EVENTS));
    compiler.add_source(&Source::new("test.metrics", text));
    compiler.finish_all()
}

/// The same, where every metric gets a description.
fn described(text: &str) -> (Option<Definitions>, Vec<Diagnostic>) {
    compile(&text.replace("metric ", "\n/// M\nmetric "))
}

/// Each diagnostic on one line.
fn complaints(text: &str) -> Vec<String> {
    let line = |it: &Diagnostic| it.to_string().lines().next().unwrap().to_owned();
    described(text).1.iter().map(line).collect()
}

#[track_caller]
fn clean(text: &str) -> Definitions {
    let (definitions, diagnostics) = described(text);
    assert!(diagnostics.is_empty(), "{}", diagnostics[0]);
    definitions.unwrap()
}

/// Each variant of each metric.
#[track_caller]
fn formulas(text: &str) -> Vec<String> {
    clean(text).metrics.iter().map(|it| format!("{}: {:#}", it.models, it.formula)).collect()
}
