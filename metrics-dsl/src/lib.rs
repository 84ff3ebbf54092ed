//! A checked language for PMU metrics, and its evaluator.

mod catalogue;
mod formula;
mod suggest;
mod value;
mod zen;

pub use catalogue::{Catalogue, EventDef, GroupDef, MetricDef, Unit};
pub use formula::{Formula, Input, Node, Scratch};
pub use suggest::nearest;
pub use value::{BinaryOp, Missing, Number, Value};
pub use zen::{ModelRange, Models, Zen};

/// Text that is `static` in the built-in tables and owned in loaded definitions.
pub type Text = std::borrow::Cow<'static, str>;

/// A list that is `static` in the built-in tables and owned in loaded definitions.
pub type List<T> = std::borrow::Cow<'static, [T]>;
