//! Under a cap of 256 MiB, a replay of any size gives values or says why not. It never aborts.

use serde_json::Value;

use crate::recording::*;
use crate::*;

/// Two samples of each of `plans`, with `iommus` in each that no other has.
fn crowded(plans: u32, iommus: u32) -> String {
    let plan = |recording: Recording, plan: u32| {
        let groups = (0..iommus).map(|number| iommu(plan * iommus + number, Some(0), &[HIT, MISS]));
        let readings = vec![ran(1.0, &[900, 100]); iommus as usize];
        let recording = recording.plan(groups.collect::<Vec<Value>>());
        recording.sample(readings.clone()).sample(readings)
    };
    (0..plans).fold(Recording::new(), plan).text()
}

fn capped(scratch: &Scratch, arguments: &str) -> Outcome {
    scratch.shell(&format!("ulimit -v 262144; $ME {arguments}"))
}

#[test]
fn a_plan_of_20_000_iommus_is_refused_with_the_cause() {
    let scratch = scratch_with(crowded(1, 20_000));
    for arguments in ["report in -o page", "compare in in --per-iommu"] {
        capped(&scratch, arguments).assert_refused(1, &["20000 sources", "256 MiB", "-M"]);
    }
    let fewer = capped(&scratch, &format!("--replay in -M {LOOKUPS} --format json"));
    assert_eq!(fewer.rows().value("all", LOOKUPS), 20_000.0 * 1000.0);
}

#[test]
fn sources_that_come_one_plan_after_another_count_too() {
    let scratch = scratch_with(crowded(8, 2000));
    capped(&scratch, "report in -o page").assert_refused(1, &["too large"]);
}

#[test]
fn compare_refuses_99_999_counts() {
    let line = |cpu| format!("CPU{cpu},5,,page-faults,1000,100.00,,\n");
    let scratch = scratch_with((0..99_999).map(line).collect::<String>());
    capped(&scratch, "compare in in").assert_refused(1, &["too large"]);
}
