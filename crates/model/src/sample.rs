//! Samples: the seam between counting or replay, and all that is computed from them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use metrics_dsl::{EventId, Input};

use crate::Result;
use crate::cgroup::Cgroup;
use crate::driver::{Driver, Placement};
use crate::event::OpenError;
use crate::host::{Host, Location, PciAddress};
use crate::kernel_log::Messages;
use crate::scope::Scope;
use crate::wall_clock::ClockStep;

/// A run, live or replayed.
pub trait Samples {
    /// What holds for all of it.
    fn header(&self) -> &Header;

    /// Its next interval, or `None` at its end.
    fn next_sample(&mut self) -> Result<Option<&Sample>>;
}

/// What holds for a whole run.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    /// When it started, in RFC 3339 and UTC.
    pub started: Option<String>,
    /// What its maker wants every reader to know, such as that the traffic is simulated.
    pub label: Option<String>,
    /// The command line that made it.
    pub command_line: Vec<String>,
    /// The metrics that it was made for.
    pub metrics: Vec<String>,
    /// The time from one sample to the next, in milliseconds. `None` if it has no fixed one.
    pub period_ms: Option<u64>,
    /// Whether it printed each interval, not only the whole.
    pub by_interval: bool,
    /// The host.
    pub host: Host,
    /// The values of perf's literals, in lower case and without `#`.
    pub literals: BTreeMap<String, f64>,
    /// The answers to `has_event`.
    pub has_event: BTreeMap<String, bool>,
    /// Where the wall clock parts from `started` and the samples' times.
    pub clock_steps: Vec<ClockStep>,
}

/// One interval's readings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// When it began, in nanoseconds since the start of the run.
    pub start_ns: u64,
    /// When it ended. The same as `start_ns` where the length is not known.
    pub end_ns: u64,
    /// What was counted. Samples share it for as long as it stays the same.
    pub plan: Arc<Plan>,
    /// One for each group of the plan; `None` for a reading that was lost.
    pub readings: Vec<Option<Reading>>,
    /// What the kernel logged about DMA meanwhile, if the log was read.
    pub logged: Messages,
}

/// What one group counted in one interval.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// For how long it was meant to count.
    pub enabled_ns: u64,
    /// For how long it did.
    pub running_ns: u64,
    /// The raw count of each of its events.
    pub counts: Vec<u64>,
}

/// What is counted, and what could not be.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// An event may be in several groups of one source. Those are never added together.
    pub groups: Vec<Group>,
    /// The events that were wanted and are not counted.
    pub uncounted: Vec<UncountedEvent>,
}

/// Events that are counted over exactly the same time.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// What counts them.
    pub source: Source,
    /// Their names.
    pub events: Vec<String>,
    /// Whether the kernel's share is left out, since counting it is not permitted.
    pub user_only: bool,
    /// Whether a thread's counts hold those of threads or processes that it has started.
    pub with_children: bool,
    /// Whether the counts are already scaled to the enabled time, as perf's are.
    pub scaled: bool,
    /// On an IOMMU as a whole, that its devices are searched for: those that are not counted are
    /// within the remainder. A group without events only names such a device.
    pub search: Option<FilterTrust>,
    /// Whether it was closed within the interval, and other groups went on with its events.
    pub retired: bool,
}

/// What a test while counting has shown of an IOMMU's device filter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FilterTrust {
    /// Nothing speaks against it.
    Masks,
    /// Ranges of DeviceIDs do not add up to the whole.
    ExactOnly,
    /// It lets other devices' traffic through.
    Untrusted,
}

/// An event that is not counted.
#[derive(Clone, Debug, PartialEq)]
pub struct UncountedEvent {
    /// Its name.
    pub event: String,
    /// Where it is not counted; `None` for everywhere.
    pub source: Option<Source>,
    /// Why.
    pub open_error: OpenError,
}

/// One term of a sum: a PMU instance on one target, behind one device filter.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// The PMU instance, such as `amd_iommu_3`, `cpu` or `software`.
    pub pmu: String,
    /// Whose activity it counts.
    pub target: Target,
    /// The only device whose traffic it counts.
    pub device: Option<PciAddress>,
    /// The IOMMU that it counts for, where that has another name than its PMU.
    pub iommu: Option<Box<str>>,
    /// Where that activity is.
    pub location: Location,
    /// Whether it stands for what is left of an IOMMU's traffic without its devices'. No counter
    /// counts that, so it is in no plan.
    pub is_remainder: bool,
    /// Whether it stands for the lines that were left out of perf's table. It counts nothing, so
    /// the sums that it belongs to are missing.
    pub is_omitted: bool,
    /// The only cgroup whose tasks it counts.
    pub cgroup: Option<Box<Cgroup>>,
    /// The name of its thread, where threads are counted apart.
    pub comm: Option<Box<str>>,
    /// The core or cache whose CPUs perf has added up.
    pub summed: Option<Box<Scope>>,
}

/// Whose activity a counter counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// This CPU's.
    Cpu(u32),
    /// The PMU instance's own. It is opened on this CPU, which says nothing of where it is.
    Uncore(u32),
    /// This thread's, and that of the threads and processes that it starts. 0 is the command.
    Task(u32),
    /// That of several, which perf has added up. The number tells such sums apart.
    Merged(u32),
    /// That of its source's cgroup, on this CPU.
    Cgroup(u32),
    /// That of CPUs in one socket and node, which a folder has added up. The number tells apart
    /// CPUs of one place that count different events.
    Cpus(u32),
    /// That of its source's device or IOMMU, as a probe sees it from the kernel's side.
    Probe,
    /// That of the whole host, as a probe sees it. It belongs to no one socket or IOMMU.
    Host,
}

impl Header {
    /// The value of an input that depends on the host alone, if it is known.
    pub fn constant(&self, input: &Input) -> Option<f64> {
        match input {
            // perf has its literals as events, too.
            Input::Literal(name) | Input::Event(name) => self.literals.get(&**name).copied(),
            Input::HasEvent(name) => {
                let event = EventId::new(name);
                let answer = self.has_event.iter().find(|(it, _)| EventId::new(it) == event);
                answer.map(|(_, has)| f64::from(*has))
            }
            Input::CpuidMatches(pattern) => self.host.cpu.matches(pattern).map(f64::from),
            _ => None,
        }
    }
}

impl Sample {
    /// The reading of the group at this position, unless it was lost.
    pub fn reading(&self, group: usize) -> Option<&Reading> {
        self.readings.get(group)?.as_ref()
    }
}

impl Reading {
    /// No time, and no count of any of these `events`.
    pub fn zeros(events: usize) -> Self {
        Self { counts: vec![0; events], ..Self::default() }
    }
}

impl Target {
    /// Whether the activity is that of some hardware, and of no CPU or task.
    pub fn is_uncore(self) -> bool {
        matches!(self, Self::Uncore(_) | Self::Probe)
    }

    /// The CPU whose activity it counts, in whole or in part.
    pub fn cpu(self) -> Option<u32> {
        if let Self::Cpu(cpu) | Self::Cgroup(cpu) = self { Some(cpu) } else { None }
    }
}

impl Source {
    pub fn new(pmu: &str, target: Target, location: Location) -> Self {
        Self {
            pmu: pmu.to_owned(),
            target,
            device: None,
            iommu: None,
            location,
            is_remainder: false,
            is_omitted: false,
            cgroup: None,
            comm: None,
            summed: None,
        }
    }

    /// Whether it is an IOMMU.
    pub fn is_iommu(&self) -> bool {
        self.driver().iommu.is_some()
    }

    /// The scope of an uncore instance, which is opened on `cpu`. That of an IOMMU is its name.
    pub fn instance_name(&self, cpu: u32) -> String {
        match &self.iommu {
            Some(iommu) => iommu.to_string(),
            None if self.is_iommu() && self.driver().placement == Placement::PciDevice => {
                self.pmu.clone()
            }
            None => format!("{}:CPU{cpu}", self.pmu),
        }
    }

    /// Whether it is an IOMMU's counter that is kept to one device.
    pub fn is_filtered_iommu(&self) -> bool {
        self.device.is_some() && self.is_iommu()
    }

    /// Whether its counters are enabled only while some tasks run.
    pub fn follows_tasks(&self) -> bool {
        matches!(self.target, Target::Task(_)) || self.cgroup.is_some()
    }

    /// Whether it counts a cgroup whose tasks another source counts too.
    pub fn is_nested(&self) -> bool {
        self.cgroup.as_ref().is_some_and(|cgroup| cgroup.nested)
    }

    pub fn driver(&self) -> &'static Driver {
        Driver::of(&self.pmu)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.pmu)?;
        match self.target {
            Target::Uncore(_) if self.driver().placement == Placement::PciDevice => {}
            Target::Cpu(cpu) | Target::Uncore(cpu) | Target::Cgroup(cpu) => {
                write!(f, " on CPU{cpu}")?
            }
            Target::Task(0) => f.write_str(" on the command")?,
            Target::Task(thread) => write!(f, " on thread {thread}")?,
            Target::Merged(_) | Target::Cpus(_) | Target::Probe | Target::Host => {}
        }
        self.cgroup.iter().try_for_each(|cgroup| write!(f, " in {}", cgroup.path))?;
        self.device.iter().try_for_each(|device| write!(f, " for {device}"))
    }
}

impl Group {
    pub fn new(source: Source, events: Vec<String>) -> Self {
        Self {
            source,
            events,
            user_only: false,
            with_children: false,
            scaled: false,
            search: None,
            retired: false,
        }
    }
}

impl Plan {
    /// Every source that is named, those that count nothing too, and maybe more than once.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let counting = self.groups.iter().map(|group| &group.source);
        counting.chain(self.uncounted.iter().filter_map(|it| it.source.as_ref()))
    }

    /// The same, without the devices that are only named.
    pub fn counting_sources(&self) -> impl Iterator<Item = &Source> {
        let counting = self.groups.iter().filter(|it| !it.events.is_empty()).map(|it| &it.source);
        counting.chain(self.uncounted.iter().filter_map(|it| it.source.as_ref()))
    }

    /// Whether `perf_event_open` counts anything. Anyone may read the statistics of devices.
    pub fn has_counters(&self) -> bool {
        self.groups.iter().any(|group| group.source.driver().uses_perf_event_open)
    }

    /// Whether the IOMMUs' busiest devices are searched for.
    pub fn follows_devices(&self) -> bool {
        self.groups.iter().any(|group| group.search.is_some())
    }

    /// The devices that are counted apart, in order and each once.
    pub fn devices(&self) -> Vec<PciAddress> {
        let devices: std::collections::BTreeSet<_> =
            self.sources().filter_map(|source| source.device).collect();
        devices.into_iter().collect()
    }

    /// Whether cgroups are counted in place of the whole host, and not beside it.
    pub fn has_only_cgroups(&self) -> bool {
        self.sources().any(|source| source.cgroup.is_some() && !source.is_nested())
    }

    /// Whether the IOMMUs count some devices and not their traffic as a whole.
    pub fn has_only_devices(&self) -> bool {
        let mut iommus = self.sources().filter(|source| source.is_iommu()).peekable();
        iommus.peek().is_some() && iommus.all(|source| source.device.is_some())
    }
}
