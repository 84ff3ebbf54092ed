//! The output formats.

use serde_json::json;
use test_support::json_lines;

use crate::recording::*;
use crate::*;

/// S0 has no IOMMU. S1 misses 4 of 10,000 in a second, then 100 of 400 in the half that it ran.
fn scratch() -> Scratch {
    let recording = Recording::new().plan([iommu(0, Some(1), &[HIT, MISS])]);
    scratch_with(recording.sample([ran(1.0, &[9996, 4])]).sample([ran(0.5, &[300, 100])]).text())
}

#[test]
fn every_format() {
    let scratch = scratch();
    let mut shown = String::new();
    for flags in [
        "",
        "-I 1000 --per-iommu",
        "--format json -I 1000",
        "--format csv",
        "-j",
        "-j --per-socket -I 1000",
        "-j --metric-only --per-socket",
        "-x, --per-node",
        "-x; --metric-only --per-socket -I 1000",
        "-x, -A",
        "--metric-only --per-socket",
        "--metric-only -I 1000",
    ] {
        let run = scratch.run(&format!("--replay in -M iommudte {flags}"));
        assert_eq!(run.status, 0);
        shown += &format!("$ metric-eval {flags}\n{}--- stderr\n{}\n", run.stdout, run.stderr);
    }
    insta::assert_snapshot!(shown);
}

#[test]
fn output_is_the_same_in_every_locale() {
    let scratch = scratch();
    let run = |locale| Outcome::of(scratch.command("--replay in").env("LC_ALL", locale)).stdout;
    assert_eq!(run("de_DE.UTF-8"), run("C"));
}

#[test]
fn a_file_is_replaced_or_appended_to_with_one_header() {
    let scratch = scratch();
    scratch.write("out", "x".repeat(10_000));
    let run = |flags| scratch.run(&format!("--replay in -M iommudte --format csv -o out {flags}"));
    assert_eq!(run("").stdout, "");
    let once = scratch.read("out");
    run("--append");
    assert_eq!(scratch.read("out"), once.clone() + once.split_once('\n').unwrap().1);
}

#[test]
fn a_users_text_stays_text() {
    let scratch = scratch();
    let metric = json!([{"MetricName": "m", "MetricExpr": "amd_iommu@mem_dte_mis@",
        "ScaleUnit": "1=cmd|a,b", "BriefDescription": "A test"}]);
    scratch.write("m.json", metric.to_string());
    let odd = r#"\"\u001b[2J\n"#;
    let recording = scratch.read("in").replace(r#""label":null"#, &format!(r#""label":"{odd}""#));
    scratch.write("in", recording.replace("eth0", odd));
    let run = |flags: &str| {
        let run = scratch.run(&format!("--replay in --metrics-file m.json -M m -o out {flags}"));
        assert_eq!(run.status, 0, "{run:?}");
        run.assert_said(&[r#"recording: "\u{1b}[2J"#]);
        scratch.read("out")
    };
    assert_eq!(json_lines(&run("--format json"))[0]["unit"], "=cmd|a,b");
    assert_eq!(json_lines(&run("-j --metric-only"))[0]["=cmd|a,b  m"], "204.0");
    for flags in ["--format csv", "-x,", "-x, --metric-only"] {
        assert!(run(flags).contains(r#""'=cmd|a,b"#), "{}", run(flags));
    }
    assert!(run("--per-iommu").contains("mlx5_core \"\\u{1b}[2J\\n\n"), "{}", run("--per-iommu"));
}
