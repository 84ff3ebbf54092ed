//! What the rules make of gaps, stalls and restarts.

use metric_eval::definitions;
use metric_eval::sample::Source;

use crate::machine::{HIT, MISS, Machine, sample, steady};
use crate::promtool::RuleTest;
use crate::rules::generate;

const FLEET: &str = "fleet:lpm_iommu_dte_lookups_per_second:rate5m";
const RATES: [(&str, u64); 2] = [(HIT, 900), (MISS, 100)];

/// Beside a healthy host, on which two IOMMUs see 1000 lookups a second each.
fn check(pages: &[Option<String>], fleet: &[(u64, Option<f64>)]) {
    let mut test = RuleTest::default();
    test.scrape("f", "well", &Machine::plain("iommudte").pages(30, |_| steady(&RATES)));
    test.scrape("f", "ill", pages);
    for (minute, value) in fleet {
        test.expect(*minute, FLEET, &Vec::from_iter(value.map(|value| ("job='f'", value))));
    }
    test.run(&generate("-M iommudte").stdout, 1);
}

#[test]
#[ignore = "needs Prometheus"]
fn a_starved_interval_is_not_an_idle_one() {
    let pages = Machine::plain("iommudte").pages(30, |minute| {
        move |source: &Source, event: &str| {
            let is_starved = source.pmu == "amd_iommu_0" && matches!(minute, 7 | 8 | 12..=20);
            steady(&RATES)(source, event).filter(|_| !is_starved)
        }
    });
    let whole = Some(4000.0);
    check(&pages, &[(6, whole), (8, whole), (10, whole), (17, None), (21, None), (22, whole)]);
}

#[test]
#[ignore = "needs Prometheus"]
fn a_stalled_host_is_a_missing_part() {
    let machine = Machine::plain("iommudte");
    let mut exporter = machine.exporter();
    exporter.add(&sample(&machine.groups(), 0, 1, steady(&RATES)));
    let mut pages = machine.pages(10, |_| steady(&RATES));
    pages.resize(30, Some(exporter.page().stalled));
    check(&pages, &[(11, Some(4000.0)), (16, None)]);
}

#[test]
#[ignore = "needs Prometheus"]
fn a_restart_moves_nothing_and_a_dead_host_leaves() {
    let run = Machine::plain("iommudte").pages(8, |_| steady(&RATES));
    let pages = [&run[..], &[None], &run, &vec![None; 13]].concat();
    let mut expected = Vec::from_iter((5..=18).map(|minute| (minute, Some(4000.0))));
    expected.push((23, Some(2000.0)));
    check(&pages, &expected);
}

#[test]
#[ignore = "needs Prometheus"]
fn an_iommu_that_comes_back_under_other_labels_is_not_summed_twice() {
    let unplaced = Machine::new(definitions::builtin(), 2, 0, &[None, None]).selecting("iommudte");
    let runs = [unplaced, Machine::plain("iommudte")].map(|it| it.pages(10, |_| steady(&RATES)));
    check(&runs.concat(), &[(9, Some(4000.0)), (11, Some(4000.0)), (12, Some(4000.0))]);
}
