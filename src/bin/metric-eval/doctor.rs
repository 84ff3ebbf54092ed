//! `metric-eval doctor`

use metric_eval::doctor::Checkup;
use metric_eval::host::Sysfs;
use metric_eval::{Result, cli, definitions};

pub fn run() -> Result<u8> {
    let checkup = Checkup::of(&Sysfs::system(), definitions::builtin())?;
    cli::print(|out| write!(out, "{checkup}"))?;
    Ok(u8::from(!checkup.can_measure()))
}
