//! Event names, as `perf stat -e` takes them.

use super::generic;

/// A parsed event name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EventName<'a> {
    pub form: Form<'a>,
    /// Letters such as `u` and `k`.
    pub modifiers: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form<'a> {
    /// `pmu/term,term=value/`
    Terms { pmu: &'a str, terms: &'a str },
    /// `system:name`
    Tracepoint { system: &'a str, name: &'a str },
    /// `page-faults`
    Bare(&'a str),
}

impl<'a> EventName<'a> {
    pub fn parse(text: &'a str) -> Self {
        if let Some((pmu, rest)) = text.split_once('/') {
            let (terms, modifiers) = rest.rsplit_once('/').unwrap_or((rest, ""));
            let modifiers = modifiers.trim_start_matches(':');
            return Self { form: Form::Terms { pmu, terms }, modifiers };
        }
        let are_modifiers = |letters: &str| letters.chars().all(|c| "ukhIGHpPSDWeRX".contains(c));
        let split = text.rsplit_once(':').filter(|(_, letters)| are_modifiers(letters));
        let (body, modifiers) = split.unwrap_or((text, ""));
        let form = match body.split_once(':') {
            Some((system, name)) => Form::Tracepoint { system, name },
            None => Form::Bare(body),
        };
        Self { form, modifiers }
    }

    /// The same for every spelling of one event.
    pub fn key(self) -> String {
        let bare = |name: &str| generic::canonical(name).unwrap_or(name).to_ascii_lowercase();
        let body = match self.form {
            Form::Bare(name) => bare(name),
            Form::Tracepoint { system, name } => format!("{system}:{name}").to_ascii_lowercase(),
            Form::Terms { pmu, terms } => {
                let terms: Vec<&str> = split_terms(terms).collect();
                match (pmu, terms.as_slice()) {
                    ("cpu" | "software", [name]) if !name.contains('=') => bare(name),
                    _ => format!("{pmu}/{}/", terms.join(",")).to_ascii_lowercase(),
                }
            }
        };
        if self.modifiers.is_empty() { body } else { format!("{body}:{}", self.modifiers) }
    }
}

/// The terms that bear on what is counted. `name=` only labels perf's output.
pub(crate) fn split_terms(terms: &str) -> impl Iterator<Item = &str> {
    let labels =
        |term: &str| ["name=", "metric-id=", "period="].iter().any(|l| term.starts_with(l));
    terms.split(',').map(str::trim).filter(move |term| !term.is_empty() && !labels(term))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_event_share_a_key() {
        for (spelling, expected) in [
            ("faults", "page-faults"),
            ("software/page-faults,name=pf/", "page-faults"),
            ("Page-Faults:u", "page-faults:u"),
            ("cpu/LS_TLB.ALL/k", "ls_tlb.all:k"),
            ("AMD_IOMMU/Mem_Dte_Hit/", "amd_iommu/mem_dte_hit/"),
            ("iommu:map", "iommu:map"),
            ("cpu/event=0x45, umask=1/", "cpu/event=0x45,umask=1/"),
        ] {
            assert_eq!(key(spelling), expected);
        }
    }
}
