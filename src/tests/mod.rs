//! Tests that span the layers and need private items: all but one run on a simulated kernel.

mod drivers;
mod kernel;
mod layers;
mod machine;
mod scheduling;
mod search;
mod sessions;
