//! The order in which perf prints metrics, which scripts that cut columns rely on.

use std::cmp::Reverse;

use metrics_dsl::MetricDef;

use crate::select::answers_to;

/// Metrics that perf counts with one group of events, by their positions.
pub(super) type Cluster = Vec<usize>;

/// perf takes the metrics last first, puts those with more events first, and lets a metric share
/// the events of an earlier one that has them all.
pub(super) fn clusters(metrics: &[MetricDef], names: &[String]) -> Vec<Cluster> {
    let mut order: Vec<usize> = (0..metrics.len()).collect();
    order.sort_by_cached_key(|at| {
        let metric = &metrics[*at];
        let asked = names.iter().position(|name| answers_to(metric, name));
        Reverse((metric.formula.events().count(), asked, metric.name.to_ascii_lowercase()))
    });
    let mut clusters: Vec<Cluster> = Vec::new();
    for at in order {
        let has_all = |cluster: &&mut Cluster| {
            let has = |event| metrics[cluster[0]].formula.events().any(|own| own == event);
            metrics[at].formula.events().all(has)
        };
        match clusters.iter_mut().find(has_all) {
            Some(cluster) => cluster.push(at),
            None => clusters.push(vec![at]),
        }
    }
    clusters.iter_mut().for_each(|cluster| cluster.reverse());
    clusters
}
