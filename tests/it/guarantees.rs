//! The page of guarantees must not outlive the tests that it names.

use std::fs;
use std::path::Path;

#[test]
fn every_test_that_the_guarantees_name_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/guarantees.md")).unwrap();
    let named: Vec<_> = page.split('`').filter_map(|code| code.rsplit_once("::")).collect();
    assert!(!named.is_empty());
    for (module, test) in named {
        let path = root.join("tests/it").join(module.replace("::", "/"));
        let source = fs::read_to_string(path.with_extension("rs")).or_else(|_| fs::read_to_string(path.join("mod.rs")));
        assert!(source.is_ok_and(|source| source.contains(&format!("fn {test}()"))), "there is no {module}::{test}");
    }
}
