//! The flags that say what to replay, for every command that reads recordings.

use std::path::{Path, PathBuf};

use crate::store::replay::{Replay, Window};
use crate::{Error, Result};

#[derive(clap::Args)]
#[group(skip)]
pub struct ReplayArgs {
    /// Read a recording, or the output of `perf stat -j` or `-x`; `-` is stdin
    #[arg(long, value_name = "PATH")]
    replay: Option<PathBuf>,
    #[command(flatten)]
    window: WindowArgs,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct WindowArgs {
    #[command(flatten)]
    window: Window,
}

impl ReplayArgs {
    /// Turns `--replay` into a command's required argument: `mut_arg("replay", positional)`.
    pub fn positional(arg: clap::Arg) -> clap::Arg {
        arg.long(None).index(1).required(true)
    }

    /// The recording, within its window. `None` asks for a live run.
    pub fn open(&self) -> Result<Option<Replay>> {
        match self.paths().next() {
            Some(path) => self.window.open(path).map(Some),
            None if self.window.window == Window::default() => Ok(None),
            None => Err(Error::usage("--from and --to are for --replay")),
        }
    }

    /// What is read, and so must not be written.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.replay.iter().map(|path| or_stdin(path))
    }
}

impl WindowArgs {
    /// Opens a recording at the window's start.
    pub fn open(&self, path: &Path) -> Result<Replay> {
        Replay::open(or_stdin(path))?.within(self.window)
    }
}

fn or_stdin(path: &Path) -> &Path {
    if path == Path::new("-") { Path::new("/dev/stdin") } else { path }
}
