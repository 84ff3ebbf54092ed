//! Notes on the values that were printed.

use std::sync::Arc;

use metrics_dsl::{MetricDef, Missing};

use crate::dma::Dma;
use crate::evaluate::{Row, Rows};
use model::notice::Notice;
use model::text::Significant;

/// Collects, over the printed rows, what a format may have no place for.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    any_value: bool,
    least_coverage: Option<f64>,
    starved: bool,
    invalid: bool,
    unrecorded: bool,
    overcounted: bool,
    /// Each relation or range that was broken, and whether by counts that are not estimates.
    inconsistencies: Vec<(Arc<str>, bool)>,
    /// What the spans showed of the host's DMA: the first that does not say "none translated".
    dma: Option<Dma>,
    /// The IOMMUs that were past a threshold without a row of their own.
    hidden: Vec<PastThreshold>,
    /// How many of those have been reported.
    taken: usize,
}

#[derive(Clone, Debug)]
struct PastThreshold {
    iommu: String,
    metric: usize,
    notice: Notice,
}

impl Notes {
    /// Takes note of a span's rows.
    pub fn see(&mut self, rows: &Rows<'_>) {
        if self.dma.is_none_or(|dma| dma == Dma::NoneTranslated) {
            self.dma = rows.scopes.last().map(|all| Dma::of(rows.roles, rows.counts(all)));
        }
        for iommu in rows.finer {
            for row in iommu.rows.iter().filter(|row| row.high == Some(true)) {
                self.see_high(&iommu.name, &rows.metrics[row.metric], row);
            }
        }
        for (scope, _, row) in rows.iter() {
            if let Some(broken) = &row.inconsistency {
                let mut estimates = scope.rows.iter().filter(|it| it.is_estimate());
                let mut is_exact = || estimates.all(|it| it.inconsistency.as_ref() != Some(broken));
                match self.inconsistencies.iter_mut().find(|(known, _)| known == broken) {
                    Some((_, was_exact)) => *was_exact = *was_exact || is_exact(),
                    None => self.inconsistencies.push((broken.clone(), is_exact())),
                }
            }
            // A division by zero is what was measured, not a failure to measure.
            self.any_value |= matches!(row.value, Ok(_) | Err(Missing::Undefined));
            self.starved |= row.value == Err(Missing::NeverScheduled);
            self.invalid |= row.value == Err(Missing::Invalid);
            self.unrecorded |= row.value == Err(Missing::NotRecorded);
            self.overcounted |= row.value == Err(Missing::Overcounted);
            if row.is_estimate() {
                self.least_coverage = Some(row.coverage.min(self.least_coverage.unwrap_or(1.0)));
            }
        }
    }

    fn see_high(&mut self, iommu: &str, metric: &MetricDef, row: &Row) {
        let is_new = self.hidden.iter().all(|it| (&*it.iommu, it.metric) != (iommu, row.metric));
        if let (true, Ok(value)) = (is_new, row.value) {
            let (name, unit, value) = (&metric.name, &metric.unit.label, Significant(value));
            let notice = Notice::note(format!(
                "{iommu} is past the threshold of {name}, at {value} {unit}; see --per-iommu and --per-device"
            ));
            self.hidden.push(PastThreshold { iommu: iommu.to_owned(), metric: row.metric, notice });
        }
    }

    /// Names each IOMMU that has passed a threshold without a row of its own, since the last call.
    pub fn take_thresholds(&mut self) -> impl Iterator<Item = &Notice> {
        let taken = std::mem::replace(&mut self.taken, self.hidden.len());
        self.hidden[taken..].iter().map(|it| &it.notice)
    }

    /// Whether a counter saw no translation anywhere, and untranslated DMA was not ruled out.
    pub fn saw_no_translated_dma(&self) -> bool {
        self.dma == Some(Dma::NoneTranslated)
    }

    /// Whether anything was measured.
    pub fn has_values(&self) -> bool {
        self.any_value
    }

    /// What to say at the end. With `shows_coverage`, the output marks its estimates already.
    pub fn notices(&self, shows_coverage: bool) -> Vec<Notice> {
        let estimates = self.least_coverage.filter(|_| !shows_coverage).map(|coverage| {
            format!(
                "some values are estimates, from readings that cover as little as {} % of the \
                 time; fewer metrics or devices at once, on a PMU that nobody else uses, are exact",
                Significant(100.0 * coverage)
            )
        });
        let reasons = [
            (
                self.starved,
                "never-scheduled: the counters were taken or not enabled, the device was not followed, or the interval was too short for every group to get a time slice",
            ),
            (
                self.invalid,
                "invalid: a reading was lost or could not be true, or a CPU went offline or came online",
            ),
            (self.unrecorded, "not-recorded: the file does not hold all that they need"),
            (
                self.overcounted,
                "overcounted: devices add up to more than their IOMMU, so the traffic is too bursty for estimates, or the device filter does not work",
            ),
        ];
        let inconsistencies = self.inconsistencies.iter().map(|(broken, is_exact)| {
            let warning = Notice::warning(format!("some values are inconsistent: {broken}"));
            warning.with_help(match is_exact {
                true => "the counters did not run at the same time, or the events do not count what their definitions say",
                false => "estimates from different time slices can disagree; count fewer metrics at once",
            })
        });
        let reasons = reasons.into_iter().filter(|(seen, _)| *seen);
        estimates
            .into_iter()
            .chain(reasons.map(|(_, why)| format!("some values are missing as {why}")))
            .map(Notice::note)
            .chain(inconsistencies)
            .chain(self.hidden[self.taken..].iter().map(|it| it.notice.clone()))
            .collect()
    }
}
