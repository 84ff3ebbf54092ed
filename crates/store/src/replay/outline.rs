//! One header and one list of sources for all the runs of a replay.

use std::collections::{BTreeSet, HashMap, HashSet};

use model::host::Host;
use model::notice::Notice;
use model::sample::{Header, Plan, Source};
use model::{Error, Result};

/// The most distinct events on distinct sources, over all the runs.
const MOST_EVENTS: usize = 1_000_000;

#[derive(Debug, Default)]
pub(super) struct Outline {
    header: Option<Header>,
    labels: Vec<String>,
    /// The facts of the host that are not the same in all runs.
    changed: BTreeSet<String>,
    plan: Plan,
    /// With whether the group is one of a search for devices.
    known_groups: HashSet<(Source, Vec<String>, bool)>,
    known_uncounted: HashSet<(Option<Source>, String)>,
    events: usize,
}

impl Outline {
    /// Takes the headers in order. The last one counts, with the devices and metrics of the others.
    pub fn add_header(&mut self, header: &Header) {
        self.labels.extend(header.label.clone().filter(|label| !self.labels.contains(label)));
        let earlier = self.header.take();
        let later = self.header.insert(header.clone());
        let Some(earlier) = earlier else { return };
        let (was, is) = (&earlier.host, &later.host);
        let changed = was.settings.iter().filter(|(key, old)| is.settings.get(*key) != Some(old));
        self.changed.extend(changed.map(|(key, _)| key.clone()));
        self.changed.extend((was.kernel != is.kernel).then(|| "kernel".to_owned()));
        self.changed.extend((was.name != is.name).then(|| "name".to_owned()));

        if earlier.period_ms != later.period_ms {
            (later.period_ms, later.by_interval) = (None, true);
        }
        // A formula gets no value from a literal that holds for only a part of the time.
        later.literals.retain(|name, value| earlier.literals.get(name) == Some(value));
        for (event, has) in earlier.has_event {
            later.has_event.entry(event).or_insert(has);
        }
        let known: HashSet<_> = later.metrics.iter().cloned().collect();
        later.metrics.extend(earlier.metrics.into_iter().filter(|name| !known.contains(name)));
        add_removed_hardware(&mut later.host, earlier.host);
    }

    pub fn add_plan(&mut self, plan: &Plan) -> Result<()> {
        for group in &plan.groups {
            if self.known_groups.insert((
                group.source.clone(),
                group.events.clone(),
                group.search.is_some(),
            )) {
                self.events += group.events.len() + 1;
                self.plan.groups.push(group.clone());
            }
        }
        for uncounted in &plan.uncounted {
            if self.known_uncounted.insert((uncounted.source.clone(), uncounted.event.clone())) {
                self.events += 1;
                self.plan.uncounted.push(uncounted.clone());
            }
        }
        if self.events > MOST_EVENTS {
            return Err(Error::new(format!(
                "the runs have more than {MOST_EVENTS} counters in all"
            ))
            .with_help("replay less at a time, with --from and --to"));
        }
        Ok(())
    }

    pub fn finish(self, notes: &mut Vec<Notice>) -> (Option<Header>, Plan) {
        if !self.changed.is_empty() {
            let changed = Vec::from_iter(self.changed).join(", ");
            notes.push(Notice::note(format!(
                "the host changed ({changed}); its last state is shown"
            )));
        }
        let label = Some(self.labels.join("; ")).filter(|_| !self.labels.is_empty());
        (self.header.map(|header| Header { label, ..header }), self.plan)
    }
}

/// Adds the CPUs, IOMMUs and devices that only `earlier` has, and names every holder of a device.
fn add_removed_hardware(host: &mut Host, earlier: Host) {
    host.cpus.extend(&earlier.cpus);
    host.cpus.sort_by_key(|cpu| cpu.id);
    host.cpus.dedup_by_key(|cpu| cpu.id);

    let devices: HashMap<_, _> = earlier.all_devices().map(|it| (it.address, it)).collect();
    let mut present = HashSet::new();
    let behind_iommus = host.iommus.iter_mut().flat_map(|iommu| &mut iommu.devices);
    for device in behind_iommus.chain(&mut host.other_devices) {
        present.insert(device.address);
        let Some(was) = devices.get(&device.address) else { continue };
        for (was, is) in [(&was.holder, &mut device.holder), (&was.guest, &mut device.guest)] {
            *is = match (was, is.take()) {
                (Some(was), Some(is)) if !was.ends_with(&is) => Some(format!("{was}, then {is}")),
                (was, is) => was.clone().or(is),
            };
        }
    }
    let others = earlier.other_devices.into_iter();
    host.other_devices.extend(others.filter(|device| !present.contains(&device.address)));
    for mut iommu in earlier.iommus {
        iommu.devices.retain(|device| !present.contains(&device.address));
        match host.iommus.iter_mut().find(|it| it.name == iommu.name) {
            Some(same) => same.devices.append(&mut iommu.devices),
            None => host.iommus.push(iommu),
        }
    }
}
