//! One recording, read for a comparison.

use std::collections::HashMap;

use metrics_dsl::{Definitions, Missing};

use super::activity::Counts;
use crate::diagnose::needs::OPERATIONS;
use crate::evaluate::{Accumulator, Evaluator, Queries, Row, Rows, ScopeRows};
use crate::survey::{Intervals, Summary, Survey};
use model::Result;
use model::host::CpuList;
use model::notice::Notice;
use model::sample::{Header, Samples, Target};
use model::scope::{AggrMode, Scope};
use model::select::Selection;
use store::replay::Replay;

/// A recording's values, and how they varied.
#[derive(Debug)]
pub struct Run {
    pub name: String,
    pub header: Header,
    pub selection: Selection,
    pub summary: Summary,
    /// Whose activity it counted, in words.
    pub subject: Option<String>,
    pub counts: Counts,
    /// The packets and I/Os per second of the devices in each scope.
    pub(super) operation_rates: HashMap<Scope, std::result::Result<f64, Missing>>,
    warnings: Vec<Notice>,
}

/// One metric in one scope of a run.
pub struct Measurement<'a> {
    pub run: &'a Run,
    pub row: &'a Row,
    pub intervals: Intervals,
    /// Whether its PMUs counted nothing.
    pub all_zero: bool,
}

impl Run {
    /// Reads a run to its end.
    pub fn read(
        mut replay: Replay,
        catalogue: &Definitions,
        selection: Selection,
        aggr_mode: AggrMode,
    ) -> Result<Self> {
        let (header, subject) = (replay.header().clone(), subject(&replay));
        // Zero misses may mean zero traffic, which only other metrics' events can show.
        let recorded = replay.select(catalogue, &[]).unwrap_or_else(|_| selection.clone());
        // Memory for three evaluators: that of `recorded`, and the two of the survey.
        replay.bound(&[&recorded, &selection], &[(); 3].map(|()| aggr_mode.clone()))?;
        let mut recorded = Evaluator::new(&recorded, &header.host, aggr_mode.clone());
        let mut queries = Queries::default();
        let query = queries.add([OPERATIONS]);
        let mut operations =
            Accumulator::new(queries, selection.roles(), &header.host, vec![aggr_mode.clone()]);
        let mut survey = Survey::new(&selection, &header, aggr_mode);
        while let Some(sample) = replay.next_sample()? {
            survey.add(sample, |_| {});
            recorded.add(sample);
            operations.add(sample);
        }
        operations.total();
        let mut work = crate::evaluate::Counts::default();
        let operation_rates = (operations.scopes(0).iter().filter(|it| it.applies(query)))
            .map(|layout| {
                operations.read(layout, query, &mut work);
                (layout.scope.clone(), work.per_second(0))
            })
            .collect();
        let summary = survey.finish(|_| {});
        let (recorded, mut counts) = (recorded.rows(), Counts::default());
        let asked = Rows { metrics: selection.metrics(), scopes: &summary.scopes, ..recorded };
        [recorded, asked].iter().for_each(|rows| counts.add(rows));
        let (name, warnings) = (replay.name().to_owned(), replay.take_notices());
        Ok(Self { name, header, selection, summary, subject, counts, operation_rates, warnings })
    }

    /// What is wrong with the file.
    pub fn warnings(&self) -> &[Notice] {
        &self.warnings
    }

    pub fn has(&self, metric: &str) -> bool {
        self.selection.metrics().iter().any(|known| known.name == metric)
    }

    /// On a hybrid CPU several metrics have one name, each with the rows of its own core PMU.
    fn row<'r>(&self, metric: &str, scope: &'r ScopeRows) -> Option<&'r Row> {
        scope.rows.iter().find(|row| self.selection.metrics()[row.metric].name == metric)
    }

    /// The scopes that have a row of this metric.
    pub fn scopes(&self, metric: &str) -> impl Iterator<Item = &Scope> {
        let scopes = self.summary.scopes.iter();
        scopes.filter(move |scope| self.row(metric, scope).is_some()).map(|it| &it.scope)
    }

    pub fn measurement(&self, metric: &str, scope: &Scope) -> Option<Measurement<'_>> {
        let row =
            self.row(metric, self.summary.scopes.iter().find(|rows| rows.scope == *scope)?)?;
        let position = row.metric;
        Some(Measurement {
            run: self,
            row,
            intervals: self.summary.intervals(scope, position),
            all_zero: self.counts.are_all_zero(&self.selection.metrics()[position], scope),
        })
    }
}

/// `None` for a plan of uncore events only, which are always the whole host's.
fn subject(replay: &Replay) -> Option<String> {
    let (plan, online) = (replay.plan(), &replay.header().host.cpus);
    let cpus = plan.sources().flat_map(|source| match source.target {
        Target::Cpu(cpu) => vec![cpu],
        // A folder adds CPUs up only if it counts them all.
        Target::Cpus(_) => online.iter().map(|cpu| cpu.id).collect(),
        _ => Vec::new(),
    });
    let cpus: CpuList = cpus.collect();
    let whose = if plan.sources().any(|source| matches!(source.target, Target::Task(_))) {
        "a process".to_owned()
    } else if plan.has_only_cgroups() {
        "cgroups".to_owned()
    } else {
        (!cpus.is_empty()).then(|| format!("CPUs {cpus}"))?
    };
    let user_only = plan.groups.iter().any(|group| group.user_only);
    Some(if user_only { format!("{whose}, user space only") } else { whose })
}
