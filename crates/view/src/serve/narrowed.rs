//! Leaves out the devices that no IOMMU counts apart.
//!
//! They get no series, and a host may have hundreds, each with statistics and facts in every sample.

use std::collections::HashSet;
use std::sync::Arc;

use model::refill::Refill;
use model::sample::{Plan, Sample, Source};

#[derive(Debug)]
pub(super) struct Narrowed {
    /// The whole plan, and the positions of its groups that are kept.
    plan: Arc<Plan>,
    kept: Vec<usize>,
    pub sample: Sample,
}

impl Narrowed {
    /// An empty sample with what is kept of `plan`.
    pub fn new(plan: &Arc<Plan>) -> Self {
        let counted = plan.counting_sources().filter(|source| source.is_iommu());
        let counted: HashSet<_> = counted.filter_map(|source| source.device).collect();
        let is_kept = |source: &Source| source.device.is_none_or(|it| counted.contains(&it));
        let kept = (0..plan.groups.len()).filter(|at| is_kept(&plan.groups[*at].source));
        let kept = Vec::from_iter(kept);
        let groups = kept.iter().map(|at| plan.groups[*at].clone()).collect();
        let uncounted = plan.uncounted.iter().filter(|it| it.source.as_ref().is_none_or(is_kept));
        let narrow = Arc::new(Plan { groups, uncounted: uncounted.cloned().collect() });
        Self { plan: plan.clone(), kept, sample: Sample { plan: narrow, ..Sample::default() } }
    }

    pub fn fits(&self, sample: &Sample) -> bool {
        Arc::ptr_eq(&self.plan, &sample.plan)
    }

    /// Takes the times and readings of a sample that it [fits](Self::fits).
    pub fn fill(&mut self, sample: &Sample) {
        (self.sample.start_ns, self.sample.end_ns) = (sample.start_ns, sample.end_ns);
        let mut readings = Refill::new(&mut self.sample.readings);
        self.kept.iter().for_each(|at| readings.copy(sample.reading(*at)));
    }
}
