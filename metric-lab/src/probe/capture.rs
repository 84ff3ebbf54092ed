//! Sampling events that share a buffer on each CPU, drained while they run.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use collect::host::online_cpus;
use model::event::Access;
use model::host::CpuList;
use model::{Context, Error, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use sys::perf;
use sys::perf::bindings::{self as abi, perf_event_attr};
use sys::process::allow_descriptors;
use sys::ring::Ring;
use sys::sysfs::Sysfs;

use super::EndCondition;
use super::reader::RingReader;
use super::record::{Payload, Record};
use crate::output::counted;
use crate::size::Size;

/// The default buffer is the largest in this range that the limits on locked memory allow.
const BUFFER: (u64, u64) = (64 << 10, 8 << 20);
/// On a large host the default buffers shrink, to take no more than this together.
const ALL_BUFFERS: u64 = 256 << 20;
/// The reader is woken when a buffer has gained this many bytes, and after [`ROUND`] in any case.
const WATERMARK: u64 = 64 << 10;
const ROUND: Duration = Duration::from_millis(100);

/// What an event is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Samples,
    /// Mappings, names and forks. In an event of their own, their losses are counted apart.
    Sideband,
    /// It leads the event that is opened next.
    Leader,
}

struct Opened {
    event: OwnedFd,
    role: Role,
    cpu: u32,
    system_wide: bool,
}

/// What the kernel could not deliver.
#[derive(Clone, Copy, Debug, Default)]
pub struct Losses {
    pub samples: u64,
    pub sideband: u64,
    pub throttles: u64,
}

pub struct Captured {
    pub seconds: f64,
    pub losses: Losses,
    /// The exit status.
    pub status: u8,
}

pub struct Capture {
    payload: Payload,
    rings: BTreeMap<u32, Ring>,
    events: Vec<Opened>,
    /// Whether reading an event reports its lost samples, as it does from Linux 6.0.
    reads_losses: bool,
    enabled_at: Instant,
}

/// An event that counts nothing.
pub fn dummy() -> perf_event_attr {
    let mut attr = perf_event_attr::default();
    (attr.type_, attr.config) = (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
    attr.set_exclude_kernel(1);
    attr
}

/// Sets what all the events of a buffer must agree on.
fn prepare(mut attr: perf_event_attr, reads_losses: bool) -> perf_event_attr {
    attr.sample_type = (abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME).into();
    attr.set_sample_id_all(1);
    attr.set_use_clockid(1);
    attr.clockid = libc::CLOCK_MONOTONIC;
    let lost = if reads_losses { abi::PERF_FORMAT_LOST } else { 0 };
    attr.read_format = (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | lost).into();
    attr
}

/// A buffer for each CPU. It belongs to a dummy event, and so outlives any target.
fn rings(cpus: &CpuList, bytes: u64) -> io::Result<io::Result<BTreeMap<u32, Ring>>> {
    let mut attr = prepare(dummy(), false);
    attr.set_disabled(1);
    attr.set_watermark(1);
    attr.wakeup_watermark = WATERMARK.min(bytes / 4) as u32;
    let owner = |cpu: u32| Ok((cpu, perf::open(&mut attr, 0, cpu as i32, None)?));
    let owners: Vec<_> = cpus.iter().map(owner).collect::<io::Result<_>>()?;
    Ok(owners.into_iter().map(|(cpu, fd)| Ok((cpu, Ring::new(fd, bytes as usize)?))).collect())
}

impl Capture {
    /// Maps the buffers, and makes room for `events_per_cpu` events that need `access`.
    pub fn new(
        payload: Payload,
        buffer: Option<Size>,
        events_per_cpu: usize,
        access: Access,
    ) -> Result<Self> {
        let sysfs = Sysfs::system();
        let cpus = online_cpus(&sysfs)?;
        // An upper bound. If the limit does run out, opening an event says so.
        let _ = allow_descriptors((cpus.len() * (events_per_cpu + 1) + 64) as u64);

        let share = 1 << (ALL_BUFFERS / cpus.len().max(1) as u64).ilog2();
        let mut bytes = buffer.map_or(share.clamp(BUFFER.0, BUFFER.1), |size| size.0);
        let rings = loop {
            match rings(&cpus, bytes).map_err(|error| Self::explain(&error, access))? {
                Ok(rings) => break rings,
                Err(_) if buffer.is_none() && bytes > BUFFER.0 => bytes /= 2,
                Err(error) => {
                    let size = Size(bytes);
                    return Err(Error::new(format!("cannot lock {size} for each CPU: {error}"))
                        .with_help("lower --buffer, or raise `ulimit -l`"));
                }
            }
        };
        let reads_losses = perf::open(&mut prepare(dummy(), true), 0, -1, None).is_ok();
        Ok(Self { payload, rings, events: Vec::new(), reads_losses, enabled_at: Instant::now() })
    }

    /// Says why an event that needs `access` could not be opened.
    pub fn explain(error: &io::Error, access: Access) -> Error {
        if error.raw_os_error() == Some(libc::EMFILE) {
            return Error::new("too few file descriptors for an event on each CPU")
                .with_help("raise the hard limit, `ulimit -Hn`");
        }
        collect::event::open_error::explain(error, access, &Sysfs::system()).into()
    }

    pub fn cpus(&self) -> CpuList {
        self.rings.keys().copied().collect()
    }

    /// Opens an event, disabled. A `task` of 0 is this thread, and `None` is the whole CPU.
    pub fn open(
        &mut self,
        attr: perf_event_attr,
        role: Role,
        task: Option<u32>,
        cpu: u32,
    ) -> io::Result<()> {
        let mut attr = prepare(attr, self.reads_losses);
        if role == Role::Samples {
            attr.sample_type = self.payload.sample_type();
        }
        let leader = self.events.last().filter(|last| last.role == Role::Leader);
        let leader = leader.filter(|_| role == Role::Samples).map(|it| it.event.as_fd());
        // A member runs whenever its leader does.
        attr.set_disabled(leader.is_none().into());
        let event = perf::open(&mut attr, task.map_or(-1, |tid| tid as i32), cpu as i32, leader)?;
        self.rings.get(&cpu).ok_or(io::ErrorKind::NotFound)?.collect(event.as_fd())?;
        self.events.push(Opened { event, role, cpu, system_wide: task.is_none() });
        Ok(())
    }

    /// Starts the events, in the order of their opening.
    pub fn enable(&mut self) -> Result<()> {
        let enable = |it: &Opened| perf::enable(it.event.as_fd());
        self.events.iter().try_for_each(enable).context(|| "cannot start sampling")?;
        self.enabled_at = Instant::now();
        Ok(())
    }

    /// Hands each record to `take`, in time order, until the run is over.
    pub fn run(&mut self, mut end: EndCondition, mut take: impl FnMut(Record)) -> Result<Captured> {
        let mut reader = RingReader::default();
        while !end.is_over() {
            if reader.is_idle() {
                self.wait(&end);
                reader.fetch(&mut self.rings);
            }
            reader.decode_round(&mut self.rings, self.payload, &mut take)?;
        }
        let elapsed = self.enabled_at.elapsed();
        let disable = |it: &Opened| perf::disable(it.event.as_fd());
        self.events.iter().rev().try_for_each(disable).context(|| "cannot stop sampling")?;
        // One round to read the rest, and one to release it from the merge.
        (0..2).for_each(|_| reader.fetch(&mut self.rings));
        while !reader.is_idle() {
            reader.decode_round(&mut self.rings, self.payload, &mut take)?;
        }
        let losses = self.account(&reader, elapsed)?;
        Ok(Captured { seconds: elapsed.as_secs_f64(), losses, status: end.finish() })
    }

    /// Sleeps until a buffer passes its watermark, the run may be over, or a round is due anyway.
    fn wait(&self, end: &EndCondition) {
        let watched = self.rings.values().map(AsFd::as_fd).chain(end.wake_fds());
        let mut watched: Vec<_> =
            watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        let timeout = Timespec::try_from(end.time_left().min(ROUND)).ok();
        let _ = poll(&mut watched, timeout.as_ref());
    }

    /// Counts what was lost, and warns of every gap.
    fn account(&self, reader: &RingReader, elapsed: Duration) -> Result<Losses> {
        let mut losses = reader.losses;
        let online = online_cpus(&Sysfs::system()).unwrap_or_default();
        let mut unseen: Vec<u32> =
            online.iter().filter(|it| !self.rings.contains_key(it)).collect();
        for Opened { event, role, cpu, system_wide } in &self.events {
            let mut bytes = [0; 24];
            rustix::io::read(event, &mut bytes).context(|| "cannot read an event")?;
            let (words, _) = bytes.as_chunks();
            let [_count, enabled, lost] = std::array::from_fn(|at| u64::from_ne_bytes(words[at]));
            *(if *role == Role::Samples { &mut losses.samples } else { &mut losses.sideband }) +=
                lost;
            // A CPU's own events end when it goes offline, and stay so when it returns.
            if *system_wide && Duration::from_nanos(enabled) < elapsed.mul_f64(0.99) {
                unseen.push(*cpu);
            }
        }

        let warn = |message: String| cli::tell("warning", message);
        if !self.reads_losses {
            losses.samples += reader.overflowed;
            if reader.was_nearly_full() {
                warn("a buffer filled, and before Linux 6.0 the last losses go uncounted".into());
            }
        }
        if let lost @ 1.. = losses.samples + losses.sideband {
            let size = Size(self.rings.values().next().map_or(0, Ring::capacity) as u64);
            let records = counted(lost, "record");
            warn(format!("lost {records}, so counts are too low: raise --buffer from {size}"));
        }
        if losses.sideband > 0 {
            warn(format!(
                "{} of them were task or mapping records: names may be wrong",
                losses.sideband
            ));
        }
        if losses.throttles > 0 {
            warn(format!("the kernel paused sampling {} times: raise --period", losses.throttles));
        }
        if !unseen.is_empty() {
            let cpus: CpuList = unseen.into_iter().collect();
            warn(format!("CPU {cpus} was offline for part of the run, and not sampled after that"));
        }
        Ok(losses)
    }
}
