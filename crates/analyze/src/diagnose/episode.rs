//! One finding in one scope, from when it began for as long as it lasts.

use std::collections::BTreeMap;

use metrics_dsl::finding::Severity;
use metrics_dsl::{EventId, Formula, Input, MetricDef, Number, Scratch};

use super::advice::advise;
use super::finding::{During, Evidence, Finding};
use super::judge::{Judge, Judgement};
use crate::evaluate::{BoundFormula, Counts, Outcome, is_exact};
use model::driver::CLOCK_PROFILE;
use model::event::Fact;
use model::host::{Device, Host, PciAddress};
use model::sample::Sample;
use model::scope::Scope;

/// A device below this share of the floor of traffic is no candidate.
const IDLE_SHARE: f64 = 0.01;
const MOST_CANDIDATES: usize = 4;

#[derive(Debug)]
pub(super) struct Episode {
    definition: usize,
    scope: Scope,
    start_ns: u64,
    pub end_ns: u64,
    held_ns: u64,
    /// For each metric of its evidence, the counts of the windows in which the finding held.
    evidence: Vec<Counts>,
    is_clock_profile: bool,
    /// The scope's device, or those within it that are not ruled out.
    devices: BTreeMap<PciAddress, Candidate>,
}

#[derive(Debug, Default)]
struct Candidate {
    /// Its translations, or else its operations.
    activity: f64,
    /// The last rate of each counted event that the finding's remedies ask about.
    rates: BTreeMap<EventId, f64>,
}

impl Episode {
    pub fn new(definition: usize, scope: &Scope, start_ns: u64) -> Self {
        Self {
            definition,
            scope: scope.clone(),
            start_ns,
            end_ns: start_ns,
            held_ns: 0,
            evidence: Vec::new(),
            is_clock_profile: false,
            devices: BTreeMap::new(),
        }
    }

    /// Takes the window that `judge` has just judged, in which the finding holds.
    pub fn add(&mut self, window: &[Sample], judgement: &Judgement, judge: &Judge) {
        let (host, rule) = (&judge.header.host, &judge.rules[self.definition]);
        if let Some(Sample { end_ns, plan, .. }) = window.last() {
            self.end_ns = *end_ns;
            self.is_clock_profile |= self.scope == Scope::All
                && plan.groups.iter().any(|it| it.source.pmu == CLOCK_PROFILE);
        }
        self.held_ns = self.held_ns.saturating_add(judgement.length_ns);
        let (mut counts, own) = (Counts::default(), &judgement.scopes[&self.scope]);
        self.evidence.resize_with(rule.evidence.len(), Counts::default);
        for (sum, (_, formula)) in self.evidence.iter_mut().zip(&rule.evidence) {
            if judge.read(own, formula.query, &mut counts) {
                sum.append(&counts);
            }
        }

        let within: Vec<&Device> = match (&self.scope, judge.iommu_of(&self.scope)) {
            (Scope::Device(address), _) => Vec::from_iter(host.device(*address)),
            // Traffic says nothing of who made a fault.
            _ if rule.definition.severity == Severity::Error => Vec::new(),
            (_, Some(iommu)) => iommu.devices(host).collect(),
            (_, None) => host.all_devices().collect(),
        };
        for device in within {
            let answers = judgement.of(device);
            let activity = answers.and_then(|it| it.translated.or(it.operations));
            let is_candidate = match (answers.map(|it| it.outcomes[self.definition]), activity) {
                (Some(Outcome::Absent { .. }), _) => false,
                (Some(Outcome::Suspected | Outcome::Holds { .. }), _) => true,
                (_, Some(rate)) => rate > IDLE_SHARE * judge.min_rate,
                (_, None) => !device.names.is_empty() || device.holder.is_some(),
            };
            if is_candidate {
                let candidate = self.devices.entry(device.address).or_default();
                candidate.activity += activity.unwrap_or(0.0);
                candidate.rates.extend(rule.remedy_events.iter().filter_map(|(event, query)| {
                    judge.read(answers?, *query, &mut counts);
                    Some((*event, counts.per_second(0).ok()?))
                }));
            }
        }
    }

    pub fn finding(&self, judge: &Judge, ongoing: bool) -> Finding {
        let (host, rule) = (&judge.header.host, &judge.rules[self.definition]);
        let figure = |((metric, formula), counts): (&(MetricDef, BoundFormula), &Counts)| {
            counts.seconds().ok()?;
            let value = formula.evaluate(counts, &mut Scratch::default()).ok();
            let is_cause =
                |it: &(_, BoundFormula)| it.1.formula.events().eq(metric.formula.events());
            let is_error = rule.definition.severity == Severity::Error
                && counts.events.len() == 1
                && rule.conditions.iter().any(is_cause);
            let seen =
                || Some((counts.events[0].value.ok()? * counts.seen_share(0)).round() as u64);
            Some(Evidence {
                count: is_error.then(seen).flatten(),
                metric: metric.name.to_string(),
                description: metric.description.to_string(),
                value: value.filter(|it| !it.is_idle())?.get() * metric.unit.scale,
                unit: metric.unit.label.to_string(),
                estimate: !is_exact(counts.coverage())
                    || matches!(self.scope, Scope::Unattributed(_)),
                lower_bound: self.is_clock_profile
                    && metric.formula.events().any(|it| it.starts_with("profile/")),
            })
        };

        let mut candidates = Vec::from_iter(&self.devices);
        candidates.sort_by(|a, b| b.1.activity.total_cmp(&a.1.activity));
        let candidates = candidates.into_iter().filter_map(|(address, _)| host.device(*address));
        let candidates = Vec::from_iter(candidates.take(MOST_CANDIDATES));
        let holds = |condition: &Formula, device: Option<&Device>| {
            device.is_some_and(|it| self.devices[&it.address].meets(condition, it, host))
        };
        let (definition, is_device) = (&rule.definition, matches!(self.scope, Scope::Device(_)));
        let mut named = Vec::from_iter(candidates.iter().map(ToString::to_string));
        let subject = match &self.scope {
            Scope::Device(_) => named.pop(),
            Scope::Unattributed(iommu) => Some(format!("{iommu}, in traffic of no counted device")),
            Scope::All => Some("the host".to_owned()),
            _ => None,
        };
        let subject = subject.unwrap_or_else(|| self.scope.to_string());
        let Self { start_ns, end_ns, held_ns, .. } = *self;
        Finding {
            candidates: named,
            during: Some(During { start_ns, end_ns, held_ns, ongoing }),
            evidence: rule.evidence.iter().zip(&self.evidence).filter_map(figure).collect(),
            advice: advise(definition, &candidates, is_device, holds),
            ..Finding::new(self.definition, definition, self.scope.clone(), subject)
        }
    }
}

impl Candidate {
    /// Judges a condition over one second. A fact that was not counted is taken from the header.
    fn meets(&self, condition: &Formula, device: &Device, host: &Host) -> bool {
        let described = |event| Fact::described(event, device, host.platform);
        let value = condition.evaluate(&mut Scratch::default(), |at| {
            let input = match &condition.inputs()[at] {
                Input::Event(event) => {
                    self.rates.get(&EventId::new(event)).copied().or_else(|| described(event))
                }
                Input::IntervalSec => Some(1.0),
                _ => None,
            };
            Number::new(input.unwrap_or(f64::NAN))
        });
        value.is_ok_and(|value| value.get() != 0.0)
    }
}
