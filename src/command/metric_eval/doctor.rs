//! `metric-eval doctor`

use crate::Result;
use crate::collect::doctor::Checkup;
use crate::collect::host::Sysfs;
use crate::command::cli;
use crate::definitions;

pub fn run() -> Result<u8> {
    let checkup = Checkup::of(&Sysfs::system(), definitions::builtin())?;
    cli::print(|out| write!(out, "{checkup}"))?;
    Ok(u8::from(!checkup.can_measure()))
}
