//! Imports run down the map in ARCHITECTURE.md, never up.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

/// The modules in the map, from the top.
fn layers() -> Vec<&'static str> {
    let (_, map) = include_str!("../../ARCHITECTURE.md").split_once("## Map").unwrap();
    let rows = map.lines().take_while(|line| !line.starts_with("## "));
    rows.filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The module behind each name that the crate's root exports.
fn exports() -> HashMap<&'static str, &'static str> {
    let paths = include_str!("../../src/lib.rs").split("pub use ").skip(1);
    let paths = paths.map(|rest| words(rest.split(';').next().unwrap()).collect::<Vec<_>>());
    paths.flat_map(|path| path.clone().into_iter().map(move |name| (name, path[0]))).collect()
}

/// The names that some code takes from the crate's root.
fn imports(code: &str) -> Vec<&str> {
    let paths = code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    paths.filter_map(|path| words(path).next()).collect()
}

/// The Rust files at or under a path, less the unit tests.
fn sources(path: &Path) -> Vec<PathBuf> {
    match path.read_dir() {
        _ if path.file_stem().unwrap() == "tests" => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter((path.extension().unwrap() == "rs").then(|| path.into())),
    }
}

#[test]
fn imports_run_one_way() {
    let (layers, exports, mut upward) = (layers(), exports(), Vec::new());
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let depth = |module: &str| layers.iter().position(|layer| *layer == module);
    for entry in root.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        // `error` wraps every stage's errors, and every stage returns it.
        if ["bin", "lib", "error"].contains(&module) {
            continue;
        }
        let own = depth(module).unwrap_or_else(|| panic!("the map lacks `{module}`"));
        for file in sources(&path) {
            let text = std::fs::read_to_string(&file).unwrap();
            let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let code: String =
                text.split_inclusive('\n').filter(|line| !line.trim().starts_with("//")).collect();
            for name in imports(&code) {
                if depth(name).or_else(|| depth(exports.get(name)?)).is_some_and(|other| other < own) {
                    upward.push(format!("{} imports {name}", file.strip_prefix(&root).unwrap().display()));
                }
            }
        }
    }
    assert!(upward.is_empty(), "{upward:?}");
}
