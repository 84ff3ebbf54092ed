//! The running total of each event.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use metrics_codegen::promql::series::{
    CGROUP_EVENTS, DEVICE_EVENTS, EVENT, EventSeries, HOST_EVENTS, SOCKET,
};
use metrics_dsl::Missing;

use super::Progress;
use super::exposition::{Exposition, Labels, MetricType};
use super::places::Places;
use analyze::evaluate::{Accumulator, Counts, Queries, Query, ScopeLayout};
use model::driver::is_iommu_event;
use model::host::{Host, PciAddress};
use model::sample::Sample;
use model::scope::{AggrMode, Scope};
use model::select::Selection;

#[derive(Debug)]
pub(super) struct Counters {
    /// The parts that add up to the host: IOMMUs, and sockets for all other events.
    parts: Family,
    devices: Family,
    cgroups: Family,
    /// The devices that have series even where the busiest are not searched for.
    named: Vec<PciAddress>,
    /// Whether the events of a place share one time and one coverage.
    pub lean: bool,
}

#[derive(Debug)]
struct Family {
    names: EventSeries,
    sums: Vec<EventSums>,
    /// Kept by their labels, which outlast every plan.
    places: BTreeMap<Labels, ScopeTotals>,
}

/// Has a query for each event, and so takes one reading of it however many groups hold it.
#[derive(Debug)]
struct EventSums {
    accumulator: Accumulator,
    events: Vec<(String, Query)>,
}

/// An event, its count with the seconds that it stands for, and its coverage.
type Reading<'a> = (&'a str, Option<(f64, f64)>, f64);

#[derive(Debug, Default)]
struct ScopeTotals {
    events: BTreeMap<String, Total>,
    /// The time that all of its counts stand for, in a lean exporter.
    seconds: f64,
}

#[derive(Debug, Default)]
struct Total {
    /// The label of its event.
    event: Labels,
    count: f64,
    seconds: f64,
    last: Last,
}

/// What the last interval had of an event in one place.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Last {
    /// Nothing to count, as on a socket whose CPUs are all offline.
    #[default]
    Gone,
    Missing,
    Counted {
        coverage: f64,
    },
}

impl Counters {
    pub fn new(selection: &Selection, host: &Host, devices: &[PciAddress]) -> Self {
        let events = BTreeSet::from_iter(selection.events());
        let sums = |wanted: fn(&str) -> bool, mode| {
            let mut queries = Queries::default();
            let events = events.iter().filter(|event| wanted(event));
            let events = events.map(|event| (event.to_string(), queries.add([*event]))).collect();
            EventSums {
                accumulator: Accumulator::new(queries, selection.roles(), host, vec![mode]),
                events,
            }
        };
        let family = |names, sums| Family { names, sums, places: BTreeMap::new() };
        let of_sockets = sums(|event| !is_iommu_event(event), AggrMode::Socket);
        Self {
            parts: family(HOST_EVENTS, vec![sums(is_iommu_event, AggrMode::Iommu), of_sockets]),
            devices: family(DEVICE_EVENTS, vec![sums(|_| true, AggrMode::EachDevice)]),
            cgroups: family(CGROUP_EVENTS, vec![sums(|_| true, AggrMode::Cgroups(Vec::new()))]),
            named: devices.to_vec(),
            lean: false,
        }
    }

    /// Adds an interval. Returns the scopes of devices that have series now.
    pub fn add(&mut self, sample: &Sample, places: &Places) -> HashSet<Scope> {
        self.parts.add(sample, places, self.lean, |_, _| true);

        // A cgroup that has gone takes its totals with it.
        let is_cgroup = |scope: &Scope, _| *scope != Scope::All;
        if sample.plan.has_cgroups() || !self.cgroups.places.is_empty() {
            self.cgroups.add(sample, places, self.lean, is_cgroup);
            self.cgroups
                .places
                .retain(|_, place| place.events.values().any(|it| it.last != Last::Gone));
        }

        let counted = sample.plan.counting_sources().filter(|source| source.is_iommu());
        let follows = sample.plan.follows_devices();
        let counted =
            counted.filter_map(|it| it.device).filter(|it| follows || self.named.contains(it));
        let mut exported: HashSet<_> = counted.map(Scope::Device).collect();
        if follows || !exported.is_empty() {
            self.devices.add(sample, places, self.lean, |scope, has_counts| {
                if matches!(scope, Scope::Unattributed(_)) && follows && has_counts {
                    exported.insert(scope.clone());
                }
                exported.contains(scope)
            });
        }
        // Devices come and go by the hundred, so their totals go with them.
        let labels = Vec::from_iter(exported.iter().map(|scope| places.labels(scope)));
        self.devices.places.retain(|place, _| labels.contains(&Cow::Borrowed(place)));
        exported
    }

    /// While counting has stalled, every coverage is 0.
    pub fn write(&self, model: &Labels, progress: Progress, out: &mut Exposition) {
        let no_event = Labels::default();
        for family in [&self.parts, &self.devices, &self.cgroups] {
            let [mut counts, mut seconds, mut coverages] = [(); 3].map(|()| Vec::new());
            for (labels, place) in &family.places {
                let mut least = None::<f64>;
                for total in place.events.values().filter(|it| it.last != Last::Gone) {
                    let labels = [labels, &total.event, model];
                    let coverage = match total.last {
                        Last::Counted { coverage } if progress == Progress::Counting => {
                            Some(coverage)
                        }
                        _ => None,
                    };
                    if self.lean {
                        // It stands still with its time, which the rules take for a missing part.
                        counts.push((labels, total.count));
                        least = Some(coverage.unwrap_or(0.0).min(least.unwrap_or(1.0)));
                        continue;
                    }
                    counts.extend(coverage.map(|_| (labels, total.count)));
                    seconds.extend(coverage.map(|_| (labels, total.seconds)));
                    coverages.push((labels, coverage.unwrap_or(0.0)));
                }
                seconds.extend(least.map(|_| ([labels, &no_event, model], place.seconds)));
                coverages.extend(least.map(|least| ([labels, &no_event, model], least)));
            }
            let help = "Events, as the sum of each interval's scaled count.";
            out.family(family.names.count, MetricType::Counter, help, counts);
            let help = "The length of the intervals in which the event had a count.";
            out.family(family.names.seconds, MetricType::Counter, help, seconds);
            let help =
                "The share of the last interval in which the event was counted; 0 while it is not.";
            out.family(family.names.coverage, MetricType::Gauge, help, coverages);
        }
    }
}

impl Family {
    /// `is_wanted` is told whether the scope has totals already, or a count above 0.
    fn add(
        &mut self,
        sample: &Sample,
        places: &Places,
        lean: bool,
        mut is_wanted: impl FnMut(&Scope, bool) -> bool,
    ) {
        let totals = self.places.values_mut().flat_map(|place| place.events.values_mut());
        totals.for_each(|total| total.last = Last::Gone);
        for sums in &mut self.sums {
            sums.accumulator.clear();
            sums.accumulator.add(sample);
            sums.accumulator.total();
            let (mut counts, mut readings) = (Counts::default(), Vec::new());
            for layout in sums.accumulator.scopes(0) {
                readings.clear();
                readings
                    .extend(sums.events.iter().filter_map(|it| sums.read(layout, it, &mut counts)));
                let labels = match &layout.scope {
                    Scope::All => Cow::Owned(Labels::default().with(SOCKET, Scope::All)),
                    scope => places.labels(scope),
                };
                let has_counts = readings.iter().any(|(_, it, _)| it.is_some_and(|it| it.0 > 0.0));
                let known = self.places.get_mut(&labels);
                if is_wanted(&layout.scope, known.is_some() || has_counts) {
                    match known {
                        Some(place) => place.add(&readings, lean),
                        None => {
                            self.places.entry(labels.into_owned()).or_default().add(&readings, lean)
                        }
                    }
                }
            }
        }
    }
}

impl EventSums {
    /// `None` where the event is not the scope's own.
    fn read<'e>(
        &self,
        layout: &ScopeLayout,
        (event, query): &'e (String, Query),
        counts: &mut Counts,
    ) -> Option<Reading<'e>> {
        // `all` is a part only of what belongs to no socket, as the kernel's log does.
        let mut parts = self.accumulator.scopes(0).iter().filter(|it| it.scope != Scope::All);
        if !layout.applies(*query)
            || layout.scope == Scope::All && parts.any(|it| it.applies(*query))
        {
            return None;
        }
        self.accumulator.read(layout, *query, counts);
        let count = counts.events[0];
        let is_own = match count.value {
            // A command has no device, though the device's filter counts it.
            Err(Missing::NoPmu) => false,
            Err(Missing::UnknownLocation) => true,
            _ => count.sources > 0,
        };
        let reading = count.value.ok().zip(counts.seconds().ok().filter(|seconds| *seconds > 0.0));
        is_own.then_some((event, reading, count.coverage))
    }
}

impl ScopeTotals {
    fn add(&mut self, readings: &[Reading<'_>], lean: bool) {
        // One time can stand for all events only in an interval that has them all.
        let times = readings.iter().map(|(_, reading, _)| reading.map(|(_, seconds)| seconds));
        let shared = times.reduce(|first, next| next.and(first)).flatten();
        self.seconds += shared.unwrap_or(0.0);
        for &(event, reading, coverage) in readings {
            let total = match self.events.get_mut(event) {
                Some(total) => total,
                None => (self.events.entry(event.to_owned())).or_insert(Total {
                    event: Labels::default().with(EVENT, event),
                    ..Total::default()
                }),
            };
            let at_shared_time =
                |(count, seconds): (f64, f64)| Some((count * (shared? / seconds), shared?));
            total.last = Last::Missing;
            if let Some((count, seconds)) =
                if lean { reading.and_then(at_shared_time) } else { reading }
            {
                total.count += count;
                total.seconds += seconds;
                total.last = Last::Counted { coverage };
            }
        }
    }
}
