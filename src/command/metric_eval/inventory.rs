//! Lists a host's devices anew during a long run, since virtual functions and guests come and go.

use std::time::{Duration, Instant};

use crate::collect::host::Sysfs;
use crate::model::host::Host;

const PERIOD: Duration = Duration::from_secs(60);

pub struct Inventory<'a> {
    sysfs: &'a Sysfs,
    listed: Instant,
}

impl<'a> Inventory<'a> {
    /// For a host that has just been read.
    pub fn new(sysfs: &'a Sysfs) -> Self {
        Self { sysfs, listed: Instant::now() }
    }

    /// The host as it is now, if it is time to look.
    pub fn refresh(&mut self) -> Option<Host> {
        if self.listed.elapsed() < PERIOD {
            return None;
        }
        self.listed = Instant::now();
        Host::discover(self.sysfs).ok()
    }
}
