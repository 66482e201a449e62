//! A PostgreSQL URL never connects less securely than it reads.

use super::source;

/// `ending` follows the database's name.
fn error(ending: &str, variables: &[(&str, &str)]) -> Option<String> {
    let source = source(&format!("database: {{ url: 'postgres://user:hunter2@db/name{ending}' }}"));
    let cleared = [("PGSSLMODE", ""), ("PGSSLROOTCERT", "")];
    let source =
        cleared.iter().chain(variables).fold(source, |source, (name, value)| source.with_variable(name, value));
    source.parse().err().map(|error| error.to_string())
}

#[track_caller]
fn assert_refused(ending: &str, variables: &[(&str, &str)], words: &str) {
    let error = error(ending, variables).unwrap_or_else(|| panic!("{ending} {variables:?} was accepted"));
    assert!(error.starts_with("conf/gate.yaml:1: database.url: ") && error.contains(words), "{ending}: {error}");
    assert!(!error.contains("hunter2"), "{error}");
}

#[test]
fn a_parameter_that_would_be_ignored_is_an_error() {
    for (ending, words) in [
        ("?ssl_mode=require", "unknown parameter `ssl_mode`; did you mean"),
        ("?SSLMODE=require", "did you mean `sslmode`?"),
        ("?ssl=true", "unknown parameter `ssl`"),
        ("?password=a&hunter2", "unknown parameter"),
        ("?sslmode=verify_full", "`sslmode` must be one of"),
        ("?sslmode=", "`sslmode` must be one of"),
        ("?sslmode=verify-full&ssl-mode=disable", "two different values"),
        ("?sslrootcert=ca.pem", "would not be verified"),
        ("?sslmode=require&ssl-ca=ca.pem", "would not be verified"),
        ("?sslmode=require&channel_binding=require", "`channel_binding` is not supported"),
        ("?sslmode=verify-full&sslcrl=list.pem", "`sslcrl` is not supported"),
        ("&sslmode=require", "write `?` before"),
        ("?application_name=a?sslmode=require", "`&` between"),
        ("?password=a#b&sslmode=require", "would be ignored"),
    ] {
        assert_refused(ending, &[], words);
    }
}

#[test]
fn the_variables_are_held_to_the_same_rules() {
    assert_refused("", &[("PGSSLMODE", "verifyfull")], "the variable `PGSSLMODE` must be one of");
    assert_refused("?sslmode=require", &[("PGSSLROOTCERT", "ca.pem")], "the variable `PGSSLROOTCERT` is set");
    assert_refused("?sslmode=prefer&sslrootcert=ca.pem", &[("PGSSLMODE", "verify-full")], "would not be verified");
    assert_refused("", &[("PGREQUIRESSL", "1")], "the variable `PGREQUIRESSL` is not supported");
    assert_eq!(error("?sslrootcert=ca.pem", &[("PGSSLMODE", "verify-full")]), None);
}

#[test]
fn ordinary_urls_are_accepted() {
    for ending in [
        "",
        "?sslmode=Require&channel_binding=prefer",
        "?sslmode=verify-full&sslrootcert=/etc/ssl/ca.pem&sslcert=me.pem&sslkey=me.key",
        "?host=/run/postgresql&application_name=gate&connect_timeout=10&options[search_path]=billing",
    ] {
        assert_eq!(error(ending, &[]), None, "{ending}");
    }
}
