//! The order in which perf prints events and metrics, which scripts that cut columns rely on.

use std::cmp::Reverse;
use std::collections::HashSet;

use metrics_dsl::{Input, MetricDef};

use model::select::answers_to;

/// One line of the layouts with counts. Metrics are given by their positions.
#[derive(Clone, Copy, Debug)]
pub(super) struct CountRow {
    /// A metric that reads the line's event, and the event's place among that metric's.
    pub event: Option<(usize, usize)>,
    pub metric: Option<usize>,
}

/// perf takes the metrics last first, and those with more events before those with fewer. A metric
/// shares the events of an earlier one that has them all, and is shown beside its least used event.
///
/// Here each event has one line, however many metrics read it, so that a script can add lines up.
pub(super) fn lines(metrics: &[MetricDef], names: &[String]) -> Vec<CountRow> {
    let events: Vec<Vec<&str>> = metrics.iter().map(|m| m.formula.events().collect()).collect();
    let mut order: Vec<usize> = (0..metrics.len()).collect();
    order.sort_by_cached_key(|at| {
        let asked = names.iter().position(|name| answers_to(&metrics[*at], name));
        Reverse((events[*at].len(), asked, metrics[*at].name.to_ascii_lowercase()))
    });
    let mut clusters: Vec<Vec<usize>> = Vec::new();
    for at in order {
        let has_all =
            |cluster: &&mut Vec<usize>| events[at].iter().all(|e| events[cluster[0]].contains(e));
        match clusters.iter_mut().find(has_all) {
            Some(cluster) => cluster.push(at),
            None => clusters.push(vec![at]),
        }
    }

    let uses = |event: &str| events.iter().filter(|own| own.contains(&event)).count();
    let (mut lines, mut shown) = (Vec::new(), HashSet::new());
    for cluster in clusters {
        let widest = cluster[0];
        let timed = metrics[widest].formula.inputs().contains(&Input::IntervalSec);
        let mut own: Vec<(usize, &str)> = events[widest].iter().copied().enumerate().collect();
        own.sort_by_key(|(_, event)| bucket(event, events[widest].len() + usize::from(timed)));
        let homes: Vec<Option<usize>> = (cluster.iter())
            .map(|metric| own.iter().filter(|(_, event)| events[*metric].contains(event)))
            .map(|read| read.min_by_key(|(_, event)| uses(event)).map(|(place, _)| *place))
            .collect();
        for home in own.iter().map(|(place, _)| Some(*place)).chain([None]) {
            let mut event = home
                .filter(|place| shown.insert(events[widest][*place]))
                .map(|place| (widest, place));
            let beside = cluster.iter().zip(&homes).rev().filter(|(_, own)| **own == home);
            lines.extend(
                beside.map(|(metric, _)| CountRow { event: event.take(), metric: Some(*metric) }),
            );
            lines.extend(event.map(|event| CountRow { event: Some(event), metric: None }));
        }
    }
    lines
}

/// perf opens a metric's events in the order of its hash table of `size` names.
fn bucket(event: &str, size: usize) -> u64 {
    let bytes = event.bytes().map(|byte| if byte == b'/' { b'@' } else { byte });
    let hash = bytes.fold(0u64, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    let buckets = (size * 4 / 3).max(4).next_power_of_two();
    hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - buckets.ilog2())
}
