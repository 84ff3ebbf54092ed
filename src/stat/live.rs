//! A live run.

use std::time::Duration;

use cli::Loaded;
use collect::count::Traffic;
use collect::live::{HostDetail, RunSpec};
use model::sample::{Plan, Source};
use model::scope::AggrMode;
use model::select::Selection;
use model::{Error, Result};
use sys::process::ChildOutput;
use view::output::Format;

use super::out::Out;
use super::printer::RowPrinter;
use super::{Args, open_output};
use crate::run::{Commentary, Run};

/// What is known of a device where the IOMMU cannot count by device.
const KERNELS_SIDE: [&str; 2] = ["devicework", "dmamap"];
const RECORDING_PERIOD: Duration = Duration::from_secs(1);

pub fn run(args: &Args, definitions: &Loaded) -> Result<u8> {
    check_flags(args)?;
    let is_recorded = args.record.path().is_some();
    let detail = if args.record.is_folder() {
        HostDetail::Watched
    } else if is_recorded || args.scope.is_of_iommus() || args.scope.is_of_instances() {
        HostDetail::Devices
    } else {
        HostDetail::Outline
    };
    let mut spec = RunSpec::new(&definitions.catalogue, &args.names(), detail)?;
    if is_recorded || args.scope.needs_topology() {
        collect::host::read_topology(&mut spec.host, &spec.sysfs);
    }
    let by_cgroup = args.subject.cgroups.is_given().then_some(AggrMode::Cgroups(Vec::new()));
    let asked_mode = args.scope.aggr_mode(&spec.host)?.or(by_cgroup);
    let mode = asked_mode.clone().unwrap_or_default();
    if matches!(&mode, AggrMode::Core(cpus) | AggrMode::Cache(cpus) if cpus.is_empty()) {
        return Err(Error::new("sysfs does not tell this core or cache for every CPU"));
    }
    apply_flags(args, &mode, &mut spec)?;

    // Before signals are caught, since opening a named pipe waits for its reader.
    let file = open_output(args, definitions)?;
    // With -C too, since a sum would not record which CPUs it covers.
    let per_cpu = mode.needs_single_cpus() || args.subject.cpus.is_some();
    let mut destination = args.record.open(definitions, args.output.file.as_deref(), per_cpu)?;
    let by_interval = args.timing.period().is_some();
    destination.iter_mut().for_each(|destination| destination.by_interval = by_interval);
    let mut run = Run::open(spec, destination.as_ref())?;
    let plan = run.counters().session().plan();
    if asked_mode.is_some_and(|mode| mode.check(plan).is_err()) {
        return Err(no_such_scopes(args, plan));
    }
    run.commentary = Some(Commentary::new(args.verbose > 0, mode.clone()));
    run.start(destination)?;

    let (out, header) = (Out::new(args, file, Some(run.signals())), run.counters().header());
    let mut printer = RowPrinter::new(args, out, header, run.shown(), mode, by_interval);
    let status = run.feed(&mut printer);
    // A plain run has not looked at the devices, which may explain why it saw nothing.
    let printed = printer.finish(|| match detail {
        HostDetail::Outline => collect::host::discover(&run.spec().sysfs),
        _ => Ok(run.spec().host.clone()),
    });
    status.and_then(|status| printed.map(|()| status))
}

/// Why what is counted cannot be divided as the flags ask.
fn no_such_scopes(args: &Args, plan: &Plan) -> Error {
    let lacks_filter = |it: &Source| it.is_iommu() && it.driver().device_filter().is_none();
    if args.scope.is_of_iommus() && plan.sources().any(lacks_filter) {
        Error::usage("this IOMMU cannot count by device").with_help(format!(
            "--per-iommu shows these metrics, and -M {} the kernel's side of each device",
            KERNELS_SIDE.join(",")
        ))
    } else if args.scope.is_of_iommus() {
        Error::usage("none of these metrics is counted by an IOMMU, or no IOMMU has a device")
    } else if plan.sources().all(|it| it.target.is_uncore()) {
        plan.uncounted.first().map(|it| it.open_error.clone().into()).unwrap_or_else(|| {
            Error::usage("these metrics are uncore, and belong to no cgroup, thread or core")
                .with_help("IOMMU metrics are divided by --per-device and --per-vm")
        })
    } else {
        Error::usage("a process's counts belong to no one CPU, node or socket").with_help("add -a")
    }
}

fn check_flags(args: &Args) -> Result<()> {
    let subject = &args.subject;
    if args.timing.period().is_none() && args.timing.interval_count.is_some() {
        return Err(Error::usage("--interval-count needs an interval above 0"));
    }
    if subject.all_cpus && !subject.pid.is_empty() {
        return Err(
            Error::usage("-a counts every process, and -p only some").with_help("drop one of them")
        );
    }
    let has_tasks = !subject.pid.is_empty() || !subject.tid.is_empty();
    if subject.cgroups.is_given() && (has_tasks || args.scope.per_thread) {
        return Err(Error::usage(
            "a cgroup is counted on CPUs, so not with -p, -t or --per-thread",
        ));
    }
    if args.scope.per_thread && (!has_tasks && !subject.all_cpus || subject.cpus.is_some()) {
        return Err(Error::usage("--per-thread takes -p, -t or -a, and no -C"));
    }
    Ok(())
}

fn apply_flags(args: &Args, mode: &AggrMode, spec: &mut RunSpec<'_>) -> Result<()> {
    let (subject, timing) = (&args.subject, &args.timing);
    if spec.overview && mode.is_by_device() && !spec.host.can_filter_devices() {
        let names = KERNELS_SIDE.map(String::from);
        spec.selection = Selection::named(spec.catalogue, &spec.host.cpu, &names)?;
    } else if spec.overview && args.scope.is_of_iommus() {
        spec.selection.retain_iommu_metrics();
    }
    spec.system_wide = subject.all_cpus;
    spec.cpus = subject.cpus.clone();
    spec.pids = subject.pid.clone();
    spec.threads = subject.tid.clone();
    spec.per_thread = args.scope.per_thread;
    spec.cgroups = subject.cgroups.query(false)?;
    spec.command = args.command.clone();
    if matches!(args.format(), Format::Json | Format::Csv(_)) && args.output.file.is_none() {
        spec.command_output = ChildOutput::Stderr;
    }
    spec.traffic = match mode {
        AggrMode::Devices(named) => Traffic::Only(named.clone()),
        _ if mode.is_ranked() => Traffic::Busiest(Vec::new()),
        _ => Traffic::Whole,
    };
    spec.period = timing.period().or(args.record.path().map(|_| RECORDING_PERIOD));
    spec.sample_count = timing.interval_count;
    spec.timeout = timing.timeout;
    spec.delay = timing.delay.unwrap_or_default();
    Ok(())
}
