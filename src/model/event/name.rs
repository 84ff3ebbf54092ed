//! Event names, as `perf stat -e` takes them.

use metrics_dsl::perf_names::GenericEvent;
pub(crate) use metrics_dsl::perf_names::{EventName, Form, split_terms};

/// Whether the kernel's ABI names the event, so that it needs no declaration.
pub fn is_generic(name: &str) -> bool {
    GenericEvent::named(name).is_some()
}

/// The same for every spelling of one event: letter case, aliases and labels make no difference.
pub(crate) fn key(name: &str) -> String {
    EventName::parse(name).key()
}

/// `amd_iommu` for the instance `amd_iommu_3`.
pub(crate) fn pmu_family(instance: &str) -> &str {
    match instance.rsplit_once('_') {
        Some((family, number)) if number.parse::<u32>().is_ok() => family,
        _ => instance,
    }
}

/// Whether it names one instance of its PMU, as `amd_iommu_3/tlb_inv/` does.
pub(crate) fn names_instance(name: &str) -> bool {
    matches!(EventName::parse(name).form, Form::Terms { pmu, .. } if pmu_family(pmu) != pmu)
}

/// Whether the IOMMUs count the event.
pub(crate) fn is_iommu_event(name: &str) -> bool {
    matches!(EventName::parse(name).form, Form::Terms { pmu, .. }
        if pmu_family(pmu).eq_ignore_ascii_case(crate::model::host::IOMMU_PMU))
}
