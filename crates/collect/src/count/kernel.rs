//! Groups of counters in the kernel, and its clock, behind a trait so that tests can stand in for hardware.

use std::fmt::Debug;
use std::io;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::time::Instant;

use rustix::io::Errno;

use model::sample::Reading;
use sys::perf::bindings::{self as abi, perf_event_attr};
use sys::perf::{disable, enable, open, open_with, set_filter};

/// What a group is opened on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attachment {
    Cpu(u32),
    /// The tasks of the cgroup whose folder is open as this descriptor, on one CPU.
    Cgroup(RawFd, u32),
    /// A thread, and all that it starts.
    Thread(u32),
    /// The programs that this thread starts, from their `exec` on.
    Command,
    /// A thread without those that it starts. 0 is this one.
    Alone(u32),
}

/// The event at this position of its group could not be opened.
#[derive(Debug)]
pub struct OpenFailure {
    pub position: usize,
    pub error: io::Error,
}

pub trait Kernel: Debug {
    /// The monotonic clock.
    fn now(&self) -> Instant;

    /// Opens a group, stopped. `with_dummy`, [`Counters::has_waited`] works on it.
    fn open(
        &self,
        attrs: &[perf_event_attr],
        attachment: Attachment,
        with_dummy: bool,
    ) -> Result<Box<dyn Counters>, OpenFailure>;
}

/// An open group.
pub trait Counters: Debug {
    fn start(&mut self) -> io::Result<()>;

    fn stop(&mut self) -> io::Result<()>;

    /// Its totals since it was opened. Fails for a pinned group that does not fit.
    fn read(&mut self, totals: &mut Reading) -> io::Result<()>;

    /// The time for which it has been enabled without running, told without reading a count.
    fn has_waited(&mut self) -> Option<u64>;

    /// Filters the tracepoint at this position.
    fn set_filter(&mut self, _position: usize, _filter: &str) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[derive(Debug)]
pub struct Linux;

const TIMES: u64 =
    (abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING) as u64;

impl Kernel for Linux {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn open(
        &self,
        attrs: &[perf_event_attr],
        attachment: Attachment,
        with_dummy: bool,
    ) -> Result<Box<dyn Counters>, OpenFailure> {
        let (pid, cpu) = match attachment {
            Attachment::Cpu(cpu) => (-1, cpu as i32),
            Attachment::Cgroup(folder, cpu) => (folder, cpu as i32),
            Attachment::Thread(thread) | Attachment::Alone(thread) => (thread as i32, -1),
            Attachment::Command => (0, -1),
        };
        let flags =
            if let Attachment::Cgroup(..) = attachment { abi::PERF_FLAG_PID_CGROUP } else { 0 };
        let mut events: Vec<OwnedFd> = Vec::with_capacity(attrs.len() + 1);
        for (position, mut attr) in attrs.iter().copied().enumerate() {
            attr.set_inherit(
                matches!(attachment, Attachment::Thread(_) | Attachment::Command).into(),
            );
            if position == 0 {
                attr.read_format = TIMES | u64::from(abi::PERF_FORMAT_GROUP);
                attr.set_disabled(1);
                attr.set_enable_on_exec((attachment == Attachment::Command).into());
            } else {
                attr.set_pinned(0);
            }
            let event = open_with(flags, &mut attr, pid, cpu, events.first().map(AsFd::as_fd));
            events.push(event.map_err(|error| OpenFailure { position, error })?);
        }
        let empty = || OpenFailure { position: 0, error: io::ErrorKind::InvalidInput.into() };
        let mut events = events.into_iter();
        let leader = events.next().ok_or_else(empty)?;
        // A software event in the group shares its times, and reading it touches no hardware.
        let mut dummy = perf_event_attr::default();
        dummy.type_ = abi::PERF_TYPE_SOFTWARE;
        dummy.config = abi::PERF_COUNT_SW_DUMMY.into();
        dummy.read_format = TIMES;
        let dummy = with_dummy.then(|| open(&mut dummy, pid, cpu, Some(leader.as_fd())).ok());
        let dummy = dummy.flatten();
        let words = 3 + attrs.len() + usize::from(dummy.is_some());
        Ok(Box::new(Group {
            siblings: events.collect(),
            dummy,
            leader,
            buffer: vec![0; 8 * words],
        }))
    }
}

/// The fields close in this order: without its leader, each sibling would start on its own.
#[derive(Debug)]
struct Group {
    siblings: Vec<OwnedFd>,
    dummy: Option<OwnedFd>,
    leader: OwnedFd,
    buffer: Vec<u8>,
}

impl Counters for Group {
    fn start(&mut self) -> io::Result<()> {
        enable(self.leader.as_fd())
    }

    fn stop(&mut self) -> io::Result<()> {
        disable(self.leader.as_fd())
    }

    fn read(&mut self, totals: &mut Reading) -> io::Result<()> {
        let mut tries = 0..100;
        let length = loop {
            match rustix::io::read(&self.leader, &mut *self.buffer) {
                // A task that is just starting or ending holds only a part of the group.
                Err(Errno::CHILD) if tries.next().is_some() => {
                    std::thread::sleep(std::time::Duration::from_micros(100));
                }
                length => break length?,
            }
        };
        // Nothing from a pinned group without room; less from one that CPU hotplug broke up.
        if length != self.buffer.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut words = words(&self.buffer).skip(1);
        totals.enabled_ns = words.next().unwrap_or_default();
        totals.running_ns = words.next().unwrap_or_default();
        totals.counts.clear();
        totals.counts.extend(words.take(1 + self.siblings.len()));
        Ok(())
    }

    fn set_filter(&mut self, position: usize, filter: &str) -> io::Result<()> {
        let event = [&self.leader].into_iter().chain(&self.siblings).nth(position);
        set_filter(event.ok_or(io::ErrorKind::InvalidInput)?.as_fd(), filter)
    }

    fn has_waited(&mut self) -> Option<u64> {
        let mut buffer = [0; 24];
        rustix::io::read(self.dummy.as_ref()?, &mut buffer).ok().filter(|length| *length == 24)?;
        let mut times = words(&buffer).skip(1);
        times.next()?.checked_sub(times.next()?)
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> + '_ {
    bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word))
}
