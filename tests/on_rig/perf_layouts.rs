//! Our keys and columns beside the real perf's, and perf's output replayed.

use std::collections::BTreeSet;

use test_support::{Outcome, json_lines};

use crate::*;

/// A line with each number replaced by its count of decimals, and without its event's name, whose
/// place in perf's output follows a hash table.
fn shape(line: &str) -> String {
    let words = line.split_inclusive([',', '"', ' ', '}']).map(|word| {
        let text = word.trim_end_matches([',', '"', ' ', '}']);
        let shown = match text.split_once('.') {
            _ if text.starts_with("amd_iommu/") => "EVENT".to_owned(),
            _ if text.parse::<f64>().is_err() => text.to_owned(),
            Some((_, decimals)) => format!("#.{}", decimals.len()),
            None => "#".to_owned(),
        };
        shown + &word[text.len()..]
    });
    words.collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
}

/// perf has no values for socket 1, and prints events once a metric, so lines are compared as a set.
fn shapes(run: &Outcome) -> BTreeSet<String> {
    assert_eq!((run.status, run.stdout.as_str()), (0, ""), "{run:?}");
    let lines =
        run.stderr.lines().filter(|line| !line.contains("S1") && !line.contains("Performance"));
    let shapes: BTreeSet<_> = lines.map(shape).collect();
    assert!(shapes.iter().any(|shape| shape.contains("#.")), "{run:?}");
    shapes
}

#[test]
#[ignore = "needs the rig and perf's source"]
fn every_layout_has_perfs_keys_and_columns() {
    let mut flags = Vec::new();
    for syntax in ["-j", "-x,", "-j --metric-only", "-x, --metric-only", "--metric-only"] {
        for scope in ["", "--per-socket"] {
            for when in ["-- true", "-I 100 --interval-count 1"] {
                flags.push(format!("-M iommudte -a {syntax} {scope} {when}"));
            }
        }
    }
    for metrics in ["iommuptw", "iommuptw,iommudte", "iommudte,iommuptw", "iotlb"] {
        flags.push(format!("-M {metrics} -a -x, --metric-only -- sleep 0.3"));
    }
    flags.push("-M iommuptw -a -j -- sleep 0.3".into());
    let perf = perf();
    let both = |flags: &String| [format!("{perf} stat {flags}"), format!("metric-eval {flags}")];
    let runs = rig("").run_all(&flags.iter().flat_map(both).collect::<Vec<_>>());

    for (flags, runs) in flags.iter().zip(runs.chunks(2)) {
        let (theirs, mut ours) = (shapes(&runs[0]), shapes(&runs[1]));
        ours.retain(|line| !line.starts_with("note:"));
        assert_eq!(ours, theirs, "{flags}");
        let data = runs[1].stderr.lines().filter(|line| !line.starts_with("note:"));
        if flags.contains("-j") {
            data.for_each(|line| drop(json_lines(line)));
        } else if flags.contains("-x,") {
            assert_eq!(data.map(|line| line.split(',').count()).collect::<BTreeSet<_>>().len(), 1);
        }
    }
}

#[test]
#[ignore = "needs the rig and perf's source"]
fn perfs_output_replays_but_not_where_it_is_wrong() {
    let perf = perf();
    let through = |flags: &str, ours: &str| {
        format!(
            "{perf} stat -M iommudte -o $TMPDIR/out {flags} -- traffic add 0 mem_dte_hit=750 mem_dte_mis=250
             metric-eval --replay $TMPDIR/out -M iommudte --format json {ours}"
        )
    };
    for syntax in ["-j", "-x,"] {
        let [total, sockets, instances, intervals, repeated, cpus] = rig("").run([
            &through(&format!("-a {syntax}"), ""),
            &through(&format!("-a {syntax} --per-socket"), "--per-socket"),
            &through(&format!("-a {syntax} -A"), "--per-iommu"),
            &through(&format!("-a {syntax} -I 100"), ""),
            &through(&format!("-a {syntax} -r 2"), ""),
            &through(&format!("-C 0-3 {syntax} --per-socket"), ""),
        ]);
        for run in [&total, &sockets] {
            assert_eq!(run.rows().scopes(), ["all"]);
            assert_eq!(run.rows().value("all", MISS_RATE), 25.0);
            assert!(run.rows().value("all", LOOKUPS) > 0.0);
        }
        assert_eq!(instances.rows().value("amd_iommu_0", MISS_RATE), 25.0);
        for (run, reason) in [(intervals, "-I"), (repeated, "-r"), (cpus, "several CPUs")] {
            assert_eq!(run.status, 1, "{run:?}");
            run.assert_said(&[reason]);
            let rows = json_lines(&run.stdout);
            assert!(
                !rows.is_empty() && rows.iter().all(|row| row["missing"] == "invalid"),
                "{run:?}"
            );
        }
    }
}
