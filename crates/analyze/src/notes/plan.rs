//! Notes on what a plan does not count.

use std::collections::{BTreeSet, HashSet};

use metrics_dsl::MetricDef;

use metrics_dsl::{EventId, Role};
use model::driver::CLOCK_PROFILE;
use model::event::OpenError;
use model::notice::Notice;
use model::sample::{FilterTrust, Plan, Source, Target, UncountedEvent};
use model::scope::AggrMode;
use model::select::Selection;

/// Why events of the selected metrics are not counted, and what else the plan leaves out.
pub fn plan_notices(plan: &Plan, selection: &Selection, aggr_mode: &AggrMode) -> Vec<Notice> {
    let events = selection.metrics().iter().flat_map(MetricDef::all_events);
    let wanted: HashSet<EventId> = events.map(EventId::new).collect();
    let mut refusals: Vec<(&OpenError, BTreeSet<&str>)> = Vec::new();
    // A probe's count for one device is in no scope but that device's.
    let is_shown = |it: &Source| it.device.is_none() || it.is_iommu() || aggr_mode.is_by_device();
    let shown = plan.uncounted.iter().filter(|it| it.source.as_ref().is_none_or(is_shown));
    for UncountedEvent { event, open_error, .. } in
        shown.filter(|it| wanted.contains(&EventId::new(&it.event)))
    {
        match refusals.iter_mut().find(|(known, _)| *known == open_error) {
            Some((_, events)) => drop(events.insert(event)),
            None => refusals.push((open_error, BTreeSet::from([&**event]))),
        }
    }
    let mut notes: Vec<Notice> =
        refusals.iter().map(|(why, events)| explain(why, events)).collect();

    let locations =
        plan.sources().filter(|s| s.target.is_uncore() || matches!(s.target, Target::Cpu(_)));
    let locations = locations.filter(|source| source.device.is_none() || source.is_iommu());
    let mut locations = locations.map(|source| source.location);
    let unknown = match aggr_mode {
        AggrMode::Socket if locations.any(|l| l.socket.is_none()) => Some(("socket", "S?")),
        AggrMode::Node if locations.any(|l| l.node.is_none()) => Some(("node", "N?")),
        _ => None,
    };
    notes.extend(unknown.map(|(part, scope)| {
        Notice::note(format!(
            "sysfs does not tell the {part} of some PMUs (NUMA may be off, or a node's CPUs \
             offline), so their values stand under {scope}; `all` is not affected"
        ))
    }));
    let lacks_filter = |it: &Source| it.is_iommu() && it.driver().device_filter().is_none();
    if aggr_mode.is_by_device() && plan.sources().any(lacks_filter) {
        let note = "this IOMMU cannot count by device, so devices have only the kernel's events";
        notes.push(Notice::note(note).with_help("--per-iommu shows its counts"));
    }
    if plan.sources().any(|source| source.driver().instances_overlap) {
        let note = "an SMMU's PMUs may count one request twice, so they are never added up";
        notes.push(Notice::note(note).with_help("-A shows each; give perf --no-merge"));
    }
    if !selection.need_model.is_empty() {
        let names = Vec::from_iter(selection.need_model.iter().cloned()).join(", ");
        let note = Notice::note(format!("left out, since the CPU model is not known: {names}"));
        notes.push(note.with_help(model::host::CpuModel::HOW_TO_NAME));
    }
    let assumed: BTreeSet<_> = selection.assumed.iter().map(|(_, literal)| literal).collect();
    notes.extend(assumed.into_iter().map(|(name, value)| {
        let value = u8::from(*value);
        Notice::note(format!(
            "#{name} is taken to be {value}, since only that branch has its events"
        ))
        .with_help(format!("`--literal {name}={value}` says so"))
    }));
    let is_sampled = wanted.iter().any(|event| event.pmu() == Some("profile"));
    if is_sampled && plan.sources().any(|source| source.pmu == CLOCK_PROFILE) {
        notes.push(Notice::note("without a core PMU, the shares of CPU time are lower bounds"));
    }
    if plan.groups.iter().any(|group| group.user_only) {
        notes.push(Notice::note("only user space is counted: permission denied for the kernel"));
    }
    let unattributable = |event: &&str| selection.roles().role(event) == Some(Role::Unattributable);
    let unattributable: BTreeSet<_> =
        wanted.iter().map(|it| it.as_str()).filter(unattributable).collect();
    if aggr_mode.is_by_device() && !plan.has_only_devices() && !unattributable.is_empty() {
        notes.push(explain(&OpenError::unattributable(), &unattributable));
    }
    let mut searched: Vec<_> =
        plan.groups.iter().filter_map(|it| Some((&it.source.pmu, it.search?))).collect();
    searched.dedup();
    notes.extend(searched.into_iter().filter_map(|(iommu, trust)| match trust {
        FilterTrust::Masks => None,
        FilterTrust::ExactOnly => Some(Notice::warning(format!(
            "on {iommu}, ranges of devices do not add up to the whole, so its filter's mask cannot \
             be trusted; devices are searched for by exact matches, which is slower"
        ))),
        FilterTrust::Untrusted => Some(Notice::warning(format!(
            "{iommu} counts traffic for a device that does not exist, so its filter cannot be \
             trusted; all its traffic is left unattributed"
        ))),
    }));
    notes
}

fn explain(open_error: &OpenError, events: &BTreeSet<&str>) -> Notice {
    let named = Vec::from_iter(events.iter().copied().take(3)).join(", ");
    let more = events.len().saturating_sub(3);
    let more = if more > 0 { format!(" and {more} more") } else { String::new() };
    let notice = Notice::note(format!("no count of {named}{more}: {}", open_error.cause));
    Notice { help: open_error.help.clone(), ..notice }
}
