//! The parser of event names, as `perf stat -e` takes them.

use std::fmt;

use super::GenericEvent;

/// The letters that can follow an event.
pub const MODIFIERS: &str = "ukhIGHpPSDWebRX";

/// Terms that are written without a value, and name no event.
const FLAGS: [&str; 5] = ["any", "edge", "inv", "pc", "percore"];

/// A parsed event name.
///
/// ```
/// use metrics_dsl::perf_names::{EventName, Form};
///
/// let name = EventName::parse("software/Faults,name=pf/k");
/// assert_eq!(name.form, Form::Terms { pmu: "software", terms: "Faults,name=pf" });
/// assert_eq!(name.key(), "page-faults:k");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventName<'a> {
    /// What is counted.
    pub form: Form<'a>,
    /// Letters such as `u` and `k`.
    pub modifiers: &'a str,
}

/// An event's name without its modifiers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form<'a> {
    /// `pmu/term,term=value/`
    Terms {
        /// A PMU, or one instance of it.
        pmu: &'a str,
        /// What stands between the slashes.
        terms: &'a str,
    },
    /// `system:name`, or `system:name/filter=size > 4096/`
    Tracepoint {
        /// Its folder in tracefs.
        system: &'a str,
        /// Its name there.
        name: &'a str,
        /// The kernel's filter on its fields, which perf takes as `--filter`.
        filter: Option<&'a str>,
    },
    /// `page-faults`
    Bare(&'a str),
}

impl<'a> EventName<'a> {
    /// Any text parses. Whether the event exists is for a host or a catalogue to say.
    pub fn parse(text: &'a str) -> Self {
        if let Some((pmu, rest)) = text.split_once('/') {
            let (terms, modifiers) = rest.rsplit_once('/').unwrap_or((rest, ""));
            let form = match (pmu.split_once(':'), terms.strip_prefix("filter=")) {
                (Some((system, name)), filter @ Some(_)) => {
                    Form::Tracepoint { system, name, filter }
                }
                _ => Form::Terms { pmu, terms },
            };
            return Self { form, modifiers: modifiers.trim_start_matches(':') };
        }
        let are_modifiers = |(_, last): &(_, &str)| last.chars().all(|c| MODIFIERS.contains(c));
        let (body, modifiers) = text.rsplit_once(':').filter(are_modifiers).unwrap_or((text, ""));
        let form = match body.split_once(':') {
            Some((system, name)) => Form::Tracepoint { system, name, filter: None },
            None => Form::Bare(body),
        };
        Self { form, modifiers }
    }

    /// The PMU or instance, where the name gives one.
    pub fn pmu(self) -> Option<&'a str> {
        if let Form::Terms { pmu, .. } = self.form { Some(pmu) } else { None }
    }

    /// The event's own name: `a` in both `a:u` and `pmu/a,umask=1/`.
    pub fn alias(self) -> Option<&'a str> {
        match self.form {
            Form::Bare(name) => Some(name),
            Form::Terms { terms, .. } => {
                split_terms(terms).find(|term| !term.contains('=') && !FLAGS.contains(term))
            }
            Form::Tracepoint { .. } => None,
        }
    }

    /// The same name without `cpu/…/` or `software/…/` around it, where that adds nothing.
    fn unwrapped(self) -> Form<'a> {
        let Form::Terms { pmu: "cpu" | "software", terms } = self.form else { return self.form };
        let mut terms = split_terms(terms);
        match (terms.next(), terms.next()) {
            (Some(name), None) if !name.contains('=') => Form::Bare(name),
            _ => self.form,
        }
    }

    /// The generic event that it names.
    pub fn generic(self) -> Option<GenericEvent> {
        if let Form::Bare(name) = self.unwrapped() { GenericEvent::named(name) } else { None }
    }

    /// Whether it only happens in the kernel, so that user space alone counts 0.
    pub fn is_kernel_only(self) -> bool {
        matches!(self.form, Form::Tracepoint { .. })
            || self.generic().is_some_and(GenericEvent::is_kernel_only)
    }

    /// A text that letter case, generic events' aliases and labels make no difference to.
    pub fn key(self) -> String {
        let body = match self.unwrapped() {
            Form::Bare(name) => GenericEvent::named(name)
                .map_or_else(|| name.to_ascii_lowercase(), GenericEvent::name),
            Form::Tracepoint { system, name, filter } => {
                let (system, name) = (&system.to_ascii_lowercase(), &name.to_ascii_lowercase());
                Form::Tracepoint { system, name, filter }.to_string()
            }
            Form::Terms { pmu, terms } => {
                let terms = Vec::from_iter(split_terms(terms)).join(",");
                format!("{pmu}/{terms}/").to_ascii_lowercase()
            }
        };
        if self.modifiers.is_empty() { body } else { format!("{body}:{}", self.modifiers) }
    }
}

impl fmt::Display for Form<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Terms { pmu, terms } => write!(f, "{pmu}/{terms}/"),
            Self::Tracepoint { system, name, filter: None } => write!(f, "{system}:{name}"),
            Self::Tracepoint { system, name, filter: Some(filter) } => {
                write!(f, "{system}:{name}/filter={filter}/")
            }
            Self::Bare(name) => f.write_str(name),
        }
    }
}

/// The terms that bear on what is counted. `name=` only labels perf's output.
pub fn split_terms(terms: &str) -> impl Iterator<Item = &str> {
    let labels =
        |term: &str| ["name=", "metric-id=", "period="].iter().any(|l| term.starts_with(l));
    terms.split(',').map(str::trim).filter(move |term| !term.is_empty() && !labels(term))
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
            (r#"DMA:map/filter=comm == "A/b,c"/"#, r#"dma:map/filter=comm == "A/b,c"/"#),
        ] {
            assert_eq!(EventName::parse(spelling).key(), expected);
            assert_eq!(EventName::parse(expected).key(), expected);
        }
    }

    #[test]
    fn no_modifier_makes_a_tracepoint() {
        for letter in MODIFIERS.chars() {
            assert_eq!(EventName::parse(&format!("faults:{letter}")).form, Form::Bare("faults"));
        }
    }
}
