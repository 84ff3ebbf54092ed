//! What a diagnosis could not look at, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use metrics_dsl::EventId;
use metrics_dsl::finding::{Level, Severity};
use serde::Serialize;

use super::judge::{Judge, Judgement, Rule};
use super::verdict::{Traffic, add_share, is_enough};
use crate::evaluate::{Outcome, is_exact};
use crate::survey::add_new;
use model::driver::{CLOCK_PROFILE, is_iommu_event};
use model::event::OpenError;
use model::inspection::is_observed;
use model::sample::Plan;
use model::scope::Scope;
use model::text::Short;

/// A window's ends fall within samples, so a smaller gap is none.
const LEAST_GAP_NS: u64 = 2_000_000_000;

const RECORD_ALL: &str = "`metric-eval --record DIR/` records all that a diagnosis needs";

/// Things that could not be seen, for one cause.
#[derive(Clone, Debug, Serialize)]
pub struct Unseen {
    pub what: Vec<String>,
    pub cause: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
}

impl fmt::Display for Unseen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.what.join(", "), self.cause)?;
        self.help.iter().try_for_each(|help| write!(f, " ({help})"))
    }
}

/// Which events were counted, and for how long each finding was looked for, over a run.
#[derive(Debug, Default)]
pub(super) struct Coverage {
    plan: Option<Arc<Plan>>,
    counted: BTreeSet<EventId>,
    refused: BTreeMap<EventId, OpenError>,
    is_clock_profile: bool,
    /// By finding.
    times: Vec<Times>,
    /// For how long an IOMMU has been busy without any device counted apart.
    undivided_ns: u64,
}

/// For how long a finding was looked for.
#[derive(Clone, Copy, Debug, Default)]
struct Times {
    on_iommus_ns: u64,
    on_host_ns: u64,
    /// On the device that was counted least, and the part of that in which some IOMMU was busy.
    on_devices_ns: u64,
    on_busy_devices_ns: u64,
    /// For how long it may have held, going by partial counts.
    suspected_ns: u64,
}

/// A cause, and what to do about it.
type Cause = (String, Option<String>);

impl Coverage {
    pub fn see_plan(&mut self, plan: &Arc<Plan>) {
        if self.plan.replace(plan.clone()).is_some_and(|last| Arc::ptr_eq(&last, plan)) {
            return;
        }
        let events: BTreeSet<&String> = plan.groups.iter().flat_map(|it| &it.events).collect();
        self.counted.extend(events.into_iter().map(|event| EventId::new(event)));
        self.refused.extend(
            plan.uncounted.iter().map(|it| (EventId::new(&it.event), it.open_error.clone())),
        );
        self.is_clock_profile |= plan.groups.iter().any(|it| it.source.pmu == CLOCK_PROFILE);
    }

    pub fn see(&mut self, judgement: &Judgement, judge: &Judge) {
        let is_busy = judgement.iommus().iter().any(|it| it.translated > Some(judge.min_rate));
        let is_divided = judgement.scopes.keys().any(|it| matches!(it, Scope::Unattributed(_)));
        add_share(&mut self.undivided_ns, (is_busy && !is_divided).into(), judgement);
        self.times.resize(judge.rules.len(), Times::default());
        let (times, scopes) =
            (self.times.iter_mut().enumerate(), Vec::from_iter(&judgement.scopes));
        for (at, times) in times.filter(|(at, _)| !judge.rules[*at].conditions.is_empty()) {
            let (mut on_host, mut on_devices, mut suspected) = (0.0, None::<f64>, 0f64);
            for (scope, answers) in &scopes {
                let outcome = answers.outcomes[at];
                match (scope, outcome.answered()) {
                    (Scope::All, Some(share)) => on_host = share,
                    (Scope::Device(_), Some(share)) => {
                        on_devices = Some(share.min(on_devices.unwrap_or(1.0)))
                    }
                    _ => {}
                }
                // It may have held all the while in which the search had found nobody yet.
                if outcome.holds() && matches!(scope, Scope::Unattributed(_)) {
                    times.suspected_ns = times.suspected_ns.max(self.undivided_ns);
                }
                suspected = suspected.max(match outcome {
                    Outcome::Suspected => 1.0,
                    // It may have held as often in the time that was not counted.
                    Outcome::Holds { coverage } if !is_exact(coverage) => 1.0 / coverage,
                    _ => 0.0,
                });
            }
            let on_devices = on_devices.unwrap_or(0.0);
            for (time_ns, share) in [
                (&mut times.on_iommus_ns, judgement.answered_on_iommus[at]),
                (&mut times.on_host_ns, on_host),
                (&mut times.on_devices_ns, on_devices),
                (&mut times.on_busy_devices_ns, if is_busy { on_devices } else { 0.0 }),
                (&mut times.suspected_ns, suspected),
            ] {
                add_share(time_ns, share, judgement);
            }
        }
    }

    /// The findings that partial counts point to, for too much of the run to clear it.
    pub fn suspected<'j>(
        &self,
        judge: &'j Judge,
        traffic: &Traffic,
    ) -> impl Iterator<Item = &'j Rule> {
        let least_ns = traffic.hold_ns().max(traffic.total_ns / 10);
        let rules = judge.rules.iter().zip(&self.times);
        let rules = rules.filter(move |(_, times)| times.suspected_ns >= least_ns).map(|it| it.0);
        rules.filter(|rule| rule.definition.severity != Severity::Note)
    }

    pub fn list(
        &self,
        judge: &Judge,
        traffic: &Traffic,
        gap_ns: u64,
        has_problem: bool,
        uninspected: Vec<(String, OpenError)>,
    ) -> Vec<Unseen> {
        let mut list: Vec<Unseen> = Vec::new();
        let mut add =
            |what: &str, (cause, help): Cause| match list.iter_mut().find(|it| it.cause == cause) {
                Some(known) => add_new(&mut known.what, [what.to_owned()]),
                None => list.push(Unseen { what: vec![what.into()], cause, help }),
            };
        for (what, OpenError { cause, help, .. }) in uninspected {
            add(&what, (cause, help));
        }
        if gap_ns > LEAST_GAP_NS {
            let [gap, all] =
                [gap_ns, gap_ns.saturating_add(traffic.total_ns)].map(|ns| Short(ns as f64 / 1e9));
            let help = "--from and --to choose the time to judge";
            add(
                "gaps",
                (format!("nothing was recorded for {gap} of {all} seconds"), Some(help.into())),
            );
        }
        let suspected = Vec::from_iter(self.suspected(judge, traffic).filter(|_| !has_problem));
        let counted = judge.rules.iter().enumerate().filter(|(_, it)| !it.conditions.is_empty());
        for (at, rule) in counted.filter(|_| self.plan.is_some()) {
            let (name, times) =
                (&rule.definition.name, self.times.get(at).copied().unwrap_or_default());
            if let Some(cause) = self.why_not_at_all(rule, times, judge, traffic) {
                add(name, cause);
            } else if suspected.iter().any(|it| it.definition.name == *name) {
                let cause =
                    "it showed while counters ran for a part of the time, which proves too little";
                add(
                    name,
                    (cause.into(), Some("name a device with --device, or watch for longer".into())),
                );
            } else if let Some(cause) = self.why_not_by_device(rule, times, judge, traffic) {
                add(&format!("{name} by device"), cause);
            }
        }
        if self.is_clock_profile {
            let cause = "there is no core PMU, so the share of CPU time is a lower bound";
            add("CPU time with interrupts off", (cause.into(), None));
        }
        if !traffic.is_counted() && traffic.peak_rate.is_some() {
            add(
                "translations",
                ("some IOMMU gave no valid count for over a tenth of the time".into(), None),
            );
        }
        if traffic.is_contradicted() {
            let cause = "the counters show fewer translations than the devices did operations";
            add(
                "translations",
                (cause.into(), Some("`metric-eval selftest DISK` tests the counters".into())),
            );
        }
        list
    }

    /// Why a finding was not looked for in the widest scopes that can show it, if that is so.
    fn why_not_at_all(
        &self,
        rule: &Rule,
        times: Times,
        judge: &Judge,
        traffic: &Traffic,
    ) -> Option<Cause> {
        // Where the IOMMUs count, only they see all of it. The kernel does not see a guest's unmaps.
        let needs_iommus = rule.has_level(Level::Iommu) && traffic.peak_rate.is_some();
        let is_for_devices = !rule.has_level(Level::Iommu) && !rule.has_level(Level::Host);
        let seen_ns = match needs_iommus {
            true => times.on_iommus_ns,
            false => times.on_host_ns.max(times.on_devices_ns),
        };
        if is_enough(seen_ns, traffic.total_ns)
            && !(needs_iommus && traffic.is_judged_in_part() && seen_ns < traffic.total_ns)
        {
            return None;
        }
        match self.lacking(rule, |level| level == Level::Iommu || !needs_iommus, judge) {
            Some(cause) if seen_ns == 0 => Some(cause),
            _ if is_for_devices && traffic.is_counted() => None,
            _ if seen_ns == 0 => Some(("there was no valid reading".into(), None)),
            _ => Some(("their counters ran for only a part of the time".into(), None)),
        }
    }

    /// Why a finding was not looked for on each device, if that is so.
    fn why_not_by_device(
        &self,
        rule: &Rule,
        times: Times,
        judge: &Judge,
        traffic: &Traffic,
    ) -> Option<Cause> {
        // The kernel's messages name their device.
        let events = || rule.conditions.iter().flat_map(|(_, it)| it.formula.events());
        if !rule.has_level(Level::Device)
            || events().all(is_observed)
            || is_enough(times.on_devices_ns, traffic.total_ns)
            || is_enough(times.on_busy_devices_ns, traffic.busy_ns)
        {
            return None;
        }
        self.lacking(rule, |level| level == Level::Device, judge).or_else(|| {
            let cause = match times.on_devices_ns {
                // An IOMMU without traffic has no device to look at.
                _ if traffic.busy_ns == 0 && traffic.is_counted() => return None,
                0 if !judge.header.host.can_filter_devices() => "this IOMMU cannot count by device",
                0 => "no single device was counted",
                _ => "the devices took turns on the counters, so a burst of one can go unnamed",
            };
            Some((cause.into(), None))
        })
    }

    /// Why some event of the conditions at these levels was never counted, if any was not.
    fn lacking(
        &self,
        rule: &Rule,
        is_wanted: impl Fn(Level) -> bool,
        judge: &Judge,
    ) -> Option<Cause> {
        let conditions = rule.conditions.iter().filter(|(level, _)| is_wanted(*level));
        let events = conditions.flat_map(|(_, it)| it.formula.events()).map(EventId::new);
        let events = Vec::from_iter(events.filter(|it| !self.counted.contains(it)));
        let host = &judge.header.host;
        let has_no_pmu = !host.cpus.is_empty() && host.iommus.is_empty();
        let no_pmu = || {
            let needs_one = events.iter().any(|it| is_iommu_event(it.as_str()));
            (needs_one && has_no_pmu).then(|| OpenError::no_iommu(host.platform))
        };
        match events.iter().find_map(|event| self.refused.get(event)).cloned().or_else(no_pmu) {
            Some(error) => Some((error.cause, error.help)),
            None if events.is_empty() => None,
            None => Some(("the events were not counted".into(), Some(RECORD_ALL.into()))),
        }
    }
}
