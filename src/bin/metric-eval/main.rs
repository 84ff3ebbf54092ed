//! Counts events and prints metrics.

fn main() {}
