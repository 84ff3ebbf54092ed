//! What a replay gives, and what it refuses.

use test_support::{assert_near, checkout};

use crate::recording::three_seconds;
use crate::*;

fn lookups(arguments: &str) -> Vec<(f64, f64)> {
    let rows = replay(three_seconds(), &format!("-M iommudte {arguments}")).rows();
    let point =
        |row: &&serde_json::Value| (row["time"].as_f64().unwrap(), row["value"].as_f64().unwrap());
    rows.series("all", LOOKUPS).iter().map(point).collect()
}

#[test]
fn a_recording_of_format_version_1_opens() {
    let recording = std::fs::read(checkout().join("tests/fixtures/recording-v1.jsonl")).unwrap();
    let run = replay(recording, "");
    run.assert_said(&["simulated"]);
    // The rig injected 10,000 misses in 1,000,000 lookups, and 50,000 in 100,000.
    assert_eq!(run.rows().value("0000:21:01.0", MISS_RATE), 1.0);
    assert_eq!(run.rows().value("0000:21:02.0", MISS_RATE), 50.0);
    assert_near(run.rows().value("all", MISS_RATE), 100.0 * 60.0 / 1100.0, 1e-9);
}

#[test]
fn intervals_can_be_joined_and_cut() {
    assert_eq!(lookups(""), [(3.0, 700.0)]);
    assert_eq!(lookups("-I 1000"), [(1.0, 100.0), (2.0, 1000.0), (3.0, 1000.0)]);
    assert_eq!(lookups("-I 2000"), [(2.0, 550.0), (3.0, 1000.0)]);
    assert_eq!(lookups("-I 1000 --interval-count 1"), [(1.0, 100.0)]);
    assert_eq!(lookups("--from 1"), [(3.0, 1000.0)]);
    assert_eq!(lookups("--to 2"), [(2.0, 550.0)]);
    assert_eq!(lookups("--from 1 --to 2000ms -I 1000"), [(2.0, 1000.0)]);
}

#[test]
fn without_names_it_gives_what_the_events_allow() {
    assert_near(
        replay(three_seconds(), "").rows().value("S1", MISS_RATE),
        100.0 * 450.0 / 2100.0,
        1e-9,
    );
}

#[test]
fn names_are_taken_in_any_letter_case() {
    assert_eq!(
        replay(three_seconds(), "-M IOMMUdte").stdout,
        replay(three_seconds(), "-M iommudte").stdout
    );
}

#[test]
fn what_was_not_recorded_is_refused() {
    for (arguments, status, words) in [
        ("-M iommuptw", 1, "amd_iommu/page_tbl_read_tot/"),
        ("--per-device", 1, "no counts for single devices"),
        ("--device bond0", 1, "no counts for 0000:21:01.0 alone"),
        ("--device eht0", 1, "did you mean `eth0`?"),
        ("-I 100", 1, "a sample every 1000 ms"),
        ("--from 5", 1, "no interval within"),
        ("--to 0.1", 1, "no interval within"),
        ("--from 2 --to 1", 2, "before"),
    ] {
        replay(three_seconds(), arguments).assert_refused(status, &[words]);
    }
}

#[test]
fn it_reads_a_pipe_and_ends_quietly_on_a_closed_one() {
    let run =
        scratch_with(three_seconds()).shell("cat in | $ME --replay - -M iommudte --format json");
    assert_eq!(run.rows().value("all", LOOKUPS), 700.0);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = Outcome::of(scratch_with(three_seconds()).command("--replay in").stdout(writer));
    assert_eq!((closed.status, closed.stderr.as_str()), (0, ""));
}
