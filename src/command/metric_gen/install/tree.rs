//! The names that a perf tree already uses.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use crate::{Context, Error, Result};
use metrics_codegen::{GeneratedFile, perf_json};
use metrics_dsl::{EventDef, Zen};
use serde_json::Value;

/// Names in lower case, as perf matches them in any.
#[derive(Clone, Default)]
pub struct Names {
    /// With their `EventCode` and `UMask`, where they have the first.
    events: HashMap<String, Option<[u64; 2]>>,
    metrics_and_groups: HashSet<String>,
}

impl Names {
    /// Why perf would not count this core event under its name.
    pub fn objection_to(&self, event: &EventDef) -> Option<String> {
        let name = &event.name;
        let Some(theirs) = self.events.get(&name.to_ascii_lowercase()) else {
            return Some(format!("perf lacks the event {name}"));
        };
        let term = |key: &str| {
            let mut terms = event.encoding.as_deref()?.split(['/', ',']);
            number(terms.find_map(|term| term.strip_prefix(key))?)
        };
        let ours = [term("event=")?, term("umask=").unwrap_or(0)];
        ((*theirs)? != ours).then(|| format!("perf has another encoding of {name}"))
    }

    pub fn is_taken(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        self.events.contains_key(&name) || self.metrics_and_groups.contains(&name)
    }

    fn add_json(&mut self, json: &[u8]) -> serde_json::Result<()> {
        let json: Value = serde_json::from_slice(json)?;
        let described = json.as_object().into_iter().flat_map(|groups| groups.keys());
        self.metrics_and_groups.extend(described.map(|name| name.to_ascii_lowercase()));
        for entry in json.as_array().into_iter().flatten() {
            let names = |key: &str| {
                entry[key].as_str().unwrap_or_default().split(';').map(str::to_ascii_lowercase)
            };
            let field = |key: &str| number(entry[key].as_str()?);
            let encoding = field("EventCode").map(|code| [code, field("UMask").unwrap_or(0)]);
            self.events.extend(names("EventName").map(|name| (name, encoding)));
            self.metrics_and_groups.extend(names("MetricName").chain(names("MetricGroup")));
        }
        Ok(())
    }

    /// Adds the JSON files in `folder` of the tree, but for those in the places of `ours`.
    fn add_folder(&mut self, root: &Path, folder: &Path, ours: &[GeneratedFile]) -> Result<()> {
        let cannot_read = |path: &Path| format!("cannot read {}", path.display());
        let whole = root.join(folder);
        for entry in fs::read_dir(&whole).context(|| cannot_read(&whole))? {
            let entry = entry.context(|| cannot_read(&whole))?;
            let (path, place) = (entry.path(), folder.join(entry.file_name()));
            if path.extension().is_some_and(|it| it == "json")
                && ours.iter().all(|it| it.path != place)
            {
                let json = fs::read(&path).context(|| cannot_read(&path))?;
                self.add_json(&json).context(|| cannot_read(&path))?;
            }
        }
        Ok(())
    }
}

fn number(text: &str) -> Option<u64> {
    match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// The names of each generation in the tree whose `pmu-events` folder is `root`.
pub fn names(root: &Path, generations: &[Zen], ours: &[GeneratedFile]) -> Result<Vec<Names>> {
    let (mut common, folder) = (Names::default(), Path::new("arch/common/common"));
    if root.join(folder).is_dir() {
        common.add_folder(root, folder, ours)?;
    }
    // Each takes most of a second, so they run side by side.
    let generators: Vec<_> = generations.iter().map(|&zen| start_generator(root, zen)).collect();
    let generated: Vec<_> =
        generators.into_iter().map(|it| it?.map(finish_generator).transpose()).collect();
    let model = |(&zen, generated): (&Zen, Result<Option<Vec<u8>>>)| {
        let mut names = common.clone();
        names.add_folder(root, &perf_json::folder(zen), ours)?;
        if let Some(json) = generated? {
            names.add_json(&json).context(|| "cannot read what amd_metrics.py printed")?;
        }
        Ok(names)
    };
    generations.iter().zip(generated).map(model).collect()
}

/// Older trees have no generator.
fn start_generator(root: &Path, zen: Zen) -> Result<Option<Child>> {
    if !root.join("amd_metrics.py").is_file() {
        return Ok(None);
    }
    let python = env::var_os("PYTHON").unwrap_or_else(|| "python3".into());
    let child = Command::new(&python)
        // -B leaves no __pycache__ in the tree.
        .args(["-B", "amd_metrics.py", &format!("amdzen{}", zen.0), "arch"])
        .current_dir(root)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    child.map(Some).context(|| format!("cannot run {}", python.display())).map_err(|error| {
        error.with_help(
            "it tells which names perf's build generates; install Python 3 or set PYTHON",
        )
    })
}

fn finish_generator(child: Child) -> Result<Vec<u8>> {
    let output = child.wait_with_output().context(|| "cannot run amd_metrics.py")?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(Error::new(format!("the tree's amd_metrics.py failed: {}", stderr.trim())))
}
