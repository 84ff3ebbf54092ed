//! Sorts the records of a process and its descendants into address spaces.

use std::collections::HashMap;

use super::space::{Region, Space};
use crate::probe::record::{Body, Record};

/// Addresses from here up are the kernel's.
const KERNEL: u64 = 1 << 63;

#[derive(Default)]
pub struct Profile {
    running: HashMap<u32, Space>,
    /// The address spaces that an exec or a reused pid has replaced.
    replaced: Vec<Space>,
    /// Samples that are not of a user-space address.
    pub ignored: u64,
}

impl Profile {
    /// Makes `space` the one that its pid stands for from now on.
    pub fn begin(&mut self, space: Space) {
        let old = self.running.insert(space.pid, space);
        self.replaced.extend(old.filter(|old| !old.is_untouched()));
    }

    /// Takes the next record in time.
    pub fn add(&mut self, Record { pid, tid, body, .. }: Record) {
        match body {
            Body::Access(KERNEL..) | Body::NoLoad => self.ignored += 1,
            Body::Access(address) => self.space(pid).touch(address),
            Body::Mapped(mapping) => self.space(pid).map(&mapping),
            Body::Named { name, exec: true } => self.begin(Space::new(pid, Some(name.into()))),
            Body::Named { name, .. } if pid == tid => self.space(pid).command = Some(name.into()),
            Body::Forked { parent } if parent != pid => {
                let child = self.space(parent).fork(pid);
                self.begin(child);
            }
            _ => {}
        }
    }

    fn space(&mut self, pid: u32) -> &mut Space {
        self.running.entry(pid).or_insert_with(|| Space::new(pid, None))
    }

    pub fn regions(&self) -> impl Iterator<Item = Region<'_>> {
        self.replaced.iter().chain(self.running.values()).flat_map(Space::regions)
    }
}
