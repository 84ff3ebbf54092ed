//! Whether a host can be measured, and if not, why and what to do.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use metrics_dsl::{Definitions, Missing};

use crate::count::{Request, Session, Subject};
use crate::event::open_error::no_permission;
use crate::event::{Resolver, Tracefs, paranoid_level};
use crate::inspect::{IommuGroup, iommu_groups};
use model::Result;
use model::driver::Driver;
use model::event::{Access, OpenError};
use model::host::{Domain, DomainTypes, Host, IOMMU_MODE, Iommu};
use model::notice::{Notice, Severity};
use model::sample::{Header, Plan};
use model::scope::Scope;
use model::select::{EventSet, Selection};
use model::text::Printable;
use sys::sysfs::Sysfs;

/// What was found by trying to count on a host.
#[derive(Debug)]
pub struct Checkup {
    checks: Vec<Check>,
    /// The reasons for not counting that have a check of their own.
    explained: Vec<OpenError>,
    can_measure: bool,
    counts_iommus: bool,
}

#[derive(Debug)]
struct Check {
    topic: String,
    /// A warning where something is amiss.
    result: Notice,
    details: Vec<String>,
}

impl Checkup {
    /// Opens the events of every metric that the CPU is offered, and closes them again.
    pub fn of(sysfs: &Sysfs, catalogue: &Definitions) -> Result<Self> {
        let host = crate::host::discover(sysfs)?;
        let selection = metrics_of_host(sysfs, catalogue, &host);
        let open = |subject| {
            let request = Request { subject, ..Request::default() };
            Session::open(sysfs, &host, catalogue, &selection, request)
        };
        let on_command = open(Subject::Command)?.plan().clone();
        // One CPU shows what all would do.
        let system = open(Subject::Cpus(host.cpus.iter().take(1).map(|cpu| cpu.id).collect()))?;

        let can_measure = [&on_command, system.plan()].iter().any(|plan| plan.has_counters());
        let counts_iommus = system.plan().groups.iter().any(|group| group.source.is_iommu());
        let mut checkup =
            Self { checks: Vec::new(), explained: Vec::new(), can_measure, counts_iommus };
        checkup.cpu(&host, catalogue, &selection);
        checkup.permissions(sysfs, system.plan(), &on_command);
        match Tracefs::find(sysfs) {
            Ok(_) => checkup.add("tracefs", true, "mounted and readable"),
            Err(open_error) => checkup.refused("tracefs", &open_error),
        }
        checkup.iommus(&host, &system);
        checkup.iommu_groups(&iommu_groups(sysfs, &host));
        if let Some(counters) = system.free_counters("cpu") {
            checkup.add("cpu PMU", counters > 0, format!("{counters} counters free"));
        }
        checkup.groups(&selection, system.plan(), &on_command);
        Ok(checkup)
    }

    /// Whether any event at all can be counted.
    pub fn can_measure(&self) -> bool {
        self.can_measure
    }

    pub fn counts_iommus(&self) -> bool {
        self.counts_iommus
    }

    pub fn has_warnings(&self) -> bool {
        self.checks.iter().any(|check| check.result.severity != Severity::Note)
    }

    fn add(&mut self, topic: &str, is_fine: bool, text: impl Into<String>) {
        let result = if is_fine { Notice::note(text) } else { Notice::warning(text) };
        self.checks.push(Check { topic: topic.into(), result, details: Vec::new() });
    }

    /// Adds what to do to the last check.
    fn help(&mut self, help: Option<&str>) {
        if let (Some(check), Some(help)) = (self.checks.last_mut(), help) {
            check.result.help = Some(help.to_owned());
        }
    }

    fn more(&mut self, lines: impl IntoIterator<Item = String>) {
        if let Some(check) = self.checks.last_mut() {
            check.details.extend(lines);
        }
    }

    fn refused(&mut self, topic: &str, open_error: &OpenError) {
        let result = open_error.clone().into();
        self.checks.push(Check { topic: topic.into(), result, details: Vec::new() });
        self.explained.push(open_error.clone());
    }

    fn cpu(&mut self, host: &Host, catalogue: &Definitions, selection: &Selection) {
        let zen =
            host.cpu.model_in(catalogue).map_or("no known model".to_owned(), |zen| zen.to_string());
        let mut iommu_metrics = selection.clone();
        iommu_metrics.retain_iommu_metrics();
        let is_offered = !iommu_metrics.metrics().is_empty();
        self.add("CPU", is_offered, format!("{zen} ({}), {} online", host.cpu, host.cpus.len()));
        self.more(
            (!is_offered)
                .then(|| "no IOMMU metric is defined for it; see `metric-eval list`".into()),
        );
        self.add("kernel", true, &host.kernel);
    }

    fn permissions(&mut self, sysfs: &Sysfs, system: &Plan, on_command: &Plan) {
        let level = paranoid_level(sysfs);
        if system.has_counters() {
            let level = level.map_or("unknown".to_owned(), |level| level.to_string());
            let text = format!("may count system-wide (perf_event_paranoid is {level})");
            return self.add("permission", true, text);
        }
        self.refused("permission", &no_permission(Access::SystemWide, sysfs));
        self.more([match on_command.groups.iter().any(|group| group.user_only) {
            _ if !on_command.has_counters() => "a command cannot be counted either".to_owned(),
            true => "a command of your own can be counted, in user space only".to_owned(),
            false => "a command of your own can be counted".to_owned(),
        }]);
    }

    fn iommus(&mut self, host: &Host, session: &Session) {
        if host.iommus.is_empty() {
            return self.refused("IOMMU", &OpenError::no_iommu(host.platform));
        }
        let mode = host.settings.get(IOMMU_MODE).map_or("not known", String::as_str);
        let types = DomainTypes::of(host.devices().map(|(_, device)| device));
        let domains = host.domains();
        let is_all_passthrough = domains.iter().eq([&Domain::Identity]);
        self.add(
            "IOMMU mode",
            !is_all_passthrough,
            format!("{mode}; devices by domain type: {types}"),
        );
        self.help(domains.contains(&Domain::Identity).then_some(
            "DMA in an identity domain is not translated, so it has no walks or misses; \
             `iommu.passthrough=0` on the kernel's command line changes that",
        ));
        let stacks = host.iommus.iter().filter(|it| Driver::of(&it.name).is_stack());
        let has_stacks = stacks.clone().any(|it| session.free_counters(&it.name).is_some());
        for iommu in &host.iommus {
            self.iommu(iommu, session.free_counters(&iommu.name), has_stacks);
        }
    }

    fn iommu(&mut self, iommu: &Iommu, counters: Option<usize>, has_stacks: bool) {
        let socket = iommu.location.socket.map_or(Scope::UnknownSocket, Scope::Socket);
        let node = iommu.location.node.map_or(Scope::UnknownNode, Scope::Node);
        let (capacity, can_count) = match counters {
            Some(free) => (format!("{free} counters free"), free > 0),
            None if has_stacks => {
                ("counted by an IIO stack, and sysfs does not tell which".into(), true)
            }
            None => ("could not be tried".into(), false),
        };
        let is_fine = can_count && iommu.location.socket.is_some();
        self.add(&iommu.name, is_fine, format!("{socket}, {node}, {capacity}"));
        self.help(iommu.location.socket.is_none().then_some(
            "sysfs does not tell its socket; turn NUMA on, and keep a CPU of its node online",
        ));
        self.help((counters == Some(0)).then_some("another program has pinned them all"));
        self.more(iommu.devices.iter().map(|device| {
            let domain = device.domain.as_ref().map(|domain| format!(" ({domain} domain)"));
            format!("{device}{}", domain.unwrap_or_default())
        }));
    }

    /// VFIO takes a group whole or not at all.
    fn iommu_groups(&mut self, groups: &[IommuGroup]) {
        if groups.is_empty() {
            return;
        }
        let (of_bridges, others): (Vec<_>, Vec<_>) =
            groups.iter().partition(|group| group.members.iter().all(|it| it.is_bridge));
        let text = format!("{}, and {} of bridges alone", others.len(), of_bridges.len());
        self.add("IOMMU groups", groups.iter().all(|it| it.to_blame().is_empty()), text);
        self.more(others.iter().map(|group| {
            let members = Vec::from_iter(group.members.iter().map(|it| &*it.description));
            let mark = if group.to_blame().is_empty() { "" } else { " (not viable for VFIO)" };
            format!("group {}{mark}: {}", group.number, members.join(", "))
        }));
    }

    /// Which groups can be counted, and for the others, why not.
    fn groups(&mut self, selection: &Selection, system: &Plan, on_command: &Plan) {
        let (everywhere, own) = (EventSet::counted_by(system), EventSet::counted_by(on_command));
        let mut members: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for metric in selection.metrics() {
            metric.groups.iter().for_each(|group| members.entry(group).or_default().push(metric));
        }
        let mut by_verdict: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for (group, metrics) in members {
            let counted = |by: &EventSet| metrics.iter().filter(|it| by.suffices_for(it)).count();
            let verdict = match (counted(&everywhere), counted(&own)) {
                (all, _) if all == metrics.len() => (0, "can be counted"),
                (1.., _) => (1, "can be counted in part"),
                (_, 1..) => (2, "can be counted in part, for a command only"),
                _ => (3, "cannot be counted"),
            };
            by_verdict.entry(verdict).or_default().push(group);
        }
        for ((rank, verdict), groups) in by_verdict {
            self.add("groups", rank == 0, format!("{verdict}: {}", groups.join(", ")));
        }
        let uncounted =
            system.uncounted.iter().filter(|it| it.open_error.missing != Missing::NoPermission);
        let uncounted = uncounted.filter(|it| !self.explained.contains(&it.open_error));
        let causes = BTreeSet::from_iter(uncounted.map(|it| match it.open_error.missing {
            Missing::NoPmu => it.open_error.cause.clone(),
            _ => format!("{}: {}", it.event, it.open_error.cause),
        }));
        self.more(causes);
    }
}

/// Every metric of the CPU, without the `has_event` branches that this kernel does not take.
fn metrics_of_host(sysfs: &Sysfs, catalogue: &Definitions, host: &Host) -> Selection {
    let mut selection = Selection::everything(catalogue, &host.cpu);
    let mut resolver = Resolver::new(sysfs.clone(), catalogue, host.cpu.model_in(catalogue));
    let has_event = resolver.has_events(&selection);
    let header = Header { host: host.clone(), has_event, ..Header::default() };
    selection.specialise(&header);
    selection
}

impl fmt::Display for Checkup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Check { topic, result, details } in &self.checks {
            let mark = if result.severity == Severity::Warning { "!!" } else { "ok" };
            let mut head = format!("{mark:4} {topic:13}");
            let help = result.help.as_ref().map(|help| format!("help: {help}"));
            for line in [&result.message].into_iter().chain(&help).chain(details) {
                writeln!(f, "{:18} {}", Printable(&std::mem::take(&mut head)), Printable(line))?;
            }
        }
        let verdict = match (self.can_measure, self.counts_iommus) {
            (false, _) => "Nothing can be measured here.",
            (_, true) => "This host's IOMMUs can be measured.",
            _ => "No IOMMU can be measured here; the other groups are as listed.",
        };
        writeln!(f, "\n{verdict}")
    }
}
