//! Which sums are added up in each scope.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use metrics_dsl::Missing;

use super::query::Query;
use super::source_sums::{QueryEvent, SourceSums};
use model::driver::pmu_family;
use model::host::Host;
use model::sample::{Source, Target};
use model::scope::{AggrMode, Scope};

/// A scope, and what it adds up.
#[derive(Debug)]
pub struct ScopeLayout {
    pub scope: Scope,
    /// For each event of each query, what makes its count, or why it has none.
    terms: Vec<Result<Terms, Missing>>,
    /// Positions of sums, which the terms point into.
    members: Vec<u32>,
    /// By query.
    applies: Vec<bool>,
    has_sources: Vec<bool>,
}

#[derive(Clone, Copy, Debug)]
struct Terms {
    start: u32,
    end: u32,
    /// See [`Count::instances`](super::Count::instances).
    instances: Option<u32>,
}

impl ScopeLayout {
    /// Whether the query belongs here at all. What counts a task has only the scope `all`.
    pub fn applies(&self, query: Query) -> bool {
        self.applies[query.0]
    }

    /// Whether any source counts an event of the query here.
    pub fn has_sources(&self, query: Query) -> bool {
        self.has_sources[query.0]
    }

    /// For each of these events, its sums and the number of PMU instances that they are on.
    pub(super) fn terms(
        &self,
        events: Range<usize>,
    ) -> impl Iterator<Item = Result<(&[u32], Option<usize>), Missing>> {
        let open = |Terms { start, end, instances }| {
            (&self.members[start as usize..end as usize], instances.map(|it| it as usize))
        };
        self.terms[events].iter().map(move |terms| terms.map(open))
    }

    fn push(&mut self, members: &[Member<'_>]) -> Terms {
        fn pmu<'s>((_, source): &Member<'s>) -> Option<&'s str> {
            (!matches!(source.target, Target::Merged(_) | Target::Cpus(_))).then_some(&source.pmu)
        }
        let instances = match members {
            [only] => pmu(only).map(|_| 1),
            _ => members.iter().map(pmu).collect::<Option<HashSet<_>>>().map(|it| it.len() as u32),
        };
        let start = self.members.len() as u32;
        self.members.extend(members.iter().map(|(sum, _)| *sum as u32));
        Terms { start, end: self.members.len() as u32, instances }
    }
}

/// The position of a sum, and its source.
type Member<'a> = (usize, &'a Source);

/// The scopes that a source's counts go to.
struct Destination<'a> {
    scope: Option<usize>,
    in_all: bool,
    source: &'a Source,
}

pub(super) fn lay_out(sums: &SourceSums, mode: &AggrMode, host: &Host) -> Vec<ScopeLayout> {
    let scopes = mode.scopes(host, sums.sources.iter());
    let numbers: HashMap<&Scope, usize> = scopes.iter().zip(0..).collect();
    let only_devices = sums.sources.iter().filter(|it| it.is_iommu()).all(|it| it.device.is_some());
    let destinations = Vec::from_iter(sums.sources.iter().map(|source| Destination {
        scope: mode.scope_of(source).and_then(|scope| numbers.get(&scope).copied()),
        in_all: mode.sums(source, only_devices),
        source,
    }));
    let mut layouts = Vec::from_iter(scopes.into_iter().map(|scope| ScopeLayout {
        scope,
        terms: Vec::with_capacity(sums.events.len()),
        members: Vec::new(),
        applies: Vec::new(),
        has_sources: Vec::new(),
    }));
    let by_location = matches!(mode, AggrMode::Socket | AggrMode::Node);
    let none_is_placed =
        !destinations.is_empty() && destinations.iter().all(|it| it.scope.is_none());
    let mut members = vec![Vec::new(); layouts.len()];
    for range in &sums.queries {
        let events = &sums.events[range.clone()];
        events.iter().for_each(|event| spread(event, &destinations, &mut members, &mut layouts));
        // What counts a task, or was merged by perf, belongs to no one socket or node.
        let mut own = events.iter().flat_map(|it| it.sums.keys()).map(|it| &destinations[*it]);
        let only_all = by_location
            && (none_is_placed
                || own.any(|it| it.in_all && it.scope.is_none() && !it.source.is_omitted));
        for layout in &mut layouts {
            let has_terms = layout.terms[range.clone()].iter().any(Result::is_ok);
            layout.has_sources.push(has_terms);
            layout.applies.push(match &layout.scope {
                Scope::All => true,
                _ if only_all => false,
                scope if scope.is_unknown() || *mode == AggrMode::Instance => has_terms,
                _ => true,
            });
        }
    }
    layouts
}

/// Adds the terms of one event to each scope. `members` is working memory.
fn spread<'a>(
    event: &QueryEvent,
    destinations: &[Destination<'a>],
    members: &mut [Vec<Member<'a>>],
    layouts: &mut [ScopeLayout],
) {
    members.iter_mut().for_each(Vec::clear);
    let all = members.len() - 1;
    for (source, sum) in &event.sums {
        let Destination { scope, in_all, source } = destinations[*source];
        for scope in scope.into_iter().chain(in_all.then_some(all)) {
            members[scope].push((*sum, source));
        }
    }
    // Where `all` is the sum of some devices, it is not that of the whole host as well.
    if members[all].iter().any(|(_, source)| source.device.is_some()) {
        members[all].retain(|(_, source)| source.device.is_some());
    }
    let is_unplaced =
        layouts.iter().zip(&*members).any(|(it, own)| it.scope.is_unknown() && !own.is_empty());
    for (layout, members) in layouts.iter_mut().zip(members) {
        let terms = match (&layout.scope, event.nowhere) {
            (scope, _) if members.is_empty() && !event.is_of_iommu && scope.is_behind_iommu() => {
                Err(Missing::NoPmu)
            }
            (_, Some(reason)) => Err(reason),
            // What has no known place may be here, so this sum may lack a part.
            (Scope::Socket(_) | Scope::Node(_), _) if is_unplaced => Err(Missing::UnknownLocation),
            _ if members.is_empty() => Err(Missing::NoPmu),
            _ if overlap(members) => Err(Missing::Unsupported),
            _ => Ok(layout.push(members)),
        };
        layout.terms.push(terms);
    }
}

/// Whether their sum may count a request twice.
fn overlap(members: &[Member<'_>]) -> bool {
    members.first().is_some_and(|(_, source)| {
        let is_sum = members.len() > 1 || pmu_family(&source.pmu) == source.pmu;
        is_sum && source.driver().instances_overlap
    })
}
