//! The compact table that a terminal gets, and the columns of CSV.

use serde_json::json;

use crate::recording::{Recording, with_markup};
use crate::tmux::Tmux;
use crate::{BINARY, MISS_RATE, scratch};

const EVENTS: [&str; 8] = [
    "mem_trans_total",
    "mem_iommu_tlb_pte_hit",
    "mem_iommu_tlb_pte_mis",
    "page_tbl_read_tot",
    "mem_iommu_tlb_pde_hit",
    "mem_iommu_tlb_pde_mis",
    "mem_dte_mis",
    "cmd_processed_inv",
];

/// Two seconds of eight IOMMUs. The first is past its threshold of table reads, and six are idle.
fn night() -> Recording {
    let counts = |iommu| match iommu {
        0 => vec![6_000_000, 4_800_000, 1_200_000, 3_000_000, 0, 0, 7, 0],
        1 => vec![17_000_380, 17_000_380, 0, 0, 0, 0, 0, 1500],
        _ => vec![0; 8],
    };
    let start = Recording::new(8, &EVENTS).with("/started", json!("2026-12-20T02:10:00Z"));
    (0..2).fold(start, |recording, _| recording.sample(1000, |iommu| (1.0, counts(iommu))))
}

/// The screen of 80 columns after a replay, with `flags` for tmux's `capture-pane`.
fn screen(
    scratch: test_support::Scratch,
    environment: &str,
    arguments: &str,
    flags: &str,
) -> String {
    let script = format!(
        "unset NO_COLOR; TZ=CET-1 {environment} '{BINARY}' --replay in {arguments} 2>/dev/null
        echo END; read -r _"
    );
    let tmux = Tmux::script(scratch, 80, &script);
    tmux.wait_for("END");
    tmux.command(&format!("capture-pane -p -J {flags}")).split_once("END").unwrap().0.to_owned()
}

#[test]
#[ignore = "needs tmux"]
fn it_fits_80_columns_in_each_arrangement() {
    let shown = ["", "--per-iommu", "-I 1000", "-I 1000 --per-iommu"].map(|flags| {
        let screen = screen(scratch([("in", night())]), "", &format!("-M iommu {flags}"), "");
        assert!(screen.lines().all(|line| line.trim_end().chars().count() <= 80), "{screen}");
        format!(
            "$ {flags}\n{}",
            String::from_iter(screen.lines().map(|it| format!("{}\n", it.trim_end())))
        )
    });
    insta::assert_snapshot!(shown.join("\n"));
}

#[test]
#[ignore = "needs tmux"]
fn marks_have_colour_unless_it_is_turned_off() {
    for (environment, coloured) in [("", true), ("NO_COLOR=1", false)] {
        let scratch = scratch([("in", night())]);
        let metric = "#[threshold(value > 10)] metric own: \"misses\" = amd_iommu::mem_dte_mis;";
        scratch.write("own.metrics", format!("/// Misses\n#[zen(2..)] {metric}"));
        let screen = screen(scratch, environment, "-M own --metrics-file own.metrics", "-e");
        assert_eq!(screen.contains("31m14!"), coloured, "{screen}");
        assert!(screen.contains("14!") && screen.contains('\u{1b}') == coloured, "{screen}");
    }
}

#[test]
#[ignore = "needs tmux"]
fn an_explicit_format_keeps_the_long_table() {
    let piped = scratch([("in", night())]).run("--replay in -M iotlb_miss_rate").stdout;
    let screen = screen(scratch([("in", night())]), "", "-M iotlb_miss_rate --format table", "");
    assert_eq!(crate::tmux::squeezed(&screen), crate::tmux::squeezed(&piped));
}

#[test]
#[ignore = "needs tmux"]
fn text_stays_text() {
    let screen = screen(with_markup(), "", "--per-iommu --metrics-file own.json -M own", "");
    assert!(screen.contains("amd_iommu_0  <script>x()</script…"), "{screen}");
}

#[test]
fn csv_has_new_columns_only_on_request() {
    let recording = Recording::of_misses(&[250])
        .with("/started", json!("2026-12-20T02:10:00Z"))
        .with("/host/iommus/0/devices/0/names", json!(["=eth,0"]));
    let scratch = scratch([("in", recording)]);
    let run = |flags: &str| scratch.run(&format!("--replay in -M {MISS_RATE} --per-iommu {flags}"));
    let chosen = "devices,value,timestamp\n\"'=eth,0 eth1\",25,2026-12-20T02:10:01.000Z\n";
    assert!(run("--columns devices,value,timestamp").stdout.starts_with(chosen));
    let (plain, added) = (run("--format csv").stdout, run("--format csv --columns host").stdout);
    let expected = plain.lines().zip(["host", "test", "test"]).map(|(a, b)| format!("{a},{b}\n"));
    assert_eq!(added, String::from_iter(expected));
    run("--columns vaule").assert_refused(2, &["value"]);
    run("--columns value --format json").assert_refused(2, &["--format csv"]);
}
