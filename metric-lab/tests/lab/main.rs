//! The `metric-lab` binary, run on this kernel and on the rig.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;

mod addr;
mod rig;
mod usage;
mod workloads;

const LAB: &str = env!("CARGO_BIN_EXE_metric-lab");

/// `metric-lab` with the arguments in `words`.
fn lab(words: &str) -> Command {
    let mut command = Command::new(LAB);
    command.args(words.split_whitespace());
    command
}

/// Runs a shell script in which `$0` is `metric-lab`.
fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script, LAB]);
    command
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

/// The one object that a successful run printed.
fn json(output: &Output) -> Value {
    assert!(output.status.success(), "{}", stderr(output));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn report(command: &mut Command) -> Value {
    json(&command.output().unwrap())
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is not a count"))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// Starts a command, and waits for a line with `cue` on its stderr.
fn started(command: &mut Command, cue: &str) -> Child {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains(cue)), "no `{cue}` from {command:?}");
    child
}

fn interrupt(child: Child) -> Output {
    use rustix::process::{Pid, Signal, kill_process};
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    child.wait_with_output().unwrap()
}

/// Whether this user may open events on a process of their own. If not, the test is skipped.
fn may_sample() -> bool {
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    let refused =
        || stderr(&lab("addr -e faults true").output().unwrap()).contains("no permission");
    let may = level.is_ok() && !refused();
    if !may {
        test_support::skip("perf_event_open is not permitted");
    }
    may
}
