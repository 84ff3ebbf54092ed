//! Which tallies are summed into each row.

use std::collections::{HashMap, HashSet};

use metrics_dsl::Missing;

use super::ledger::{Account, Ledger};
use crate::model::event::name::is_iommu_event;
use crate::model::host::Host;
use crate::model::sample::{Source, Target};
use crate::model::scope::{Division, Scope};

/// The tallies that make one event's count in one scope, or why there is no such count.
pub(super) type Terms = Result<Sum, Missing>;

#[derive(Debug)]
pub(super) struct Sum {
    pub tallies: Vec<(usize, Target)>,
    /// See [`Count::instances`](super::Count::instances).
    pub instances: Option<usize>,
}

impl Sum {
    fn of(terms: &[(usize, &Source)]) -> Self {
        let pmu = |(_, source): &(_, &'_ Source)| match source.target {
            Target::Merged(_) => None,
            _ => Some(source.pmu.clone()),
        };
        let pmus: Option<HashSet<String>> = terms.iter().map(pmu).collect();
        let tallies = terms.iter().map(|(tally, source)| (*tally, source.target)).collect();
        Self { tallies, instances: pmus.map(|pmus| pmus.len()) }
    }
}

/// One scope's rows: for each metric that has one, the terms of each of its events.
#[derive(Debug)]
pub(super) struct ScopeLayout {
    pub scope: Scope,
    pub rows: Vec<(usize, Vec<Terms>)>,
}

pub(super) fn lay_out(
    ledger: &Ledger,
    events: &[Vec<String>],
    division: &Division,
    host: &Host,
) -> Vec<ScopeLayout> {
    let scopes = division.scopes(host, ledger.sources.iter());
    let numbers: HashMap<&Scope, usize> = scopes.iter().zip(0..).collect();
    let mut iommus = ledger.sources.iter().filter(|source| source.is_iommu());
    let only_devices = iommus.all(|source| source.device.is_some());
    let places: Vec<Place<'_>> = (ledger.sources.iter())
        .map(|source| Place {
            scope: division.scope_of(source).and_then(|scope| numbers.get(&scope).copied()),
            in_all: division.sums(source, only_devices),
            source,
        })
        .collect();

    let mut rows: Vec<Vec<_>> = scopes.iter().map(|_| Vec::new()).collect();
    let by_location = matches!(division, Division::Socket | Division::Node);
    for (metric, (accounts, events)) in ledger.accounts.iter().zip(events).enumerate() {
        let placed = || accounts.iter().flat_map(|a| a.tallies.keys()).map(|s| &places[*s]);
        // What counts a task, or was merged by perf, belongs to no one socket or node.
        let only_all = by_location && placed().any(|place| place.in_all && place.scope.is_none())
            || by_location
                && places.iter().all(|place| place.scope.is_none())
                && !places.is_empty();
        let mut terms: Vec<_> = (accounts.iter().zip(events))
            .map(|(account, event)| spread(account, event, &places, &scopes).into_iter())
            .collect();
        for (scope, rows) in scopes.iter().zip(&mut rows) {
            let terms: Vec<Terms> = terms.iter_mut().filter_map(Iterator::next).collect();
            let has_terms = terms.iter().any(Result::is_ok);
            let shown = match scope {
                Scope::All => true,
                _ if only_all => false,
                _ if scope.is_unknown() || *division == Division::Instance => has_terms,
                _ => true,
            };
            if shown {
                rows.push((metric, terms));
            }
        }
    }
    let layouts = scopes.into_iter().zip(rows).map(|(scope, rows)| ScopeLayout { scope, rows });
    layouts.filter(|layout| !layout.rows.is_empty()).collect()
}

/// Where a source's counts go.
struct Place<'a> {
    scope: Option<usize>,
    in_all: bool,
    source: &'a Source,
}

/// The terms of one event in each scope.
fn spread(account: &Account, event: &str, places: &[Place<'_>], scopes: &[Scope]) -> Vec<Terms> {
    let mut terms = vec![Vec::new(); scopes.len()];
    let all = scopes.len() - 1;
    for (source, tally) in &account.tallies {
        let place = &places[*source];
        for scope in place.scope.into_iter().chain(place.in_all.then_some(all)) {
            terms[scope].push((*tally, place.source));
        }
    }
    let unplaced = scopes.iter().zip(&terms).any(|(s, terms)| s.is_unknown() && !terms.is_empty());
    let decide = |(scope, terms): (&Scope, Vec<_>)| {
        let of_an_iommu = match scope {
            Scope::Pmu(name) => name.starts_with(crate::model::host::IOMMU_PMU),
            _ => matches!(scope, Scope::Device(_)),
        };
        match (scope, account.nowhere) {
            _ if of_an_iommu && !is_iommu_event(event) => Err(Missing::NoPmu),
            (_, Some(reason)) => Err(reason),
            // What has no known place may be here, so this sum may lack a part.
            (Scope::Socket(_) | Scope::Node(_), _) if unplaced => Err(Missing::UnknownLocation),
            _ if terms.is_empty() => Err(Missing::NoPmu),
            _ => Ok(Sum::of(&terms)),
        }
    };
    scopes.iter().zip(terms).map(decide).collect()
}
