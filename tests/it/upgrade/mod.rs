//! Databases that earlier releases made open whole. `format_1/README.md` says what is in them.

use std::fs;
use std::process::Command;

use crate::support::*;

/// 2026-12-10T12:01:00Z, a minute after the databases were made. Every clock is set to this, so that on any day
/// the job is before its deadline, the response and the old secret have not expired, and the windows are the same.
const REOPENED_AT: i64 = 1_796_904_060;
const YAML: &str = include_str!("format_1/metergate.yaml");

#[test]
fn a_sqlite_database_of_format_1_opens_whole() {
    let fleet = fleet_in_the_past(&past_clock(), "sqlite://metergate.db");
    fs::write(fleet.folder().join("metergate.db"), include_bytes!("format_1/sqlite.sqlite3")).unwrap();
    assert_whole(fleet, include_str!("format_1/sqlite.json"));
}

#[test]
fn a_postgres_database_of_format_1_opens_whole() {
    let clock = past_clock();
    let postgres = Postgres::start_with(&clock);
    postgres.sql(include_str!("format_1/postgres.sql"));
    assert_whole(fleet_in_the_past(&clock, &postgres.url()), include_str!("format_1/postgres.json"));
}

#[test]
fn format_1_restored_over_format_2_is_refused() {
    let postgres = Postgres::start_with(&[]);
    postgres.sql(include_str!("format_1/postgres.sql"));
    let fleet = fleet_in_the_past(&[], &postgres.url());
    fleet.cli("credits verify");
    // `pg_restore --clean` puts the old tables back, and leaves the new ones.
    postgres.sql("UPDATE _sqlx_migrations SET version = 1");
    let message = fleet.run("credits verify").stderr;
    assert!(message.contains("restore that backup into an empty database"), "{message}");
}

/// The variables that set a process's clock.
fn past_clock() -> Vec<(&'static str, String)> {
    let library = Ran::of(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])).stdout;
    vec![
        ("LD_PRELOAD", library.trim().to_owned()),
        ("FAKETIME", format!("{:+}", REOPENED_AT - now())),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".to_owned()),
    ]
}

fn fleet_in_the_past(clock: &[(&str, String)], database: &str) -> Fleet {
    let blueprint = Fleet::with(YAML).replicas(0).env("DATABASE_URL", database);
    clock.iter().fold(blueprint, |blueprint, (name, value)| blueprint.env(name, value)).start()
}

/// `recorded` has the tokens' secrets, and the admin API's pages as the release showed them.
fn assert_whole(mut fleet: Fleet, recorded: &str) {
    let recorded: Value = serde_json::from_str(recorded).unwrap();
    let report = |job: &str, state| fleet.backend.page(&format!("/jobs/{job}"), Mock::ok().json(state));
    report("open", json!({ "status": "running" }));
    report("ended", json!({ "status": "completed", "pages": 4 }));
    fleet.add_replica();
    for (path, old) in recorded["pages"].as_object().unwrap() {
        let new = fleet.admin(&format!("GET {path}")).send().json();
        assert!(contains(&new, old), "{path} was {old}\nand is {new}");
    }

    let call = |secret: &str, line: &str| fleet.anonymous(line).bearer(recorded["secrets"][secret].as_str().unwrap());
    let balances =
        ["main", "before_rotation", "after_rotation", "revoked"].map(|secret| call(secret, "GET /balance").send());
    assert_eq!(statuses(&balances), [200, 200, 200, 401]);

    let replay =
        call("main", "POST /work").header("Idempotency-Key", "once").header("Content-Type", "application/json");
    let replay = replay.body(r#"{"n": 1}"#).send();
    assert_eq!((replay.json(), replay.charged()), (json!({ "n": 1 }), 0));
    assert!(fleet.backend.seen_at("/work").is_empty());
    // Two requests before the upgrade and this one, in a window; three and this one, in a token bucket.
    assert_eq!((replay.remaining(), call("main", "GET /ping").send().remaining()), (1997, 6));

    let imported = |line| fleet.anonymous(line).bearer("an-imported-secret").send();
    assert_eq!(statuses(&["GET /balance", "GET /jobs/open", "GET /jobs/ended"].map(imported)), [200, 404, 404]);
    fs::write(fleet.folder().join("import.jsonl"), include_str!("format_1/import.jsonl")).unwrap();
    let unchanged = json!({ "accounts": { "unchanged": 1 }, "tokens": { "unchanged": 1 }, "credits_granted": 0 });
    assert!(contains(&fleet.cli("import import.jsonl"), &unchanged));
    assert_eq!(fleet.cli("credits add acme 500 --ref opening")["repeated"], true);

    assert_eq!((call("main", "GET /jobs/ended").send().status, fleet.balance("acme")), (200, 443));
    let crawl = call("main", "POST /crawl").json(json!({ "limit": 5 })).mock(Mock::ok().json(json!({ "id": "new" })));
    assert_eq!(crawl.send().verdict(), "429 concurrency_limited");
    fleet.backend.page("/jobs/open", Mock::ok().json(json!({ "status": "completed", "pages": 12 })));
    eventually_is(443 + 50 - 12, || fleet.balance("acme"));
    eventually_is(200, || crawl.send().status);
    assert!(fleet.run("credits verify").succeeded);
}

/// Whether `new` has all that `old` has. Its objects may have more fields.
fn contains(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Object(new), Value::Object(old)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| contains(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| contains(new, old))
        }
        _ => new == old,
    }
}
