//! Names that perf and the kernel know without any JSON, and how perf spells an event.

/// What a `#` can stand before.
pub(crate) const LITERALS: [&str; 11] = [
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

/// The letters that can follow an event.
pub(crate) const MODIFIERS: &str = "ukhIGHpPSDWebRX";

/// Terms that are written without a value.
const FLAGS: [&str; 5] = ["any", "edge", "inv", "pc", "percore"];

const CLOCKS: [&str; 4] = ["cpu-clock", "task-clock", "user_time", "system_time"];

/// Generic hardware and software events, and those that x86 core PMUs list in sysfs.
const KERNEL_EVENTS: &str = "alignment-faults branch-instructions branch-misses branches \
    bus-cycles cache-misses cache-references cgroup-switches context-switches cpu-cycles \
    cpu-migrations cs cycles cycles-ct cycles-t el-abort el-capacity el-commit el-conflict \
    el-start emulation-faults faults idle-cycles-backend idle-cycles-frontend instructions \
    major-faults mem-loads mem-stores migrations minor-faults page-faults ref-cycles slots \
    stalled-cycles-backend stalled-cycles-frontend topdown-bad-spec topdown-be-bound \
    topdown-br-mispredict topdown-fe-bound topdown-fetch-bubbles topdown-fetch-lat \
    topdown-heavy-ops topdown-mem-bound topdown-recovery-bubbles topdown-retiring \
    topdown-slots-issued topdown-slots-retired topdown-total-slots tx-abort tx-capacity \
    tx-commit tx-conflict tx-start";

const CACHES: &str = "l1-dcache l1-d l1d l1-data l1-icache l1-i l1i l1-instruction llc l2 dtlb \
    d-tlb data-tlb itlb i-tlb instruction-tlb branch bpu btb bpc node";

const CACHE_WORDS: &str = "load loads read store stores write prefetch prefetches speculative \
    refs reference ops access misses miss";

pub(crate) fn kernel_events() -> impl Iterator<Item = &'static str> {
    KERNEL_EVENTS.split(' ').chain(CLOCKS)
}

/// Whether perf takes this lower-case name on any CPU: a generic, cache, tool or raw event.
pub(crate) fn is_built_in(name: &str) -> bool {
    let is_cache_event = |cache: &str| {
        let words = name.strip_prefix(cache).and_then(|rest| rest.strip_prefix('-'));
        let is_known = |word| CACHE_WORDS.split(' ').any(|known| known == word);
        words.is_some_and(|words| words.split('-').all(is_known))
    };
    let is_raw = |code: &str| u64::from_str_radix(code.trim_start_matches("0x"), 16).is_ok();
    kernel_events().chain(LITERALS).any(|known| known == name)
        || CACHES.split(' ').any(is_cache_event)
        || name.strip_prefix('r').is_some_and(is_raw)
}

/// Whether an event is a tracepoint: `system:name`.
pub fn is_tracepoint(event: &str) -> bool {
    let spelling = Spelling::of(event);
    spelling.pmu.is_none() && spelling.name.contains(':')
}

pub(crate) fn is_clock(event: &str) -> bool {
    let name = Spelling::of(event).name;
    CLOCKS.iter().any(|clock| clock.eq_ignore_ascii_case(name))
}

/// Whether the event gives a mean retirement latency, which is no count.
pub(crate) fn is_latency(event: &str) -> bool {
    Spelling::of(event).modifiers.contains('R')
}

/// An event as `perf stat -e` takes it: `name[:modifiers]` or `pmu/name,terms/modifiers`.
pub(crate) struct Spelling<'a> {
    pub pmu: Option<&'a str>,
    /// Empty where there are only terms. A tracepoint's holds a colon.
    pub name: &'a str,
    pub modifiers: &'a str,
}

impl<'a> Spelling<'a> {
    pub fn of(event: &'a str) -> Self {
        if let Some((pmu, rest)) = event.split_once('/') {
            let (terms, modifiers) = rest.split_once('/').unwrap_or((rest, ""));
            let name = terms.split(',').find(|term| !term.contains('=') && !FLAGS.contains(term));
            return Self { pmu: Some(pmu), name: name.unwrap_or_default(), modifiers };
        }
        let are_modifiers = |(_, last): &(_, &str)| last.chars().all(|c| MODIFIERS.contains(c));
        let (name, modifiers) = event.rsplit_once(':').filter(are_modifiers).unwrap_or((event, ""));
        Self { pmu: None, name, modifiers }
    }
}

/// The names of the terms that an event gives values to, apart from perf's own.
pub(crate) fn terms(event: &str) -> impl Iterator<Item = &str> {
    let terms = event.split('/').nth(1).into_iter().flat_map(|terms| terms.split(','));
    let names = terms.filter_map(|term| Some(term.split_once('=')?.0));
    names.filter(|name| !["name", "period", "cpu"].contains(name) && !name.starts_with("config"))
}

/// The event as a metric expression spells it.
pub(crate) fn escaped(event: &str) -> String {
    event.replace('/', "@").replace('-', r"\-").replace(',', r"\,").replace('=', r"\=")
}

/// A name in one of perf's expressions, as `perf stat -e` takes it: `a/b=1/` for `a@b\=1@`.
pub fn unescaped(name: &str) -> String {
    name.chars().filter(|&c| c != '\\').map(|c| if c == '@' { '/' } else { c }).collect()
}
