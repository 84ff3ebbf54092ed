//! Compiles metric definitions.

fn main() {}
