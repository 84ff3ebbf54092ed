//! `mmap` and `epoll-ctl`.

use serde_json::Value;

use crate::{interrupt, items, json, lab, may_sample, number, report, shell, started, stderr};

fn succeeded(counts: &Value) -> [u64; 3] {
    ["add", "mod", "del"].map(|operation| number(&counts[operation]))
}

#[test]
fn mmap_sweeps_each_function_over_the_thread_counts() {
    let report = report(&mut lab("mmap -s 64kb -l 5 -t 1,3 -r 7 --format json"));
    let outline = |run: &Value| {
        let (function, threads) = (&run["function"], items(&run["per_thread"]).len());
        assert_eq!(run["threads"], threads);
        // The wall clock covers all that is timed.
        let each = run["bytes_per_sec_per_thread"].as_f64().unwrap();
        assert!(each * threads as f64 >= run["bytes_per_sec"].as_f64().unwrap(), "{run}");
        format!("{function} {threads} {} {}", run["calls"], run["warmup_calls"])
    };
    assert_eq!(
        items(&report["runs"]).iter().map(outline).collect::<Vec<_>>(),
        [r#""demand" 1 5 1"#, r#""demand" 3 15 3"#, r#""populate" 1 5 1"#, r#""populate" 3 15 3"#]
    );
}

#[test]
fn a_size_is_rounded_up_to_pages_aloud() {
    let output = lab("mmap -s 5000 --format json").output().unwrap();
    assert_eq!(json(&output)["size"], 8192);
    assert_eq!(stderr(&output), "note: the size is rounded up to 2 pages of 4 KB\n");
}

#[test]
fn metrics_cover_each_run_and_not_its_warm_up() {
    if !may_sample() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("faults.json");
    let metric = r#"[{"MetricName": "lab_faults", "MetricExpr": "page\\-faults"}]"#;
    std::fs::write(&file, metric).unwrap();
    let mut command = lab("mmap -s 1MB -l 4 -t 1,2 -M lab_faults --format json --metrics-file");
    let report = report(command.arg(file));
    assert_eq!(report["metrics_of"], "workload");
    assert_eq!(items(&report["runs"]).len(), 4);
    // 256 pages a loop. Populating takes no faults, and a warm-up would add 256.
    assert_eq!(items(&report["runs"]).len(), 4);
    for (run, faults) in items(&report["runs"]).iter().zip([1024.0, 2048.0, 0.0, 0.0]) {
        let value = run["metrics"][0]["value"].as_f64().unwrap();
        assert!((faults..faults + 100.0).contains(&value), "{run}");
    }
}

#[test]
fn epoll_ctl_in_turn_does_whole_passes_without_a_failure() {
    let report = report(&mut lab("epoll-ctl -t 1,3 -r 0.05 -f 7 -N 4 --format json"));
    assert_eq!(items(&report["runs"]).len(), 2);
    assert_eq!(items(&report["runs"]).len(), 2);
    for (run, threads) in items(&report["runs"]).iter().zip([1, 3]) {
        let [add, modify, delete] = succeeded(run);
        assert!(add > 0 && add % 7 == 0 && modify == add && delete == add, "{run}");
        assert_eq!([&run["threads"], &run["failed"], &run["setup_calls"]], [threads, 0, 4]);
        let each = items(&run["per_thread"]).iter().map(|thread| number(&thread["add"]));
        assert_eq!(each.sum::<u64>(), add);
    }
}

#[test]
fn epoll_ctl_at_random_counts_only_what_succeeded() {
    let report = report(&mut lab("epoll-ctl -R -t 1 -f 1 -r 0.2 -n --format json"));
    let run = &report["runs"][0];
    // The one descriptor starts out present, and can be deleted only when it is.
    let [add, _, delete] = succeeded(run);
    assert!(delete == add || delete == add + 1, "{run}");
    assert!(run["per_thread"][0]["cpu"].is_null());
}

#[test]
fn threads_are_pinned_within_the_allowed_cpus() {
    use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
    let (cpu, mut only) = (sched_getcpu(), CpuSet::new());
    only.set(cpu);
    sched_setaffinity(None, &only).unwrap();
    for (words, threads) in [("", 1), ("-t 3", 3)] {
        let report = report(&mut lab(&format!("epoll-ctl -r 0.01 --format json {words}")));
        let pinned = items(&report["runs"][0]["per_thread"]).iter().map(|it| number(&it["cpu"]));
        assert_eq!(pinned.collect::<Vec<_>>(), vec![cpu as u64; threads]);
    }
}

#[test]
fn the_descriptor_limit_is_raised() {
    let script = "ulimit -S -n 32; $0 epoll-ctl -t 1,2 -f 200 -N 2 -r 0.01 --format json";
    assert!(number(&report(&mut shell(script))["runs"][1]["add"]) >= 400);
}

#[test]
fn an_interrupted_sweep_reports_what_it_did() {
    let child = started(&mut lab("epoll-ctl -v -t 1,2 -r 1000 --format json"), "starting 1 thread");
    let report = json(&interrupt(child));
    let [run] = items(&report["runs"]) else { panic!("{report}") };
    assert!(number(&run["add"]) >= 64 && run["seconds"].as_f64() < Some(1000.0), "{run}");
}
