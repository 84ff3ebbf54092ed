//! Back ends of `metrics-dsl`.
