//! Findings from what is observed without a counter: a host's setup, and its kernel's messages.

use std::collections::BTreeMap;

use metrics_dsl::finding::{FindingDef, Level, Severity};
use metrics_dsl::{Formula, Input, Number, Scratch};

use super::advice::advise;
use super::episodes::{MOST_ENDED, PAUSE_NS};
use super::finding::{During, Finding};
use super::judge::Judge;
use model::event::Fact;
use model::host::{Device, Host};
use model::inspection::{Inspection, Observation, events_of, is_observed};
use model::kernel_log::{Messages, Occurrences, Requester};
use model::sample::Sample;
use model::scope::Scope;

/// What the kernel logs during a run, for each requester until it pauses.
#[derive(Debug, Default)]
pub(super) struct LogEpisodes {
    all: Vec<(Option<Requester>, During, Messages)>,
    pub has_omitted: bool,
}

impl LogEpisodes {
    pub fn add(&mut self, sample: &Sample) {
        let Sample { start_ns, end_ns, .. } = *sample;
        for (key, occurrences) in &sample.logged {
            let goes_on = |it: &(_, During, _)| {
                it.0 == key.1 && start_ns.saturating_sub(it.1.end_ns) <= PAUSE_NS
            };
            let at = self.all.iter().rposition(goes_on).unwrap_or(self.all.len());
            if at == MOST_ENDED {
                self.has_omitted = true;
                continue;
            } else if at == self.all.len() {
                let during = During { start_ns, end_ns: start_ns, held_ns: 0, ongoing: false };
                self.all.push((key.1.clone(), during, Messages::new()));
            }
            let (_, during, messages) = &mut self.all[at];
            let added_ns = end_ns.saturating_sub(start_ns.max(during.end_ns));
            (during.end_ns, during.held_ns) = (end_ns, during.held_ns.saturating_add(added_ns));
            messages.entry(key.clone()).or_default().append(occurrences);
        }
    }

    pub fn messages(&self) -> impl Iterator<Item = &Messages> {
        self.all.iter().map(|it| &it.2)
    }

    /// Those that end from `recent_ns` on still hold.
    pub fn findings(&self, recent_ns: u64, inspection: &Inspection, judge: &Judge) -> Vec<Finding> {
        let of = |(_, during, messages): &(_, During, Messages)| {
            let during = Some(During { ongoing: during.end_ns >= recent_ns, ..*during });
            let found = findings(&events_of(messages, &inspection.hardware, 0), judge);
            found.into_iter().map(move |finding| Finding { during, ..finding })
        };
        self.all.iter().flat_map(of).collect()
    }
}

/// What only harmless observations show is a note.
pub(super) fn findings(observations: &[Observation], judge: &Judge) -> Vec<Finding> {
    let (host, mut findings) = (&judge.header.host, Vec::new());
    for (at, rule) in judge.rules.iter().enumerate() {
        let definition = &rule.definition;
        let is_read = |it: &&Observation| {
            definition.conditions.iter().any(|own| own.formula.events().any(|own| own == it.event))
        };
        for is_harmless in [false, true] {
            let mut by_subject: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for it in observations.iter().filter(is_read).filter(|it| it.is_harmless == is_harmless)
            {
                by_subject.entry(it.subject.as_ref()).or_default().push(it);
            }
            // What shows on no single device may still show on the host.
            let mut of_host = by_subject.remove(&None).unwrap_or_default();
            let mut add = |subject, level, causes: &[&Observation]| {
                let place = ObservedSubject::of(subject, causes, host);
                let mut conditions = definition.conditions.iter().filter(|it| it.level == level);
                let holds = !causes.is_empty() && conditions.any(|it| place.meets(&it.formula));
                let severity = if is_harmless { Severity::Note } else { definition.severity };
                findings
                    .extend(holds.then(|| Finding { severity, ..place.finding(at, definition) }));
                holds
            };
            for (subject, causes) in by_subject {
                if !add(subject, Level::Device, &causes) {
                    of_host.extend(causes);
                }
            }
            add(None, Level::Host, &of_host);
        }
    }
    findings
}

/// One subject, with what was observed of it.
struct ObservedSubject<'a> {
    subject: Option<&'a Requester>,
    device: Option<Device>,
    causes: &'a [&'a Observation],
    host: &'a Host,
}

impl<'a> ObservedSubject<'a> {
    fn of(subject: Option<&'a Requester>, causes: &'a [&'a Observation], host: &'a Host) -> Self {
        let device = subject.and_then(Requester::pci).map(|address| {
            // A saved log tells only the driver, before the address.
            let lines = causes.iter().flat_map(|it| &it.logged).flat_map(|it| &it.lines);
            let mut drivers = lines.filter_map(|line| line.split_once(&format!(" {address}: ")));
            let driver = drivers.next().map(|it| it.0.to_owned()).filter(|it| it != "pci");
            host.device(address).cloned().unwrap_or(Device { driver, ..Device::at(address) })
        });
        Self { subject, device, causes, host }
    }

    /// No time has been counted, and no counter has run, so a formula that needs either is missing.
    fn meets(&self, formula: &Formula) -> bool {
        let count = |event: &str| {
            let own = self.causes.iter().filter(|it| it.event == event);
            let fact = || Fact::described(event, self.device.as_ref()?, self.host.platform);
            let observed = is_observed(event).then(|| own.map(|it| it.count() as f64).sum());
            observed.or_else(fact)
        };
        let value = formula.evaluate(&mut Scratch::default(), |at| match &formula.inputs()[at] {
            Input::Event(event) => Number::new(count(event).unwrap_or(f64::NAN)),
            _ => Number::new(f64::NAN),
        });
        value.is_ok_and(|value| value.get() != 0.0)
    }

    fn finding(&self, at: usize, definition: &FindingDef) -> Finding {
        let subject = match (&self.device, self.subject) {
            (Some(device), _) => device.to_string(),
            (None, Some(requester)) => requester.to_string(),
            (None, None) => "the host".to_owned(),
        };
        let scope = self.device.as_ref().map_or(Scope::All, |it| Scope::Device(it.address));
        let mut logged: Option<Occurrences> = None;
        for more in self.causes.iter().flat_map(|it| &it.logged) {
            logged.get_or_insert_default().append(more);
        }
        let devices = Vec::from_iter(&self.device);
        Finding {
            details: self.causes.iter().filter_map(|it| it.detail.clone()).collect(),
            logged,
            advice: advise(definition, &devices, true, |condition, _| self.meets(condition)),
            ..Finding::new(at, definition, scope, subject)
        }
    }
}
