//! perf's metrics for Zen, through `import` and back.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;
use std::process::Command;

use metrics_dsl::{Formula, Input};
use serde_json::Value;
use test_support::Outcome;

use super::{case, perf_expr, pmu_events};
use crate::formulas::samples;
use crate::support::{Ended, files_below, folder_with};

/// The entries of a folder that have this key, by its value. Of two, the first counts.
fn entries(folder: &Path, key: &str) -> BTreeMap<String, Value> {
    let files = files_below(folder).into_iter().rev();
    let lists =
        files.filter_map(|it| serde_json::from_slice::<Vec<Value>>(&fs::read(it).unwrap()).ok());
    lists
        .flat_map(|it| it.into_iter().rev())
        .filter_map(|it| Some((it[key].as_str()?.to_owned(), it)))
        .collect()
}

/// The expression with each metric that it names written out, as perf does before it evaluates.
fn written_out(expression: &str, metrics: &BTreeMap<String, Value>) -> String {
    let is_sign = |c: char| !c.is_alphanumeric() && !"_.@\\".contains(c);
    let pieces = expression.split_inclusive(is_sign).map(|piece| {
        let word = piece.trim_end_matches(is_sign);
        metrics.get(word).map_or(piece.to_owned(), |metric| {
            format!(
                "({}){}",
                written_out(metric["MetricExpr"].as_str().unwrap(), metrics),
                &piece[word.len()..]
            )
        })
    });
    pieces.collect()
}

/// One key for the spellings of an event. We emit one that has further terms by its encoding.
fn counted(name: &str, events: &BTreeMap<String, Value>) -> String {
    let parts = name.split(['/', ',']).filter(|part| !["cpu", ""].contains(part));
    let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap();
    let part = |part: &str| match (part.split_once('='), events.get(part)) {
        (Some((term, value)), _) => format!("{term}={}", hex(value)),
        (_, Some(event)) if name.contains('=') => {
            let field = |key: &str| hex(event[key].as_str().unwrap());
            format!("event={},umask={}", field("EventCode"), field("UMask"))
        }
        _ => part.to_ascii_lowercase(),
    };
    Vec::from_iter(parts.map(part)).join(",")
}

#[test]
#[ignore = "needs perf's tree"]
fn zen_1_to_6_come_back_with_their_meaning_and_perfs_values() {
    let folder = folder_with(&[]);
    for model in (1..=6).map(|zen| format!("amdzen{zen}")) {
        for file in files_below(&pmu_events().join("arch/x86").join(&model)) {
            folder.write(
                &format!("x86/{model}/{}", file.file_name().unwrap().display()),
                fs::read(&file).unwrap(),
            );
        }
        let mut python = Command::new("python3");
        python.args(["-B", "amd_metrics.py", &model, "arch"]).current_dir(pmu_events());
        folder.write(
            &format!("x86/{model}/extra-metrics.json"),
            Outcome::of(&mut python).succeeded().stdout,
        );
    }
    folder.write("zen.metrics", folder.run("import x86").succeeded().stdout);
    let export =
        ["export", "out", "--metrics-file", "zen.metrics", "--deny-warnings", "--perf-tree"];
    folder
        .run_program(
            crate::support::METRIC_GEN,
            &[&export[..], &[pmu_events().to_str().unwrap()]].concat(),
        )
        .succeeded();
    for ours in ["zen.metrics", "out"] {
        assert_eq!(
            folder.run(&format!("diff x86 {ours}")).succeeded().stdout,
            "no change in meaning\n"
        );
    }

    let (mut random, mut cases, mut scales) =
        (samples((1..1u64 << 40, 0..30u32)), Vec::new(), Vec::new());
    for model in (1..=6).map(|zen| format!("x86/amdzen{zen}")) {
        let events = entries(&folder.path(&model), "EventName");
        let sides = [model.clone(), format!("out/arch/{model}")]
            .map(|it| entries(&folder.path(&it), "MetricName"));
        assert!(sides[0].len() > 70 && sides[0].keys().eq(sides[1].keys()), "{model}");
        for name in sides[0].keys().cycle().take(3 * sides[0].len()) {
            let mut counts: HashMap<String, f64> = HashMap::new();
            for metrics in &sides {
                let text = written_out(metrics[name]["MetricExpr"].as_str().unwrap(), metrics);
                let formula = Formula::parse(&text).unwrap();
                let inputs = formula.inputs().iter().filter(|it| !matches!(it, Input::HasEvent(_)));
                let given = inputs.map(|input| {
                    let (bits, shift) = random.next().unwrap();
                    let new =
                        if let Input::Literal(_) = input { bits & 1 } else { (bits >> shift) + 1 };
                    let key = counted(&format!("{input:#}"), &events);
                    (input.to_string(), *counts.entry(key).or_insert(new as f64))
                });
                cases.push(case(&text, given));
                let unit = metrics[name]["ScaleUnit"].as_str().unwrap_or("1");
                scales.push(
                    (1..=unit.len()).rev().find_map(|end| unit[..end].parse::<f64>().ok()).unwrap(),
                );
            }
        }
    }
    let values: Vec<f64> =
        perf_expr(&cases).iter().zip(scales).map(|(it, scale)| it.unwrap() * scale).collect();
    for (pair, cases) in values.chunks(2).zip(cases.chunks(2)) {
        assert!((pair[0] - pair[1]).abs() <= 1e-12 * pair[0].abs(), "{pair:?} for {cases:#?}");
    }
    println!("{} pairs of values agree", values.len() / 2);
}
