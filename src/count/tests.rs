//! Sessions on a simulated kernel.
