//! The workloads: threads that start together and stress one part of the kernel.

pub mod epoll;
mod memory;
mod meter;
pub mod mmap;
mod region;
mod runner;
mod spread;

/// Each thread takes four mappings, of the 65,530 that a process may have by default.
const MAX_THREADS: usize = 8192;

fn thread_count(text: &str) -> Result<usize, String> {
    match text.trim().parse() {
        Ok(0) => Err("at least one thread is needed".into()),
        Ok(count @ ..=MAX_THREADS) => Ok(count),
        _ => Err(format!("give numbers from 1 to {MAX_THREADS}, as in 4 or 1,2,4")),
    }
}

/// A table's cell for a total rate over that of the sweep's first row.
fn scaling(rate: f64, first: f64) -> String {
    crate::output::cell((first > 0.0).then(|| format!("{:.2}x", rate / first)))
}
