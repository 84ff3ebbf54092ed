//! Each layer uses only those below it.

use std::fs;
use std::path::{Path, PathBuf};

/// Each layer, with the names that its code must not hold.
const RULES: [(&str, &[&str]); 5] = [
    ("model", &["collect", "store", "analyze", "view", "command"]),
    ("collect", &["store", "analyze", "view", "command"]),
    ("store", &["collect", "analyze", "view", "command"]),
    ("analyze", &["view", "command"]),
    ("view", &["command"]),
];

/// All that the crate's root may be asked for besides layers. The public paths would hide a layer.
const FROM_THE_ROOT: [&str; 3] = ["Context", "Error", "Result"];

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| if path.is_dir() { files(&path) } else { vec![path] };
    paths.flat_map(below).filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

/// A file's code, without comments and its own tests.
fn code(text: &str) -> String {
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    code.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")
}

/// The first name of each path that starts at the crate's root, in a file `depth` modules below it.
fn roots(code: &str, depth: usize) -> Vec<&str> {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let upwards = "super::".repeat(depth);
    let paths = code.split("crate::").skip(1).chain(code.split(&upwards).skip(1));
    let first_names = |path| match str::strip_prefix(path, '{') {
        Some(list) => list.split(';').next().unwrap().split(',').map(str::trim_start).collect(),
        None => vec![path],
    };
    let names = paths.flat_map(first_names).filter_map(|path| path.split(|c| !is_name(c)).next());
    names.filter(|name| !name.is_empty()).collect()
}

fn breaches(layer: &str, code: &str, depth: usize) -> Vec<String> {
    let (_, forbidden) = RULES.iter().find(|(name, _)| *name == layer).unwrap();
    let is_allowed = |name: &&str| {
        let is_layer = RULES.iter().any(|(layer, _)| layer == name);
        FROM_THE_ROOT.contains(name) || is_layer && !forbidden.contains(name)
    };
    let imports = roots(code, depth).into_iter().filter(|name| !is_allowed(name));
    let mut words = vec!["eprintln!", "println!", "io::stderr"];
    match layer {
        "model" | "analyze" => words.extend(["std::fs", "File::", "std::env"]),
        "view" => words.extend(["Session::open", "Live::open", "sys::perf"]),
        _ => {}
    }
    // A command's output may be sent to stderr, which prints nothing of ours.
    words.retain(|word| code.contains(word) && !code.contains("ChildOutput::Stderr"));
    imports.chain(words).map(str::to_owned).collect()
}

#[test]
fn no_layer_reaches_up_or_sideways() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut found = Vec::new();
    for (layer, _) in RULES {
        let files = files(&source.join(layer));
        assert!(!files.is_empty(), "{layer}");
        for file in files {
            let name = file.strip_prefix(&source).unwrap();
            let depth = name.components().count() - usize::from(name.ends_with("mod.rs"));
            let breaches = breaches(layer, &code(&fs::read_to_string(&file).unwrap()), depth);
            found.extend(breaches.iter().map(|it| format!("{} uses {it}", name.display())));
        }
    }
    assert_eq!(found, [""; 0]);
}

#[test]
fn every_way_of_reaching_up_is_seen() {
    assert_eq!(breaches("store", "use crate::collect::host::Sysfs;", 2), ["collect"]);
    assert_eq!(breaches("model", "use crate::{Error, view::table};", 2), ["view"]);
    assert_eq!(breaches("analyze", "crate::output::Format::Table", 2), ["output"]);
    assert_eq!(breaches("view", "super::super::command::cli::tell()", 2), ["command"]);
    assert_eq!(breaches("view", "use crate::{Result, model::text};", 2), [""; 0]);
}

#[test]
fn the_manual_maps_every_module() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    for layer in RULES.map(|(layer, _)| layer).into_iter().chain(["command"]) {
        for entry in fs::read_dir(root.join("src").join(layer)).unwrap() {
            let path = entry.unwrap().path();
            let module = format!("`{layer}/{}`", path.file_stem().unwrap().display());
            assert!(page.contains(&module) || path.ends_with("mod.rs"), "{module} is not named");
        }
    }
}
