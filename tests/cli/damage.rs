//! Files as people save them, files that are damaged, and writes that fail.

use crate::recording::three_seconds;
use crate::*;

/// The ways in which an editor or a transfer may change a text.
pub fn as_people_save(text: &str) -> Vec<Vec<u8>> {
    let utf16 = |bytes: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect()
    };
    vec![
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\n\n").into(),
        text.trim_end_matches('\n').into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ]
}

fn edited(edit: impl FnOnce(&mut Vec<String>)) -> String {
    let mut lines = three_seconds().lines().map(str::to_owned).collect();
    edit(&mut lines);
    lines.iter().map(|line| format!("{line}\n")).collect()
}

#[test]
fn however_it_was_saved_the_result_is_the_same() {
    let clean = replay(three_seconds(), "");
    for saved in as_people_save(&three_seconds()) {
        let run = replay(saved, "");
        assert_eq!((run.status, &run.stdout, run.stderr.as_str()), (0, &clean.stdout, ""));
    }
}

#[test]
fn a_cut_anywhere_in_the_last_sample_leaves_the_whole_ones() {
    let text = three_seconds();
    let (start, end) = (text.rfind("{\"sample").unwrap(), text.rfind("\n{\"end").unwrap());
    for cut in (start - 1..end).step_by(7) {
        let run = replay(&text[..cut], "-M iommudte");
        assert_eq!(run.rows().value("all", LOOKUPS), 550.0);
        run.assert_said(&["cut off", "2.000 s"]);
    }
    let first = text.find("{\"sample").unwrap();
    replay(&text[..first + 9], "").assert_refused(1, &["before its first whole interval"]);
}

#[test]
fn damage_is_reported_with_its_line_and_gives_no_total() {
    let cases: [(String, &str); 7] = [
        (edited(|lines| lines[3].truncate(30)), "line 4: the recording is damaged"),
        (edited(|lines| lines[3] = lines[3].replace("900", "-900")), "line 4"),
        (edited(|lines| lines[3] = lines[3].replace(",900", "")), "line 4: this sample's readings"),
        (edited(|lines| drop(lines.remove(3))), "line 4: this sample does not start"),
        (edited(|lines| drop(lines.remove(4))), "3 samples were written, and 2 are here"),
        (edited(|lines| drop(lines.remove(1))), "line 2: a sample has no plan"),
        (three_seconds().repeat(2), "line 7: the recording has ended"),
    ];
    for (text, words) in cases {
        replay(text, "").assert_refused(1, &[words]);
    }
}

#[test]
fn other_files_are_refused_by_what_they_are() {
    let newer = three_seconds().replace("\"version\":1", "\"version\":2");
    replay(newer, "").assert_refused(1, &["format version 2", "newer metric-eval"]);
    replay(three_seconds().replace('\n', "\r"), "").assert_refused(1, &["CR alone"]);
    replay(format!("# mine\n{}", three_seconds()), "").assert_refused(1, &["line 2: a recording"]);
    replay("", "").assert_refused(1, &["is empty"]);
    replay("hello\n", "").assert_refused(1, &["is no recording"]);
    replay(b"\xfd7zXZ\0\0\x04", "").assert_refused(1, &["is in xz", "xzcat"]);
    replay(b"PERFILE2h\0\0\0", "").assert_refused(1, &["perf stat report"]);
    replay([0, 159, 146, 150], "").assert_refused(1, &["not text"]);
    scratch().run("--replay absent").assert_refused(1, &["cannot open absent"]);
    scratch().run("--replay .").assert_refused(1, &["directory"]);
}

#[test]
fn huge_lines_and_deep_nesting_are_refused_in_little_memory() {
    let capped = |content: String| scratch_with(content).shell("ulimit -v 262144; $ME --replay in");
    scratch()
        .shell("ulimit -v 262144; $ME --replay /dev/zero")
        .assert_refused(1, &["at most 8 MiB"]);
    capped(edited(|lines| lines[1] = "{\"plan\":{\"x\":".to_owned() + &"[".repeat(1 << 20)))
        .assert_refused(1, &["line 2"]);
    let wide = format!(
        "{{\"sample\":{{\"start_ns\":0,\"end_ns\":1,\"readings\":[{}[]]}}}}",
        "[0],".repeat(2_000_000)
    );
    capped(edited(|lines| lines[2] = wide)).assert_refused(1, &["line 3"]);
}

#[test]
fn a_failed_write_is_an_error() {
    let scratch = scratch_with(three_seconds());
    scratch.run("--replay in -o /dev/full").assert_refused(1, &["cannot write /dev/full"]);
    scratch.shell("$ME --replay in >/dev/full").assert_refused(1, &["cannot write to stdout"]);
    scratch.run("--replay in -o no/folder").assert_refused(1, &["cannot write no/folder"]);
    assert_eq!(scratch.shell("$ME --replay in -j 2>/dev/full").status, 1);
}

#[test]
fn no_file_is_destroyed_by_a_run_that_fails_to_start_or_as_its_own_output() {
    let scratch = scratch_with(three_seconds());
    scratch.write("old", "kept");
    scratch.run("--replay in -o old -M iommuptw").assert_refused(1, &["lacks"]);
    scratch.write("damaged", edited(|lines| lines[3].truncate(30)));
    scratch.run("--replay damaged -o old").assert_refused(1, &["line 4"]);
    scratch.shell("ln in same; $ME --replay in -o same").assert_refused(2, &["same file"]);
    scratch.shell("$ME --replay - -o in <in").assert_refused(2, &["same file"]);
    assert_eq!((scratch.read("old"), scratch.read("in")), ("kept".into(), three_seconds()));
}
