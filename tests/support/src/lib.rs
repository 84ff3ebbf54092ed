//! What the workspace's tests share: the rig, scratch folders, the manual, and skipping aloud.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

pub mod manual;
pub mod release;
mod rig;
mod rows;
mod scratch;

pub use rig::{Outcome, Rig, json_lines};
pub use rows::{Rows, assert_near};
pub use scratch::Scratch;

/// The root of the checkout.
pub fn checkout() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}

/// Says that the calling test cannot run here. Under `METRIC_EVAL_NO_SKIP` that is a failure.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().unwrap_or("a test");
    assert!(std::env::var_os("METRIC_EVAL_NO_SKIP").is_none(), "{test} cannot run: {reason}");
    // Not `eprintln!`, whose output the harness hides when a test passes.
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {reason}");
}

/// Runs a script of `tests/rig` that fills the rig's cache, and gives the path that it prints.
pub fn rig_script(name: &str) -> PathBuf {
    // A test runs from `deps/`, and cargo has built the binaries one folder up.
    let metric_gen = std::env::current_exe().unwrap().with_file_name("../metric-gen");
    let script = checkout().join("tests/rig").join(name);
    let output = Command::new(script).env("METRIC_GEN", metric_gen).output().unwrap();
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    PathBuf::from(String::from_utf8(output.stdout).unwrap().trim())
}
