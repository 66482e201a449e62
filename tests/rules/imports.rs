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
    names_after(code, ["crate::", &"super::".repeat(depth)]).into_iter().filter(|name| row(name).is_some()).collect()
}

/// The names that follow either prefix in a path, outside comments.
fn names_after(code: &str, prefixes: [&str; 2]) -> Vec<String> {
    let code: String = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    prefixes.into_iter().flat_map(|prefix| code.split(prefix).skip(1)).flat_map(first_names).collect()
}

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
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
    let (mut seen, mut wrong) = (0, Vec::new());
    for file in rust_files(source()) {
        let relative = file.strip_prefix(source()).unwrap().with_extension("");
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

/// The other files of its folder that `file` names.
fn siblings_imported(file: &Path) -> Vec<PathBuf> {
    let folder = file.parent().unwrap().strip_prefix(source()).unwrap();
    let modules: String = folder.iter().map(|name| format!("{}::", name.display())).collect();
    let names = names_after(&fs::read_to_string(file).unwrap(), ["super::", &format!("crate::{modules}")]);
    let files = names.into_iter().map(|name| file.with_file_name(name).with_extension("rs"));
    files.filter(|sibling| sibling.exists() && sibling != file).collect()
}

/// The files that are in a circle, or on the way from one circle to another.
fn in_circles<T: PartialEq>(mut files: Vec<(T, Vec<T>)>) -> Vec<T> {
    // A file that imports none of those left, or that none of them imports, is in no circle.
    while let Some(index) = files.iter().position(|(file, imports)| {
        !files.iter().any(|(other, _)| imports.contains(other))
            || !files.iter().any(|(_, theirs)| theirs.contains(file))
    }) {
        files.remove(index);
    }
    files.into_iter().map(|(file, _)| file).collect()
}

#[test]
fn a_circle_is_found_without_its_neighbours() {
    let files = vec![(0, vec![1]), (1, vec![2]), (2, vec![3, 4]), (3, vec![1]), (4, vec![])];
    assert_eq!(in_circles(files), [1, 2, 3]);
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    // A `mod.rs` gathers its folder's files, and they use what it declares.
    let files = rust_files(source()).into_iter().filter(|file| !file.ends_with("mod.rs"));
    let imports: Vec<_> = files.map(|file| (file.clone(), siblings_imported(&file))).collect();
    assert!(imports.iter().any(|(_, siblings)| !siblings.is_empty()));
    assert_eq!(in_circles(imports), [] as [PathBuf; 0]);
}
