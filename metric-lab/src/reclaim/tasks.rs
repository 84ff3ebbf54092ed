//! The names of the host's processes, kept up to date from the records.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::rc::Rc;

use super::pairing::Process;
use crate::probe::record::{Body, Record};

/// The kernel's flag for a task that is a node's kswapd.
const PF_KSWAPD: u64 = 0x0002_0000;

#[derive(Default)]
pub struct Tasks {
    names: HashMap<u32, Rc<str>>,
    kswapd: HashSet<u32>,
}

impl Tasks {
    /// The running processes. One that cannot be read has exited, and gets no name.
    pub fn running() -> Self {
        let mut tasks = Self::default();
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        for pid in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
            if let Some((name, flags)) = name_and_flags(&String::from_utf8_lossy(&stat)) {
                tasks.names.insert(pid, name.into());
                tasks.kswapd.extend((flags & PF_KSWAPD != 0).then_some(pid));
            }
        }
        tasks
    }

    pub fn update(&mut self, record: &Record) {
        let name = match &record.body {
            _ if record.pid != record.tid || record.pid == 0 => return,
            Body::Named { name, .. } => Some(Rc::from(&**name)),
            Body::Forked { parent } => self.names.get(parent).cloned(),
            _ => return,
        };
        self.names.remove(&record.pid);
        self.names.extend(name.map(|name| (record.pid, name)));
    }

    pub fn process(&self, pid: u32) -> Process {
        Process { pid: (pid != 0).then_some(pid), name: self.names.get(&pid).cloned() }
    }

    pub fn is_kswapd(&self, pid: u32) -> bool {
        self.kswapd.contains(&pid)
    }
}

/// Reads `/proc/PID/stat`, in which the name may hold spaces and brackets.
fn name_and_flags(stat: &str) -> Option<(&str, u64)> {
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    Some((name, rest.split_whitespace().nth(6)?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let stat = "61 (a) S 1 (b) S 2 0 0 0 -1 2230336 0 0";
        assert_eq!(name_and_flags(stat), Some(("a) S 1 (b", 2_230_336)));
    }

    #[test]
    fn a_child_has_its_parents_name_and_a_thread_does_not_rename_it() {
        let named = |name: &str| Body::Named { name: name.into(), exec: false };
        let mut tasks = Tasks::default();
        for (pid, tid, body) in
            [(1, 1, named("sh")), (2, 2, Body::Forked { parent: 1 }), (2, 3, named("worker"))]
        {
            tasks.update(&Record { time: 0, pid, tid, body });
        }
        assert_eq!(tasks.process(2), Process { pid: Some(2), name: Some("sh".into()) });
    }
}
