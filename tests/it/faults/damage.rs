//! Rows that cannot be read or written affect only their owners.

use super::YAML;
use crate::jobs::{CONFIG, report, submit};
use crate::support::*;

/// Changes rows behind the gateway's back, under a new revision.
fn change(fleet: &Fleet, table: &str, assignment: &str, condition: &str) {
    let revision = "revision = (SELECT revision FROM meta)";
    fleet.sql(&format!(
        "BEGIN; UPDATE meta SET revision = revision + 1; UPDATE {table} SET {assignment}, {revision} WHERE {condition}; COMMIT"
    ));
}

#[test]
fn an_unreadable_account_or_token_affects_no_other_and_works_again_once_repaired() {
    for mut fleet in Fleet::with(YAML).redis().on_each_database() {
        let (damaged, kept) = (fleet.funded("damaged", 100), fleet.funded("acme", 100));
        let (broken, leaked) = (fleet.token("acme --name broken"), fleet.token("acme"));
        change(&fleet, "accounts", r#"limits = '"?"'"#, "name = 'damaged'");
        let nonsense = if fleet.postgres.is_some() { "'['" } else { "x'ff00'" };
        change(&fleet, "tokens", &format!("routes = {nonsense}"), "name = 'broken'");
        fleet.cli(&format!("token revoke {}", leaked.id));
        fleet.add_replica();
        let paid = |token| verdicts(&fleet.call(token, "POST /paid").times(2));
        eventually_is(401, || fleet.call(&leaked, "GET /daily").send().status);
        assert_eq!([paid(&damaged), paid(&broken)], [["503 unavailable"; 2], ["401 unauthorized"; 2]]);
        assert_eq!([paid(&kept), paid(&fleet.token("acme"))], [["200"; 2]; 2]);
        assert_eq!(fleet.admin("GET /v1/accounts?limit=1").send().json()["accounts"][0]["name"], "acme");
        fleet.replicas[0].wait_for_log("an account cannot be read");
        fleet.replicas[1].wait_for_log("a token cannot be read");

        fleet.sql("UPDATE accounts SET limits = '{}'; UPDATE tokens SET routes = '[]'");
        for token in [&damaged, &broken] {
            eventually_is([200; 2].to_vec(), || statuses(&fleet.call(token, "GET /balance").times(2)));
        }
    }
}

#[test]
fn an_unreadable_job_keeps_no_other_from_being_polled() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let (damaged, other) = (fleet.funded("damaged", 100), fleet.funded("other", 100));
        submit(&fleet, &damaged, "crawl", "bad");
        submit(&fleet, &other, "crawl", "good");
        fleet.sql("UPDATE jobs SET terms = '?' WHERE id = 'bad'; UPDATE jobs SET next_poll = 0");
        report(&fleet, "good", json!({ "status": "completed", "pages": 1 }));
        eventually_is(98, || fleet.balance("other"));
        let replies =
            at_once(2, |n| [fleet.call(&damaged, "GET /jobs/bad"), fleet.call(&other, "GET /jobs/good")][n].send());
        assert_eq!(verdicts(&replies), ["503 unavailable", "200"]);
        fleet.replicas[0].wait_for_log("a job cannot be read");
    }
}

#[test]
fn a_row_that_cannot_be_written_fails_no_other_accounts_charge() {
    let fleet = Fleet::with(YAML).postgres().start();
    let tokens = ["damaged", "b", "c", "d"].map(|name| fleet.funded(name, 100));
    fleet.sql("ALTER TABLE balances ADD CONSTRAINT frozen CHECK (account_id <> 1 OR credits = 100)");
    let gate = Gate::closed();
    let mut waiting: Vec<_> =
        tokens.iter().map(|token| fleet.call(token, "POST /paid").mock(Mock::ok().after(&gate)).begin()).collect();
    fleet.backend.wait_for(4);
    gate.open();
    waiting[1..].iter_mut().for_each(|connection| assert_eq!(connection.reply().unwrap().charged(), 10));
    fleet.replicas[0].wait_for_log("waiting for its rows");
    fleet.sql("ALTER TABLE balances DROP CONSTRAINT frozen");
    assert_eq!((waiting[0].reply().unwrap().charged(), fleet.balance("damaged")), (10, 90));
}
