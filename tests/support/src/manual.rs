//! Runs the commands in the manual's `console` blocks.

use std::path::{Path, PathBuf};

use crate::{Scratch, checkout};

/// Every page of the manual.
pub fn pages() -> Vec<PathBuf> {
    let docs = std::fs::read_dir(checkout().join("docs")).unwrap();
    let docs = docs.map(|entry| entry.unwrap().path());
    let others = ["README.md", "CONTRIBUTING.md", "tests/rig/README.md"];
    let docs = docs.filter(|path| path.extension().is_some_and(|it| it == "md"));
    docs.chain(others.map(|name| checkout().join(name))).collect()
}

/// Asserts that each command of a page succeeds, and prints the lines shown, in that order. They
/// run in a folder that holds `examples/`, with `binary`'s folder on the `PATH`. Gives their count.
pub fn run_commands(page: &Path, binary: &'static str) -> usize {
    let folder = Scratch::new(binary);
    std::os::unix::fs::symlink(checkout().join("examples"), folder.path("examples")).unwrap();
    let text = std::fs::read_to_string(page).unwrap();
    let commands = commands(&text);
    for (command, shown) in &commands {
        let command = command.replace("cargo run -q --", "metric-eval");
        let run = folder.shell(&format!("PATH=${{ME%/*}}:$PATH; exec 2>&1; {command}"));
        assert_eq!(run.status, 0, "{command}\n{}", run.stdout);
        let mut printed = run.stdout.lines().map(str::trim_end);
        for line in shown {
            assert!(printed.any(|it| it == *line), "{command}\n{}lacks\n{line}", run.stdout);
        }
    }
    commands.len()
}

/// Each command, with the lines below it. `...` stands for more.
fn commands(page: &str) -> Vec<(&str, Vec<&str>)> {
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut commands: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => commands.push((command, Vec::new())),
            None if line == "..." => {}
            None => commands.last_mut().unwrap().1.push(line),
        }
    }
    commands
}
