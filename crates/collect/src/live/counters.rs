//! A run's open counters, for any event loop.

use std::time::{Instant, SystemTime};

use metrics_dsl::{Input, Missing};

use super::RunSpec;
use crate::count::{Request, Session, Subject};
use crate::event::Resolver;
use crate::host::literals;
use crate::scheduler::Scheduler;
use model::event::core_pmu::core_pmu_of;
use model::host::CpuList;
use model::notice::Notice;
use model::sample::{Header, Plan, Sample, Target, UncountedEvent};
use model::select::{EventSet, Selection};
use model::{Error, Result};
use sys::process::{refuse_privileged, threads};

/// They never sleep: wait until [`next_due`](Self::next_due), then call [`advance`](Self::advance).
#[derive(Debug)]
pub struct Counters {
    header: Header,
    selection: Selection,
    pub(super) scheduler: Scheduler,
    /// Whether uncore events made the whole host the subject, in place of a process.
    widened: bool,
    only_cgroups: bool,
    overview: bool,
}

impl Counters {
    /// Opens them, stopped. Fails if none of the metrics can be counted.
    pub fn open(spec: &RunSpec<'_>) -> Result<Self> {
        let RunSpec { sysfs, host, catalogue, .. } = spec;
        let mut selection = spec.selection.clone();
        let online: CpuList = host.cpus.iter().map(|cpu| cpu.id).collect();
        if let Some(cpu) = spec.cpus.iter().flat_map(CpuList::iter).find(|c| !online.contains(*c)) {
            return Err(Error::usage(format!("CPU {cpu} is not online"))
                .with_help(format!("the online CPUs are {online}")));
        }
        if let Some(thread) = spec.threads.iter().find(|thread| !threads::is_alive(**thread)) {
            return Err(Error::new(format!("there is no thread {thread}")));
        }
        if let Some(metric) = selection.metrics().iter().find(|it| core_pmu_of(it).is_some()) {
            let cause = format!(
                "`{}` is defined for each core PMU of a hybrid CPU, which a live run cannot count",
                metric.name
            );
            return Err(
                Error::new(cause).with_help("count it with `perf stat`, and --replay the output")
            );
        }
        let mut resolver = Resolver::new(sysfs.clone(), catalogue, host.cpu.model_in(catalogue));
        let (subject, widened) = subject(spec, &mut resolver);

        if let (Subject::Command, Some(program)) = (&subject, spec.command.first()) {
            refuse_privileged(program)?;
        }

        let counted = match &subject {
            Subject::System => Some(&online),
            Subject::Cpus(cpus) => Some(cpus),
            _ => None,
        };
        let mut header = Header {
            command_line: std::env::args_os().map(|word| word.to_string_lossy().into()).collect(),
            period_ms: spec.period.map(|period| period.as_millis() as u64),
            ..Header::default()
        };
        // A host that was read in full is for a recording, which any formula may be applied to.
        let wanted = |name: &&str| {
            let mut inputs = selection.inputs();
            !host.settings.is_empty()
                || inputs.any(|i| matches!(i, Input::Literal(n) | Input::Event(n) if n == name))
        };
        let value =
            |name: &str| Some((name.to_owned(), literals::value(name, sysfs, host, counted)?));
        header.literals = literals::NAMES.into_iter().filter(wanted).filter_map(value).collect();
        if spec.per_thread && spec.system_wide {
            header.literals.insert("target_cpu".to_owned(), 1.0);
        }
        header.has_event = resolver.has_events(&selection);
        header.host = host.clone();
        selection.specialise(&header);

        let request = Request {
            subject,
            traffic: spec.traffic.clone(),
            period: spec.period,
            cgroups: spec.cgroups.clone(),
            per_thread: spec.per_thread,
            watch: spec.watch.clone(),
            only_search: spec.only_search.clone(),
        };
        let session = Session::open_resolved(resolver, &header.host, &selection, request)?;
        let counted = EventSet::counted_by(session.plan());
        if !selection.metrics().iter().any(|metric| counted.suffices_for(metric)) {
            return Err(nothing_counts(session.plan(), &selection));
        }
        if spec.overview {
            selection.retain(|metric| counted.suffices_for(metric));
        }
        header.metrics = selection.metrics().iter().map(|m| m.name.to_string()).collect();
        let scheduler = Scheduler::new(session);
        let only_cgroups = spec.cgroups.as_ref().is_some_and(|it| !it.always_on);
        Ok(Self { header, selection, scheduler, widened, only_cgroups, overview: spec.overview })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The metrics, as fitted to the host.
    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn session(&self) -> &Session {
        self.scheduler.session()
    }

    /// What the user should know about how the metrics are counted now.
    pub fn notices(&self) -> Vec<Notice> {
        let mut notes = Vec::new();
        let plan = self.session().plan();
        let has = |wanted: fn(Target) -> bool| plan.groups.iter().any(|g| wanted(g.source.target));
        if self.widened {
            notes.push("uncore events imply -a, so every metric is of the whole system".into());
        } else if has(|t| matches!(t, Target::Task(_))) && has(Target::is_uncore) {
            notes.push(
                "the IOMMU metrics are of the whole system, the others of the process".into(),
            );
        }
        if self.only_cgroups && has(Target::is_uncore) {
            notes.push(
                "the IOMMU metrics are of the whole system, the others of the cgroups".into(),
            );
        }
        if self.session().has_lost_child() {
            notes.push(
                "much of the command ran without its counters, as a setuid program does, so its \
                 values are missing; run this as root, or count the whole host with -a"
                    .into(),
            );
        }
        let refused = |it: &UncountedEvent| it.open_error.missing == Missing::NoPermission;
        if self.overview && plan.uncounted.iter().any(refused) {
            notes.push(
                "some metrics were skipped: permission denied; see `metric-eval doctor`".into(),
            );
        }
        notes.extend(self.session().split_metrics().into_iter().map(|metric| {
            format!(
                "{metric} has more events than there are counters free, so it is split over groups \
                 and its inputs come from different time slices"
            )
        }));
        notes.into_iter().map(Notice::note).collect()
    }

    /// Gives the instant that the samples' times count from.
    pub fn start(&mut self) -> Instant {
        let now = SystemTime::now();
        self.header.started = (now >= SystemTime::UNIX_EPOCH)
            .then(|| humantime::format_rfc3339_millis(now).to_string());
        self.scheduler.start()
    }

    pub fn next_due(&self) -> Instant {
        self.scheduler.next_due()
    }

    /// Does what is due, and gives a sample if that ended an interval.
    pub fn advance(&mut self) -> Result<Option<&Sample>> {
        self.scheduler.advance()
    }

    /// Ends the last interval.
    pub fn finish(&mut self) -> Result<&Sample> {
        self.scheduler.finish()
    }
}

/// Whom to count, and whether that is more than was asked for.
fn subject(spec: &RunSpec<'_>, resolver: &mut Resolver<'_>) -> (Subject, bool) {
    if let Some(cpus) = &spec.cpus {
        return (Subject::Cpus(cpus.clone()), false);
    }
    let given = spec
        .pids
        .iter()
        .flat_map(|pid| threads::of_process(*pid))
        .chain(spec.threads.iter().copied());
    let mut given: std::collections::BTreeSet<u32> = given.collect();
    if spec.per_thread {
        given.extend(spec.system_wide.then(threads::all).into_iter().flatten());
        return (Subject::Threads(given.into_iter().collect()), false);
    }
    let has_tasks = !spec.pids.is_empty() || !given.is_empty();
    if spec.system_wide || spec.cgroups.is_some() || (!has_tasks && spec.command.is_empty()) {
        return (Subject::System, false);
    }
    let events = spec.selection.metrics().iter().flat_map(|metric| metric.formula.events());
    let uncore: Vec<bool> = events.filter_map(|event| resolver.is_uncore(event)).collect();
    if !spec.overview && uncore.contains(&true) {
        return (Subject::System, uncore.contains(&false) || has_tasks);
    }
    (
        if has_tasks { Subject::Threads(given.into_iter().collect()) } else { Subject::Command },
        false,
    )
}

/// Says why not one metric can be counted.
fn nothing_counts(plan: &Plan, selection: &Selection) -> Error {
    // Of several causes, a denied permission is the one that the user can mend.
    let blamed = plan
        .uncounted
        .iter()
        .min_by_key(|it| (it.open_error.missing != Missing::NoPermission, it.event.contains(':')));
    match blamed {
        Some(blamed) => {
            let mut open_error = blamed.open_error.clone();
            open_error.cause = format!("cannot count {}: {}", blamed.event, open_error.cause);
            open_error.into()
        }
        None if selection.metrics().is_empty() => Error::new("no metric is offered for this host")
            .with_help("`metric-eval doctor` says what it can count"),
        None => Error::new("there is nothing to count: no device, CPU or thread has these events")
            .with_help("`metric-eval doctor` says what this host can count"),
    }
}
