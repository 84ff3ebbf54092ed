//! The models that a compilation knows, and those of them that it must tell apart.

use std::collections::BTreeMap;

use foldhash::HashSet;

use crate::model::{Head, Member};
use crate::report::Report;
use crate::rules::Rules;
use crate::syntax::File;
use crate::{Code, Cpu, CpuDef, Definitions, Diagnostic, Models, PerfTree, limits, perf_json};

/// In `#[cpu(..)]`, every known model of that vendor.
const INTEL: Cpu = Cpu::Named("intel");

#[derive(Default)]
pub(crate) struct ModelMap {
    /// Only the two lists of the model map are filled.
    pub map: Definitions,
    /// Every model that a gate may name.
    pub known: Models,
    /// Every generation, and the other models that the new definitions name.
    pub own: Models,
    intel: Models,
    /// The models to compile for, each with those that it stands for.
    classes: BTreeMap<Cpu, Models>,
}

impl ModelMap {
    pub fn new(
        base: &Definitions,
        files: &[File],
        perf: &[perf_json::Parsed],
        tree: Option<&PerfTree>,
        report: &mut Report,
    ) -> Self {
        report_overlaps(files, report);
        let ranges = files.iter().flat_map(|it| &it.cpu_models).map(|(range, _)| *range);
        let cpu_models = ranges.chain(base.cpu_models.iter().copied()).collect();
        let declared = Vec::from_iter(files.iter().flat_map(|it| &it.cpus));
        let mut first = BTreeMap::new();
        for (line, span) in &declared {
            if let Some(earlier) = first.insert(line.cpu, span) {
                let name = line.cpu.name();
                report.duplicate(Rules::default(), (&name, span), (&name, earlier));
            }
        }
        let mut seen = HashSet::default();
        let lines = (declared.iter().map(|(line, _)| line))
            .chain(perf.iter().filter_map(|json| json.folder.as_ref()))
            .chain(tree.into_iter().flat_map(PerfTree::cpus))
            .chain(base.cpus.iter());
        let mut cpus: Vec<CpuDef> = lines.filter(|it| seen.insert(it.cpu)).cloned().collect();
        if cpus.len() > limits::MODELS {
            let message = format!("there are more than {} CPU models", limits::MODELS);
            report.add(Rules::default(), Diagnostic::new(Code::Limit, message));
            cpus.truncate(limits::MODELS);
        }
        let intel = cpus.iter().filter(|it| it.is_intel()).map(|it| it.cpu).collect();
        let map = Definitions { cpu_models, cpus: cpus.into(), ..Definitions::default() };
        let known = map.generations().chain(map.cpus.iter().map(|it| it.cpu)).collect();
        let mut new = Self { map, known, own: Models::NONE, intel, classes: BTreeMap::new() };

        let mut gates = HashSet::from_iter(base.gates().chain(perf.iter().map(|it| it.models)));
        let mut own: HashSet<Models> = HashSet::from_iter(perf.iter().map(|it| it.models));
        for file in files {
            let blocks = file.blocks.iter();
            let heads =
                blocks.flat_map(|it| it.events.iter().map(|it| &it.head).chain([&it.pmu.head]));
            heads.for_each(|head| new.note_gate(head, &mut own, report));
            new.note_members(&file.members, &mut own, report);
        }
        gates.extend(&own);
        let named = own.into_iter().flat_map(Models::iter).filter(|it| it.zen().is_none());
        new.own = new.map.generations().chain(named).collect();
        new.classes = new.classes(&gates, tree.is_some());
        new
    }

    fn note_members(&self, members: &[Member], gates: &mut HashSet<Models>, report: &mut Report) {
        for member in members {
            match member {
                Member::Formula(head, ..) => self.note_gate(head, gates, report),
                Member::Metric(metric) => self.note_gate(&metric.head, gates, report),
                Member::Group(group) => {
                    self.note_gate(&group.head, gates, report);
                    self.note_members(&group.members, gates, report);
                }
                Member::Finding(finding) => {
                    finding.clauses.iter().for_each(|it| self.note_gate(&it.head, gates, report));
                }
                Member::Use(..) => {}
            }
        }
    }

    fn note_gate(&self, head: &Head, gates: &mut HashSet<Models>, report: &mut Report) {
        let models = self.expand(head.models);
        if !gates.insert(models) {
            return;
        }
        for cpu in models.iter().filter(|&it| it.zen().is_none() && !self.known.contains(Some(it)))
        {
            let names = Vec::from_iter(self.known.iter().chain([INTEL]).map(Cpu::name));
            let help = match report.guess(&cpu.name(), names.iter().map(String::as_str)) {
                Some(near) => format!("did you mean `{}`?", near.name),
                None => "give --perf-tree, or declare it: `cpu \"ARCH/FOLDER\" = \"ID\";`".into(),
            };
            let error =
                Diagnostic::new(Code::NoModel, format!("there is no model `{}`", cpu.name()));
            report.add(Rules::default(), error.at(&head.models_span, "").help(help));
        }
    }

    /// Models that no gate tells apart are compiled once. A tree has other events for each.
    fn classes(&self, gates: &HashSet<Models>, has_tree: bool) -> BTreeMap<Cpu, Models> {
        let mut classes: BTreeMap<_, Vec<Cpu>> = BTreeMap::new();
        for cpu in self.known.iter() {
            let membership = Vec::from_iter(gates.iter().map(|it| it.contains(Some(cpu))));
            let names = |it: &Models| *it != Models::Any && it.contains(Some(cpu));
            let is_alone = cpu.zen().is_some() || has_tree && self.own.contains(Some(cpu));
            if is_alone || gates.iter().any(names) {
                classes.entry((is_alone.then_some(cpu), membership)).or_default().push(cpu);
            }
        }
        let mut classes =
            BTreeMap::from_iter(classes.into_values().map(|all| (all[0], Models::from_iter(all))));
        // The newest generation stands for those to come.
        if let Some(Cpu::Zen(newest)) = self.map.generations().last() {
            classes.insert(Cpu::Zen(newest), Models::zen(newest..));
        }
        classes
    }

    /// The gate with its vendor's models in place of `intel`.
    pub fn expand(&self, gate: Models) -> Models {
        if gate == Models::Any || !gate.contains(Some(INTEL)) {
            return gate;
        }
        gate.iter().filter(|&cpu| cpu != INTEL).chain(self.intel.iter()).collect()
    }

    /// Where a definition inside `outer` is offered. If that is nowhere, it is reported.
    pub fn narrow(&self, rules: Rules, outer: Models, head: &Head, report: &mut Report) -> Models {
        let own = self.expand(head.models);
        let is_known =
            |it: &Models| it.contains(None) || it.iter().any(|cpu| self.known.contains(Some(cpu)));
        let (models, is_known) = (outer.intersection(own).filter(is_known), is_known(&own));
        models.unwrap_or_else(|| {
            let note = match is_known {
                true => format!("the definition around it is for {outer}"),
                // An unknown name has been reported.
                false if own.iter().any(|cpu| cpu.zen().is_none()) => return own,
                false => format!(
                    "the known generations are {}",
                    Models::from_iter(self.map.generations())
                ),
            };
            let error = Diagnostic::new(Code::NoModel, format!("`{}` is for no model", head.name));
            report.add(rules, error.at(&head.models_span, "").at(&head.span, "").note(note));
            outer
        })
    }

    /// The models to compile for.
    pub fn distinct(&self) -> Models {
        self.classes.keys().copied().collect()
    }

    /// The part of `offered` that compiling for `cpu` stands for.
    pub fn class(&self, offered: Models, cpu: Option<Cpu>) -> Models {
        let class = cpu.and_then(|cpu| offered.intersection(*self.classes.get(&cpu)?));
        class.unwrap_or(offered)
    }
}

/// A range may overlap those of the base catalogue: that is how a file corrects them.
fn report_overlaps(files: &[File], report: &mut Report) {
    let mut by_model = std::collections::HashMap::new();
    for later in files.iter().flat_map(|file| &file.cpu_models) {
        let (range, span) = later;
        let mut owners = (range.first..=range.last)
            .map(|model| *by_model.entry((range.family, model)).or_insert(later))
            .collect::<Vec<_>>();
        owners.retain(|owner| !std::ptr::eq(*owner, later));
        let Some((earlier, earlier_span)) = owners.first() else { continue };
        let (first, last) = (range.first.max(earlier.first), range.last.min(earlier.last));
        let message = format!(
            "the ranges of Zen {} and Zen {} overlap in family {:#x}, models {first:#x} to {last:#x}",
            earlier.zen, range.zen, range.family
        );
        let warning = Diagnostic::new(Code::OverlappingModels, message)
            .at(span, "this never matches those models")
            .at(earlier_span, "since this comes first")
            .help("take the models out of one of the two ranges");
        report.add(Rules::default(), warning);
    }
}
