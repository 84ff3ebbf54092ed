//! Keeps a sum for each event of each query on each source, across changes of plan.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem::discriminant;
use std::ops::Range;
use std::sync::Arc;

use metrics_dsl::{EventId, Missing, Role, Roles};

use super::attribution::{DividedIommu, Totals};
use super::event_sum::{Absence, EventSum, Interval, Total};
use super::query::{Queries, Query};
use super::reader::{Availability, QueryReader, Readings};
use super::scale::{ReadFormat, Scale};
use model::driver::{is_iommu_event, names_instance, pmu_family};
use model::host::PciAddress;
use model::sample::{Plan, Sample, Source};

/// One event of one query.
#[derive(Debug)]
pub(super) struct QueryEvent {
    id: EventId,
    pub is_of_iommu: bool,
    pub role: Option<Role>,
    /// For each source that has counted it, the position of its sum.
    pub sums: BTreeMap<usize, usize>,
    /// Why it is counted nowhere, if that is so.
    pub nowhere: Option<Missing>,
    /// Whether no source of the plan has it, and for how long that has been so in all.
    is_uncounted: bool,
    uncounted_ns: u64,
}

#[derive(Debug, Default)]
pub(super) struct SourceSums {
    pub events: Vec<QueryEvent>,
    /// Where each query's events are among those.
    pub queries: Vec<Range<usize>>,
    /// Where devices are set against their IOMMUs: those that have a total even if never counted.
    listed: Option<Vec<(String, PciAddress)>>,
    pub sources: Vec<Source>,
    source_numbers: HashMap<Source, usize>,
    pub sums: Vec<EventSum>,
    /// For each sum, its event, and what its source did while out of the plan.
    owners: Vec<(usize, Absence)>,
    /// For each sum, its total as of the last [`Self::total`].
    pub totals: Vec<Result<Total, Missing>>,
    divided: Vec<DividedIommu>,
    plan: Option<Arc<Plan>>,
    /// For each group of the plan, that of its last reading.
    scales: Vec<Scale>,
    readers: Vec<QueryReader>,
    /// Whether some sums belong to an earlier plan only.
    is_outdated: bool,
    has_samples: bool,
    has_new_plan: bool,
}

impl SourceSums {
    pub fn new(
        queries: &Queries,
        roles: &Roles,
        listed: Option<Vec<(String, PciAddress)>>,
    ) -> Self {
        let mut sums = Self { listed, ..Self::default() };
        for events in &queries.events {
            sums.queries.push(sums.events.len()..sums.events.len() + events.len());
            sums.events.extend(events.iter().map(|&id| QueryEvent {
                id,
                is_of_iommu: is_iommu_event(id.as_str()),
                role: roles.role(id.as_str()),
                sums: BTreeMap::new(),
                nowhere: None,
                is_uncounted: false,
                uncounted_ns: 0,
            }));
        }
        sums
    }

    pub fn events_of(&self, query: Query) -> Range<usize> {
        self.queries[query.0].clone()
    }

    /// Adds a sample, and tells whether its plan is a new one.
    pub fn add(&mut self, sample: &Sample) -> bool {
        let is_new_plan = !self.plan.as_ref().is_some_and(|plan| Arc::ptr_eq(plan, &sample.plan));
        if is_new_plan {
            if !self.has_samples {
                self.forget_sources();
            }
            self.follow(&sample.plan);
        }
        self.has_samples = true;
        self.has_new_plan |= is_new_plan;
        let wall_ns = sample.end_ns.saturating_sub(sample.start_ns);
        for event in self.events.iter_mut().filter(|event| event.is_uncounted) {
            event.uncounted_ns = event.uncounted_ns.saturating_add(wall_ns);
        }
        for (group, scale) in self.scales.iter_mut().enumerate() {
            *scale = scale.format.scale(sample.reading(group));
        }
        let readings = Readings { scales: &self.scales, sample, wall_ns };
        for reader in &self.readers {
            reader.read(&readings, &mut self.sums);
        }
        self.divided.iter_mut().for_each(|iommu| iommu.observe(&self.events, &self.sums));
        is_new_plan
    }

    /// Works out the totals of the samples so far, which cover `wall_ns`.
    pub fn total(&mut self, wall_ns: u64) {
        self.totals.clear();
        self.totals.extend(self.sums.iter().zip(&self.owners).map(|(sum, &(event, absence))| {
            sum.total_scaled_for_gaps(self.events[event].uncounted_ns, absence, wall_ns)
        }));
        let queries = self.queries.iter().map(|range| &self.events[range.clone()]);
        let mut totals =
            Totals { sums: &self.sums, totals: &mut self.totals, has_new_plan: self.has_new_plan };
        self.divided.iter().for_each(|iommu| iommu.attribute(queries.clone(), &mut totals));
    }

    /// Empties the sums, and forgets the sources that are no longer in the plan.
    pub fn clear(&mut self) {
        self.sums.fill(EventSum::default());
        self.events.iter_mut().for_each(|event| event.uncounted_ns = 0);
        self.divided.iter_mut().for_each(|iommu| iommu.backlog.clear());
        (self.has_samples, self.has_new_plan) = (false, false);
        if self.is_outdated {
            self.forget_sources();
        }
    }

    fn forget_sources(&mut self) {
        let Self { mut events, queries, listed, .. } = std::mem::take(self);
        events.iter_mut().for_each(|event| event.sums.clear());
        *self = Self { events, queries, listed, ..Self::default() };
    }

    fn follow(&mut self, plan: &Arc<Plan>) {
        self.is_outdated = !self.sums.is_empty();
        self.sums.iter_mut().for_each(|sum| sum.last = Interval::default());
        self.plan = Some(plan.clone());
        self.scales = plan.groups.iter().map(|it| ReadFormat::of(it).scale(None)).collect();
        let availabilities = self.availabilities(plan);
        let nowhere = plan.uncounted.iter().filter(|it| it.source.is_none());
        let nowhere: HashMap<_, _> =
            nowhere.map(|it| (EventId::new(&it.event), it.open_error.missing)).collect();

        self.readers.clear();
        for query in 0..self.queries.len() {
            let mut inputs: BTreeMap<usize, Vec<_>> = BTreeMap::new();
            for at in self.events_of(Query(query)) {
                let by_source = &availabilities[&self.events[at].id];
                for (source, availability) in by_source {
                    inputs
                        .entry(*source)
                        .or_default()
                        .push((self.sum(at, *source), availability.clone()));
                }
                let event = &mut self.events[at];
                let reason = nowhere.get(&event.id).copied().unwrap_or(Missing::NotRecorded);
                event.is_uncounted = by_source.is_empty();
                event.nowhere = event.sums.is_empty().then_some(reason);
            }
            let readers = inputs.into_values().map(|inputs| QueryReader::new(inputs, &self.scales));
            self.readers.extend(readers);
        }
        self.divide_iommus(plan);
    }

    /// Gives each IOMMU whose traffic is divided a source for its remainder, and gives that and
    /// the devices that are not counted a sum of each event.
    fn divide_iommus(&mut self, plan: &Plan) {
        let Some(listed) = self.listed.clone() else { return };
        let searched = plan.groups.iter().filter(|it| it.search.is_some()).map(|it| &it.source);
        let filtered = self.sources.iter().filter(|source| source.is_filtered_iommu());
        let divided: HashSet<&String> = searched.chain(filtered).map(|it| &it.pmu).collect();
        let is_whole =
            |it: &Source| it.device.is_none() && !it.is_remainder && divided.contains(&it.pmu);
        let wholes =
            Vec::from_iter((0..self.sources.len()).filter(|it| is_whole(&self.sources[*it])));

        let mut before = std::mem::take(&mut self.divided);
        for whole in wholes {
            let source = self.sources[whole].clone();
            for (_, device) in listed.iter().filter(|(iommu, _)| *iommu == source.pmu) {
                self.number(&Source { device: Some(*device), ..source.clone() });
            }
            let is_device = |it: &Source| it.device.is_some() && it.pmu == source.pmu;
            let devices =
                Vec::from_iter((0..self.sources.len()).filter(|it| is_device(&self.sources[*it])));
            let remainder = self.number(&Source { is_remainder: true, ..source });
            for event in 0..self.events.len() {
                let is_counted = self.events[event].sums.contains_key(&whole);
                for source in devices.iter().chain([&remainder]).filter(|_| is_counted) {
                    self.sum(event, *source);
                }
            }
            let earlier = before.iter_mut().find(|iommu| iommu.whole == whole);
            let backlog =
                earlier.map(|iommu| std::mem::take(&mut iommu.backlog)).unwrap_or_default();
            self.divided.push(DividedIommu { whole, remainder, devices, backlog });
        }
    }

    /// For each event of a query, what each source has of it.
    fn availabilities(&mut self, plan: &Plan) -> HashMap<EventId, BTreeMap<usize, Availability>> {
        let mut availabilities: HashMap<_, BTreeMap<usize, Availability>> =
            self.events.iter().map(|event| (event.id, BTreeMap::new())).collect();
        for (number, group) in plan.groups.iter().enumerate() {
            let source = self.number(&group.source);
            for (slot, event) in group.events.iter().enumerate() {
                let by_source = availabilities.get_mut(&EventId::new(event));
                let own =
                    by_source.map(|it| it.entry(source).or_insert(Availability::Slots(Vec::new())));
                if let Some(Availability::Slots(slots)) = own {
                    slots.push((number, slot));
                }
            }
        }
        for uncounted in &plan.uncounted {
            if let Some((source, by_source)) = uncounted
                .source
                .as_ref()
                .zip(availabilities.get_mut(&EventId::new(&uncounted.event)))
            {
                by_source
                    .entry(self.number(source))
                    .or_insert(Availability::Missing(uncounted.open_error.missing));
            }
        }

        // A sum must not go without an instance that says nothing of an event that its peers count.
        // A probe's sources are not alike: only some devices have statistics.
        let instances = plan.counting_sources().filter(|it| it.driver().uses_perf_event_open);
        let present: BTreeSet<usize> = instances.map(|source| self.number(source)).collect();
        let kinds = Vec::from_iter(
            self.sources.iter().map(|it| (pmu_family(&it.pmu), discriminant(&it.target))),
        );
        for (_, by_source) in
            availabilities.iter_mut().filter(|(event, _)| !names_instance(**event))
        {
            let counting: HashSet<_> = by_source.keys().map(|source| kinds[*source]).collect();
            for source in present.iter().filter(|source| counting.contains(&kinds[**source])) {
                by_source.entry(*source).or_insert(Availability::Missing(Missing::NotRecorded));
            }
        }
        availabilities
    }

    /// The position of an event's sum on a source, which is made if it is new.
    fn sum(&mut self, event: usize, source: usize) -> usize {
        *self.events[event].sums.entry(source).or_insert_with(|| {
            self.sums.push(EventSum::default());
            self.owners.push((event, Absence::of(self.sources[source].target)));
            self.sums.len() - 1
        })
    }

    fn number(&mut self, source: &Source) -> usize {
        if let Some(number) = self.source_numbers.get(source) {
            return *number;
        }
        self.sources.push(source.clone());
        self.source_numbers.insert(source.clone(), self.sources.len() - 1);
        self.sources.len() - 1
    }
}
