//! The real perf's output replays to the values that perf printed beside its counts.

use test_support::{Outcome, Rows, Scratch, json_lines};

use crate::*;

const FORMS: [&str; 4] = ["", "-x,", "-x';'", "-j"];
const DEBIANS: &str = "/usr/bin/perf";

/// The number before each `label` in any of perf's forms, and the worth of its last digit.
fn printed(output: &str, label: &str) -> Vec<(f64, f64)> {
    let value = |line: &str| {
        let before = line[..line.find(label)?].trim_end_matches("\"metric-unit\" : \"");
        let before = before.trim_end_matches([' ', ',', ';', '"']);
        // With `-x`, perf cuts a metric off at a decimal comma.
        let marks: &[char] = if line.contains(['#', '{']) { &['.', ','] } else { &['.'] };
        let start = before.rfind(|c: char| !c.is_ascii_digit() && !marks.contains(&c))? + 1;
        let number = before[start..].replace(',', ".");
        let decimals = number.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        Some((number.parse().ok()?, 0.1f64.powi(decimals as i32)))
    };
    output.lines().filter_map(value).collect()
}

/// Each of perf's values is one of ours, to within the digits that it printed.
#[track_caller]
fn assert_agrees(theirs: &[(f64, f64)], ours: &Rows, metric: &str, context: &str) {
    let rows = ours.0.iter().filter(|row| row["metric"] == metric);
    let mut ours = Vec::from_iter(rows.filter_map(|row| row["value"].as_f64()));
    assert!(!theirs.is_empty(), "perf printed no {metric}: {context}");
    for (value, digit) in theirs {
        // A clock of a few milliseconds has only three digits.
        let is_it = |own: &f64| (own - value).abs() <= digit + 0.01 * value;
        let at = ours.iter().position(is_it);
        ours.remove(at.unwrap_or_else(|| panic!("{value} is not in {ours:?}: {context}")));
    }
}

#[test]
#[ignore = "needs root, Debian's perf, the newest perf and locales"]
fn software_metrics_agree_in_every_mode_form_and_locale() {
    let scratch = Scratch::new(env!("CARGO_BIN_EXE_metric-eval"));
    assert_eq!(scratch.shell("localedef -i de_DE -f UTF-8 ./de_DE.UTF-8").status, 0);
    // perf 6.1 has this metric built in, and the newest has it as `page_faults_per_second`.
    scratch.write(
        "m.json",
        r#"[{"MetricName": "m", "BriefDescription": "Faults for each second of CPU time",
            "MetricExpr": "faults * 1e9 / (cpu\\-clock if #target_cpu else task\\-clock)"}]"#,
    );
    let work = "dd if=/dev/zero of=/dev/null bs=8M count=30 status=none";
    let newest = perf();
    let modes = [
        ("", ""),
        ("-r 2", ""),
        ("-a", ""),
        ("-a -A", ""),
        ("-a --per-socket", ""),
        ("-a --per-node", "--per-node"),
        ("-a --per-core", "--per-core"),
        ("-a -A -I 20 --interval-count 3", ""),
        ("-p $BUSY --per-thread", ""),
    ];
    for (mode, flags) in modes {
        let clock = if mode.contains("-a") { "cpu-clock" } else { "task-clock" };
        let old = (format!("{DEBIANS} stat -e faults,{clock}"), "/sec");
        let new = (format!("{newest} stat -M page_faults_per_second"), "faults/sec");
        // With -r, perf 6.1 divides by a mean that it does not print.
        let perfs = if mode == "-r 2" { vec![new] } else { vec![old, new] };
        for ((perf, label), form) in perfs.iter().flat_map(|it| FORMS.map(|form| (it, form))) {
            for locale in ["C", "de_DE.UTF-8"] {
                let script = format!(
                    "{} LOCPATH=$PWD LC_ALL={locale} {perf} {form} {mode} -- {work} 2>in || exit
                    {} $ME --replay in --metrics-file m.json -M m --format json {flags}",
                    if mode.contains("BUSY") {
                        "(while :; do x=$(:); done) & BUSY=$!;"
                    } else {
                        ""
                    },
                    if mode.contains("BUSY") { "kill $BUSY;" } else { "" },
                );
                let (run, output) = (scratch.shell(&script), scratch.read("in"));
                let context = format!("{script}\n{output}{}", run.stderr);
                assert_eq!(run.status, 0, "{context}");
                let scales = [("K", 1e3), ("M", 1e6)].into_iter().filter(|_| *label == "/sec");
                let mut theirs = printed(&output, label);
                for (prefix, scale) in scales {
                    let values = printed(&output, &format!("{prefix}{label}"));
                    theirs
                        .extend(values.iter().map(|(value, digit)| (value * scale, digit * scale)));
                }
                // The finest first, so that a coarse value does not take another's match.
                theirs.sort_by(|a, b| a.1.total_cmp(&b.1));
                assert_agrees(&theirs, &run.rows(), "m", &context);
            }
        }
    }
}

#[test]
#[ignore = "needs the rig, Debian's perf and the newest perf"]
fn iommu_metrics_agree_or_say_what_perf_got_wrong() {
    let work = "traffic add 5 mem_dte_hit=3000 mem_dte_mis=1000";
    let old = format!("{DEBIANS} stat -a -e mem_dte_hit,amd_iommu/csource=0xb/");
    let new = format!("{} stat -a -M {MISS_RATE}", perf());
    let runs = [
        (&new, "", None),
        (&new, "-x, --per-socket", None),
        (&new, "-j", None),
        (&new, "-A", None),
        (&new, "-I 1000 --summary", Some("`perf stat -I` reads")),
        (&new, "-r 2", Some("`perf stat -r` counts")),
        (&old, "", None),
        (&old, "--no-merge", None),
        (&old, "-x, --no-merge", None),
        (&old, "-j", None),
    ];
    let step = |(perf, flags, _): &(&String, &str, _)| {
        format!(
            "{perf} {flags} -o $TMPDIR/in -- {work}; cat $TMPDIR/in >&2
            metric-eval --replay $TMPDIR/in -M {MISS_RATE} --format json"
        )
    };
    let outcomes = rig("").run_all(&runs.each_ref().map(step));
    for ((perf, flags, fault), Outcome { stdout, stderr, .. }) in runs.iter().zip(&outcomes) {
        let (rows, context) = (Rows(json_lines(stdout)), format!("{perf} {flags}\n{stderr}"));
        let all = rows.series("all", MISS_RATE);
        assert!(!all.is_empty(), "{context}");
        match fault {
            Some(fault) => {
                assert!(all.iter().all(|row| row["missing"] == "invalid"), "{context}");
                assert!(stderr.contains(fault), "{context}");
            }
            None => assert_eq!(rows.value("all", MISS_RATE), 25.0, "{context}"),
        }
        if fault.is_none() && **perf == new {
            let theirs = printed(stderr, &format!("%  {MISS_RATE}"));
            assert_agrees(&theirs, &rows, MISS_RATE, &context);
        }
    }
}
