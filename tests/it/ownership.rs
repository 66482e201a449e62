//! No spelling or repetition of an id lets one account read or cancel another's job.

use crate::jobs::{CONFIG, report, submission, submit};
use crate::support::*;

/// The gateway's own polls go on meanwhile, in each owner's name.
fn asked_by(fleet: &Fleet, token: &Token) -> usize {
    fleet.backend.seen().iter().filter(|request| request.header("X-Metergate-Token") == Some(&token.id)).count()
}

#[test]
fn a_job_belongs_to_every_token_of_its_account_and_to_no_other() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let (owner, sibling, stranger) = (fleet.funded("acme", 100), fleet.token("acme"), fleet.account("other"));
        submit(&fleet, &owner, "crawl", "Job-1");
        for state in ["running", "completed"] {
            report(&fleet, "Job-1", json!({ "status": state }));
            for line in ["GET /jobs/Job-1", "DELETE /jobs/Job-1", "GET /jobs/Job-1/results", "GET /JOBS/%4Aob-1/"] {
                assert_eq!(statuses(&fleet.call(&sibling, line).on(1).times(2)), [200, 200], "{line}");
                assert_eq!(verdicts(&fleet.call(&stranger, line).times(2)), ["404 not_found"; 2], "{line}");
            }
        }
        let response = |line| fleet.call(&stranger, line).send().text();
        assert_eq!(response("GET /jobs/Job-1"), response("GET /jobs/none"), "a stranger cannot tell that it exists");
        assert_eq!(asked_by(&fleet, &stranger), 0);
    }
}

#[test]
fn ids_compare_exactly() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let (owner, sibling) = (fleet.funded("acme", 100), fleet.token("acme"));
        submit(&fleet, &owner, "crawl", "abc");
        for id in ["ABC", "ab", "abc%20", "abc%00", "a%25", "a_c", "%2561bc", "abc;other", "%FF"] {
            let status = fleet.call(&sibling, &format!("GET /jobs/{id}")).send().status;
            assert!(matches!(status, 400 | 404), "{id}: {status}");
        }
        assert_eq!(asked_by(&fleet, &sibling), 0);
    }
}

#[test]
fn every_id_in_the_query_and_the_body_must_be_the_callers() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        submit(&fleet, &fleet.funded("other", 100), "spider", "theirs");
        submit(&fleet, &fleet.funded("acme", 100), "spider", "mine");
        let token = fleet.token("acme");
        let status = |line, body: &str| fleet.call(&token, line).body(body).send().status;
        for (line, body) in [
            ("GET /status", ""),
            ("GET /status?job=theirs", ""),
            ("GET /status?job=mine&job=theirs", ""),
            ("GET /status?job=theirs&job=mine", ""),
            ("GET /status?job=mine;%4AOB=theirs", ""),
            ("GET /status?job=mine&job[]=theirs", ""),
            ("POST /cancel?job=mine", "job=theirs"),
            ("POST /cancel?job=theirs", r#"{"job":"mine"}"#),
            ("POST /cancel", r#"{"job":"theirs","job":"mine"}"#),
            ("POST /cancel", r#"{"job":["mine","theirs"]}"#),
            ("POST /cancel?job=mine", r#"{"job":{"$ne":""}}"#),
        ] {
            assert_eq!(status(line, body), 404, "{line} {body}");
        }
        let packed =
            fleet.call(&token, "POST /cancel?job=mine").header("Content-Encoding", "gzip").body(gzip(b"job=theirs"));
        assert_eq!((packed.send().status, asked_by(&fleet, &token)), (415, 0));
        for (line, body) in
            [("GET /status?job=mine", ""), ("POST /cancel", "job=mine"), ("POST /cancel", r#"{"job":"mine"}"#)]
        {
            assert_eq!(status(line, body), 200, "{line} {body}");
        }
    }
}

#[test]
fn an_id_stays_nobodys_once_two_accounts_have_had_it_even_after_its_job_ended() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let (owner, latecomer) = (fleet.funded("acme", 100), fleet.funded("other --limit running=1", 100));
        assert_eq!(submit(&fleet, &owner, "crawl", "a").charged(), 20);
        report(&fleet, "a", json!({ "status": "completed", "pages": 1 }));
        assert_eq!([&latecomer, &owner].map(|token| fleet.call(token, "GET /jobs/a").send().status), [404, 200]);
        for token in [&latecomer, &latecomer, &owner] {
            assert_eq!(submission(&fleet, token, "crawl", "a").on(1).send().verdict(), "502 upstream_error");
        }
        assert_eq!([&latecomer, &owner].map(|token| fleet.call(token, "GET /jobs/a").send().status), [404, 404]);
        assert_eq!([fleet.balance("acme"), fleet.balance("other")], [98, 100]);
    }
}

#[test]
fn of_accounts_that_are_given_one_id_at_once_one_is_charged_and_none_can_read_it() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let tokens = [0, 1, 2, 3].map(|n| fleet.funded(&format!("account-{n}"), 100));
        let charges = at_once(4, |n| submission(&fleet, &tokens[n], "crawl", "a").on(n).send().charged());
        let reads = tokens.iter().map(|token| fleet.call(token, "GET /jobs/a").send().status);
        let mut results: Vec<_> = charges.into_iter().zip(reads).collect();
        results.sort_unstable();
        assert_eq!(results, [(0, 404), (0, 404), (0, 404), (20, 404)]);
    }
}
