//! `addr`, on real page faults.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::Barrier;
use std::{env, thread};

use serde_json::Value;

use crate::{LAB, interrupt, items, json, lab, may_sample, number, report, shell, started, stderr};

const PAGE: usize = 4096;
const PAGES: usize = 200_000;
const TOUCHER: &str = "METRIC_LAB_TEST_TOUCHER";

/// The workload: four threads touch a quarter each of [`PAGES`] once stdin closes. Two of them
/// exist by the time that the address is printed, and two start later.
fn touch_pages() {
    rustix::thread::disable_transparent_huge_pages(true).unwrap();
    let mut memory = vec![0u8; (PAGES + 1) * PAGE];
    let skip = PAGE - memory.as_ptr().addr() % PAGE;
    let memory = &mut memory[skip..][..PAGES * PAGE];
    let (address, start) = (memory.as_ptr().addr(), &Barrier::new(3));
    let touch = |part: &mut [u8]| part.iter_mut().step_by(PAGE).for_each(|byte| *byte = 1);
    thread::scope(|scope| {
        let mut parts = memory.chunks_mut(PAGES / 4 * PAGE);
        for part in parts.by_ref().take(2) {
            scope.spawn(move || (start.wait(), touch(part)));
        }
        eprintln!("address {address}");
        std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
        start.wait();
        parts.for_each(|part| drop(scope.spawn(move || touch(part))));
    });
    std::hint::black_box(memory);
}

/// Checks that the report has each page of the workload that printed `said`.
fn assert_all_seen(report: &Value, said: &str) {
    let start: usize =
        said.split("address ").nth(1).unwrap().lines().next().unwrap().parse().unwrap();
    let address = |text: &Value| usize::from_str_radix(&text.as_str().unwrap()[2..], 16).unwrap();
    let pages = items(&report["hottest_pages"]).iter().map(|page| address(&page["address"]));
    let ours: HashSet<_> =
        pages.filter(|page| (start..start + PAGES * PAGE).contains(page)).collect();
    assert_eq!((ours.len(), number(&report["lost"])), (PAGES, 0));
    // The runtime touches a few hundred more.
    for total in [&report["pages"], &report["samples"], &report["mappings"][0]["pages"]] {
        assert!((PAGES..PAGES + 2000).contains(&(number(total) as usize)), "{total}");
    }
    assert_eq!(report["mappings"][0]["name"], "[anon]");
}

#[test]
fn every_page_of_four_threads_is_seen() {
    if env::var_os(TOUCHER).is_some() {
        return touch_pages();
    }
    if !may_sample() {
        return;
    }
    let this_test = ["--exact", "addr::every_page_of_four_threads_is_seen", "--nocapture"];
    let addr = || lab("addr -e faults -c 1 --top 300000 --format json");

    let mut command = addr();
    command.arg("--").arg(env::current_exe().unwrap()).args(this_test).env(TOUCHER, "1");
    let output = command.output().unwrap();
    assert_all_seen(&json(&output), &stderr(&output));

    let mut toucher = Command::new(env::current_exe().unwrap());
    toucher.args(this_test).env(TOUCHER, "1").stdin(Stdio::piped()).stdout(Stdio::null());
    let mut toucher = toucher.stderr(Stdio::piped()).spawn().unwrap();
    let mut said = String::new();
    BufReader::new(toucher.stderr.as_mut().unwrap()).read_line(&mut said).unwrap();
    let sampler = started(addr().args(["-p", &toucher.id().to_string()]), "sampling process");
    drop(toucher.stdin.take());
    assert_all_seen(&json(&sampler.wait_with_output().unwrap()), &said);
    assert!(toucher.wait().unwrap().success());
}

#[test]
fn every_sample_is_either_counted_or_lost() {
    if !may_sample() {
        return;
    }
    // The reader is stopped until the last fault is over, so no record tells of the loss.
    let script = "kill -STOP $PPID; $0 mmap -f demand -l 99 >/dev/null; kill -CONT $PPID";
    let mut command = lab("addr -e faults --buffer 4KB --format json sh -c");
    let output = command.args([script, LAB]).output().unwrap();
    let [samples, lost] = ["samples", "lost"].map(|key| number(&json(&output)[key]));
    assert!(lost > 0 && (25_600..26_600).contains(&(samples + lost)), "{samples} + {lost}");
    assert!(stderr(&output).contains("raise --buffer from 4 KB"), "{}", stderr(&output));
}

#[test]
fn memory_grows_with_pages_not_samples() {
    if !may_sample() {
        return;
    }
    let peak_kb = |loops: u64| {
        let script =
            format!("$0 mmap -f demand -l {loops} >/dev/null; grep VmHWM /proc/$PPID/status");
        let mut command = lab("addr -e faults --buffer 64KB --format json sh -c");
        let output = command.args([&script, LAB]).output().unwrap();
        let report = json(&output);
        assert!(number(&report["samples"]) + number(&report["lost"]) > 256 * loops);
        let said = stderr(&output);
        said.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    // A million samples of even eight bytes would take 8 MB.
    let (few, many) = (peak_kb(40), peak_kb(4000));
    assert!(many < few + 4000, "{few} kB, then {many} kB");
}

#[test]
fn the_command_keeps_its_status_and_stays_out_of_the_json() {
    if !may_sample() {
        return;
    }
    let output = lab("addr -e faults --format json sh -c").arg("echo hi; exit 7").output().unwrap();
    assert_eq!((output.status.code(), stderr(&output)), (Some(7), "hi\n".into()));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let names: Vec<_> = items(&report["mappings"]).iter().map(|it| &it["name"]).collect();
    assert!(names.contains(&&"[stack]".into()) && !names.contains(&&"[unknown]".into()));

    let output = lab("addr -e faults /nonexistent").output().unwrap();
    assert!(stderr(&output).contains("command not found") && output.stdout.is_empty());
}

#[test]
fn a_timeout_or_ctrl_c_ends_the_command_and_still_reports() {
    if !may_sample() {
        return;
    }
    let timed = report(&mut lab("addr -e faults --timeout 100 --format json sleep 1000"));
    assert!(timed["seconds"].as_f64() >= Some(0.1));

    let script = "exec $0 addr -e faults sh -c 'echo ready >&2; exec sleep 1000'";
    let output = interrupt(started(&mut shell(script), "ready"));
    assert_eq!(output.status.code(), Some(130));
    assert!(String::from_utf8_lossy(&output.stdout).contains("first touches only"));
}

#[test]
#[ignore = "needs memcached"]
fn memcached_under_load_shows_the_pages_that_it_filled() {
    const ITEMS: usize = 5000;
    const VALUE: usize = 8000;
    struct Server(std::process::Child);
    impl Drop for Server {
        fn drop(&mut self) {
            let _ = (self.0.kill(), self.0.wait());
        }
    }

    // Children inherit this, and one fault must not map 512 pages.
    rustix::thread::disable_transparent_huge_pages(true).unwrap();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new("memcached");
    command.args("-u nobody -l 127.0.0.1 -U 0 -t 4 -m 512 -p".split(' '));
    let mut server = Server(command.arg(address.port().to_string()).spawn().unwrap());
    while TcpStream::connect(address).is_err() {
        assert_eq!(server.0.try_wait().unwrap(), None);
        thread::sleep(std::time::Duration::from_millis(20));
    }

    let words = format!("addr -e faults --format json -p {}", server.0.id());
    let sampler = started(&mut lab(&words), "sampling process");
    let fill = |client: usize| {
        let (mut stream, value) = (TcpStream::connect(address).unwrap(), "x".repeat(VALUE));
        for item in 0..ITEMS {
            let request = format!("set {client}:{item} 0 0 {VALUE}\r\n{value}\r\n");
            stream.write_all(request.as_bytes()).unwrap();
            let mut reply = [0; 8];
            stream.read_exact(&mut reply).unwrap();
            assert_eq!(&reply, b"STORED\r\n");
        }
    };
    thread::scope(|scope| (0..4).for_each(|client| drop(scope.spawn(move || fill(client)))));
    drop(server);

    let report = json(&sampler.wait_with_output().unwrap());
    // A slab rounds an item up by at most a quarter.
    let stored = (4 * ITEMS * VALUE / PAGE) as u64;
    assert!((stored..stored * 13 / 10).contains(&number(&report["pages"])), "{}", report["pages"]);
    assert_eq!(report["lost"], 0);
}
