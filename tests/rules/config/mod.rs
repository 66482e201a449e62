mod errors;
mod expansion;
mod files;
mod postgres;
mod price_lists;
mod settings;
mod templates;
mod warnings;

use std::path::Path;

use metergate::config::{Config, Source};

const UPSTREAM: &str = "upstreams: { default: { url: http://127.0.0.1:3000 } }\n";
const ROUTE: &str = "routes: { search: { match: GET /search } }\n";

/// `yaml`, followed by the required sections that it lacks, so that its lines keep their numbers.
pub fn source(yaml: &str) -> Source {
    let unless = |key, section| if yaml.lines().any(|line| line.starts_with(key)) { "" } else { section };
    let text = format!("{yaml}\n{}{}", unless("upstreams:", UPSTREAM), unless("routes:", ROUTE));
    Source::new(Path::new("conf/gate.yaml"), text)
}

#[track_caller]
pub fn load(yaml: &str) -> Config {
    source(yaml).parse().unwrap()
}

#[track_caller]
fn error(yaml: &str) -> String {
    source(yaml).parse().map(drop).expect_err(yaml).to_string()
}

/// Holds each case's one message to the line marked `#!` and to its words, and lists all that fall short.
#[track_caller]
fn assert_reported(cases: &[(&str, &str)], report: impl Fn(Source) -> Vec<String>) {
    let mut wrong = Vec::new();
    for (yaml, words) in cases {
        let line = yaml.lines().position(|line| line.ends_with("#!")).unwrap() + 1;
        let (messages, place) = (report(source(yaml)), format!("conf/gate.yaml:{line}: "));
        if !matches!(&messages[..], [only] if only.starts_with(&place) && only.contains(words)) {
            wrong.push(format!("{yaml}\n  wanted {place}{words}\n  got {messages:?}"));
        }
    }
    assert!(wrong.is_empty(), "\n{}", wrong.join("\n\n"));
}

#[track_caller]
fn assert_errors(cases: &[(&str, &str)]) {
    assert_reported(cases, |source| source.parse().err().iter().map(ToString::to_string).collect());
}
