//! Makes a sample of one batch, leaving out what perf is known to get wrong.

use std::collections::{HashMap, HashSet};
use std::iter::repeat;

use metrics_dsl::{EventId, Missing};

use super::batches::Batch;
use super::events::{
    KnownEvents, family, is_duration, is_on_cpus, literal, names_instance, of_family,
};
use super::faults::perf_faults;
use super::line::{ALWAYS_RUNNING, AggrId, Count, CountLine, Time};
use super::period::was_paused;
use super::sources::{Sources, omitted_beside, skips_iommus};
use model::event::OpenError;
use model::sample::{Group, Plan, Reading, Source, Target, UncountedEvent};

#[derive(Debug, Default)]
pub(super) struct Interval {
    /// 0 if it is not known.
    pub length_ns: u64,
    pub plan: Plan,
    pub readings: Vec<Option<Reading>>,
    pub warnings: Vec<String>,
}

/// A line, with its event's name understood.
pub(super) struct Row<'b> {
    pub line: &'b CountLine,
    pub event: EventId,
    user_only: bool,
}

/// Events that perf printed one after another with the same times, and so counted together.
struct Counted {
    group: Group,
    counts: Vec<u64>,
    times: Times,
    /// perf measures `duration_time` anew for each metric, and prints it after its events.
    duration_ns: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
struct Times {
    runtime_ns: Option<u64>,
    running: u64,
    dormant: bool,
}

/// `length_ns` is given for an interval. A whole run takes it from its own lines.
pub(super) fn assemble(batch: &Batch, length_ns: Option<u64>, known: &KnownEvents) -> Interval {
    let mut interval = Interval::default();
    let names = names(batch, known);
    // A socket on which the PMU is not opened has a line all the same.
    let lines = batch.counts.iter().filter(|line| line.counters != Some(0));
    let mut rows = Vec::from_iter(lines.filter_map(|line| {
        let &(event, user_only) = names.get(&*line.event)?;
        Some(Row { line, event, user_only })
    }));
    interval.warn_of_repeats(batch);
    interval.drop_merged_instances(&mut rows);

    let durations = rows.iter().filter(|row| is_duration(row.event));
    let longest_ns = durations.map(|row| row.line.count.value().unwrap_or(0)).max();
    let own_ns = longest_ns.filter(|ns| *ns > 0).or(batch.elapsed.flatten());
    interval.length_ns = length_ns.or(own_ns).unwrap_or(0);
    let faults = perf_faults(&rows, batch.subject, interval.length_ns);
    let is_paused = interval.length_ns > 0 && was_paused(batch, interval.length_ns);
    match (is_paused, length_ns) {
        (true, Some(_)) => interval.warn("an interval in which perf was paused is invalid"),
        (true, None) => {
            interval.length_ns = 0;
            interval
                .warn("rates are missing, since perf was paused, and its time may include that");
        }
        _ if interval.length_ns == 0 => {
            interval.warn(&format!("rates are missing, since {}", why_untimed(batch, longest_ns)));
        }
        _ => {}
    }
    let (mut sources, skips_iommus) = (Sources::new(&rows), skips_iommus(&rows));

    let mut groups: Vec<Counted> = Vec::new();
    let (mut last_group, mut uncounted) = (HashMap::<Source, usize>::new(), HashSet::new());
    let mut untimed = 0;
    for row in &rows {
        let Row { line, event: id, user_only } = *row;
        if is_duration(id) {
            if let Some(ns) = line.count.value().filter(|ns| *ns > 0 && !is_paused) {
                groups[untimed..].iter_mut().for_each(|group| group.duration_ns = Some(ns));
                untimed = groups.len();
            }
            continue;
        }
        if literal(id).is_some() {
            continue;
        }
        let (source, event) = (sources.of(row), of_family(id).to_string());
        let omitted = match () {
            _ if batch.is_abridged() => Some(lines_left_out()),
            _ if skips_iommus && source.is_iommu() => Some(iommus_left_out()),
            _ => None,
        };
        for (open_error, source) in
            omitted.iter().flat_map(|it| repeat(it).zip(omitted_beside(row, &source)))
        {
            if uncounted.insert((event.clone(), source.clone())) {
                let (event, source, open_error) = (event.clone(), Some(source), open_error.clone());
                interval.plan.uncounted.push(UncountedEvent { event, source, open_error });
            }
        }
        let fault = family(id).and_then(|family| faults.get(family)).copied();
        let (count, running) = match count_of(line, id, user_only, fault) {
            Ok(counted) => counted,
            Err(open_error) => {
                if uncounted.insert((event.clone(), source.clone())) {
                    interval.plan.uncounted.push(UncountedEvent {
                        event,
                        source: Some(source),
                        open_error,
                    });
                }
                continue;
            }
        };
        let dormant = line.was_dormant() && is_on_cpus(id);
        let times = Times { runtime_ns: line.runtime_ns, running, dormant };
        interval.warn_of(line, &source, times);
        let continues = |at: &usize| {
            let Counted { group, times: own, .. } = &groups[*at];
            (*own, group.user_only) == (times, user_only)
                && group.events.len() < 64
                && !group.events.contains(&event)
        };
        let at = last_group.get(&source).copied().filter(continues).unwrap_or_else(|| {
            last_group.insert(source.clone(), groups.len());
            let group = Group { scaled: true, user_only, ..Group::new(source, Vec::new()) };
            groups.push(Counted { group, counts: Vec::new(), times, duration_ns: None });
            groups.len() - 1
        });
        groups[at].group.events.push(event);
        groups[at].counts.push(count);
    }

    groups.into_iter().for_each(|group| interval.add(group));
    if is_paused && length_ns.is_some() {
        interval.readings.fill(None);
    }
    interval
}

/// The meaning of each event's name, and whether only user space is counted in its place.
///
/// An unprivileged perf adds `:u` by itself, so `faults:u` stands in for `faults`. If `faults` is
/// there too, the user asked for both, and they are two events.
fn names<'b>(batch: &'b Batch, known: &KnownEvents) -> HashMap<&'b str, (EventId, bool)> {
    let events: HashSet<&str> = batch.counts.iter().map(|line| &*line.event).collect();
    let names = Vec::from_iter(events.into_iter().map(|event| (event, known.event(event))));
    let keys: HashSet<_> = names.iter().map(|(_, name)| of_family(*name)).collect();
    let settle = |(event, name): (_, EventId)| {
        let whole = name.with_modifiers(&name.modifiers().replace('u', ""));
        let stands_in = !keys.contains(&of_family(whole)) && !name.modifiers().contains(['k', 'h']);
        (event, if stands_in { (whole, true) } else { (name, false) })
    };
    names.into_iter().map(settle).collect()
}

fn lines_left_out() -> OpenError {
    OpenError::new(Missing::NotRecorded, "lines of perf's table are left out, so it has no sums")
        .with_help("paste the whole table, from its heading to `seconds time elapsed`")
}

fn iommus_left_out() -> OpenError {
    OpenError::new(Missing::NotRecorded, "perf has counted only some IOMMUs, so they have no sum")
        .with_help("give perf's -e the PMU without its number")
}

fn why_untimed(batch: &Batch, duration_ns: Option<u64>) -> &'static str {
    match (batch.time(), duration_ns, batch.elapsed) {
        (Time::Until(_), ..) => {
            "the log may start in mid-run; keep its first line, which `perf stat -o` writes"
        }
        (_, Some(_), _) => {
            "perf gives no time for duration_time; its plain text, without -x or -j, ends with the \
             elapsed time"
        }
        (.., Some(None)) => {
            "the runs of `perf stat -r` differ in length, and some versions print the last one's \
             counts beside the mean time; add `-e duration_time`"
        }
        (.., None) if batch.subject.is_some() => {
            "the text lacks perf's line of `seconds time elapsed`"
        }
        _ => "perf's output does not say how long it counted; add `-e duration_time`",
    }
}

/// The scaled count, and the share of the time for which it ran.
fn count_of(
    line: &CountLine,
    event: EventId,
    user_only: bool,
    fault: Option<&str>,
) -> Result<(u64, u64), OpenError> {
    let unsupported = |cause: String| OpenError::new(Missing::Unsupported, cause);
    match (&line.count, fault) {
        (Count::NotSupported, _) => Err(unsupported("perf says it is not supported".into())),
        (_, Some(fault)) => Err(OpenError::new(Missing::Invalid, fault).with_help(
            "count it with `metric-eval --record`, or in one plain run of `perf stat -a`",
        )),
        _ if user_only && event.is_kernel_only() => Err(OpenError::new(
            Missing::NoPermission,
            "perf counted only user space, and it happens in the kernel",
        )),
        (Count::InUnit(unit), _) => {
            Err(unsupported(format!("perf has turned its count into {unit}")))
        }
        (Count::NotCounted, _) => Ok((0, 0)),
        // 0.00 % is a rounded sliver of the time.
        (Count::Counted(count), _) => Ok((*count, line.running.max(1))),
    }
}

impl Interval {
    fn add(&mut self, Counted { group, counts, times, duration_ns }: Counted) {
        // Where the length is not known, only the ratio of the two times is used.
        let least_ns = if self.length_ns == 0 { ALWAYS_RUNNING } else { 1 };
        let enabled_ns =
            if times.dormant { 0 } else { duration_ns.unwrap_or(self.length_ns).max(least_ns) };
        let running_ns =
            (u128::from(enabled_ns) * u128::from(times.running)).div_ceil(ALWAYS_RUNNING.into());
        self.plan.groups.push(group);
        self.readings.push(Some(Reading { enabled_ns, running_ns: running_ns as u64, counts }));
    }

    /// A merged count holds those of its instances, so a sum must not have both.
    fn drop_merged_instances(&mut self, rows: &mut Vec<Row<'_>>) {
        let merged = rows.iter().filter(|row| !names_instance(row.event));
        let merged: HashSet<_> = merged.filter_map(|row| row.event.pmu()).collect();
        let length = rows.len();
        rows.retain(|&Row { event, .. }| {
            !(names_instance(event) && family(event).is_some_and(|it| merged.contains(it)))
        });
        if rows.len() < length {
            self.warn(
                "perf has added up a PMU's instances, so the counts of single ones are left out",
            );
        }
    }

    fn warn_of(&mut self, line: &CountLine, source: &Source, times: Times) {
        if source.driver().perf_faults.misplaces {
            if matches!(line.place, AggrId::Cpus(_)) {
                self.warn("perf books every IOMMU to the socket of CPU 0, so only `all` is given");
            }
            if matches!(source.target, Target::Merged(_)) && times.running < ALWAYS_RUNNING {
                self.warn("perf has added up IOMMUs that were multiplexed, and leaves out one that never got a counter");
            }
        }
    }

    /// Runs of `-x` or `-j` without dates cannot be told from groups of one run.
    fn warn_of_repeats(&mut self, batch: &Batch) {
        let lines = &batch.counts;
        let name = |at: usize| (&lines[at].event, &lines[at].place, &lines[at].cgroup);
        let again = || (1..lines.len()).find(|at| name(*at) == name(0));
        let repeats = |length: usize| {
            lines.len().is_multiple_of(length)
                && (length..lines.len()).all(|at| name(at) == name(at - length))
        };
        if batch.time() == Time::Whole && batch.subject.is_none() && again().is_some_and(repeats) {
            self.warn("all the events come more than once, and are taken as groups of one run; if they are several runs, keep each in a file of its own");
        }
    }

    fn warn(&mut self, warning: &str) {
        if !self.warnings.iter().any(|given| given == warning) {
            self.warnings.push(warning.to_owned());
        }
    }
}
