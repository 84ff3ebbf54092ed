//! The PMUs that Linux has on AMD CPUs: their format fields, and the events that sysfs lists.
//!
//! perf's JSON does not hold these. They are from `arch/x86/events/`.

use crate::{Cpu, Definitions, EventId, MetricDef, Models};

pub(super) struct KernelPmu {
    pub name: &'static str,
    /// Each format field with its width in bits. Empty where they are not checked.
    fields: &'static [(&'static str, u32)],
    /// Separated by spaces.
    events: &'static str,
}

const CORE: &[(&str, u32)] = &[("event", 12), ("umask", 8), ("edge", 1), ("inv", 1), ("cmask", 8)];
const L3_FAMILY_17H: &[(&str, u32)] =
    &[("event", 8), ("umask", 8), ("slicemask", 4), ("threadmask", 8)];
const L3: &[(&str, u32)] = &[
    ("event", 8),
    ("umask", 8),
    ("coreid", 3),
    ("enallslices", 1),
    ("enallcores", 1),
    ("sliceid", 3),
    ("threadmask", 2),
];
const IOMMU: &[(&str, u32)] = &[
    ("csource", 8),
    ("devid", 16),
    ("domid", 16),
    ("pasid", 20),
    ("devid_mask", 16),
    ("domid_mask", 16),
    ("pasid_mask", 20),
];
const POWER_EVENTS: &str = "energy-cores energy-pkg energy-ram energy-gpu energy-psys";

/// Terms that perf takes on any PMU.
const COMMON_TERMS: [&str; 7] =
    ["config", "config1", "config2", "config3", "config4", "cpu", "percore"];

/// How the names of each vendor's PMUs start. Outside x86, the architecture stands for the vendor.
const MAKERS: [(&str, &str); 5] = [
    ("amd", "amd_ ibs_"),
    ("intel", "cpu_core cpu_atom cpu_lowpower uncore_ cstate_ intel_ dmar"),
    ("arm64", "arm smmuv3 apple_ ali_ hisi_ imx nvidia_"),
    ("s390", "cpum_ pai_"),
    ("powerpc", "hv_ nest_"),
];

/// None are known for another vendor's model.
pub(super) fn pmus(cpu: Cpu) -> Vec<KernelPmu> {
    let Cpu::Zen(zen) = cpu else { return Vec::new() };
    let pmu = |name, fields, events| KernelPmu { name, fields, events };
    let fabric: &[_] =
        if zen < 4 { &[("event", 14), ("umask", 8)] } else { &[("event", 14), ("umask", 12)] };
    vec![
        pmu("cpu", CORE, "branch-brs"),
        pmu("amd_l3", if zen < 3 { L3_FAMILY_17H } else { L3 }, ""),
        pmu("amd_df", fabric, ""),
        pmu("amd_umc", &[("event", 8), ("rdwrmask", 2)], ""),
        // Its events are declared with `#[sysfs]`.
        pmu("amd_iommu", IOMMU, ""),
        pmu("msr", &[("event", 64)], "tsc aperf mperf irperf"),
        pmu("power", &[("event", 8)], POWER_EVENTS),
        pmu("power_core", &[("event", 8)], "energy-core"),
        pmu("ibs_fetch", &[], ""),
        pmu("ibs_op", &[], ""),
        pmu("software", &[], ""),
        pmu("tool", &[], "user_time system_time"),
    ]
}

/// The PMU, also by the name of one of its instances.
pub(super) fn pmu(name: &str, cpu: Cpu) -> Option<KernelPmu> {
    let family = name.rsplit_once('_').filter(|(_, instance)| instance.parse::<u32>().is_ok());
    let name = family.map_or(name, |(family, _)| family);
    pmus(cpu).into_iter().find(|pmu| pmu.name == name)
}

impl KernelPmu {
    pub fn events(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.events.split_whitespace()
    }

    pub fn unknown_term(&self, encoding: EventId) -> Option<String> {
        let known = || self.fields.iter().map(|(name, _)| *name);
        let is_unknown = |term: &&str| known().chain(COMMON_TERMS).all(|it| it != *term);
        let term =
            encoding.terms().map(|it| it.0).find(is_unknown).filter(|_| !self.fields.is_empty())?;
        Some(format!(
            "{} has no term {term}, only {}",
            self.name,
            Vec::from_iter(known()).join(", ")
        ))
    }

    pub fn too_wide(&self, encoding: EventId) -> Option<String> {
        self.fields.iter().find_map(|&(field, bits)| {
            let value = encoding.term(field)?;
            (value.checked_shr(bits)? != 0).then(|| {
                format!("{field}={value:#x} does not fit: {}'s {field} has {bits} bits", self.name)
            })
        })
    }
}

/// Says so if a term of the event is wider than its field on this model.
pub(crate) fn too_wide(event: &str, cpu: Cpu) -> Option<String> {
    let encoding = EventId::new(event);
    pmu(encoding.pmu()?, cpu)?.too_wide(encoding)
}

pub(super) fn maker(pmu: &str) -> Option<&'static str> {
    let pmu = pmu.to_ascii_lowercase();
    let makes = |starts: &str| starts.split(' ').any(|start| pmu.starts_with(start));
    MAKERS.into_iter().find(|(_, starts)| makes(starts)).map(|(maker, _)| maker)
}

impl Definitions {
    /// A PMU of another vendor's CPUs that the metric is for, or reads, so that `cpu` cannot count
    /// it. One that names this model is believed: perf calls many vendors' PMUs `uncore_`.
    pub fn foreign_pmu(&self, metric: &MetricDef, cpu: Cpu) -> Option<String> {
        let line = self.cpu(cpu);
        let own = match cpu {
            Cpu::Zen(_) => "amd",
            _ if metric.models != Models::Any => return None,
            _ if line.is_intel() => "intel",
            _ => line.architecture(),
        };
        let unit = metric.perf_keys.iter().filter(|(key, _)| key == "Unit");
        let unit = unit.map(|(_, unit)| crate::perf_json::pmu_of_unit(Some(unit)).into_owned());
        // `has_event` makes a formula portable, whatever else it names.
        let needed = metric.all_events().filter(|event| !metric.formula.asks_about(event));
        let pmus = needed.filter_map(|event| {
            let event = EventId::new(event);
            let declared = || {
                let name = event.name()?;
                self.events.iter().find(|it| it.name.eq_ignore_ascii_case(name))
            };
            event.pmu().or_else(|| Some(declared()?.pmu())).map(str::to_owned)
        });
        unit.chain(pmus).find(|pmu| maker(pmu).is_some_and(|maker| maker != own))
    }
}
