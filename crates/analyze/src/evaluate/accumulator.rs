//! Adds up samples, and gives the counts of queries by scope.

use metrics_dsl::{Role, Roles};

use super::layout::{ScopeLayout, lay_out};
use super::source_sums::SourceSums;
use super::{Counts, Queries, Query};
use model::host::Host;
use model::sample::{Sample, Source};
use model::scope::AggrMode;

/// Holds the samples that it has been given since it was last cleared.
///
/// While the plan stays the same, nothing here allocates.
#[derive(Debug)]
pub struct Accumulator {
    sums: SourceSums,
    host: Host,
    /// Each aggregation mode with its scopes, `all` last.
    modes: Vec<(AggrMode, Vec<ScopeLayout>)>,
    /// Whether the plan has changed since the scopes were laid out.
    is_outdated: bool,
    span: Option<Span>,
}

/// The time of some samples, in nanoseconds since the start of the run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start_ns: u64,
    pub end_ns: u64,
    /// Its length without the time between runs.
    pub sampled_ns: u64,
}

impl Accumulator {
    pub fn new(mut queries: Queries, roles: &Roles, host: &Host, modes: Vec<AggrMode>) -> Self {
        let listed = modes.iter().find(|mode| mode.is_by_device()).map(|mode| {
            // Devices are set against their IOMMU's translations.
            let events = queries.events.iter().flatten();
            for total in
                Vec::from_iter(events.filter_map(|it| roles.beside(it.as_str(), Role::Translated)))
            {
                queries.add([total.as_str()]);
            }
            let named = host.devices().filter(|(_, device)| mode.names(device.address));
            named.map(|(iommu, device)| (iommu.name.clone(), device.address)).collect()
        });
        Self {
            sums: SourceSums::new(&queries, roles, listed),
            host: host.clone(),
            modes: modes.into_iter().map(|mode| (mode, Vec::new())).collect(),
            is_outdated: true,
            span: None,
        }
    }

    pub fn add(&mut self, sample: &Sample) {
        self.is_outdated |= self.sums.add(sample);
        let span = self.span.get_or_insert(Span { start_ns: sample.start_ns, ..Span::default() });
        span.end_ns = sample.end_ns;
        span.sampled_ns =
            span.sampled_ns.saturating_add(sample.end_ns.saturating_sub(sample.start_ns));
    }

    /// `None` while it holds no sample.
    pub fn span(&self) -> Option<Span> {
        self.span
    }

    pub fn clear(&mut self) {
        self.span = None;
        self.sums.clear();
    }

    /// Works out the totals so far, for [`Self::read`]. Tells whether the scopes are new ones.
    pub fn total(&mut self) -> bool {
        let is_outdated = std::mem::take(&mut self.is_outdated);
        for (mode, scopes) in self.modes.iter_mut().filter(|_| is_outdated) {
            scopes.clear();
            *scopes = lay_out(&self.sums, mode, &self.host);
        }
        self.sums.total(self.span.unwrap_or_default().sampled_ns);
        is_outdated
    }

    /// The scopes of the aggregation mode at this position, `all` last.
    pub fn scopes(&self, mode: usize) -> &[ScopeLayout] {
        &self.modes[mode].1
    }

    /// Every source of its samples.
    pub fn sources(&self) -> &[Source] {
        &self.sums.sources
    }

    pub fn read(&self, scope: &ScopeLayout, query: Query, counts: &mut Counts) {
        counts.fill(scope, query, &self.sums, self.span.unwrap_or_default().sampled_ns);
    }
}
