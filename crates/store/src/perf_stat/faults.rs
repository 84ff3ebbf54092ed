//! The ways of running perf that give wrong counts for some PMUs.

use std::collections::HashMap;

use super::assemble::Row;
use super::events::{family, names_instance};
use super::line::{AggrId, Subject, Time};
use super::period::SKEW_NS;
use model::driver::{Driver, Placement};

/// For each PMU family whose counts are wrong, why.
pub(super) fn perf_faults<'r>(
    rows: &'r [Row<'_>],
    subject: Option<Subject>,
    length_ns: u64,
) -> HashMap<&'r str, &'static str> {
    let (mut faults, mut places) = (HashMap::new(), HashMap::new());
    for row @ Row { line, event, .. } in rows {
        let Some(family) = family(*event) else { continue };
        let driver = Driver::of(family);
        let place = (&line.place, &line.cgroup);
        let fault = match line.time {
            Time::Until(_) if driver.perf_faults.overcounts_intervals => {
                "`perf stat -I` reads running counters, and their driver then counts everything again"
            }
            Time::Summary if driver.perf_faults.overcounts_intervals => {
                "`perf stat --summary` may add up intervals, in which the driver counts everything again"
            }
            _ if line.repeated && driver.perf_faults.repeats_first_instance => {
                "`perf stat -r` counts only the first instance of this PMU"
            }
            _ if driver.placement != Placement::PciDevice => continue,
            _ if line.cgroup.is_some() || matches!(line.place, AggrId::Thread { .. }) => {
                "this PMU cannot count for a cgroup or a thread"
            }
            _ if subject == Some(Subject::CpuList) => {
                "`perf stat -C` opens an IOMMU on each of the CPUs, and each copy counts everything"
            }
            _ if driver.iommu.is_some_and(|it| has_copies(row, it.most_instances, length_ns)) => {
                "it is the sum of more counters than there are IOMMUs, as when `perf stat -C` opens them on several CPUs and each copy counts everything"
            }
            _ if *places.entry(family).or_insert(place) != place => {
                "the IOMMUs stand in several places, as when perf opens them on several CPUs and each copy counts everything"
            }
            _ => continue,
        };
        faults.entry(family).or_insert(fault);
    }
    faults
}

/// Whether the line's run time, or its number of counters, is more than its instances can have.
fn has_copies(row: &Row<'_>, most_instances: u64, length_ns: u64) -> bool {
    let most = if names_instance(row.event) { 1 } else { most_instances };
    let most_ns = (most as f64 + 0.5) * (length_ns as f64 + SKEW_NS as f64);
    row.line.counters.is_some_and(|counters| counters > most)
        || length_ns > 0 && row.line.enabled_ns().is_some_and(|ns| ns as f64 > most_ns)
}
