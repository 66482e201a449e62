//! Relative links in the docs lead to files and headings that exist.

use std::fs;
use std::path::Path;

use crate::guides::pages_in;

#[test]
fn every_relative_link_and_anchor_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages = pages_in(&root.join("docs"));
    pages.extend(["README.md", "CHANGELOG.md"].map(|name| root.join(name)));
    let links: Vec<_> =
        pages.iter().flat_map(|page| links_in(page).into_iter().map(move |link| (page, link))).collect();
    assert!(!links.is_empty());
    let broken: Vec<_> = links.iter().filter(|(page, link)| !resolves(page, link)).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

/// A page without its code blocks.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn links_in(page: &Path) -> Vec<String> {
    let prose = prose(page);
    let targets = prose.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    targets.filter(|target| !target.contains("://")).map(str::to_owned).collect()
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    target.exists() && (anchor.is_empty() || prose(&target).lines().filter_map(anchor_of).any(|found| found == anchor))
}

/// The anchor that GitHub gives this line, if it is a heading.
fn anchor_of(line: &str) -> Option<String> {
    let heading = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    Some(heading.chars().filter(|c| c.is_alphanumeric() || matches!(c, '-' | '_')).collect())
}
