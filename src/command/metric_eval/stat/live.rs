//! A live run.

use std::time::Duration;

use crate::collect::count::Traffic;
use crate::collect::host::Sysfs;
use crate::collect::live::{Live, Options};
use crate::collect::process::ChildOutput;
use crate::model::host::Host;
use crate::model::sample::Samples;
use crate::model::scope::Division;
use crate::model::select::Selection;
use crate::store::recording::Recorder;
use crate::store::replay::Window;
use crate::view::output::Format;
use crate::{Context, Error, Result};
use metrics_dsl::Catalogue;

use super::out::Out;
use super::sink::Sink;
use super::{Args, open_output};
use crate::command::metric_eval::commentary::Commentary;

const RECORDING_PERIOD: Duration = Duration::from_secs(1);

pub fn run(args: &Args, catalogue: &Catalogue) -> Result<u8> {
    if args.window != Window::default() {
        return Err(
            Error::usage("--from and --to are for --replay").with_help("-D skips a warm-up")
        );
    }
    let sysfs = Sysfs::system();
    let names_devices =
        args.record.is_some() || args.scope.is_of_iommus() || args.scope.is_of_instances();
    let host = if names_devices { Host::discover(&sysfs)? } else { Host::outline(&sysfs)? };
    let selection = select(args, catalogue, &host)?;
    let division = args.scope.division(&host)?.unwrap_or_default();
    let options = options(args, &host, &division)?;
    // Before signals are caught, since opening a named pipe waits for its reader.
    let (output, record) = (args.output.file.as_deref(), args.record.as_deref());
    let file = open_output(args, output, args.output.append, record)?;
    let recording = open_output(args, record, false, output)?;
    let mut live = Live::open(&sysfs, host, catalogue, selection, options)?;
    if args.scope.is_given() && division.check(live.session().plan()).is_err() {
        return Err(if args.scope.is_of_iommus() {
            Error::usage("none of these metrics is counted by an IOMMU, or no IOMMU has a device")
        } else {
            Error::usage("a process's counts belong to no one CPU, node or socket")
                .with_help("add -a")
        });
    }

    let mut commentary = Commentary::new(args.verbose > 0);
    commentary.follow(&live, &division);
    live.start()?;

    let by_interval = args.interval.is_some_and(|ms| ms > 0);
    let out = Out::new(args, file, Some(live.signals()));
    let mut sink =
        Sink::new(args, out, live.header(), live.selection(), division.clone(), by_interval);
    let cannot_record = || format!("cannot write {}", record.unwrap_or("".as_ref()).display());
    let mut header = live.header().clone();
    (header.label, header.by_interval) = (args.label.clone(), by_interval);
    let recorder = recording.map(|file| Recorder::new(live.signals().impatient(file), &header));
    let mut recorder = recorder.transpose().context(cannot_record)?;

    // A failure of one output ends the run, and the other still gets all that was counted.
    let mut count = || -> Result<()> {
        while let Some(sample) = live.next_sample()? {
            sink.add(sample);
            if let Some(Err(error)) = recorder.as_mut().map(|recorder| recorder.record(sample)) {
                recorder = None;
                return Err(error).context(cannot_record);
            }
            if by_interval {
                sink.print()?;
                sink.flush()?;
            }
            if sink.is_closed() {
                break;
            }
            commentary.follow(&live, &division);
        }
        Ok(())
    };
    let counted = count();
    let recorded = recorder.map(Recorder::finish).transpose().context(cannot_record);
    let status = live.close();
    let printed = sink.finish();
    counted.and(recorded).and(printed).map(|()| status)
}

fn select(args: &Args, catalogue: &Catalogue, host: &Host) -> Result<Selection> {
    if !args.metrics.is_empty() {
        return Selection::named(catalogue, &host.cpu, &args.metrics);
    }
    let mut overview = Selection::overview(catalogue, &host.cpu);
    if args.scope.is_of_iommus() {
        overview.retain_iommu_metrics();
    }
    Ok(overview)
}

fn options(args: &Args, host: &Host, division: &Division) -> Result<Options> {
    let milliseconds = |ms: u32| Duration::from_millis(ms.into());
    let interval = args.interval.filter(|ms| *ms > 0).map(milliseconds);
    if interval.is_none() && args.interval_count.is_some() {
        return Err(Error::usage("--interval-count needs an interval above 0"));
    }
    if args.all_cpus && !args.pid.is_empty() {
        return Err(
            Error::usage("-a counts every process, and -p only some").with_help("drop one of them")
        );
    }
    let mut options = Options::default();
    options.system_wide = args.all_cpus;
    options.cpus = args.cpus.clone();
    options.pids = args.pid.clone();
    options.command = args.command.clone();
    if args.output.file.is_none() && matches!(args.format(), Format::Json | Format::Csv) {
        options.command_output = ChildOutput::Stderr;
    }
    options.traffic = match division {
        Division::Devices(named) => Traffic::Only(named.clone()),
        Division::EachDevice => Traffic::WholeAnd(host.devices().map(|(_, d)| d.address).collect()),
        _ => Traffic::Whole,
    };
    options.period = interval.or(args.record.as_ref().map(|_| RECORDING_PERIOD));
    options.sample_count = args.interval_count;
    options.timeout = args.timeout.map(milliseconds);
    options.delay = milliseconds(args.delay.unwrap_or(0));
    options.overview = args.metrics.is_empty();
    Ok(options)
}
