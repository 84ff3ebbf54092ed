//! Counts events and prints metrics.

fn main() -> std::process::ExitCode {
    metric_eval::metric_eval_main()
}
