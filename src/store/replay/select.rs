//! Chooses the metrics that a stored run allows.

use metrics_dsl::{Catalogue, Definitions};

use super::Replay;
use crate::model::host::CpuModel;
use crate::model::select::{EventSet, Selection, answers_to};
use crate::{Error, Result};

/// The CPU of the machine that replays.
pub(crate) enum LocalCpu {
    /// The one that `PERF_CPUID` names.
    Forced(CpuModel),
    Found(CpuModel),
}

impl Replay {
    /// As [`Self::select`], [checked by](Selection::checked_by) the definitions.
    pub(crate) fn select_checked(
        &self,
        definitions: &Definitions,
        names: &[String],
    ) -> Result<Selection> {
        let mut selection = self.select(definitions, names)?.checked_by(definitions);
        selection.specialise(&self.header);
        Ok(selection)
    }

    /// [`Self::select`], for a file that may not name its CPU.
    pub(crate) fn select_with(
        &self,
        catalogue: &Catalogue,
        names: &[String],
        local: impl FnOnce() -> Result<LocalCpu>,
    ) -> Result<Selection> {
        let recorded = EventSet::named_by(self.outline());
        let mut facts = self.header.clone();
        for event in EventSet::counted_by(self.outline()).keys() {
            facts.has_event.entry(event.clone()).or_insert(true);
        }
        let fit = |mut selection: Selection| {
            selection.specialise(&facts);
            selection
        };
        let is_possible = |m: &_| recorded.suffices_for(m);
        let cpu = match self.is_perf_output() {
            false => self.header.host.cpu.clone(),
            true => likeliest_cpu(catalogue, local()?, |cpu| {
                let all = fit(Selection::everything(catalogue, cpu));
                let asked = |m: &&_| names.is_empty() || names.iter().any(|n| answers_to(m, n));
                let asked: Vec<_> = all.metrics().iter().filter(asked).collect();
                (asked.iter().filter(|metric| is_possible(metric)).count(), !asked.is_empty())
            }),
        };

        if names.is_empty() {
            let mut all = fit(Selection::everything(catalogue, &cpu));
            let has =
                |name: &&String| all.metrics().iter().any(|m| m.name == **name && is_possible(m));
            let own: Vec<String> = self.header.metrics.iter().filter(has).cloned().collect();
            if !own.is_empty() {
                return Ok(fit(Selection::named(catalogue, &cpu, &own)?));
            }
            all.retain(|metric| is_possible(metric) && metric.formula.events().next().is_some());
            return Some(all).filter(|all| !all.metrics().is_empty()).ok_or_else(|| {
                Error::new(format!("no known metric can be made of the events in {}", self.name))
                    .with_help("load the definitions that it was made with, by --metrics-file")
            });
        }
        let selection = fit(Selection::named(catalogue, &cpu, names)?);
        for name in names {
            let named = || selection.metrics().iter().filter(|m| answers_to(m, name.trim()));
            if !named().any(is_possible) {
                let lacking: std::collections::BTreeSet<_> =
                    named().flat_map(|m| recorded.lacks(m)).collect();
                let lacking = Vec::from_iter(lacking).join(", ");
                return Err(Error::new(format!(
                    "`{name}` needs events that {} lacks: {lacking}",
                    self.name
                ))
                .with_help(format!(
                    "record again with `-M {name}`; without -M, a replay shows what it can"
                )));
            }
        }
        Ok(selection)
    }

    /// The metrics that the run was made for, and that `selection` does not hold.
    pub fn lacking_metrics(&self, selection: &Selection) -> Vec<&str> {
        let lacks = |name: &&String| selection.metrics().iter().all(|it| it.name != **name);
        self.header.metrics.iter().filter(lacks).map(String::as_str).collect()
    }
}

/// perf's output does not name its CPU. `PERF_CPUID` does; else it is the model that scores
/// highest, which among equals is this host's, or the newest.
fn likeliest_cpu<S: Ord>(
    catalogue: &Catalogue,
    local: LocalCpu,
    score: impl Fn(&CpuModel) -> S,
) -> CpuModel {
    let local = match local {
        LocalCpu::Forced(cpu) => return cpu,
        LocalCpu::Found(cpu) => cpu,
    };
    let mut ranges = catalogue.cpu_models.to_vec();
    ranges.sort_by_key(|range| range.zen);
    ranges.dedup_by_key(|range| range.zen);
    let models = ranges.iter().map(|range| CpuModel::amd(range.family, range.first));
    models.chain([local]).max_by_key(score).unwrap_or_default()
}
