//! True per-socket AMD IOMMU metrics.
//!
//! [`live::Live`] and [`replay::Replay`] give samples, an [`evaluate::Evaluator`] turns them into
//! rows, and [`output`] prints those.

// Each layer uses only those below it; `collect` and `store` do not use each other.
mod command;

mod view;

mod analyze;

mod collect;
mod store;

mod model;

#[cfg(test)]
mod tests;

pub use analyze::compare;
pub use collect::{count, doctor, live, process, sys};
pub use command::cli;
#[doc(hidden)]
pub use command::{metric_eval::main as metric_eval_main, metric_gen::main as metric_gen_main};
pub use model::error::{Context, Error, Result};
pub use model::{sample, select, text};
pub use store::{recording, replay};
pub use view::report;
#[cfg(feature = "serve")]
pub use view::serve;
#[cfg(feature = "top")]
pub use view::top;

/// The built-in metrics, and those that a user loads from files.
pub mod definitions {
    pub use crate::command::definitions::{compile, load, load_all};
    pub use crate::store::definitions::{builtin, builtin_all, check, files, show, tally};
}

/// From samples to values: scale each reading, sum over the scope, then run the formula.
pub mod evaluate {
    pub use crate::analyze::evaluate::{Count, Evaluator, Row, Rows, ScopeRows};
    pub use crate::model::scope::{Division, Scope};
}

/// Events: their names, and how this host's kernel wants them encoded.
pub mod event {
    pub use crate::collect::event::{Event, Resolver, Tracefs};
    pub use crate::model::event::{Access, Refusal, is_generic};
}

/// What sysfs says of a host: its CPUs, its IOMMUs, and the devices behind them.
pub mod host {
    pub use crate::collect::host::{Sysfs, online_cpus};
    pub use crate::model::host::{
        Cpu, CpuList, CpuModel, CpuScopes, Device, Host, IOMMU_PMU, Iommu, Location, PciAddress,
    };
}

/// Prints rows in each format.
pub mod output {
    pub use crate::analyze::notes::{Notes, plan_notes};
    pub use crate::store::output_file::{OutputFile, refuse_same_file};
    pub use crate::view::output::{
        CsvColumn, Format, Marks, PerfLayout, PerfSyntax, Printer, Run, Terminal,
    };
    pub use crate::view::table::Table;
}
