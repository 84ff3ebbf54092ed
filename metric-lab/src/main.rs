//! The `metric-lab` binary.

fn main() -> std::process::ExitCode {
    metric_lab::main()
}
