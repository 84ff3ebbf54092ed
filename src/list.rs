//! `metric-eval list`: the groups, metrics and findings, and how to read them.

use std::io::{self, Write};

use crate::builtin;
use cli::MetricsFiles;
use metrics_dsl::finding::{Condition, FindingDef, Level};
use metrics_dsl::{Definitions, GroupDef, MetricDef, Models, nearest};
use model::text::Printable;
use model::{Error, Result};
use view::fit::wrapped;

const WIDTH: usize = 80;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  metric-eval list
  metric-eval list iommuptw
  metric-eval list lpm_iommu_iotlb_miss_rate
  metric-eval list page-walks")]
pub struct Args {
    /// Metrics, groups or findings to explain in full
    #[arg(value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,

    #[command(flatten)]
    metrics_files: MetricsFiles,
}

pub fn run(args: Args) -> Result<u8> {
    let catalogue = args.metrics_files.load(builtin())?.catalogue;
    let listing = Listing::new(&catalogue);
    args.names.iter().try_for_each(|name| listing.check(name))?;
    cli::print(|out| match args.names.as_slice() {
        [] => listing.overview(out),
        names => names.iter().try_for_each(|name| listing.explain(name, out)),
    })?;
    Ok(0)
}

struct Listing<'a> {
    catalogue: &'a Definitions,
    /// Each metric's definitions, one for each range of models.
    metrics: Vec<&'a [MetricDef]>,
}

impl<'a> Listing<'a> {
    fn new(catalogue: &'a Definitions) -> Self {
        Self { catalogue, metrics: catalogue.metrics.chunk_by(|a, b| a.name == b.name).collect() }
    }

    fn check(&self, name: &str) -> Result<()> {
        let groups = self.catalogue.groups.iter().map(|group| &*group.name);
        let names = groups.chain(self.catalogue.metrics.iter().map(|metric| &*metric.name));
        let names = names.chain(self.catalogue.findings.iter().map(|finding| &*finding.name));
        if self.finding(name).is_some() || names.clone().any(|it| it.eq_ignore_ascii_case(name)) {
            return Ok(());
        }
        let help = nearest(name, names)
            .map_or("`metric-eval list` shows them all".to_owned(), |it| {
                format!("did you mean `{it}`?")
            });
        Err(Error::usage(format!("no metric, group or finding is called `{name}`")).with_help(help))
    }

    fn overview(&self, out: &mut dyn Write) -> io::Result<()> {
        let width = self.metrics.iter().map(|it| it[0].name.len()).max().unwrap_or(0).min(44);
        let rows = |out: &mut dyn Write, holds: &dyn Fn(&MetricDef) -> bool| {
            for metric in self.metrics.iter().filter_map(|all| all.iter().find(|it| holds(it))) {
                let (name, description) = (Printable(&metric.name), Printable(&metric.description));
                writeln!(out, "  {name:width$}  {description}")?;
            }
            writeln!(out)
        };
        for group in self.catalogue.groups.iter() {
            heading(group, out)?;
            rows(out, &|metric| group.holds(metric))?;
        }
        if self.catalogue.metrics.iter().any(|metric| metric.groups.is_empty()) {
            writeln!(out, "In no group:")?;
            rows(out, &|metric| metric.groups.is_empty())?;
        }
        writeln!(out, "Findings of `metric-eval diagnose`:")?;
        for FindingDef { name, summary, .. } in self.catalogue.findings.iter() {
            writeln!(out, "  {:width$}  {}", Printable(name), Printable(summary))?;
        }
        writeln!(out, "\n`metric-eval list NAME` explains a metric, a group or a finding.")
    }

    /// Its definition spells the name with underscores, and the output with hyphens.
    fn finding(&self, name: &str) -> Option<&'a FindingDef> {
        let name = name.replace('_', "-");
        self.catalogue.findings.iter().find(|finding| finding.name.eq_ignore_ascii_case(&name))
    }

    fn explain(&self, name: &str, out: &mut dyn Write) -> io::Result<()> {
        let is_named = |other: &str| other.eq_ignore_ascii_case(name);
        for group in self.catalogue.groups.iter().filter(|group| is_named(&group.name)) {
            heading(group, out)?;
            writeln!(out)?;
        }
        self.finding(name).map_or(Ok(()), |finding| explain_finding(finding, out))?;
        let is_wanted =
            |it: &MetricDef| is_named(&it.name) || it.groups.iter().any(|it| is_named(it));
        let wanted = self.metrics.iter().filter(|variants| variants.iter().any(is_wanted));
        let mut alike = wanted.flat_map(|variants| variants.chunk_by(MetricDef::reads_like));
        alike.try_for_each(|variants| self.metric(variants, out))
    }

    fn metric(&self, variants: &[MetricDef], out: &mut dyn Write) -> io::Result<()> {
        let first = &variants[0];
        introduce(out, &first.name, &first.description, &first.help)?;
        field(out, "Unit", &first.unit.label)?;
        field(out, "Groups", &first.groups.join(", "))?;
        for variant in variants {
            field(out, "Models", &variant.models.to_string())?;
            let scale = variant.unit.scale;
            let times = if scale == 1.0 { String::new() } else { format!(", times {scale}") };
            field(out, "Formula", &format!("{:#}{times}", variant.formula))?;
            for name in variant.formula.events() {
                field(out, "Event", &self.event(name, variant.models))?;
            }
            for example in variant.examples.iter() {
                field(out, "Example", &format!("{example} {}", variant.unit.label))?;
            }
            let applies = |models: Models| models.intersection(variant.models).is_some();
            let mut ranges = self.catalogue.ranges.iter().filter(|it| it.metric == variant.name);
            if let Some(range) = ranges.find(|it| applies(it.models)) {
                field(out, "Range", &range.to_string())?;
            }
            for relation in self.catalogue.relations.iter().filter(|it| applies(it.models)) {
                let mut events = relation.left.events().chain(relation.right.events());
                if events.any(|event| variant.formula.events().any(|own| own == event)) {
                    field(out, "Relation", &relation.to_string())?;
                }
            }
            field(out, "Threshold", &variant.threshold_text().unwrap_or_default())?;
            writeln!(out)?;
        }
        Ok(())
    }

    fn event(&self, name: &str, models: Models) -> String {
        let mut events = self.catalogue.events.iter();
        let declared =
            events.find(|it| it.name == name && it.models.intersection(models).is_some());
        declared.map_or(name.to_owned(), |event| format!("{name}  {}", event.description))
    }
}

fn introduce(out: &mut dyn Write, name: &str, summary: &str, help: &str) -> io::Result<()> {
    writeln!(out, "{}", Printable(name))?;
    for paragraph in [summary].into_iter().chain(help.split("\n\n")).filter(|it| !it.is_empty()) {
        wrapped(out, "  ", &paragraph.replace('\n', " "), WIDTH)?;
        writeln!(out)?;
    }
    Ok(())
}

/// Commands are left to `diagnose`, which shows one only where it is safe.
fn explain_finding(finding: &FindingDef, out: &mut dyn Write) -> io::Result<()> {
    introduce(out, &finding.name, &finding.summary, &finding.cause)?;
    field(out, "Severity", finding.severity.as_str())?;
    for Condition { level, formula, .. } in finding.conditions.iter() {
        let label = match level {
            Level::Device => "Device",
            Level::Iommu => "IOMMU",
            Level::Host => "Host",
        };
        field(out, label, &format!("if {formula:#}"))?;
    }
    field(out, "Unless", &finding.unless.join(", "))?;
    field(out, "Evidence", &finding.evidence.join(", "))?;
    for remedy in finding.remedies.iter() {
        writeln!(out)?;
        field(out, "Remedy", &remedy.text.replace('\n', " "))?;
        remedy.condition.iter().try_for_each(|it| field(out, "Only if", &format!("{it:#}")))?;
        field(out, "Price", &remedy.price.replace('\n', " "))?;
    }
    writeln!(out)
}

fn heading(group: &GroupDef, out: &mut dyn Write) -> io::Result<()> {
    let (name, description) = (Printable(&group.name), Printable(&group.description));
    let gap = if group.description.is_empty() { "" } else { " " };
    let overview = if group.overview { ", in the overview" } else { "" };
    writeln!(out, "{name}: {description}{gap}({}{overview})", group.models)
}

fn field(out: &mut dyn Write, label: &str, text: &str) -> io::Result<()> {
    if text.is_empty() { Ok(()) } else { wrapped(out, &format!("  {label:11}"), text, WIDTH) }
}
