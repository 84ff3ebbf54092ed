//! Values over time, in a bounded number of columns.
//!
//! A column keeps the least and the greatest value of its intervals, and whether any of them was
//! missing. So however long a run is, no spike and no gap is averaged away.

use std::collections::HashMap;

use crate::analyze::evaluate::{Row, Rows};
use crate::model::scope::Scope;

/// Even, so that full columns pair up.
const MOST_COLUMNS: usize = 600;
const FEWEST_COLUMNS: usize = 32;

/// Some consecutive intervals of one metric in one scope. A mark is set if any of them has it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Column {
    pub range: Option<(f64, f64)>,
    pub missing: bool,
    pub estimate: bool,
    pub idle: bool,
}

impl Column {
    const MISSING: Self = Self { range: None, missing: true, estimate: false, idle: false };

    fn of(row: &Row) -> Self {
        row.value.map_or(Self::MISSING, |value| Self {
            range: Some((value, value)),
            missing: false,
            estimate: row.is_estimate(),
            idle: row.idle,
        })
    }

    fn join(self, other: Self) -> Self {
        let both = self.range.zip(other.range).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        Self {
            range: both.or(self.range).or(other.range),
            missing: self.missing || other.missing,
            estimate: self.estimate || other.estimate,
            idle: self.idle || other.idle,
        }
    }
}

/// The columns of every metric in every scope of one division.
#[derive(Debug, Default)]
pub(super) struct Traces {
    /// When each column begins and ends, in nanoseconds.
    spans: Vec<(u64, u64)>,
    /// How often columns have been joined in pairs.
    halvings: u32,
    intervals: u64,
    scopes: HashMap<Scope, ScopeTraces>,
}

#[derive(Debug)]
struct ScopeTraces {
    /// The columns of each metric.
    metrics: Vec<Vec<Column>>,
    /// The number of intervals that they hold.
    intervals: u64,
}

impl Traces {
    pub fn add(&mut self, rows: &Rows<'_>) {
        let (before, opens) = (self.intervals, self.intervals.is_multiple_of(self.per_column()));
        if opens && self.spans.len() == MOST_COLUMNS {
            self.coarsen();
        }
        let columns_before = self.spans.len();
        match self.spans.last_mut().filter(|_| !opens) {
            Some(span) => span.1 = rows.end_ns,
            None => self.spans.push((rows.start_ns, rows.end_ns)),
        }
        self.intervals += 1;

        let extend = |traces: &mut ScopeTraces, column_of: &dyn Fn(usize) -> Column| {
            traces.intervals += 1;
            for (metric, columns) in traces.metrics.iter_mut().enumerate() {
                match columns.last_mut().filter(|_| !opens) {
                    Some(last) => *last = last.join(column_of(metric)),
                    None => columns.push(column_of(metric)),
                }
            }
        };
        // A scope may come and go with the plan.
        for scope in rows.scopes {
            let traces = self.scopes.entry(scope.scope.clone()).or_insert_with(|| ScopeTraces {
                metrics: vec![vec![Column::MISSING; columns_before]; rows.metrics.len()],
                intervals: before,
            });
            extend(traces, &|metric| scope.row(metric).map_or(Column::MISSING, Column::of));
        }
        for absent in self.scopes.values_mut().filter(|traces| traces.intervals == before) {
            extend(absent, &|_| Column::MISSING);
        }
    }

    pub fn can_coarsen(&self) -> bool {
        self.spans.len() >= 2 * FEWEST_COLUMNS
    }

    /// Joins the columns in pairs.
    pub fn coarsen(&mut self) {
        self.halvings += 1;
        join_pairs(&mut self.spans, |first, second| (first.0, second.1));
        let traces = self.scopes.values_mut().flat_map(|traces| &mut traces.metrics);
        traces.for_each(|columns| join_pairs(columns, Column::join));
    }

    /// The number of intervals in a full column.
    pub fn per_column(&self) -> u64 {
        1 << self.halvings
    }

    pub fn spans(&self) -> &[(u64, u64)] {
        &self.spans
    }

    pub fn columns(&self, scope: &Scope, metric: usize) -> &[Column] {
        self.scopes.get(scope).and_then(|traces| traces.metrics.get(metric)).map_or(&[], |c| c)
    }
}

fn join_pairs<T: Copy>(items: &mut Vec<T>, join: impl Fn(T, T) -> T) {
    *items = items.chunks(2).filter_map(|pair| pair.iter().copied().reduce(&join)).collect();
}
