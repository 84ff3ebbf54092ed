//! From samples to values: scale each reading, sum over the scope, then run the formula.
//!
//! An [`Accumulator`] does the first two for any list of events, and a [`BoundFormula`] the third.
//! An [`Evaluator`] joins them into rows of metrics. Nothing here touches the OS.

mod accumulator;
mod attribution;
mod backlog;
mod bounds;
mod consistency;
mod counts;
mod evaluator;
mod event_sum;
mod layout;
mod outcome;
mod query;
mod reader;
mod rows;
mod scale;
mod source_sums;

pub use accumulator::Accumulator;
pub use counts::{Count, Counts, is_exact};
pub use evaluator::Evaluator;
pub use layout::ScopeLayout;
pub use outcome::Outcome;
pub use query::{BoundFormula, Queries, Query};
pub use rows::{Row, Rows, ScopeRows};
