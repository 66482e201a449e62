//! Imports run one way.

use std::fs;
use std::path::{Path, PathBuf};

/// A module imports only from the rows before its own.
const ROWS: [&[&str]; 10] = [
    &["domain", "supervisor"],
    &["config"],
    &["telemetry", "net", "batch", "budget", "offload"],
    &["limiter", "store", "upstream", "listener", "outbound"],
    &["admission", "webhooks"],
    &["billing"],
    &["manage"],
    &["web", "stripe"],
    &["gateway", "admin", "portal"],
    &["cli"],
];

fn row(module: &str) -> Option<usize> {
    ROWS.iter().position(|modules| modules.contains(&module))
}

fn rust_files(path: PathBuf) -> Vec<PathBuf> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| rust_files(entry.unwrap().path())).collect();
    }
    Vec::from_iter(path.extension().is_some_and(|extension| extension == "rs").then_some(path))
}

/// The top-level modules named by `code`, which is `depth` modules below the crate's root.
fn imported(code: &str, depth: usize) -> Vec<String> {
    let code: String = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let paths = roots.iter().flat_map(|root| code.split(root.as_str()).skip(1));
    paths.flat_map(first_names).filter(|name| row(name).is_some()).collect()
}

/// `a` of `a::b`, and `a` and `c` of `{a::b, c::{d, e}}`.
fn first_names(path: &str) -> Vec<String> {
    let name = |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let (mut names, mut depth) = (Vec::new(), 0);
    for (at, character) in path.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') => names.push(name(&path[at + 1..])),
            _ => {}
        }
    }
    if names.is_empty() { vec![name(path)] } else { names }
}

#[test]
fn every_form_of_import_is_seen() {
    let code = "use crate::{\n  store::{admin, b},\n  cli::c,\n};\n// crate::admission\nsuper::super::gateway::f(crate::config::X)";
    assert_eq!(imported(code, 2), ["store", "cli", "config", "gateway"]);
}

#[test]
fn modules_import_only_from_lower_rows() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut seen, mut wrong) = (0, Vec::new());
    for file in rust_files(source.clone()) {
        let relative = file.strip_prefix(&source).unwrap().with_extension("");
        let modules: Vec<_> =
            relative.iter().map(|name| name.to_str().unwrap()).filter(|name| *name != "mod").collect();
        let own = modules[0];
        if ["lib", "main"].contains(&own) {
            continue;
        }
        let own_row = row(own).unwrap_or_else(|| panic!("`{own}` has no row"));
        for other in imported(&fs::read_to_string(&file).unwrap(), modules.len()) {
            seen += 1;
            if other != own && row(&other) >= Some(own_row) {
                wrong.push(format!("{} imports `{other}`", file.display()));
            }
        }
    }
    assert!(seen > 0);
    assert!(wrong.is_empty(), "{wrong:#?}");
}
