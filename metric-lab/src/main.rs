//! Kernel workloads and probes.

fn main() {}
