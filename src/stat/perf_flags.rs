//! The flags of `perf stat` that we lack.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};
use model::{Error, Result};

/// Flags, and what to do in their place.
const UNSUPPORTED: [(&str, &str); 7] = [
    ("--filter", "write the event as `system:name/filter=EXPRESSION/`"),
    ("-r --repeat --table", "record each run, and give them all to `metric-eval compare`"),
    ("-i --no-inherit", "a task is counted with the threads and children that it starts"),
    (
        "--per-die --per-cluster --percore-show-thread",
        "the scopes are --per-socket, --per-node, --per-cache, --per-core, --per-iommu, --per-device, --device and -A",
    ),
    ("--no-csv-summary", "--format csv has the same columns for intervals and the summary"),
    ("--log-fd --quiet", "-o sends the values to a file"),
    (
        "-B --big-num --no-big-num -d --detailed -n --null -S --sync \
         -T --transaction -b --bpf-prog --bpf-counters --bpf-attr-map --affinity --no-affinity \
         --all-kernel --all-user --control --cputype --hide-zero-events --hybrid-merge \
         --interval-clear --iostat --metric-no-group --metric-no-merge --metric-no-threshold \
         --pfm-events --pmu-filter --pre --post --record-tpebs --tpebs-mode --scale --no-scale \
         --smi-cost --td-level --topdown",
        "`metric-eval --help` lists the flags that it has",
    ),
];

/// A better error than clap's, where the unknown flag is one of perf's.
pub fn refuse_perf_flag(error: &clap::Error) -> Option<Error> {
    let given =
        error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument);
    let given = given?.to_string();
    let (_, instead) =
        UNSUPPORTED.iter().find(|(flags, _)| flags.split(' ').any(|flag| flag == given))?;
    let refusal =
        Error::usage(format!("`{given}` is a flag of perf stat that metric-eval does not support"));
    Some(refusal.with_help(*instead))
}

/// `metric-eval stat -M …` is perf's command line, and not a wish to count stat(1).
pub fn refuse_perf_stat(words: &[OsString]) -> Result<()> {
    let names_metrics = |word: &OsString| {
        let word = word.as_encoded_bytes();
        word.starts_with(b"-M") || word.starts_with(b"--metric") || word == b"-a"
    };
    match words {
        [first, rest @ ..] if first == "stat" && rest.iter().any(names_metrics) => {
            Err(Error::usage("metric-eval takes perf's flags without the word `stat`"))
        }
        _ => Ok(()),
    }
}
