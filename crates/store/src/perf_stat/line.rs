//! What a line of perf's output says, in any dialect.

use metrics_dsl::perf_names::{EventId, GenericEvent};

use model::scope::Scope;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum OutputLine {
    Count(CountLine),
    /// `# started on …`, which `-o` writes before each run.
    Date,
    /// `Performance counter stats for …`.
    Heading(Subject),
    /// The titles of the columns, which plain text has before its first interval and every 25th.
    Columns,
    /// The share of the time for which the last count ran. Plain text has it after its metrics.
    Running(u64),
    /// `… seconds time elapsed`. `None` for the mean of runs that differ.
    Elapsed(Option<u64>),
    /// `...` or `[snip]`, where somebody has left lines out.
    Ellipsis,
    /// A comment or a metric.
    Remark,
    /// The workload's output, or a mail's prose.
    Foreign,
}

/// What a heading says was counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Subject {
    Tasks,
    /// `-a`, or `-C` with one CPU.
    Cpus,
    /// `-C` with several. perf then opens even an uncore event on each of them.
    CpuList,
}

/// What one event counted in one place.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct CountLine {
    pub time: Time,
    pub place: AggrId,
    /// How many counters are behind it, where perf says.
    pub counters: Option<u64>,
    pub event: String,
    pub cgroup: Option<String>,
    pub count: Count,
    /// Plain text does not have it.
    pub runtime_ns: Option<u64>,
    /// The share of the time for which it ran, in hundredths of a percent.
    pub running: u64,
    /// Whether it is of several runs, with `-r`.
    pub repeated: bool,
}

pub(super) const ALWAYS_RUNNING: u64 = 10_000;
pub(super) const CUT_OFF: &str = "this count is cut off or damaged";

/// The part of a run that a count is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Time {
    Whole,
    /// The whole too, as `--summary` prints it.
    Summary,
    /// The interval that ends at this many nanoseconds.
    Until(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum AggrId {
    Everywhere,
    Cpu(u32),
    /// A sum of CPUs, such as `S0`, `N1` or `S0-D0-C1`.
    Cpus(String),
    Thread {
        comm: String,
        id: u32,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Count {
    Counted(u64),
    NotCounted,
    NotSupported,
    /// perf has multiplied it by a scale that it does not print.
    InUnit(String),
}

impl CountLine {
    pub fn is_clock(&self) -> bool {
        EventId::new(&self.event).generic().is_some_and(GenericEvent::is_clock)
    }

    /// The time for which its counters ran. Plain text has none, but a clock counts its own.
    pub fn running_ns(&self) -> Option<u64> {
        match (self.runtime_ns, &self.count) {
            (None, Count::Counted(ns)) if self.is_clock() => Some(*ns),
            (runtime_ns, _) => runtime_ns,
        }
    }

    /// The time for which they were enabled. A share below 10 % has too few digits to tell it.
    pub fn enabled_ns(&self) -> Option<u64> {
        let ns = self.running_ns().filter(|_| self.running >= ALWAYS_RUNNING / 10)?;
        (u128::from(ns) * u128::from(ALWAYS_RUNNING) / u128::from(self.running)).try_into().ok()
    }

    /// Whether its counter was never enabled, as that of a task which slept.
    pub fn was_dormant(&self) -> bool {
        let is_of_cpus = matches!(self.place, AggrId::Cpu(_) | AggrId::Cpus(_));
        (!is_of_cpus || self.cgroup.is_some())
            && (&self.count, self.runtime_ns.unwrap_or(0), self.running)
                == (&Count::NotCounted, 0, ALWAYS_RUNNING)
    }
}

impl Time {
    pub fn end_ns(self) -> Option<u64> {
        if let Self::Until(ns) = self { Some(ns) } else { None }
    }
}

impl AggrId {
    pub fn parse(text: &str) -> Option<Self> {
        if let Some(cpu) = numbered(text, "CPU") {
            return Some(Self::Cpu(cpu));
        }
        let is_part = |part: &str| {
            ["D", "C", "CLS", "L", "ID"].iter().any(|prefix| numbered(part, prefix).is_some())
        };
        let mut parts = text.split('-');
        if parts.next().is_some_and(|it| numbered(it, "S").or(numbered(it, "N")).is_some())
            && parts.all(is_part)
        {
            return Some(Self::Cpus(text.to_owned()));
        }
        let (comm, id) = text.rsplit_once('-')?;
        Some(Self::Thread { comm: comm.to_owned(), id: numbered(id, "")? })
    }

    /// The number in its part with this prefix: 1 for `S` in `S1-D0`.
    pub fn part(&self, prefix: &str) -> Option<u32> {
        let Self::Cpus(text) = self else { return None };
        text.split('-').find_map(|part| numbered(part, prefix))
    }

    /// The core or cache that it is.
    pub fn scope(&self) -> Option<Scope> {
        let (socket, die) = (self.part("S")?, self.part("D").unwrap_or(0));
        match self.part("C") {
            Some(core) => Some(Scope::Core { socket, die, core }),
            None => {
                Some(Scope::Cache { socket, die, level: self.part("L")?, id: self.part("ID")? })
            }
        }
    }
}

fn numbered(text: &str, prefix: &str) -> Option<u32> {
    text.strip_prefix(prefix).filter(|number| is_digits(number))?.parse().ok()
}

impl Count {
    pub fn value(&self) -> Option<u64> {
        if let Self::Counted(count) = self { Some(*count) } else { None }
    }

    /// Reads a count without digit grouping.
    pub fn parse(value: &str, unit: &str) -> Option<Self> {
        Some(match (value.to_ascii_lowercase().as_str(), unit) {
            ("<not counted>", _) => Self::NotCounted,
            ("<not supported>", _) => Self::NotSupported,
            (_, "" | "ns") => Self::Counted(fixed(value, 0)?),
            (_, "msec") => Self::Counted(fixed(value, 6)?),
            _ => fixed(value, 0).map(|_| Self::InUnit(unit.to_owned()))?,
        })
    }
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A number with a decimal point or comma, times 10 to the power of `decimals`, rounded.
pub(super) fn fixed(text: &str, decimals: usize) -> Option<u64> {
    let (whole, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    if !is_digits(whole) || !(fraction.is_empty() || is_digits(fraction)) {
        return None;
    }
    let (kept, dropped) = fraction.split_at(fraction.len().min(decimals));
    let number: u64 = format!("{whole}{kept:0<decimals$}").parse().ok()?;
    number.checked_add(u64::from(dropped >= "5"))
}
