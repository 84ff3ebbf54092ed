//! Evaluates the findings' conditions over one window, in each scope.

use std::collections::{BTreeMap, HashMap, HashSet};

use metrics_dsl::finding::{Condition, FindingDef, Level, MIN_RATE, reads_setup};
use metrics_dsl::{Definitions, EventId, Formula, MetricDef, Role, Roles, Scratch};

use super::needs::{OPERATIONS, evidence_of};
use super::remainder::{SteadyRates, UsualTraffic};
use crate::evaluate::{Accumulator, BoundFormula, Counts, Outcome, Queries, Query};
use model::driver::{Driver, is_iommu_event};
use model::event::Fact;
use model::host::{Device, PciAddress};
use model::sample::{Header, Sample};
use model::scope::{AggrMode, Scope};

/// The positions of the accumulator's aggregation modes.
const DEVICES: usize = 0;
const IOMMUS: usize = 1;

#[derive(Debug)]
pub(super) struct Judge {
    pub header: Header,
    pub rules: Vec<Rule>,
    pub min_rate: f64,
    /// The devices that were asked about. If there is none, all are.
    pub asked: Vec<PciAddress>,
    accumulator: Accumulator,
    /// A query for each kind of IOMMU.
    translated: Vec<Query>,
    untranslated: Vec<Query>,
    operations: Query,
    identity: Query,
    /// The queries whose events a device filter can all attribute.
    attributable: Vec<Query>,
    steady_rates: SteadyRates,
    usual: UsualTraffic,
    iommu_of: HashMap<PciAddress, Scope>,
    /// For each scope by IOMMU.
    standings: Vec<Standing>,
}

/// A finding, with its formulas fitted to the host.
#[derive(Debug)]
pub(super) struct Rule {
    pub definition: FindingDef,
    pub conditions: Vec<(Level, BoundFormula)>,
    /// The positions of the findings that are its cause where they hold too.
    pub unless: Vec<usize>,
    pub evidence: Vec<(MetricDef, BoundFormula)>,
    /// Each event that the conditions of its remedies read.
    pub remedy_events: Vec<(EventId, Query)>,
}

/// What one window showed.
#[derive(Debug, Default)]
pub(super) struct Judgement {
    pub length_ns: u64,
    pub scopes: BTreeMap<Scope, Answers>,
    /// By finding, the share of the window for which it was looked for on every IOMMU.
    pub answered_on_iommus: Vec<f64>,
}

/// What a window showed of one scope. `None` is unknown.
#[derive(Debug)]
pub(super) struct Answers {
    origin: Origin,
    standing: Standing,
    /// By finding.
    pub outcomes: Vec<Outcome>,
    /// DMA requests, and the devices' packets and disk I/Os, per second.
    pub translated: Option<f64>,
    pub untranslated: Option<f64>,
    pub operations: Option<f64>,
    /// For how much of the window its translations were counted.
    pub translated_coverage: f64,
    pub is_identity: Option<bool>,
}

/// In which ways of covering the IOMMUs that were asked about a scope has a part.
#[derive(Clone, Copy, Debug, Default)]
struct Standing {
    /// Intel's IIO stacks stand in for the units that have no counters, since they see the same traffic.
    by_counters: bool,
    by_unit: bool,
}

/// Where a scope's counts are.
#[derive(Debug)]
enum Origin {
    /// The positions of its aggregation mode and of itself.
    Accumulator(usize, usize),
    Remainder(HashMap<Query, Counts>),
}

impl Rule {
    pub fn has_level(&self, level: Level) -> bool {
        self.conditions.iter().any(|(own, _)| *own == level)
    }
}

impl Judge {
    pub fn new(definitions: &Definitions, header: &Header, min_rate: f64) -> Self {
        let mut header = header.clone();
        header.literals.insert(MIN_RATE.to_owned(), min_rate);
        let (cpu_model, roles) = (header.host.cpu.model_in(definitions), Roles::of(definitions));
        let mut queries = Queries::default();
        let rule = |finding: &FindingDef| {
            let mut bind =
                |it: &Formula| queries.bind(&it.specialise(|input| header.constant(input)));
            // Another model's conditions only tell which events this host lacks.
            let fits = |it: &Condition| cpu_model.is_some() && it.models.contains(cpu_model);
            let counted = finding.conditions.iter().filter(|it| !reads_setup(&it.formula));
            let has_own = counted.clone().any(fits);
            let conditions = counted.filter(|it| fits(it) || !has_own);
            let conditions = conditions.map(|it| (it.level, bind(&it.formula))).collect();
            let evidence = evidence_of(finding, definitions, cpu_model);
            let evidence = evidence.map(|it| (it.clone(), bind(&it.formula))).collect();
            let events = finding.remedy_conditions().flat_map(Formula::events);
            let remedy_events = events.map(|it| (EventId::new(it), queries.add([it]))).collect();
            let unless = (0..definitions.findings.len())
                .filter(|at| finding.unless.contains(&definitions.findings[*at].name))
                .collect();
            Rule { definition: finding.clone(), conditions, unless, evidence, remedy_events }
        };
        let rules = definitions.findings.iter().map(rule).collect();
        let [translated, untranslated] = [Role::Translated, Role::Untranslated]
            .map(|role| roles.events_with(role).map(|event| queries.add([event])).collect());
        let [operations, identity] =
            [OPERATIONS, Fact::Identity.event()].map(|it| queries.add([it]));
        let has_device = |it: &EventId| {
            is_iommu_event(it.as_str()) && roles.role(it.as_str()) != Some(Role::Unattributable)
        };
        let attributable = queries.iter().filter(|(_, events)| events.iter().all(has_device));
        let attributable = attributable.map(|(query, _)| query).collect();
        let modes = vec![AggrMode::EachDevice, AggrMode::Iommu];
        let behind = header.host.devices();
        Self {
            iommu_of: behind
                .map(|(it, device)| (device.address, Scope::Pmu(it.name.clone())))
                .collect(),
            accumulator: Accumulator::new(queries, &roles, &header.host, modes),
            standings: Vec::new(),
            steady_rates: SteadyRates::default(),
            usual: UsualTraffic::default(),
            header,
            rules,
            min_rate,
            asked: Vec::new(),
            translated,
            untranslated,
            operations,
            identity,
            attributable,
        }
    }

    pub fn judge(&mut self, window: &[Sample]) -> Judgement {
        self.accumulator.clear();
        window.iter().for_each(|sample| self.accumulator.add(sample));
        if self.accumulator.total() {
            let filtered = self.accumulator.sources().iter().filter(|it| it.is_iommu());
            self.iommu_of
                .extend(filtered.filter_map(|it| Some((it.device?, Scope::Pmu(it.pmu.clone())))));
            self.standings = self.standings();
        }
        let length_ns = self.accumulator.span().unwrap_or_default().sampled_ns;
        let mut judgement = Judgement { length_ns, ..Judgement::default() };
        // perf's output may have only the sum of the IOMMUs.
        let has_iommus = self.accumulator.scopes(IOMMUS).len() > 1;
        let mut work = Default::default();
        for mode in [DEVICES, IOMMUS] {
            for (at, layout) in self.accumulator.scopes(mode).iter().enumerate() {
                let levels: &[Level] = match (mode, &layout.scope) {
                    (DEVICES, Scope::Device(_)) => &[Level::Device],
                    (IOMMUS, Scope::All) if has_iommus => &[Level::Host],
                    (IOMMUS, Scope::All) => &[Level::Iommu, Level::Host],
                    (IOMMUS, _) => &[Level::Iommu],
                    _ => continue,
                };
                let mut answers = self.answer(Origin::Accumulator(mode, at), levels, &mut work);
                if mode == IOMMUS {
                    answers.standing = self.standings[at];
                }
                judgement.scopes.insert(layout.scope.clone(), answers);
            }
        }
        for (iommu, counts) in self.remainders(&judgement) {
            let mut answers = self.judge_remainder(&iommu, counts, &mut work);
            // A finding of the IOMMU as a whole may be any device's, followed or not.
            let of_iommu = &judgement.scopes[&Scope::Pmu(iommu.clone())].outcomes;
            let both = answers.outcomes.iter_mut().zip(of_iommu);
            both.filter(|(_, whole)| whole.holds()).for_each(|(own, _)| *own = Outcome::Unknown);
            judgement.scopes.insert(Scope::Unattributed(iommu), answers);
        }
        judgement.answered_on_iommus = self.answered_on_iommus(&judgement.scopes);
        judgement
    }

    fn answered_on_iommus(&self, scopes: &BTreeMap<Scope, Answers>) -> Vec<f64> {
        let with = |has_part: fn(Standing) -> bool| {
            Vec::from_iter(scopes.values().filter(|it| has_part(it.standing)))
        };
        let ways = [with(|it| it.by_counters), with(|it| it.by_unit)];
        let answered = |finding: usize| {
            let outcome = |scope: &Scope| scopes.get(scope).map(|it| it.outcomes[finding]);
            // Where a neighbour has it, only a device's own counts can clear the device.
            let beside_one = (self.asked.iter())
                .filter(|it| self.iommu_of.get(it).and_then(outcome).is_some_and(Outcome::holds));
            let own = beside_one.map(|it| outcome(&Scope::Device(*it)).unwrap_or_default());
            let least = |iommus: &Vec<&Answers>| {
                let outcomes = iommus.iter().map(|it| it.outcomes[finding]).chain(own.clone());
                outcomes.map(|it| it.answered().unwrap_or(0.0)).reduce(f64::min).unwrap_or(0.0)
            };
            ways.iter().map(least).fold(0.0, f64::max)
        };
        (0..self.rules.len()).map(answered).collect()
    }

    /// Where the IOMMUs are not told apart, their sum stands for them.
    fn standings(&self) -> Vec<Standing> {
        let counters =
            self.accumulator.sources().iter().filter(|it| it.driver().uses_perf_event_open);
        let with_counters: HashSet<_> =
            counters.filter_map(|it| AggrMode::Iommu.scope_of(it)).collect();
        let has_stacks = with_counters.iter().any(is_unplaced);
        let is_asked = |scope: &Scope| {
            let is_behind = |it: &PciAddress| self.iommu_of.get(it) == Some(scope);
            matches!(scope, Scope::Pmu(_))
                && (self.asked.is_empty() || is_unplaced(scope) || self.asked.iter().any(is_behind))
        };
        let scopes = self.accumulator.scopes(IOMMUS).iter().map(|it| &it.scope);
        let has_iommus = scopes.clone().any(is_asked);
        let standing = |scope: &Scope| match scope {
            Scope::All => Standing { by_counters: !has_iommus, by_unit: !has_iommus },
            _ => Standing {
                by_counters: is_asked(scope) && (!has_stacks || with_counters.contains(scope)),
                by_unit: is_asked(scope) && !is_unplaced(scope),
            },
        };
        scopes.map(standing).collect()
    }

    /// Judges a remainder like a device, and suspects what shows only in its unusual part.
    fn judge_remainder(
        &self,
        iommu: &str,
        counts: HashMap<Query, Counts>,
        work: &mut (Counts, Scratch),
    ) -> Answers {
        let mut answer = |it| self.answer(Origin::Remainder(it), &[Level::Device], work);
        let mut unusual: Option<Vec<usize>> = None;
        for part in self.usual.unusual_parts(iommu, &counts) {
            let outcomes = answer(part).outcomes;
            let findings = unusual.get_or_insert_with(|| (0..outcomes.len()).collect());
            findings.retain(|finding| outcomes[*finding].holds());
            if findings.is_empty() {
                break;
            }
        }
        let mut answers = answer(counts);
        for finding in unusual.into_iter().flatten() {
            answers.outcomes[finding] = answers.outcomes[finding].or(Outcome::Suspected);
        }
        answers
    }

    /// The counts of the remainder of each IOMMU that counts some device apart.
    fn remainders(&mut self, judgement: &Judgement) -> BTreeMap<String, HashMap<Query, Counts>> {
        let (mut remainders, mut own) = (BTreeMap::new(), Counts::default());
        let mut steady_rates = std::mem::take(&mut self.steady_rates);
        let mut usual = std::mem::take(&mut self.usual);
        usual.begin_window();
        for source in self.accumulator.sources().iter().filter(|it| it.is_filtered_iommu()) {
            let scopes = [source.device.map(Scope::Device), Some(Scope::Pmu(source.pmu.clone()))];
            let answers = scopes.map(|scope| judgement.scopes.get(&scope?));
            let (Some(address), [Some(device), Some(iommu)]) = (source.device, answers) else {
                continue;
            };
            let left: &mut HashMap<_, _> = remainders.entry(source.pmu.clone()).or_default();
            for &query in &self.attributable {
                let left = left.entry(query).or_insert_with(|| {
                    self.read(iommu, query, &mut own);
                    own.clone()
                });
                self.read(device, query, &mut own);
                steady_rates.subtract(address, query, &own, left);
                if device.outcomes.iter().all(|it| *it < Outcome::Suspected) {
                    usual.add(&source.pmu, address, query, &own);
                }
            }
        }
        steady_rates.end_window();
        (self.steady_rates, self.usual) = (steady_rates, usual);
        remainders
    }

    fn answer(
        &self,
        origin: Origin,
        levels: &[Level],
        (counts, scratch): &mut (Counts, Scratch),
    ) -> Answers {
        let mut outcome = |rule: &Rule| {
            let here = rule.conditions.iter().filter(|(level, _)| levels.contains(level));
            here.fold(Outcome::Unknown, |best, (_, it)| {
                let may_have_value = !it.needs_a_count || self.is_counted(&origin, it.query);
                match may_have_value && self.read_at(&origin, it.query, counts) {
                    true => best.or(Outcome::of(it, counts, scratch)),
                    false => best,
                }
            })
        };
        let outcomes = self.rules.iter().map(&mut outcome).collect();
        let mut rate = |queries: &[Query]| {
            queries.iter().find_map(|query| {
                (self.is_counted(&origin, *query) && self.read_at(&origin, *query, counts))
                    .then_some(())?;
                Some((counts.per_second(0).ok()?, counts.coverage()))
            })
        };
        let (translated, translated_coverage) = rate(&self.translated).unzip();
        Answers {
            outcomes,
            translated,
            untranslated: rate(&self.untranslated).unzip().0,
            operations: rate(&[self.operations]).unzip().0,
            translated_coverage: translated_coverage.unwrap_or(0.0),
            is_identity: rate(&[self.identity]).map(|(rate, _)| rate != 0.0),
            origin,
            standing: Standing::default(),
        }
    }

    /// Reads a query in a scope of the last window. Gives `false` if the scope has no such counts.
    pub fn read(&self, scope: &Answers, query: Query, counts: &mut Counts) -> bool {
        self.read_at(&scope.origin, query, counts)
    }

    /// Most scopes lack most events, and this is quicker than a read.
    fn is_counted(&self, origin: &Origin, query: Query) -> bool {
        let Origin::Accumulator(mode, at) = *origin else { return true };
        self.accumulator.scopes(mode)[at].has_sources(query)
    }

    fn read_at(&self, origin: &Origin, query: Query, counts: &mut Counts) -> bool {
        match origin {
            Origin::Accumulator(mode, at) => {
                self.accumulator.read(&self.accumulator.scopes(*mode)[*at], query, counts);
                true
            }
            Origin::Remainder(all) => all.get(&query).map(|own| counts.clone_from(own)).is_some(),
        }
    }

    /// The IOMMU that a scope is, or is a part of.
    pub fn iommu_of(&self, scope: &Scope) -> Option<Scope> {
        match scope {
            Scope::Device(address) => self.iommu_of.get(address).cloned(),
            Scope::Pmu(name) | Scope::Unattributed(name) => Some(Scope::Pmu(name.clone())),
            _ => None,
        }
    }

    /// Whether `part` is a smaller scope within `whole`. A remainder may hold any device's bursts.
    pub fn is_inside(&self, part: &Scope, whole: &Scope) -> bool {
        match (part, whole) {
            (_, Scope::All) => *part != Scope::All,
            (Scope::Device(address), Scope::Pmu(iommu) | Scope::Unattributed(iommu)) => {
                matches!(self.iommu_of.get(address), Some(Scope::Pmu(own)) if own == iommu)
            }
            (Scope::Unattributed(own), Scope::Pmu(iommu)) => own == iommu,
            _ => false,
        }
    }

    /// The devices that the verdict answers for.
    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        let is_asked = |it: &&Device| self.asked.is_empty() || self.asked.contains(&it.address);
        self.header.host.all_devices().filter(is_asked)
    }

    /// Whether a scope holds a device that was asked about.
    pub fn concerns(&self, scope: &Scope) -> bool {
        self.asked.is_empty()
            || self.asked.iter().any(|it| self.is_within(&Scope::Device(*it), scope))
    }

    pub fn is_within(&self, part: &Scope, whole: &Scope) -> bool {
        part == whole || self.is_inside(part, whole)
    }
}

impl Judgement {
    /// Each finding that holds, with its scope.
    pub fn holding(&self) -> impl Iterator<Item = (usize, &Scope)> {
        self.scopes.iter().flat_map(|(scope, answers)| {
            let holding = answers.outcomes.iter().enumerate().filter(|(_, it)| it.holds());
            holding.map(move |(finding, _)| (finding, scope))
        })
    }

    pub fn of(&self, device: &Device) -> Option<&Answers> {
        self.scopes.get(&Scope::Device(device.address))
    }

    /// Each IOMMU, or their sum where they are not told apart.
    pub fn iommus(&self) -> Vec<&Answers> {
        self.scopes.values().filter(|it| it.standing.by_counters).collect()
    }
}

/// Whether it is an IIO stack whose unit is not known.
fn is_unplaced(scope: &Scope) -> bool {
    matches!(scope, Scope::Pmu(name) if Driver::of(name).is_stack())
}
