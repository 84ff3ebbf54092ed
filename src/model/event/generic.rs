//! The events that the kernel's ABI names: software, hardware and cache events.

use super::name::{EventName, Form};
use perf_event_open_sys::bindings::{
    PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT,
};

/// Type, config and spellings; the first spelling is the canonical one.
const NAMED: [(u32, u64, &[&str]); 20] = [
    (PERF_TYPE_SOFTWARE, 0, &["cpu-clock"]),
    (PERF_TYPE_SOFTWARE, 1, &["task-clock"]),
    (PERF_TYPE_SOFTWARE, 2, &["page-faults", "faults"]),
    (PERF_TYPE_SOFTWARE, 3, &["context-switches", "cs"]),
    (PERF_TYPE_SOFTWARE, 4, &["cpu-migrations", "migrations"]),
    (PERF_TYPE_SOFTWARE, 5, &["minor-faults"]),
    (PERF_TYPE_SOFTWARE, 6, &["major-faults"]),
    (PERF_TYPE_SOFTWARE, 7, &["alignment-faults"]),
    (PERF_TYPE_SOFTWARE, 8, &["emulation-faults"]),
    (PERF_TYPE_SOFTWARE, 11, &["cgroup-switches"]),
    (PERF_TYPE_HARDWARE, 0, &["cycles", "cpu-cycles"]),
    (PERF_TYPE_HARDWARE, 1, &["instructions"]),
    (PERF_TYPE_HARDWARE, 2, &["cache-references"]),
    (PERF_TYPE_HARDWARE, 3, &["cache-misses"]),
    (PERF_TYPE_HARDWARE, 4, &["branches", "branch-instructions"]),
    (PERF_TYPE_HARDWARE, 5, &["branch-misses"]),
    (PERF_TYPE_HARDWARE, 6, &["bus-cycles"]),
    (PERF_TYPE_HARDWARE, 7, &["stalled-cycles-frontend", "idle-cycles-frontend"]),
    (PERF_TYPE_HARDWARE, 8, &["stalled-cycles-backend", "idle-cycles-backend"]),
    (PERF_TYPE_HARDWARE, 9, &["ref-cycles"]),
];

/// In the order of the ABI's numbers.
const CACHES: [&str; 7] = ["l1-dcache", "l1-icache", "llc", "dtlb", "itlb", "branch", "node"];
const ACCESSES: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

fn named(name: &str) -> Option<&'static (u32, u64, &'static [&'static str])> {
    NAMED.iter().find(|(.., spellings)| spellings.iter().any(|s| s.eq_ignore_ascii_case(name)))
}

pub(crate) fn canonical(name: &str) -> Option<&'static str> {
    named(name)?.2.first().copied()
}

/// Whether the kernel's ABI names the event, so that it needs no declaration.
pub fn is_generic(name: &str) -> bool {
    encoding(name).is_some()
}

/// The event's type and config.
pub(crate) fn encoding(name: &str) -> Option<(u32, u64)> {
    if let Some(&(kind, config, _)) = named(name) {
        return Some((kind, config));
    }
    let name = name.to_ascii_lowercase();
    let (cache, access) = (0..)
        .zip(CACHES)
        .find_map(|(number, cache)| Some((number, name.strip_prefix(cache)?.strip_prefix('-')?)))?;
    (0..).zip(ACCESSES).find_map(|(operation, results)| {
        let result = results.iter().position(|result| *result == access)? as u64;
        Some((PERF_TYPE_HW_CACHE, cache | operation << 8 | result << 16))
    })
}

/// Whether an event only ever happens in the kernel, so that user space alone counts 0.
pub(crate) fn is_kernel_only(kind: u32, config: u64) -> bool {
    matches!((kind, config), (PERF_TYPE_TRACEPOINT, _) | (PERF_TYPE_SOFTWARE, 3 | 4 | 11))
}

/// The same, by its name alone.
pub(crate) fn happens_only_in_kernel(event: &str) -> bool {
    match EventName::parse(event).form {
        Form::Tracepoint { .. } => true,
        Form::Bare(name) => {
            encoding(name).is_some_and(|(kind, config)| is_kernel_only(kind, config))
        }
        Form::Terms { .. } => false,
    }
}
