//! Names that perf and the kernel know without any JSON, and how perf spells an event.

mod event_name;
mod generic;

pub use event_name::{EventName, Form, MODIFIERS, split_terms};
pub use generic::{GenericEvent, GenericType};

/// What a `#` can stand before.
pub const LITERALS: [&str; 11] = [
    "core_wide",
    "has_pmem",
    "num_cores",
    "num_cpus",
    "num_cpus_online",
    "num_dies",
    "num_packages",
    "slots",
    "smt_on",
    "system_tsc_freq",
    "target_cpu",
];

/// The literals that are 0 or 1.
pub(crate) const FLAG_LITERALS: [&str; 4] = ["core_wide", "has_pmem", "smt_on", "target_cpu"];

/// The times that perf itself measures, besides `duration_time`.
const TOOL_CLOCKS: [&str; 2] = ["user_time", "system_time"];

/// The events that x86 core PMUs and `msr` list in sysfs, besides the generic ones.
const SYSFS_EVENTS: &str = "cycles-ct cycles-t el-abort el-capacity el-commit el-conflict \
    el-start mem-loads mem-stores slots topdown-bad-spec topdown-be-bound topdown-br-mispredict \
    topdown-fe-bound topdown-fetch-bubbles topdown-fetch-lat topdown-heavy-ops topdown-mem-bound \
    topdown-recovery-bubbles topdown-retiring topdown-slots-issued topdown-slots-retired \
    topdown-total-slots tx-abort tx-capacity tx-commit tx-conflict tx-start \
    tsc aperf mperf pperf irperf ptsc smi";

pub(crate) fn kernel_events() -> impl Iterator<Item = &'static str> {
    GenericEvent::spellings().chain(SYSFS_EVENTS.split(' ')).chain(TOOL_CLOCKS)
}

/// Whether perf takes this lower-case name on any CPU: a generic, cache, tool or raw event.
pub(crate) fn is_built_in(name: &str) -> bool {
    kernel_events().chain(LITERALS).any(|known| known == name)
        || GenericEvent::named(name).is_some()
        || raw_config(name).is_some()
}

/// The config of a raw event of the core PMU: `r1a8` or `r0x1a8`.
pub fn raw_config(name: &str) -> Option<u64> {
    u64::from_str_radix(name.strip_prefix('r')?.trim_start_matches("0x"), 16).ok()
}

/// Whether only metric-eval can count an event under this name: one that no PMU has, or a
/// tracepoint with a filter.
pub fn is_our_own(event: &str) -> bool {
    matches!(
        EventName::parse(event).form,
        Form::Terms { pmu: "device" | "log" | "profile", .. }
            | Form::Tracepoint { filter: Some(_), .. }
    )
}

/// Whether an event is a tracepoint: `system:name`.
pub fn is_tracepoint(event: &str) -> bool {
    matches!(EventName::parse(event).form, Form::Tracepoint { .. })
}

pub(crate) fn is_clock(event: &str) -> bool {
    EventName::parse(event).alias().is_some_and(|name| {
        GenericEvent::named(name).is_some_and(GenericEvent::is_clock)
            || TOOL_CLOCKS.iter().any(|clock| clock.eq_ignore_ascii_case(name))
    })
}

/// Whether the event gives a mean retirement latency, which is no count.
pub(crate) fn is_latency(event: &str) -> bool {
    EventName::parse(event).modifiers.contains('R')
}

/// The parts of an [`EventName`] that declarations are looked up by.
pub(crate) struct Spelling<'a> {
    pub pmu: Option<&'a str>,
    /// Empty where there are only terms. A tracepoint's holds a colon.
    pub name: &'a str,
}

impl<'a> Spelling<'a> {
    pub fn of(event: &'a str) -> Self {
        let parsed = EventName::parse(event);
        let name = match parsed.form {
            Form::Tracepoint { system, name, .. } => &event[..system.len() + 1 + name.len()],
            _ => parsed.alias().unwrap_or_default(),
        };
        Self { pmu: parsed.pmu(), name }
    }
}

/// The names of the terms that an event gives values to, apart from perf's own.
pub(crate) fn terms(event: &str) -> impl Iterator<Item = &str> {
    let terms =
        if let Form::Terms { terms, .. } = EventName::parse(event).form { terms } else { "" };
    let names = split_terms(terms).filter_map(|term| Some(term.split_once('=')?.0));
    names.filter(|name| *name != "cpu" && !name.starts_with("config"))
}

/// The event as a metric expression spells it.
pub(crate) fn escaped(event: &str) -> String {
    event.replace('/', "@").replace('-', r"\-").replace(',', r"\,").replace('=', r"\=")
}

/// A name in one of perf's expressions, as `perf stat -e` takes it: `a/b=1/` for `a@b\=1@`.
pub fn unescaped(name: &str) -> String {
    name.chars().filter(|&c| c != '\\').map(|c| if c == '@' { '/' } else { c }).collect()
}
