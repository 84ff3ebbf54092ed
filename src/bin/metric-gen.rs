//! Checks metric definitions, and compiles them for perf.

fn main() -> std::process::ExitCode {
    metric_eval::metric_gen_main()
}
