//! Drives a command in a tmux server of its own.

use std::process::Command;
use std::time::{Duration, Instant};

use test_support::{Outcome, Scratch};

use crate::BINARY;

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Tmux(pub Scratch);

impl Tmux {
    /// Runs `metric-eval top` at 80×24. It leaves its pid, its exit status, and the terminal's
    /// settings before and after it, in files.
    pub fn top(scratch: Scratch, environment: &str, arguments: &str) -> Self {
        let script = format!(
            "trap : HUP; stty -g >before; unset NO_COLOR
            {environment} sh -c 'echo $$ >pid; exec \"$@\"' - '{BINARY}' top {arguments}
            status=$?; stty -g >after; echo $status >status; read -r _"
        );
        Self::script(scratch, 80, &script)
    }

    /// Runs a bash script in a window of 24 lines.
    pub fn script(scratch: Scratch, columns: u16, script: &str) -> Self {
        scratch.write("script", script);
        let tmux = Self(scratch);
        tmux.command(&format!("new-session -d -x {columns} -y 24 bash script"));
        tmux
    }

    pub fn command(&self, words: &str) -> String {
        let outcome = self.try_command(words);
        assert_eq!(outcome.status, 0, "{outcome:?}");
        outcome.stdout
    }

    fn try_command(&self, words: &str) -> Outcome {
        let mut tmux = Command::new("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S", "socket"]).args(words.split_whitespace());
        Outcome::of(tmux.current_dir(self.0.path("")).env_remove("TMUX"))
    }

    /// Presses keys, and gives the screen once it shows `text`, with single spaces between words.
    #[track_caller]
    pub fn press(&self, keys: &str, text: &str) -> String {
        self.command(&format!("send-keys {keys}"));
        self.wait_for(text)
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        let mut last = String::new();
        // Twice the same, so that it is not half drawn.
        let settled = eventually(|| {
            let screen = squeezed(&self.command("capture-pane -p"));
            (std::mem::replace(&mut last, screen) == last && last.contains(text)).then_some(())
        });
        assert!(settled.is_some(), "no `{text}` in:\n{last}");
        last
    }

    pub fn signal(&self, name: &str) {
        assert_eq!(self.0.shell(&format!("kill -{name} $(cat pid)")).status, 0);
    }

    /// Waits for `top` to end.
    pub fn status(&self) -> i32 {
        let read = || std::fs::read_to_string(self.0.path("status")).ok()?.trim().parse().ok();
        eventually(read).unwrap_or_else(|| panic!("top has not ended"))
    }

    #[track_caller]
    pub fn assert_restored(&self, status: i32) {
        assert_eq!(self.status(), status);
        assert_eq!(self.0.read("before"), self.0.read("after"));
        let state = || self.command("display-message -p #{alternate_on},#{cursor_flag}");
        assert!(eventually(|| (state() == "0,1\n").then_some(())).is_some(), "{}", state());
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.try_command("kill-server");
    }
}

pub fn squeezed(screen: &str) -> String {
    screen.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            None if start.elapsed() < PATIENCE => std::thread::sleep(Duration::from_millis(30)),
            result => return result,
        }
    }
}
