//! The flags of a run.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::model::host::{CpuList, Host};
use crate::model::scope::Division;
use crate::store::replay::Window;
use crate::view::output::{Format, PerfLayout, PerfSyntax};
use crate::{Error, Result};
use clap::{ArgAction, ValueHint};

pub const EXAMPLES: &str = "\
Examples:
  metric-eval -M iommuptw -a -- sleep 10        Page walks on each socket
  metric-eval -M iommu -I 1000 --per-iommu      Each IOMMU, every second, until Ctrl-C
  metric-eval --per-device --timeout 5000       Which device misses most?
  metric-eval -M iotlb --device eth0,nvme0n1    Only these devices
  metric-eval -M mm -- make                     One command's page faults
  metric-eval -M iommu -a --record run.jsonl    Keep the counts
  metric-eval --replay run.jsonl -I 1000        Look at them again, on any machine";

#[derive(clap::Args)]
pub struct Args {
    /// Metrics and groups to evaluate [default: the overview groups that can be counted]
    #[arg(short = 'M', long, value_name = "NAME,...", value_delimiter = ',')]
    pub metrics: Vec<String>,
    /// Load more metrics from a .metrics file or perf's JSON
    #[arg(long, value_name = "PATH")]
    pub metrics_file: Vec<PathBuf>,
    /// Print the plan of counter groups, and each change to it
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,

    /// Count on every CPU. Uncore events, such as the IOMMU's, imply it
    #[arg(short, long, help_heading = "What to count")]
    pub all_cpus: bool,
    /// Count on these CPUs. IOMMUs are still counted once each
    #[arg(short = 'C', long = "cpu", value_name = "CPUS", value_parser = cpu_list, help_heading = "What to count")]
    pub cpus: Option<CpuList>,
    /// Count these processes, with their threads and new children, until they end
    #[arg(
        short,
        long,
        value_name = "PID,...",
        value_delimiter = ',',
        conflicts_with = "cpus",
        help_heading = "What to count"
    )]
    pub pid: Vec<u32>,

    /// Print values every MS milliseconds; 0 prints them once, for the whole run
    #[arg(short = 'I', long = "interval-print", value_name = "MS", help_heading = "When")]
    pub interval: Option<u32>,
    /// End after N intervals
    #[arg(long, value_name = "N", requires = "interval", value_parser = clap::value_parser!(u64).range(1..), help_heading = "When")]
    pub interval_count: Option<u64>,
    /// End after counting for MS milliseconds
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..), help_heading = "When")]
    pub timeout: Option<u32>,
    /// Wait for MS milliseconds before counting
    #[arg(
        short = 'D',
        long,
        value_name = "MS",
        allow_negative_numbers = true,
        value_parser = delay,
        help_heading = "When"
    )]
    pub delay: Option<u32>,

    #[command(flatten, next_help_heading = "Scopes")]
    pub scope: ScopeArgs,
    #[command(flatten, next_help_heading = "Output")]
    pub output: OutputArgs,

    /// Also write the counts to a recording, a sample each second or each interval
    #[arg(long, value_name = "FILE", help_heading = "Recordings")]
    pub record: Option<PathBuf>,
    /// Text to keep in the recording, shown whenever it is replayed
    #[arg(long, value_name = "TEXT", requires = "record", help_heading = "Recordings")]
    pub label: Option<String>,
    /// Evaluate a recording, or the output of `perf stat -j` or `-x`; `-` is stdin
    #[arg(long, value_name = "FILE", help_heading = "Recordings",
        conflicts_with_all = ["record", "cpus", "pid", "timeout", "delay", "command"])]
    pub replay: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Recordings")]
    pub window: Window,

    /// The command to run and count during [default: count until interrupted]
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments, help_heading = "Arguments")]
    pub command: Vec<OsString>,
}

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct ScopeArgs {
    /// A row for each socket [default, except in perf's layouts]
    #[arg(long)]
    per_socket: bool,
    /// A row for each NUMA node
    #[arg(long)]
    per_node: bool,
    /// A row for each IOMMU
    #[arg(long)]
    per_iommu: bool,
    /// A row for each device, the one that misses most first
    #[arg(long)]
    per_device: bool,
    /// Count only these devices: PCI addresses, network interfaces or block devices
    #[arg(long, value_name = "DEV,...", value_delimiter = ',')]
    device: Vec<String>,
    /// A row for each CPU, or each PMU instance
    #[arg(short = 'A', long, alias = "no-merge")]
    no_aggr: bool,
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// Our own formats, on stdout [default: table]
    #[arg(long, conflicts_with_all = ["json_output", "field_separator", "metric_only"])]
    format: Option<OwnFormat>,
    /// perf's JSON layout, on stderr
    #[arg(short, long, alias = "json", conflicts_with = "field_separator")]
    json_output: bool,
    /// perf's CSV layout, on stderr
    #[arg(short = 'x', long, value_name = "SEP", value_parser = separator)]
    field_separator: Option<String>,
    /// perf's layout without the events' counts, on stderr
    #[arg(long)]
    metric_only: bool,
    /// Write the values to a file
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Add to that file, in place of replacing it
    #[arg(long, requires = "file")]
    pub append: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OwnFormat {
    Table,
    Json,
    Csv,
}

fn cpu_list(text: &str) -> Result<CpuList> {
    Some(text.parse()?)
        .filter(|cpus: &CpuList| !cpus.is_empty())
        .ok_or(Error::usage("it names no CPU"))
}

fn delay(text: &str) -> Result<u32> {
    text.parse().map_err(|_| match text {
        "-1" => Error::usage("it waits for perf's --control, which metric-eval does not support"),
        _ => Error::usage("give a whole number of milliseconds"),
    })
}

fn separator(text: &str) -> Result<String> {
    match text {
        "\\t" => Ok("\t".to_owned()),
        _ if text.is_empty()
            || text.contains(|c: char| c.is_ascii_digit() || ".\"\n".contains(c)) =>
        {
            Err(Error::usage("fields could not be told apart by it"))
        }
        _ => Ok(text.to_owned()),
    }
}

impl ScopeArgs {
    /// Whether the scopes are IOMMUs or their devices.
    pub fn is_of_iommus(&self) -> bool {
        self.per_iommu || self.per_device || !self.device.is_empty()
    }

    pub fn is_given(&self) -> bool {
        self.is_of_iommus() || self.per_socket || self.per_node || self.no_aggr
    }

    pub fn is_of_instances(&self) -> bool {
        self.no_aggr
    }

    /// The division that a flag asks for.
    pub fn division(&self, host: &Host) -> Result<Option<Division>> {
        if !self.device.is_empty() {
            return Ok(Some(Division::Devices(host.find_devices(&self.device)?)));
        }
        let flags = [
            (self.per_socket, Division::Socket),
            (self.per_node, Division::Node),
            (self.per_iommu, Division::Iommu),
            (self.per_device, Division::EachDevice),
            (self.no_aggr, Division::Instance),
        ];
        Ok(flags.into_iter().find_map(|(given, division)| given.then_some(division)))
    }
}

impl Args {
    pub fn format(&self) -> Format {
        let output = &self.output;
        let syntax = match (output.format, &output.field_separator) {
            (Some(OwnFormat::Json), _) => return Format::Json,
            (Some(OwnFormat::Csv), _) => return Format::Csv,
            (_, Some(separator)) => PerfSyntax::Separated(separator.clone()),
            _ if output.json_output => PerfSyntax::Json,
            _ if output.metric_only => PerfSyntax::Text,
            _ => return Format::Table,
        };
        Format::Perf(PerfLayout {
            syntax,
            metric_only: output.metric_only,
            by_scope: self.scope.is_given(),
            names: self.metrics.clone(),
            to_file: output.file.is_some(),
        })
    }
}
