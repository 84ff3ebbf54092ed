//! Holds a task's counters against CPU time, to tell when they counted more or less than was meant.
//!
//! A task's group is enabled only while the task runs, so its enabled time is the CPU time that it saw.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::Subject;
use super::kernel::{Attachment, Counters, Kernel};
use model::sample::{Plan, Reading, Sample, Target};
use sys::perf::bindings::{self as abi, perf_event_attr};
use sys::process::CommandClock;

/// No counter sees the end of a process. In a shell that only forks, that is a quarter of its time.
const MOST_UNSEEN_SHARE: f64 = 0.4;
const LEAST_UNSEEN_NS: u64 = 5_000_000;

#[derive(Debug, Default)]
pub(super) struct Tasks {
    /// By thread, what its counters have seen. The command is 0.
    seen_ns: HashMap<u32, u64>,
    /// For each thread whose counters have seen no other so far, a clock that is not inherited.
    alone: BTreeMap<u32, Box<dyn Counters>>,
    with_children: HashSet<u32>,
    command: Option<CommandClock>,
    /// Clocks of this thread with and without its children. Unlike the groups, they see a child
    /// before its `exec`, which is most of a short command's time on a slow file system.
    spawner: Vec<Box<dyn Counters>>,
    unseen_ns: u64,
    /// Whether a part of the command has run without its counters.
    pub has_lost_child: bool,
}

impl Tasks {
    pub fn open(subject: &Subject, per_thread: bool, kernel: &dyn Kernel) -> Self {
        let mut clock = perf_event_attr::default();
        (clock.type_, clock.config) = (abi::PERF_TYPE_SOFTWARE, abi::PERF_COUNT_SW_DUMMY.into());
        clock.set_exclude_kernel(1);
        let open = |attachment| kernel.open(&[clock], attachment, false).ok();
        match subject {
            Subject::Command => Self {
                command: Some(CommandClock::before_spawn()),
                spawner: [Attachment::Thread(0), Attachment::Alone(0)]
                    .into_iter()
                    .filter_map(open)
                    .collect(),
                ..Self::default()
            },
            Subject::Threads(ids) if per_thread => {
                let alone = ids.iter().filter_map(|id| Some((*id, open(Attachment::Alone(*id))?)));
                Self { alone: alone.collect(), ..Self::default() }
            }
            _ => Self::default(),
        }
    }

    /// Call it before the groups start, so that no clock shows less than its thread's groups.
    pub fn start(&mut self) {
        self.alone.retain(|_, clock| clock.start().is_ok());
        self.spawner.retain_mut(|clock| clock.start().is_ok());
        self.command.iter_mut().for_each(CommandClock::start);
    }

    /// Drops the readings that lack a part of the command. Gives whether there is news for the plan.
    pub fn check(&mut self, sample: &mut Sample) -> bool {
        let mut seen_now = HashMap::new();
        for (group, reading) in sample.plan.groups.iter().zip(&sample.readings) {
            if let (Target::Task(id), Some(reading)) = (group.source.target, reading) {
                seen_now.entry(id).or_insert(reading.enabled_ns);
            }
        }
        seen_now.iter().for_each(|(id, ns)| *self.seen_ns.entry(*id).or_default() += ns);

        let (known, mut own) = (self.with_children.len(), Reading::default());
        self.alone.retain(|id, clock| {
            let has_children =
                clock.read(&mut own).is_ok() && self.seen_ns.get(id) > Some(&own.enabled_ns);
            self.with_children.extend(has_children.then_some(*id));
            !has_children
        });
        if seen_now.contains_key(&0) && self.has_run_unseen() {
            let groups = sample.plan.groups.iter().zip(&mut sample.readings);
            groups.filter(|it| it.0.source.target == Target::Task(0)).for_each(|it| *it.1 = None);
            return !std::mem::replace(&mut self.has_lost_child, true);
        }
        self.with_children.len() > known
    }

    pub fn mark(&self, plan: &mut Plan) {
        for group in &mut plan.groups {
            group.with_children =
                matches!(group.source.target, Target::Task(id) if self.with_children.contains(&id));
        }
    }

    /// The kernel takes the counters off a process that gains privileges.
    fn has_run_unseen(&mut self) -> bool {
        let used_ns = self.command.as_ref().map_or(0, CommandClock::used_ns);
        let (mut family, mut own) = (Reading::default(), Reading::default());
        let children_ns = match &mut self.spawner[..] {
            [with, without] => {
                let read = without.read(&mut own).and_then(|()| with.read(&mut family));
                read.map_or(0, |()| family.enabled_ns.saturating_sub(own.enabled_ns))
            }
            _ => 0,
        };
        let unseen_ns = used_ns.saturating_sub(self.seen_ns[&0].max(children_ns));
        let is_lost = unseen_ns > self.unseen_ns + LEAST_UNSEEN_NS
            && (self.has_lost_child || unseen_ns as f64 > MOST_UNSEEN_SHARE * used_ns as f64);
        self.unseen_ns = if is_lost { unseen_ns } else { self.unseen_ns };
        is_lost
    }
}
