//! Makes a sample of one interval's lines, leaving out what perf is known to get wrong.

use std::collections::{HashMap, HashSet};

use metrics_dsl::Missing;

use super::line::{ALWAYS_RUNNING, Count, CountLine};
use crate::model::driver::{Driver, is_iommu_event, pmu_family};
use crate::model::event::Refusal;
use crate::model::event::name::{EventName, Form};
use crate::model::host::{IOMMU_PMU, Location};
use crate::model::sample::{Gap, Group, Plan, Reading, Source, Target};

#[derive(Debug, Default)]
pub(super) struct Interval {
    pub end_ns: u64,
    pub plan: Plan,
    pub readings: Vec<Option<Reading>>,
    pub warnings: Vec<String>,
}

/// Events that perf printed one after another with the same times, and so counted together.
struct Run {
    group: Group,
    counts: Vec<u64>,
    runtime_ns: u64,
    running: u64,
    dormant: bool,
    /// perf measures `duration_time` anew for each metric, and prints it after its events.
    duration_ns: Option<u64>,
}

pub(super) fn assemble(lines: Vec<CountLine>, start_ns: u64) -> Interval {
    let mut interval = Interval::default();
    let time_ns = lines.first().and_then(|line| line.time_ns);
    let iommu_fault = iommu_fault(&lines);
    interval.warn_of(&lines);
    let mut runs: Vec<Run> = Vec::new();
    let (mut last_run, mut numbers) = (HashMap::<Source, usize>::new(), HashMap::new());
    let (mut longest_ns, mut untimed, mut gaps) = (0, 0, HashSet::new());
    for line in lines {
        if let (Form::Bare("duration_time"), Count::Counted(ns)) =
            (EventName::parse(&line.event).form, &line.count)
        {
            runs[untimed..]
                .iter_mut()
                .for_each(|run| run.duration_ns = Some(*ns).filter(|ns| *ns > 0));
            (longest_ns, untimed) = (longest_ns.max(*ns), runs.len());
            continue;
        }
        // A socket on which the PMU is not opened has a line all the same.
        if line.counters == Some(0) {
            continue;
        }
        let next_number = numbers.len() as u32;
        let number = *numbers.entry(line.place.clone()).or_insert(next_number);
        let (source, event, user_only) = identify(&line, number);
        if source.is_iommu() && !line.place.is_empty() && !line.place.starts_with("CPU") {
            interval.warn("perf books every IOMMU to the socket of CPU 0, so only `all` is given");
        }
        let unsupported = |cause: String| Refusal::new(Missing::Unsupported, cause);
        let count = match (&line.count, iommu_fault.filter(|_| source.is_iommu())) {
            (Count::NotSupported, _) => Err(unsupported("perf says it is not supported".into())),
            (_, Some(fault)) => Err(Refusal::new(Missing::Invalid, fault).with_help(
                "count it with `metric-eval --record`, or in one plain run of `perf stat -a`",
            )),
            _ if user_only && EventName::parse(&event).is_kernel_only() => Err(Refusal::new(
                Missing::NoPermission,
                "perf counted only user space, and it happens in the kernel",
            )),
            (Count::InUnit(unit), _) => {
                Err(unsupported(format!("perf has turned its count into {unit}")))
            }
            (Count::NotCounted, _) => Ok((0, 0)),
            // 0.00 % is a rounded sliver of the time.
            (Count::Counted(count), _) => Ok((*count, line.running.max(1))),
        };
        let (count, running) = match count {
            Ok(counted) => counted,
            Err(refusal) => {
                if gaps.insert((event.clone(), source.clone())) {
                    interval.plan.gaps.push(Gap { event, source: Some(source), refusal });
                }
                continue;
            }
        };
        if source.is_iommu()
            && matches!(source.target, Target::Merged(_))
            && running < ALWAYS_RUNNING
        {
            interval.warn("perf has added up IOMMUs that were multiplexed, and leaves out one that never got a counter");
        }

        let dormant = line.was_dormant() && !source.is_iommu();
        if dormant && time_ns.is_some() {
            interval.warn("a counter that was not enabled is taken as a sleeping task's; if perf was paused, rates over that time are too low");
        }
        let continues = |at: &usize| {
            let run = &runs[*at];
            (run.runtime_ns, run.running, run.dormant) == (line.runtime_ns, running, dormant)
                && run.group.user_only == user_only
                && run.counts.len() < 64
                && !run.group.events.contains(&event)
        };
        let at = last_run.get(&source).copied().filter(continues).unwrap_or_else(|| {
            last_run.insert(source.clone(), runs.len());
            let group = Group { scaled: true, user_only, ..Group::new(source, Vec::new()) };
            runs.push(Run {
                group,
                counts: Vec::new(),
                runtime_ns: line.runtime_ns,
                running,
                dormant,
                duration_ns: None,
            });
            runs.len() - 1
        });
        runs[at].group.events.push(event);
        runs[at].counts.push(count);
    }

    interval.end_ns = time_ns.unwrap_or(longest_ns);
    let wall_ns = interval.end_ns.saturating_sub(start_ns);
    if wall_ns == 0 {
        interval.warn("perf's output does not say how long it counted, so rates are missing; add `-e duration_time`");
    }
    for Run { group, counts, running, dormant, duration_ns, .. } in runs {
        // Where the length is not known, only the ratio of the two times is used.
        let least_ns = if wall_ns == 0 { ALWAYS_RUNNING } else { 1 };
        let enabled_ns = if dormant { 0 } else { duration_ns.unwrap_or(wall_ns).max(least_ns) };
        let running_ns =
            (u128::from(enabled_ns) * u128::from(running)).div_ceil(ALWAYS_RUNNING.into());
        interval.plan.groups.push(group);
        interval.readings.push(Some(Reading { enabled_ns, running_ns: running_ns as u64, counts }));
    }
    interval
}

impl Interval {
    /// Says what may be other than it looks, and cannot be told from the lines.
    fn warn_of(&mut self, lines: &[CountLine]) {
        let name = |at: usize| (&lines[at].event, &lines[at].place);
        let again = || (1..lines.len()).find(|at| name(*at) == name(0));
        let repeats = |length: &usize| {
            lines.len().is_multiple_of(*length)
                && (*length..lines.len()).all(|at| name(at) == name(at - length))
        };
        if lines.first().is_some_and(|line| line.time_ns.is_none())
            && again().is_some_and(|n| repeats(&n))
        {
            self.warn("all the events come more than once, and are taken as groups of one run; if they are several runs, keep each in a file of its own");
        }
        let of_iommus = lines.iter().filter(|line| is_iommu_event(&line.event));
        let instances = of_iommus.map(|line| identify(line, 0).0).filter(|it| it.pmu != IOMMU_PMU);
        let count = instances.map(|source| source.pmu).collect::<HashSet<_>>().len();
        if count > 0 {
            self.warn(&format!(
                "`all` sums the IOMMUs that perf's output names ({count}), and the host may have more"
            ));
        }
    }

    fn warn(&mut self, warning: &str) {
        if !self.warnings.iter().any(|given| given == warning) {
            self.warnings.push(warning.to_owned());
        }
    }
}

/// Why this interval's IOMMU counts are wrong, if they are.
fn iommu_fault(lines: &[CountLine]) -> Option<&'static str> {
    let counted =
        lines.iter().filter(|line| is_iommu_event(&line.event) && line.counters != Some(0));
    let counted: Vec<_> = counted.collect();
    let first = counted.first()?;
    let faults = Driver::of_event(&first.event).perf_faults;
    if first.time_ns.is_some() && faults.overcounts_intervals {
        Some(
            "`perf stat -I` reads running IOMMU counters, and the driver then counts everything again",
        )
    } else if faults.repeats_first_instance && counted.iter().any(|line| line.repeated) {
        Some("`perf stat -r` counts only the first IOMMU")
    } else if counted.iter().any(|line| line.place != first.place) {
        Some(
            "the IOMMUs stand in several places, as when perf opens them on several CPUs and each copy counts everything",
        )
    } else {
        None
    }
}

/// A line's source, its event as formulas name it, and whether it counts only user space.
fn identify(line: &CountLine, place_number: u32) -> (Source, String, bool) {
    let name = EventName::parse(&line.event);
    // Without permission for more, perf adds a `u` of its own accord.
    let user_only = name.modifiers == "u";
    let name = if user_only { EventName { modifiers: "", ..name } } else { name };
    let number_after =
        |prefix: &str| line.place.strip_prefix(prefix)?.split('-').next()?.parse().ok();
    let (pmu, instance) = match name.form {
        Form::Terms { pmu, .. } if pmu != "software" => (pmu, pmu_family(pmu) != pmu),
        _ => ("cpu", false),
    };
    let pmu = pmu.to_ascii_lowercase();
    let event = match name.form {
        Form::Terms { terms, .. } if instance => {
            EventName { form: Form::Terms { pmu: pmu_family(&pmu), terms }, ..name }.key()
        }
        _ => name.key(),
    };
    let (target, location) = match number_after("CPU") {
        _ if pmu_family(&pmu) == IOMMU_PMU && instance => (Target::Uncore(0), Location::default()),
        _ if pmu == IOMMU_PMU => (Target::Merged(0), Location::default()),
        Some(cpu) if instance => (Target::Uncore(cpu), Location::default()),
        Some(cpu) => (Target::Cpu(cpu), Location::default()),
        None => (
            Target::Merged(place_number),
            Location { socket: number_after("S"), node: number_after("N") },
        ),
    };
    (Source::new(&pmu, target, location), event, user_only)
}
