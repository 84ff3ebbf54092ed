//! `metric-gen install`

mod receipt;
mod tree;

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::command::cli;
use crate::model::event::is_generic;
use crate::model::text::Printable;
use crate::{Context, Error, Result};
use metrics_codegen::perf_json;
use metrics_dsl::{Catalogue, MetricDef, Zen};
use receipt::Receipt;
use tree::Names;

use crate::command::metric_gen::export::{note_tracepoints, write_all};

/// Add the metrics to the pmu-events build of a kernel's tools/perf
///
/// Names that the tree already has are skipped. To learn those that its build generates, the
/// tree's amd_metrics.py is run, with python3 or with $PYTHON.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  metric-gen install linux/tools/perf && make -C linux/tools/perf
  metric-gen install linux/tools/perf --metrics-file pmu-events --metrics-file my.metrics")]
pub struct Args {
    /// A kernel's tools/perf folder
    #[arg(value_name = "PERF_DIR")]
    perf: PathBuf,

    #[command(flatten)]
    metrics: crate::command::metric_gen::Metrics,
}

/// For each name that is left out and the reason, the generations concerned.
type Skipped = BTreeMap<(String, String), Vec<String>>;

pub fn run(args: &Args) -> Result<u8> {
    let catalogue = args.metrics.catalogue()?;
    let root = args.perf.join("pmu-events");
    let generations: Vec<Zen> =
        catalogue.generations().filter(|&zen| root.join(perf_json::folder(zen)).is_dir()).collect();
    if generations.is_empty() {
        let message = format!("{} has no pmu-events/arch/x86/amdzen folders", args.perf.display());
        return Err(
            Error::new(message).with_help("name the tools/perf folder of a kernel's source")
        );
    }

    let everything = perf_json::files(&catalogue).context(|| "cannot install")?;
    let (mut files, mut skipped) = (Vec::new(), Skipped::new());
    for (&zen, names) in generations.iter().zip(tree::names(&root, &generations, &everything)?) {
        let new = without_taken(&catalogue, zen, &names, &mut skipped);
        let all = perf_json::files(&new).context(|| "cannot install")?;
        files.extend(all.into_iter().filter(|file| file.path.starts_with(perf_json::folder(zen))));
    }

    let receipt = Receipt::read(&root)?;
    files.iter().try_for_each(|file| receipt.check_ours(&root, file, &everything))?;
    let changed = write_all(&files, &root)?;
    write_all(&[Receipt::file_for(&files)], &root)?;

    note_tracepoints(&catalogue);
    cli::print(|out| {
        for ((name, reason), generations) in &skipped {
            writeln!(
                out,
                "skipped {} on Zen {}: {}",
                Printable(name),
                generations.join(", "),
                Printable(reason)
            )?;
        }
        let folder = root.join("arch/x86");
        let folder = folder.to_string_lossy();
        writeln!(
            out,
            "installed {} files in {}, {changed} changed",
            files.len(),
            Printable(&folder)
        )
    })?;
    Ok(0)
}

/// The part of the catalogue that the tree can take for one generation.
fn without_taken(
    catalogue: &Catalogue,
    zen: Zen,
    tree: &Names,
    skipped: &mut Skipped,
) -> Catalogue {
    let mut keeps = |name: String, objection: Option<String>| {
        let Some(reason) = objection else { return true };
        skipped.entry((name, reason)).or_default().push(zen.0.to_string());
        false
    };
    let objection = |metric: &MetricDef| {
        if tree.is_taken(&metric.name) {
            return Some("perf already has this name".to_owned());
        }
        metric.all_events().find_map(|name| {
            let event = catalogue.event(name.split(':').next()?, Some(zen))?;
            // perf knows any other core event only through the tree's JSON.
            (event.pmu() == "cpu" && !event.name.contains('/') && !is_generic(&event.name))
                .then(|| tree.objection_to(event))?
        })
    };
    let mut new = catalogue.clone();
    new.metrics.to_mut().retain(|metric| {
        metric.models.contains(Some(zen)) && keeps(metric.name.to_string(), objection(metric))
    });
    new.groups.to_mut().retain(|group| {
        let objection = tree.is_taken(&group.name).then(|| "perf already has this name".to_owned());
        group.models.contains(Some(zen))
            && keeps(format!("the description of {}", group.name), objection)
    });
    new
}
