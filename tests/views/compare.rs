//! `metric-eval compare`

use serde_json::{Value, json};
use test_support::{Rows, Scratch, assert_near};

use crate::recording::{Recording, address, with_markup};
use crate::{LOOKUPS, MISS_RATE, scratch};

fn compare(scratch: &Scratch, arguments: &str) -> Rows {
    scratch.run(&format!("compare {arguments} --format json")).rows()
}

fn pair(a: &[u64], b: &[u64]) -> Scratch {
    scratch([("a", Recording::of_misses(a)), ("b", Recording::of_misses(b))])
}

#[track_caller]
fn assert_number(row: &Value, pointer: &str, expected: f64) {
    let value = row.pointer(pointer).and_then(Value::as_f64);
    assert_near(value.unwrap_or_else(|| panic!("no {pointer} in {row}")), expected, 1e-9);
}

#[test]
fn the_table_says_what_differs_and_what_changed() {
    let lazy = json!("translated (lazy)");
    let after = Recording::of_misses(&[40, 50, 60]).with("/host/settings/iommu_mode", lazy);
    let before = Recording::of_misses(&[190, 200, 210]).with("/label", json!("made up"));
    let outcome = scratch([("a", before), ("b", after)]).run("compare a b");
    // Each side's deviation is 1, so the spread is twice the root of 2.
    let expected = "\
A: a, 3.000 s: made up
B: b, 3.000 s

Settings that differ:
  iommu_mode  A: translated (strict)
              B: translated (lazy)

  scope         A         B    change      of A    spread  verdict

lpm_iommu_dte_lookups (lookups/s)
  S0            -         -         -         -         -  both missing: no-pmu
  S1         1000      1000         0       0 %         0  same
  all        1000      1000         0       0 %         0  same

lpm_iommu_dte_miss_rate (%)
  S0            -         -         -         -         -  both missing: no-pmu
  S1        20.00     5.000    -15.00  -75.00 %     2.828  better
  all       20.00     5.000    -15.00  -75.00 %     2.828  better

# The spread is only between intervals. Runs may differ more: give several, as a1,a2,a3.
# better, worse: the change exceeds the spread.
";
    assert_eq!(outcome.stdout, expected);
}

#[test]
fn runs_that_differ_outweigh_steady_intervals() {
    let runs = [("a1", 100), ("a2", 200), ("a3", 300), ("b1", 50), ("b2", 150), ("b3", 250)];
    let scratch = scratch(runs.map(|(name, misses)| (name, Recording::of_misses(&[misses; 3]))));
    let judge = |sides: &str, between: &str, verdict: &str| {
        let row = compare(&scratch, sides).row("all", MISS_RATE).clone();
        assert_eq!([&row["spread_between"], &row["verdict"]], [between, verdict], "{row}");
        assert_eq!(row["exceeds_spread"], verdict != "within-spread");
        assert_number(&row, "/change", if sides.starts_with('a') { -5.0 } else { 5.0 });
        row
    };
    judge("a2 b2", "intervals", "better");
    judge("b2 a2", "intervals", "worse");
    assert_number(&judge("a1,a2,a3 b2", "mixed", "within-spread"), "/spread", 20.0);
    assert_number(&judge("a1,a2,a3 b1,b2,b3", "runs", "within-spread"), "/spread", 800f64.sqrt());
}

#[test]
fn one_interval_gives_no_spread_and_no_verdict() {
    let rows = compare(&pair(&[200], &[50]), "a b");
    let row = rows.row("all", MISS_RATE);
    assert!(row["verdict"] == "no-spread" && row["exceeds_spread"].is_null(), "{row}");
}

#[test]
fn an_idle_side_is_never_better() {
    let steady = |counts: [u64; 2]| {
        (0..3).fold(Recording::of_lookups(1), |r, _| r.sample(1000, |_| (1.0, counts.to_vec())))
    };
    let runs = [("busy", [800, 200]), ("idle", [0, 0]), ("quiet", [7, 0]), ("perfect", [900, 0])];
    let scratch = scratch(runs.map(|(name, counts)| (name, steady(counts))));
    let misses = "lpm_iommu_dte_misses_per_sec";
    for (b, verdict) in [
        ("idle", "idle"),
        ("perfect,idle", "idle"),
        ("quiet", "nearly-idle"),
        ("perfect", "better"),
    ] {
        // No misses a second is told from no traffic even when no other metric is asked for.
        for metric in [MISS_RATE, misses] {
            let rows = compare(&scratch, &format!("busy {b} -M {metric} --work-rate 1,1"));
            let row = rows.row("all", metric);
            assert_eq!(row["verdict"], verdict, "{b}: {row}");
            assert_eq!(row["change"].is_null(), verdict == "idle", "{b}: {row}");
        }
    }
}

#[test]
fn a_change_from_zero_has_no_percentage() {
    let scratch = pair(&[0, 0], &[50, 50]);
    let rows = compare(&scratch, "a b");
    let row = rows.row("all", MISS_RATE);
    assert!(row["change"] == 5.0 && row["change_percent"].is_null(), "{row}");
    assert!(scratch.run("compare a b").stdout.contains("from 0         0  worse"));
}

#[test]
fn only_the_definitions_say_which_way_is_better() {
    let scratch = pair(&[200, 200], &[50, 50]);
    let definitions = r#"
        /// Metrics
        #[zen(2..)]
        group own {
            let hits = amd_iommu::mem_dte_hit;
            let misses = amd_iommu::mem_dte_mis;
            /// No cost, and no threshold
            metric plain: "%" = d_ratio(hits, hits + misses);
            /// Bad when low
            #[threshold((value < 90) & (hits > 10))]
            metric floored: "%" = d_ratio(hits, hits + misses);
            /// Bad when high, whatever it counts
            #[threshold(90 < value)]
            metric capped: "%" = d_ratio(hits, hits + misses);
            /// Bad either way
            #[threshold((value < 1) | (value > 50))]
            metric banded: "%" = d_ratio(misses, hits + misses);
            /// A cost in the denominator
            metric inverse: "hits/miss" = d_ratio(hits, misses);
        }"#;
    scratch.write("own.metrics", definitions);
    let rows = compare(&scratch, "a b --metrics-file own.metrics -M own");
    let verdicts = ["plain", "floored", "capped", "banded", "inverse"]
        .map(|metric| rows.row("all", metric)["verdict"].clone());
    assert_eq!(verdicts, ["higher", "better", "worse", "lower", "higher"]);
}

#[test]
fn work_rates_restate_rates_and_totals_but_no_ratio() {
    // B misses half as much again each second, does three times the work, and runs for longer.
    let scratch = pair(&[90, 100, 110], &[150; 6]);
    scratch.write(
        "own.metrics",
        "/// Misses\n#[zen(2..)] metric total: \"misses\" = amd_iommu::mem_dte_mis;",
    );
    let rate = "lpm_iommu_dte_misses_per_sec";
    let arguments = format!("a b --metrics-file own.metrics -M total,{rate},{MISS_RATE}");

    let outcome = scratch.run(&format!("compare {arguments} --format json"));
    outcome.assert_said(&["only with --work-rate", "differ in length"]);
    let plain = outcome.rows();
    assert_eq!(["total", rate].map(|it| &plain.row("all", it)["verdict"]), ["higher", "worse"]);
    assert_number(plain.row("all", "total"), "/a/deviation", 30.0);

    let restated = compare(&scratch, &format!("{arguments} --work-rate 1000,3e3"));
    for row in ["total", rate].map(|metric| restated.row("all", metric)) {
        assert_eq!([&row["unit"], &row["verdict"]], ["misses/work", "better"]);
        for (pointer, value) in [("/a/value", 0.1), ("/b/value", 0.05), ("/spread", 0.02)] {
            assert_number(row, pointer, value);
        }
    }
    assert_eq!(restated.row("all", MISS_RATE), plain.row("all", MISS_RATE));
    for rates in ["1", "1,0", "1,2,3", "1,nan", "inf,1"] {
        scratch.run(&format!("compare a b --work-rate {rates}")).assert_refused(2, &["above 0"]);
    }
}

#[test]
fn a_warm_up_is_skipped_and_a_short_last_interval_is_in_the_total_only() {
    let a = Recording::of_misses(&[900, 100, 100]).sample(1, |_| (1.0, vec![0, 400]));
    let scratch = scratch([("a", a), ("b", Recording::of_misses(&[900, 100, 100]))]);
    let rows = compare(&scratch, "a b --from 1");
    let row = rows.row("all", MISS_RATE);
    assert_eq!([&row["a"]["value"], &row["b"]["value"], &row["spread"]], [25.0, 10.0, 0.0]);
}

#[test]
fn a_scope_that_a_run_lacks_is_missing_and_estimates_are_marked() {
    let wide = Recording::of_lookups(2).sample(1000, |_| (0.5, vec![450, 50]));
    let scratch = scratch([("narrow", Recording::of_misses(&[100])), ("wide", wide)]);
    let rows = compare(&scratch, "narrow,wide wide --per-iommu");
    assert_eq!(rows.row("amd_iommu_0", LOOKUPS)["verdict"], "same");
    let row = rows.row("amd_iommu_1", LOOKUPS);
    assert_eq!(row["a"], json!({"value": null, "missing": "not-recorded"}));
    assert_eq!(row["b"], json!({"value": 1000.0, "coverage": 0.5, "estimate": true}));
    let setting = json!({"kind": "setting", "setting": "iommus", "a": ["1", "2"], "b": ["2"]});
    assert!(rows.0.contains(&setting), "{rows:?}");
}

#[test]
fn one_device_is_not_set_beside_a_whole_host() {
    let blank = || Recording::of_lookups(1);
    let device = blank().plan([(0, Some(0))]).sample(1000, |_| (1.0, vec![9, 1]));
    let both = blank().plan([(0, None), (0, Some(0))]);
    let both = both.sample(1000, |group| (1.0, vec![[999, 19][group], 1]));
    let scratch =
        scratch([("whole", Recording::of_misses(&[1])), ("device", device), ("both", both)]);
    scratch.run("compare whole device").assert_refused(1, &["whole: ", &address(0, 0)]);
    assert_eq!(compare(&scratch, "both device").row("all", LOOKUPS)["change"], -10.0);
}

#[test]
fn commas_part_only_names_that_do_not_exist() {
    let names = ["x", "y", "pages=4k,run=1", "pages=4k,run=2"];
    let scratch = scratch(names.map(|name| (name, Recording::of_misses(&[1]))));
    let rows = compare(&scratch, "x,y pages=4k,run=1,pages=4k,run=2");
    assert_eq!(Vec::from_iter(rows.0.iter().filter_map(|row| row["file"].as_str())), names);
    scratch.run("compare x,z y").assert_refused(1, &["cannot open z:"]);
    scratch.run("compare x,./x y").assert_refused(2, &["twice"]);
}

#[test]
fn recordings_of_different_metrics_say_so() {
    let made_for = |metric| Recording::of_misses(&[1]).with("/metrics", json!([metric]));
    let all = Recording::of_misses(&[1]);
    let scratch = scratch([("a", made_for(LOOKUPS)), ("b", made_for(MISS_RATE)), ("all", all)]);
    scratch.run("compare a b").assert_refused(1, &["different metrics", "-M"]);
    scratch.run("compare a all").assert_said(&["left out", MISS_RATE]);
}

#[test]
fn text_stays_text() {
    let scratch = with_markup();
    scratch.write("plain", Recording::of_misses(&[1]).cut_off());
    let outcome = scratch.run("compare in plain --metrics-file own.json -M own");
    outcome.assert_said(&["warning: plain was cut off"]);
    assert!(outcome.stdout.contains(r"\u{1b}[31m\nend"), "{outcome:?}");
    assert!(!(outcome.stdout + &outcome.stderr).contains(['\u{1b}', '\u{7}']));
}

#[test]
fn very_long_names_are_printed() {
    let long = "0".repeat(70_000);
    let scratch = pair(&[1], &[1]);
    scratch.write("setting", scratch.read("a").replace("iommu_mode", &long));
    scratch.write("scope", scratch.read("a").replace("amd_iommu_0", &format!("amd_iommu_{long}")));
    for arguments in ["compare setting b", "--replay scope --metric-only --per-iommu"] {
        let outcome = scratch.run(arguments);
        assert_eq!(outcome.status, 0, "{arguments}");
        assert!((outcome.stdout + &outcome.stderr).contains(&long), "{arguments}");
    }
}

fn steady(events: &[&str], counts: &[&[u64]]) -> Recording {
    let second = |r: Recording, _| r.sample(1000, |iommu| (1.0, counts[iommu].to_vec()));
    (0..3).fold(Recording::new(counts.len(), events), second)
}

#[test]
fn costs_that_all_but_vanish_are_no_sign_of_idleness() {
    let misses = |count| steady(&["mem_dte_mis"], &[&[count]]);
    let full = steady(&["mem_dte_mis", "mem_dte_hit"], &[&[100_000, 90_000_000]]);
    let scratch = scratch([("small", misses(100_000)), ("huge", misses(100)), ("full", full)]);
    let metric = "lpm_iommu_dte_misses_per_sec";
    for (sides, verdict) in [("small huge", "better"), ("full small", "same")] {
        let rows = compare(&scratch, &format!("{sides} -M {metric} --work-rate 1,1"));
        assert_eq!(rows.row("all", metric)["verdict"], verdict, "{sides}");
    }
}

#[test]
fn a_ratio_of_costs_is_as_busy_as_they_are() {
    let run = |counts: &[u64]| steady(&["page_tbl_read_tot", "page_tbl_read_nst"], &[counts]);
    let scratch = scratch([("a", run(&[100_000, 50_000])), ("b", run(&[10, 1]))]);
    let metric = "lpm_iommu_ptw_nested_read_ratio";
    let rows = compare(&scratch, &format!("a b -M {metric}"));
    assert_eq!(rows.row("all", metric)["verdict"], "nearly-idle");
}

#[test]
fn less_traffic_is_no_improvement_unless_the_work_was_done() {
    let run = |counts: &[&[u64]]| steady(&["mem_dte_hit", "mem_dte_mis"], counts);
    let scratch = scratch([
        ("busy", run(&[&[800, 200], &[9900, 100]])),
        ("slow", run(&[&[80, 0], &[990, 0]])),
        ("half", run(&[&[0, 0], &[9900, 100]])),
    ]);
    for (arguments, verdict) in [
        ("busy slow", "less-busy"),
        ("slow busy", "less-busy"),
        ("busy half", "less-busy"),
        ("busy slow --work-rate 10,1", "less-busy"),
        ("busy slow --work-rate 10,10", "better"),
    ] {
        let rows = compare(&scratch, &format!("{arguments} -M {MISS_RATE}"));
        assert_eq!(rows.row("all", MISS_RATE)["verdict"], verdict, "{arguments}");
    }
}

#[test]
fn a_ratio_of_two_events_does_not_hide_a_gain() {
    let start = Recording::of_lookups(1).sample(1000, |_| (1.0, vec![0, 2]));
    let b = (0..9).fold(start, |r, _| r.sample(1000, |_| (1.0, vec![980, 20])));
    let scratch = scratch([("a", Recording::of_misses(&[200; 10])), ("b", b)]);
    assert_eq!(compare(&scratch, "a b").row("all", MISS_RATE)["verdict"], "better");
}

#[test]
fn a_rate_is_known_by_its_formula_not_by_its_unit() {
    let scratch = pair(&[200, 200], &[50, 50]);
    let metric = "#[zen(2..)] metric hz: \"Hz\" = amd_iommu::mem_dte_mis / interval_sec;";
    scratch.write("own.metrics", format!("/// Misses\n{metric}"));
    let row = |flags: &str| {
        let rows = compare(&scratch, &format!("a b --metrics-file own.metrics -M hz {flags}"));
        rows.row("all", "hz").clone()
    };
    assert_eq!(row("")["unit"], "Hz");
    let restated = row("--work-rate 10,10");
    assert_eq!([&restated["verdict"], &restated["unit"]], ["better", "Hz per work/s"]);
}

#[test]
fn a_cost_per_second_is_judged_against_the_traffic() {
    let run = |counts: &[u64]| steady(&["mem_trans_total", "cmd_processed_inv"], &[counts]);
    let scratch = scratch([
        ("lazy", run(&[6_000_000, 0])),
        ("strict", run(&[6_000_000, 899_000])),
        ("faster", run(&[9_000_000, 1_348_500])),
    ]);
    let metric = "lpm_iommu_invalidations_per_sec";
    for (sides, verdict, status) in [
        ("lazy strict", "worse", 1),
        ("lazy faster", "worse", 1),
        ("strict lazy", "better", 0),
        ("strict faster", "higher", 0),
    ] {
        let arguments = format!("{sides} -M {metric}");
        assert_eq!(compare(&scratch, &arguments).row("all", metric)["verdict"], verdict, "{sides}");
        assert_eq!(scratch.run(&format!("compare {arguments} --fail-on worse")).status, status);
    }
}

#[test]
fn a_regression_fails_only_past_the_tolerance() {
    let run =
        |misses: u64| steady(&["mem_dte_hit", "mem_dte_mis"], &[&[1_000_000 - misses, misses]]);
    let scratch = scratch([("a", run(100_000)), ("hair", run(100_001)), ("b", run(104_000))]);
    let gate = |arguments: &str| {
        scratch.run(&format!("compare {arguments} -M {MISS_RATE} --fail-on worse"))
    };
    for arguments in ["a hair", "a b --tolerance 5", "a b --tolerance 4.1%"] {
        let outcome = gate(arguments);
        assert!(
            outcome.status == 0 && outcome.stdout.contains("within the tolerance"),
            "{outcome:?}"
        );
    }
    for arguments in ["a hair --tolerance 0", "a b", "a b --tolerance 3.9"] {
        let outcome = gate(arguments);
        assert!(outcome.status == 1 && outcome.stdout.contains("  worse\n"), "{outcome:?}");
        assert!(outcome.stderr.contains(&format!("B is worse: {MISS_RATE} in S1, and 1 more")));
    }
    gate("a b --tolerance=-1").assert_refused(2, &["0 or more"]);
}

#[test]
fn a_gate_that_cannot_judge_does_not_pass() {
    let dead = steady(&["mem_dte_hit", "mem_dte_mis"], &[&[0, 0]]);
    let [busy, once] = [&[10, 10][..], &[10]].map(Recording::of_misses);
    let scratch = scratch([("busy", busy), ("once", once), ("dead", dead)]);
    for b in ["once", "dead"] {
        let outcome = scratch.run(&format!("compare busy {b} --fail-on worse"));
        assert!(outcome.status == 1 && outcome.stderr.contains("could be judged"), "{outcome:?}");
    }
}

#[test]
fn a_busy_host_in_passthrough_is_not_called_idle() {
    let events = ["mem_trans_total", "page_tbl_read_tot", "mem_dte_mis"];
    let identity = |recording: Recording| {
        let domain = |slot| format!("/host/iommus/0/devices/{slot}/domain");
        (0..2).fold(recording, |recording, slot| recording.with(&domain(slot), json!("identity")))
    };
    let with_untranslated = [&events[..], &["mem_pass_untrans"]].concat();
    let scratch = scratch([
        ("translated", steady(&events, &[&[6_000_000, 600_000, 50]])),
        ("passthrough", identity(steady(&events, &[&[0, 0, 50]]))),
        ("mostly", identity(steady(&events, &[&[300, 200, 50]]))),
        ("idle", identity(steady(&with_untranslated, &[&[0; 4]]))),
    ]);
    for (b, verdict, text) in [
        ("passthrough", "not-translated", "  B: no translated DMA\n"),
        ("mostly", "not-translated", "  B: little or no translated DMA\n"),
        ("idle", "idle", "  B idle\n"),
    ] {
        for metric in ["lpm_iommu_translations_per_sec", "lpm_iommu_reads_per_translation"] {
            let arguments = format!("translated {b} -M {metric}");
            assert_eq!(compare(&scratch, &arguments).row("all", metric)["verdict"], verdict, "{b}");
            let table = scratch.run(&format!("compare {arguments}")).stdout;
            assert!(table.contains(text), "{table}");
            assert_eq!(table.contains("domain type: 2 identity."), b != "idle", "{table}");
        }
    }
}

#[test]
fn bursts_past_the_threshold_do_not_hide_in_their_own_spread() {
    let run = |burst: u64| {
        let reads = (0..14).map(|second| if second < 3 { burst } else { 6000 + second });
        let start = Recording::new(1, &["mem_trans_total", "page_tbl_read_tot"]);
        reads.fold(start, |it, reads| it.sample(1000, |_| (1.0, vec![6_000_000, reads])))
    };
    let scratch = scratch([("calm", run(6000)), ("bursty", run(12_000_000))]);
    let metric = "lpm_iommu_reads_per_translation";
    for (sides, verdict) in [("calm bursty", "worse"), ("bursty calm", "better")] {
        let row = compare(&scratch, &format!("{sides} -M {metric}")).row("all", metric).clone();
        assert!(row["verdict"] == verdict && row["exceeds_spread"] == false, "{row}");
    }
}
