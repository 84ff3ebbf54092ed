//! A folder that a binary runs in.

use std::path::PathBuf;
use std::process::Command;

use crate::Outcome;

/// It is removed when it is dropped.
pub struct Scratch {
    folder: tempfile::TempDir,
    binary: &'static str,
}

impl Scratch {
    pub fn new(binary: &'static str) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), binary }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Makes `name` a symbolic link to the folder `target`, which need not exist yet.
    pub fn link(&self, name: &str, target: &str) {
        for folder in [&self.path(target), self.path(name).parent().unwrap()] {
            std::fs::create_dir_all(folder).unwrap();
        }
        std::os::unix::fs::symlink(self.path(target), self.path(name)).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The binary, with arguments that are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(self.binary);
        command.args(arguments.split_whitespace()).current_dir(&self.folder);
        command.env_remove("PERF_CPUID").env_remove("SYSFS_PATH");
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    pub fn run_program(&self, program: &str, arguments: &[&str]) -> Outcome {
        Outcome::of(Command::new(program).args(arguments).current_dir(&self.folder))
    }

    /// Runs a bash script, in which `$ME` is the binary.
    pub fn shell(&self, script: &str) -> Outcome {
        let mut bash = Command::new("bash");
        Outcome::of(bash.args(["-c", script]).env("ME", self.binary).current_dir(&self.folder))
    }
}
