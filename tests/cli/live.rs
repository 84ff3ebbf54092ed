//! Live runs on this host's own kernel.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Stdio;

use test_support::{Rows, skip};

use crate::*;

const METRICS: &str = r#"[
    {"MetricName": "faulted", "MetricExpr": "page\\-faults", "BriefDescription": "Page faults"},
    {"MetricName": "traced", "MetricExpr": "exceptions:page_fault_user", "BriefDescription": "The same"},
    {"MetricName": "absent", "MetricExpr": "no_pmu@event\\=1@", "BriefDescription": "Nothing"}
]"#;
pub const RUN: &str = "--metrics-file m.json -M faulted --format json";
const PAGES: usize = 20_000;

/// A folder with the test's metrics, if this user may count a command.
pub fn counting() -> Option<Scratch> {
    let scratch = scratch();
    scratch.write("m.json", METRICS);
    let tried = scratch.run(&format!("{RUN} true"));
    if tried.stderr.contains("no permission") || tried.stderr.contains("CONFIG_PERF_EVENTS") {
        skip(tried.stderr.lines().next().unwrap());
        return None;
    }
    Some(scratch)
}

/// Touches fresh pages from four new threads. The tests below run it as a workload with known page
/// faults: it then says that it is ready, and waits for a line of input.
#[test]
fn the_workload_faults_on_each_page() {
    let pages = std::env::var("WORKLOAD_PAGES").map_or(2 * PAGES, |pages| {
        // Straight to stdout, past the harness.
        std::io::stdout().write_all(b"ready\n").unwrap();
        let _ = std::io::stdin().read_line(&mut String::new());
        pages.parse().unwrap()
    }) / 4;
    rustix::thread::disable_transparent_huge_pages(true).unwrap();
    let touch = move || {
        drop(std::hint::black_box(vec![1u8; pages * rustix::param::page_size()]));
        let stat = std::fs::read_to_string("/proc/thread-self/stat").unwrap();
        let faults = stat.rsplit(") ").next().unwrap().split(' ').nth(7).unwrap();
        assert!(faults.parse::<usize>().unwrap() >= pages, "{stat}");
    };
    (0..4).for_each(|_| std::thread::spawn(touch).join().unwrap());
}

fn workload_words() -> String {
    let tests = std::env::current_exe().unwrap();
    format!("{} --exact live::the_workload_faults_on_each_page", tests.display())
}

/// Asserts that touching `PAGES` adds that many to what `count` gives.
#[track_caller]
fn assert_counts_the_pages(count: impl Fn(usize) -> f64) {
    let more = count(3 * PAGES) - count(2 * PAGES);
    assert!((more - PAGES as f64).abs() < 100.0, "{more}");
}

fn count_workload(scratch: &Scratch, metric: &str, pages: usize) -> f64 {
    let mut command = scratch.command(&format!("{RUN} -M {metric} -- sh -c"));
    command.arg(workload_words() + "; true").env("WORKLOAD_PAGES", pages.to_string());
    Outcome::of(&mut command).rows().value("all", metric)
}

#[test]
fn a_commands_children_and_threads_are_counted() {
    let Some(scratch) = counting() else { return };
    assert_counts_the_pages(|pages| count_workload(&scratch, "faulted", pages));
}

#[test]
#[ignore = "needs root and tracefs"]
fn a_tracepoint_counts_the_same_faults() {
    let scratch = counting().unwrap();
    assert_counts_the_pages(|pages| count_workload(&scratch, "traced", pages));
}

#[test]
fn a_running_process_is_counted_until_it_ends() {
    let Some(scratch) = counting() else { return };
    assert_counts_the_pages(|pages| {
        let mut workload = Command::new("sh");
        workload
            .args(["-c", &format!("exec {}", workload_words())])
            .env("WORKLOAD_PAGES", pages.to_string());
        let mut workload = workload.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(workload.stdout.take().unwrap()).lines();
        said.find(|line| line.as_ref().unwrap().ends_with("ready")).unwrap().unwrap();

        let mut counter = scratch.command(&format!("{RUN} -I 50 -p {}", workload.id()));
        let mut counter = counter.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (mut rows, mut text) = (BufReader::new(counter.stdout.take().unwrap()), String::new());
        rows.read_line(&mut text).unwrap();
        drop(workload.stdin.take());
        rows.read_to_string(&mut text).unwrap();
        assert!(counter.wait().unwrap().success() && workload.wait().unwrap().success());
        Rows::parse(&text).0.iter().map(|row| row["value"].as_f64().unwrap()).sum()
    });
    scratch.run(&format!("{RUN} -p 2147483646")).assert_refused(1, &["no process 2147483646"]);
}

#[test]
fn the_commands_status_and_output_pass_through() {
    let Some(scratch) = counting() else { return };
    let run = scratch.shell(&format!("$ME {RUN} -- sh -c 'echo own; exit 7'"));
    assert_eq!((run.status, Rows::parse(&run.stdout).0.len()), (7, 1));
    run.assert_said(&["own"]);
    assert_eq!(scratch.shell(&format!("$ME {RUN} -- sh -c 'kill -9 $$'")).status, 137);
    assert!(
        scratch
            .run("--metrics-file m.json -M faulted echo list -a")
            .stdout
            .starts_with("list -a\n")
    );
}

#[test]
fn one_metric_that_cannot_be_counted_does_not_stop_the_rest() {
    let Some(scratch) = counting() else { return };
    let run = scratch.run(&format!("{RUN} -M absent true"));
    assert!(run.rows().value("all", "faulted") > 0.0);
    assert_eq!(run.rows().missing("all", "absent"), "no-pmu");
    run.assert_said(&["no no_pmu PMU"]);
    let overview = scratch.run("--format json true").rows().0;
    assert!(!overview.is_empty() && overview.iter().all(|row| row["value"].is_number()));
    scratch.run(&format!("{RUN} --per-socket true")).assert_refused(2, &["add -a"]);
}

#[test]
fn intervals_and_limits() {
    let Some(scratch) = counting() else { return };
    let times = |flags: &str| -> Vec<f64> {
        let rows = scratch.run(&format!("{RUN} {flags} sleep 600")).rows();
        rows.0.iter().map(|row| row["time"].as_f64().unwrap()).collect()
    };
    let ticks = times("-I 30 --interval-count 5");
    assert!(ticks.len() == 5 && ticks[4] >= 0.15, "{ticks:?}");
    let ticks = times("-I 60000 --timeout 100");
    assert!(ticks.len() == 1 && (0.1..30.0).contains(&ticks[0]), "{ticks:?}");
    scratch.run(&format!("{RUN} -D 60000 true")).assert_refused(1, &["during the delay"]);
}

#[test]
fn a_signal_prints_the_values_finishes_the_recording_and_leaves_no_child() {
    let Some(scratch) = counting() else { return };
    for signal in ["INT", "TERM", "HUP"] {
        // The orphan ignores polite signals, and has left the command's session.
        let run = scratch.shell(&format!(
            "rm -f pid; env --default-signal $ME {RUN} --record run -- bash -c '
                 (trap \"\" INT TERM HUP; setsid sleep 600 & echo $! >pid); kill -{signal} $PPID; sleep 600'
             kill -0 $(<pid) && echo left behind"
        ));
        assert!(Rows::parse(&run.stdout).value("all", "faulted") > 0.0);
        let replayed = scratch.run(&format!("{RUN} --replay run"));
        assert_eq!(replayed.stdout, run.stdout);
        assert!(!replayed.stderr.contains("cut off"));
    }
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let Some(scratch) = counting() else { return };
    let run = scratch
        .shell(&format!("set -o pipefail; $ME {RUN} -I 10 --record run sleep 600 | head -n 1"));
    assert_eq!(run.rows().0.len(), 1);
    assert!(!run.stderr.contains("error"), "{run:?}");
    assert!(scratch.read("run").lines().last().unwrap().starts_with("{\"end\""));
}

#[test]
fn a_signal_ends_a_run_whose_output_nobody_reads() {
    let Some(scratch) = counting() else { return };
    let run = scratch.shell(&format!(
        "mkfifo full; exec 3<>full; dd if=/dev/zero of=full bs=4096 oflag=nonblock 2>/dev/null
         $ME {RUN} -I 1 --record run sleep 600 >&3 &
         until grep -qs sample run; do sleep 0.01; done; kill $!; wait $!"
    ));
    assert_eq!(run.status, 143, "{run:?}");
    assert!(scratch.read("run").lines().last().unwrap().starts_with("{\"end\""));
}

#[test]
#[ignore = "needs root"]
fn a_command_that_the_kernel_would_not_count_is_refused() {
    let scratch = counting().unwrap();
    scratch.shell(
        "install -o 65534 -m 4755 /bin/true setuid; install -g 65534 -m 2755 /bin/true setgid",
    );
    for program in ["setuid", "setgid"] {
        scratch.run(&format!("{RUN} ./{program}")).assert_refused(1, &[&format!("is {program}")]);
    }
    assert!(scratch.run(&format!("{RUN} -a ./setuid")).rows().value("all", "faulted") > 0.0);
}

#[test]
fn a_replay_names_the_metrics_that_it_has_no_definition_of() {
    let Some(scratch) = counting() else { return };
    scratch.run(&format!("{RUN} -M lpm_mm_page_faults_per_sec --record run true"));
    scratch.run("--replay run").assert_said(&["also had faulted"]);
}

#[test]
fn a_misspelt_subcommand_is_pointed_out() {
    let Some(scratch) = counting() else { return };
    scratch.run("doctr").assert_refused(1, &["give `doctor` as the first"]);
}

#[test]
fn a_run_that_fails_to_start_leaves_files_as_they_were() {
    let Some(scratch) = counting() else { return };
    scratch.write("old", "kept");
    scratch
        .run(&format!("{RUN} --record old -o new no-such-program"))
        .assert_refused(1, &["not found"]);
    scratch.run(&format!("{RUN} --record old -D 60000 true")).assert_refused(1, &["delay"]);
    scratch.run(&format!("{RUN} --record /dev/full -o old true")).assert_refused(1, &["/dev/full"]);
    scratch.run("--metrics-file . -M faulted -o m.json true").assert_refused(2, &["same file"]);
    scratch.run(&format!("{RUN} --record new -o ./new true")).assert_refused(2, &["same file"]);
    scratch.run(&format!("{RUN} --record m.json true")).assert_refused(2, &["same file"]);
    assert_eq!((scratch.read("old"), scratch.read("m.json")), ("kept".into(), METRICS.into()));
    assert!(!scratch.path("new").exists());
}
