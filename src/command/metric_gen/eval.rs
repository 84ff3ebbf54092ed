//! `metric-gen eval`

use std::io::{self, IsTerminal};

use crate::command::cli;
use crate::definitions;
use crate::{Error, Result};
use metrics_dsl::{Formula, Input, Missing, Number, Scratch, Value, nearest, unescaped};

/// Evaluate one of perf's metric expressions
#[derive(clap::Args)]
#[command(after_help = r"Examples:
  metric-gen eval 'd_ratio(misses, hits + misses)' hits=900 misses=100
  metric-gen eval 'amd_iommu@tlb_inv@ / duration_time' amd_iommu@tlb_inv@=50 duration_time=2
  metric-gen eval 'a / 2 if #smt_on else a' a=10 '#smt_on=1'")]
pub struct Args {
    /// The expression, as in a MetricExpr
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: String,

    /// The value of an event or a #literal. What is not given is missing, and then `nan` is printed
    #[arg(value_name = "NAME=VALUE", value_parser = given)]
    values: Vec<(String, f64)>,
}

/// An event's name can hold `=` too, so the value is what follows the last.
fn given(text: &str) -> std::result::Result<(String, f64), String> {
    let (name, value) = text.rsplit_once('=').ok_or("expected NAME=VALUE")?;
    let value = value.trim().parse().map_err(|_| format!("`{value}` is not a number"))?;
    Ok((unescaped(name.trim()), value))
}

pub fn run(args: &Args) -> Result<u8> {
    let formula = Formula::parse(&args.expression).map_err(|diagnostic| {
        let _ = definitions::show(&[diagnostic], &mut io::stderr(), io::stderr().is_terminal());
        Error::new("the expression cannot be read")
    })?;
    let value = formula.evaluate(&mut Scratch::default(), |at| args.value(&formula.inputs()[at]));
    cli::print(|out| match value {
        Ok(number) => writeln!(out, "{}", number.get()),
        Err(_) => writeln!(out, "nan"),
    })?;
    Ok(0)
}

impl Args {
    fn value(&self, input: &Input) -> Value {
        let get = |name: &str| {
            // `?` stands for a number that perf picks at run time.
            let name = name.replace('?', "0");
            let exact = self.values.iter().rfind(|(given, _)| *given == name);
            let loose = || self.values.iter().rfind(|(given, _)| given.eq_ignore_ascii_case(&name));
            exact.or_else(loose).map(|(_, value)| *value)
        };
        let needed = |name: &str| get(name).map_or_else(|| Err(self.not_given(name)), Number::new);
        match input {
            Input::Event(name) => needed(name),
            Input::IntervalSec => needed("duration_time"),
            Input::Literal(name) => needed(&format!("#{name}")),
            Input::HasEvent(name) => Number::new(get(name).is_some().into()),
            Input::SourceCount(name) | Input::AggrNr(name) => {
                get(name).map_or(Err(Missing::Unsupported), |_| Number::new(1.0))
            }
            Input::CpuidMatches(_) => Number::new(0.0),
        }
    }

    /// Leaving a name out is how one asks about missing data, so only a likely slip is remarked on.
    fn not_given(&self, name: &str) -> Missing {
        let names = self.values.iter().map(|(given, _)| given.as_str());
        let unused =
            names.filter(|given| given.len() > 3 && !unescaped(&self.expression).contains(given));
        if let Some(near) = nearest(name, unused) {
            cli::tell("note", format_args!("`{name}` is not given, and `{near}` is not used"));
        }
        Missing::Unsupported
    }
}
