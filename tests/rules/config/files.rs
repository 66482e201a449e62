//! The files that ship, and files as editors save them.

use std::fs;
use std::path::{Path, PathBuf};

use http::Method;
use metergate::config::{Config, Source};
use metergate::domain::router::Selection;

use super::load;
use super::settings::WHOLE;

const DEFAULT: &str = include_str!("../../../config/metergate.yaml");

fn shipped() -> Vec<PathBuf> {
    let folders = ["config", "config/examples"].map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    let entries = folders.into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    entries
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "yaml"))
        .collect()
}

fn parse(bytes: impl Into<Vec<u8>>) -> Result<Config, String> {
    Source::new(Path::new("gate.yaml"), bytes).parse().map_err(|error| error.to_string())
}

#[test]
fn every_shipped_file_loads_without_a_warning() {
    let files = shipped();
    assert!(files.len() >= 4);
    for path in files {
        let (_, warnings) = Source::read(&path).unwrap().check().unwrap();
        assert_eq!(warnings, [""; 0]);
    }
}

#[test]
fn the_default_forwards_anything_for_free() {
    assert_eq!(DEFAULT.matches("http://127.0.0.1:3000").count(), 1, "`init --upstream` replaces it");
    let config = load(DEFAULT);
    assert!(config.routes.values().all(|route| route.cost.is_free()));
    for (method, path, buckets) in [
        (Method::GET, "/", "poll"),
        (Method::HEAD, "/any/thing", "poll"),
        (Method::POST, "/", "create account"),
        (Method::DELETE, "/v1/search/1", "create account"),
        (Method::GET, "/v1/search", "create account"),
    ] {
        let Ok(Selection::Route(found)) = config.router.select(&method, path) else { panic!("{method} {path}") };
        let names: Vec<_> = config.routes[found.route].buckets.iter().map(|draw| draw.bucket.name.as_str()).collect();
        assert_eq!(names.join(" "), buckets);
    }
}

fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        format!("\u{feff}{text}").into(),
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', " \t\n").into(),
        text.trim_end().into(),
        format!("{text}\n\n...\n").into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ]
}

#[test]
fn marks_line_ends_and_utf16_change_nothing() {
    let meaning = |config: Config| format!("{:?}", (config.startup, config.routes, config.buckets, config.plans));
    for text in [DEFAULT, WHOLE] {
        let expected = meaning(parse(text).unwrap());
        for (index, bytes) in as_saved(text).into_iter().enumerate() {
            assert_eq!(parse(bytes).map(meaning).as_ref(), Ok(&expected), "variant {index}");
        }
    }
    for bytes in as_saved("# caf\u{e9}\nthreads: 2\nlistn: 127.0.0.1:1\n") {
        assert_eq!(parse(bytes).unwrap_err(), "gate.yaml:3: unknown key `listn`; did you mean `listen`?");
    }
}

#[test]
fn what_is_no_configuration_gets_its_cause() {
    let cases: [(&[u8], &str); 7] = [
        (b"", "upstreams: at least one is required"),
        (b"# nothing yet\n", "upstreams: at least one is required"),
        (b"# caf\xe9\nthreads: 2\n", "UTF-8"),
        (b"log:\n\taccess: true\n", "tab"),
        (b"threads:\xc2\xa02\n", "no-break space"),
        (b"- a\n- b\n", "mapping"),
        (b"threads: 1\n---\nthreads: 2\n", "document"),
    ];
    let errors = cases.map(|(bytes, cause)| (parse(bytes).unwrap_err(), cause));
    assert!(errors.iter().all(|(error, cause)| error.starts_with("gate.yaml") && error.contains(cause)), "{errors:#?}");
    let folder = tempfile::tempdir().unwrap();
    for path in [folder.path().to_owned(), folder.path().join("missing.yaml")] {
        let error = Source::read(&path).map(drop).unwrap_err().to_string();
        assert!(error.starts_with(&format!("cannot read {}: ", path.display())), "{error}");
    }
}

#[test]
fn the_schema_describes_the_file() {
    let schema = Config::schema();
    assert_eq!(schema["additionalProperties"], false);
    for key in WHOLE.lines().filter(|line| !line.starts_with(' ')).filter_map(|line| line.split(':').next()) {
        assert!(schema["properties"][key].is_object(), "{key}");
    }
    let (route, bucket) = (&schema["$defs"]["Route"], &schema["$defs"]["Bucket"]);
    assert_eq!(route["additionalProperties"], false);
    assert!(route["properties"]["match"]["description"].as_str().unwrap().contains("GET|POST"));
    assert!(bucket["properties"]["kind"].to_string().contains("token_bucket"));
}

#[test]
fn the_reference_names_every_setting() {
    let (schema, page) = (Config::schema(), include_str!("../../../docs/configuration.md"));
    let words: Vec<_> = page.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let sections = schema["$defs"].as_object().unwrap().values().chain([&schema]);
    let keys: Vec<_> =
        sections.filter_map(|section| section["properties"].as_object()).flat_map(|keys| keys.keys()).collect();
    assert!(keys.len() > 50);
    assert_eq!(keys.into_iter().filter(|key| !words.contains(&key.as_str())).collect::<Vec<_>>(), [""; 0]);
}
