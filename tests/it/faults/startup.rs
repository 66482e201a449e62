//! Gateways that start together, or on a database that they cannot use.

use std::fs;

use super::{YAML, admitted, limits_are_shared, notices};
use crate::support::*;

/// The message of a gateway that must not start.
#[track_caller]
fn refusal_to_start(fleet: &Fleet) -> String {
    let replica = fleet.launch(&[]);
    assert!(!replica.process.exit_status().success());
    replica.process.stderr()
}

#[test]
fn replicas_start_and_migrate_together() {
    for fleet in Fleet::with(YAML).replicas(6).on_each_database() {
        assert!(limits_are_shared(&fleet, &fleet.account("acme")));
    }
}

#[test]
fn a_database_from_a_newer_version_is_refused_untouched() {
    const NEWER: &str = "UPDATE metergate_migrations SET version = 9999 WHERE version = 1";
    for fleet in Fleet::with(YAML).replicas(0).on_each_database() {
        fleet.funded("acme", 100);
        let file = fleet.folder().join("metergate.db");
        fleet.sql(NEWER);
        let contents = || match &fleet.postgres {
            Some(postgres) => postgres.sql("SELECT schema_to_xml('public', true, false, '')").into_bytes(),
            None => fs::read(&file).unwrap(),
        };
        let before = contents();
        for message in [refusal_to_start(&fleet), fleet.run("account create other").stderr] {
            assert!(message.contains("from a newer version"), "{message}");
        }
        assert!(contents() == before);
    }
}

#[test]
fn a_restored_database_decides_over_the_copies_in_redis() {
    let mut fleet = Fleet::with(YAML).replicas(0).redis().start();
    let token = fleet.funded("acme", 100);
    let [file, backup] = ["metergate.db", "backup"].map(|name| fleet.folder().join(name));
    fs::copy(&file, &backup).unwrap();
    for _ in 0..2 {
        fleet.add_replica();
        assert_eq!(admitted(fleet.call(&token, "POST /paid")), 10);
        fleet.replicas.clear();
        fs::copy(&backup, &file).unwrap();
        ["db-wal", "db-shm"].iter().for_each(|ending| fs::remove_file(file.with_extension(ending)).unwrap());
    }
}

#[test]
fn a_second_gateway_without_redis_refuses_to_start() {
    for mut fleet in Fleet::with(YAML).on_each_database() {
        assert!(refusal_to_start(&fleet).contains("replicas need Redis"));
        if let Some(postgres) = &mut fleet.postgres {
            postgres.restart();
            eventually_is("1".to_owned(), || postgres.sql("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"));
            assert!(refusal_to_start(&fleet).contains("replicas need Redis"));
        }
        fleet.restart();
        notices(&fleet, "database", true);
    }
}

#[test]
fn a_gateway_does_not_start_without_its_database() {
    let fleet = Fleet::with(YAML).replicas(0).postgres().start();
    fleet.postgres.as_ref().unwrap().crash();
    assert!(refusal_to_start(&fleet).contains("cannot open the database (PostgreSQL at 127.0.0.1:"));
}

#[test]
fn sigterm_ends_a_gateway_that_is_still_waiting_to_start() {
    let fleet = Fleet::with(YAML).replicas(0).start();
    let migration = fs::File::create(fleet.folder().join("metergate.db.migration.lock")).unwrap();
    migration.lock().unwrap();
    let replica = fleet.launch(&[]);
    let_changes_spread();
    assert!(replica.process.is_running() && !replica.is_ready());
    replica.process.signal("TERM");
    replica.process.exit_status();
}
