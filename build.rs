//! Compiles `pmu-events/` into Rust tables and into perf's JSON.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use metrics_codegen::{GeneratedFile, perf_json, rust};
use metrics_dsl::{Catalogue, Compiler, Source};

const DEFINITIONS: &str = "pmu-events";
/// Names a folder that gets a copy of the JSON.
const JSON_DIR: &str = "METRIC_EVAL_JSON_DIR";

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed={DEFINITIONS}");
    println!("cargo::rerun-if-env-changed={JSON_DIR}");
    compile().and_then(|catalogue| emit(&catalogue)).map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn compile() -> Result<Catalogue, Box<dyn Error>> {
    let paths = fs::read_dir(DEFINITIONS)?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths = paths.collect::<Result<Vec<_>, _>>()?;
    paths.retain(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("metrics")));
    paths.sort();
    let mut compiler = Compiler::new();
    for path in paths {
        compiler.add_source(&Source::decode(&path.to_string_lossy(), fs::read(&path)?)?);
    }
    let compiled = compiler.finish();
    let messages: String = compiled.diagnostics.iter().map(|it| format!("{it}\n\n")).collect();
    let catalogue = compiled.catalogue.ok_or(messages.as_str())?;
    messages.lines().for_each(|line| println!("cargo::warning={line}"));
    Ok(catalogue)
}

fn emit(catalogue: &Catalogue) -> Result<(), Box<dyn Error>> {
    let write = |file: &GeneratedFile, folder: &Path| {
        let path = folder.join(&file.path);
        file.write_under(folder)
            .map_err(|error| format!("cannot write {}: {error}", path.display()))
    };
    let out_dir = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    write(
        &GeneratedFile { path: "catalogue.rs".into(), contents: rust::tables(catalogue)? },
        &out_dir,
    )?;
    for file in perf_json::files(catalogue)? {
        write(&file, &out_dir)?;
        env::var_os(JSON_DIR).map(|folder| write(&file, folder.as_ref())).transpose()?;
    }
    Ok(())
}
