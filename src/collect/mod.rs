//! Reads the host: sysfs, counters and processes.

pub mod count;
pub mod doctor;
pub mod event;
pub mod host;
pub mod live;
mod probe;
pub mod process;
pub mod scheduler;
pub mod selftest;
pub mod sys;
