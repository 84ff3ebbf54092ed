//! A plan: the groups that are counted, and the events that could not be.

use std::collections::HashSet;

use metrics_dsl::Missing;
use serde::{Deserialize, Serialize};

use super::convert;
use model::driver::Driver;
use model::event::OpenError;
use model::host::{Location, PciAddress};
use model::sample::{self, FilterTrust, UncountedEvent};

#[derive(Serialize, Deserialize)]
pub struct Plan {
    groups: Vec<Group>,
    gaps: Vec<Gap>,
}

#[derive(Serialize, Deserialize)]
pub struct Group {
    source: Source,
    events: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    user_only: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    with_children: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    scaled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    search: Option<Search>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    retired: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Search {
    Masks,
    ExactOnly,
    Untrusted,
}

#[derive(Serialize, Deserialize)]
pub struct Gap {
    event: String,
    source: Option<Source>,
    refusal: Refusal,
}

#[derive(Serialize, Deserialize)]
struct Refusal {
    missing: Missing,
    cause: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Source {
    pmu: String,
    target: Target,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<PciAddress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    iommu: Option<Box<str>>,
    socket: Option<u32>,
    node: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cgroup: Option<Cgroup>,
    #[serde(skip_serializing_if = "Option::is_none")]
    comm: Option<Box<str>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Target {
    Cpu(u32),
    Uncore(u32),
    Task(u32),
    Merged(u32),
    Cgroup(u32),
    Cpus(u32),
}

#[derive(Serialize, Deserialize)]
struct Cgroup {
    path: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    nested: bool,
}

/// Whether the first release meant an event without a DeviceID by this name.
fn is_command(event: &str) -> bool {
    let names = ["cmd_processed", "cmd_processed_inv", "tlb_inv", "ign_rd_wr_mmio_1ff8h"];
    let numbers = ["0x11", "0x12", "0x13", "0x14", "17", "18", "19", "20"];
    event.to_ascii_lowercase().split(['/', ',']).any(|term| {
        names.contains(&term)
            || term.strip_prefix("csource=").is_some_and(|it| numbers.contains(&it))
    })
}

impl Plan {
    /// The plan, and for each group which of its stored counts belong to it.
    ///
    /// The first release counted IOMMU commands behind a device filter, where they always read 0.
    /// Those counts are dropped.
    pub(crate) fn migrate(self) -> (sample::Plan, Vec<Vec<bool>>) {
        let mut plan = sample::Plan { groups: convert(self.groups), uncounted: convert(self.gaps) };
        let unfiltered = plan.sources().filter(|source| source.device.is_none());
        let counted_whole: HashSet<_> = unfiltered.map(|source| source.pmu.clone()).collect();
        let mut kept = Vec::new();
        for sample::Group { source, events, .. } in &mut plan.groups {
            let is_filtered = source.is_filtered_iommu();
            let is_kept = |event: &str| !is_filtered || !is_command(event);
            kept.push(events.iter().map(|event| is_kept(event)).collect());
            for event in events.extract_if(.., |event| !is_kept(event)) {
                if !counted_whole.contains(&source.pmu) {
                    let (source, open_error) = (Some(source.clone()), OpenError::unattributable());
                    plan.uncounted.push(UncountedEvent { event, source, open_error });
                }
            }
        }
        (plan, kept)
    }
}

impl From<&sample::Plan> for Plan {
    fn from(plan: &sample::Plan) -> Self {
        Self { groups: convert(&plan.groups), gaps: convert(&plan.uncounted) }
    }
}

impl From<&sample::Group> for Group {
    fn from(group: &sample::Group) -> Self {
        Self {
            source: (&group.source).into(),
            events: group.events.clone(),
            user_only: group.user_only,
            with_children: group.with_children,
            scaled: group.scaled,
            search: group.search.map(|trust| match trust {
                FilterTrust::Masks => Search::Masks,
                FilterTrust::ExactOnly => Search::ExactOnly,
                FilterTrust::Untrusted => Search::Untrusted,
            }),
            retired: group.retired,
        }
    }
}

impl From<Group> for sample::Group {
    fn from(group: Group) -> Self {
        Self {
            source: group.source.into(),
            events: group.events,
            user_only: group.user_only,
            with_children: group.with_children,
            scaled: group.scaled,
            search: group.search.map(|search| match search {
                Search::Masks => FilterTrust::Masks,
                Search::ExactOnly => FilterTrust::ExactOnly,
                Search::Untrusted => FilterTrust::Untrusted,
            }),
            retired: group.retired,
        }
    }
}

impl From<&UncountedEvent> for Gap {
    fn from(gap: &UncountedEvent) -> Self {
        let OpenError { missing, cause, help } = gap.open_error.clone();
        Self {
            event: gap.event.clone(),
            source: gap.source.as_ref().map(Source::from),
            refusal: Refusal { missing, cause, help },
        }
    }
}

impl From<Gap> for UncountedEvent {
    fn from(gap: Gap) -> Self {
        let Refusal { missing, mut cause, mut help } = gap.refusal;
        // The reader's rights change nothing.
        if missing == Missing::NoPermission {
            cause = format!("when it was recorded: {cause}");
            help = help.map(|help| format!("for the recorder, not for this replay: {help}"));
        }
        Self {
            event: gap.event,
            source: gap.source.map(sample::Source::from),
            open_error: OpenError { missing, cause, help },
        }
    }
}

impl From<&sample::Source> for Source {
    fn from(source: &sample::Source) -> Self {
        Self {
            pmu: source.pmu.clone(),
            target: match source.target {
                sample::Target::Cpu(cpu) => Target::Cpu(cpu),
                sample::Target::Uncore(cpu) => Target::Uncore(cpu),
                sample::Target::Task(thread) => Target::Task(thread),
                sample::Target::Merged(number) => Target::Merged(number),
                sample::Target::Cgroup(cpu) => Target::Cgroup(cpu),
                sample::Target::Cpus(number) => Target::Cpus(number),
                sample::Target::Probe => Target::Uncore(0),
                sample::Target::Host => Target::Merged(0),
            },
            device: source.device,
            iommu: source.iommu.clone(),
            socket: source.location.socket,
            node: source.location.node,
            cgroup: (source.cgroup.as_ref())
                .map(|cgroup| Cgroup { path: cgroup.path.clone(), nested: cgroup.nested }),
            comm: source.comm.clone(),
        }
    }
}

impl From<Source> for sample::Source {
    fn from(source: Source) -> Self {
        // The format has no targets for probes. Besides those, only an IOMMU counts by device.
        let driver = Driver::of(&source.pmu);
        let is_probe =
            !driver.uses_perf_event_open || source.device.is_some() && driver.iommu.is_none();
        let target = match source.target {
            Target::Uncore(_) if is_probe => sample::Target::Probe,
            Target::Merged(_) if is_probe => sample::Target::Host,
            Target::Cpu(cpu) => sample::Target::Cpu(cpu),
            Target::Uncore(cpu) => sample::Target::Uncore(cpu),
            Target::Task(thread) => sample::Target::Task(thread),
            Target::Merged(number) => sample::Target::Merged(number),
            Target::Cgroup(cpu) => sample::Target::Cgroup(cpu),
            Target::Cpus(number) => sample::Target::Cpus(number),
        };
        let cgroup = |Cgroup { path, nested }| Box::new(model::cgroup::Cgroup { path, nested });
        Self {
            device: source.device,
            iommu: source.iommu,
            cgroup: source.cgroup.map(cgroup),
            comm: source.comm,
            ..Self::new(&source.pmu, target, Location { socket: source.socket, node: source.node })
        }
    }
}
