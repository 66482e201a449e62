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
        assert_eq!((packed.send().status, asked_by(&fleet, &token)), (404, 0));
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

fn with_aliases() -> Blueprint {
    let items = "      items: { match: 'GET /items/{id}.jl', reads_job: crawl, buckets: [], cost: 0 }";
    Fleet::with(
        &(crate::jobs::CONFIG.replace("crawl: { id: job.id,", "crawl: { aliases: [data.set, log], id: job.id,")
            + items),
    )
}

fn submit_with_alias(fleet: &Fleet, token: &Token, id: &str, alias: &str) -> Reply {
    let response = Mock::ok().json(json!({ "job": { "id": id }, "data": { "set": alias } }));
    fleet.call(token, "POST /crawl").json(json!({ "limit": 10 })).mock(response).send()
}

#[test]
fn an_alias_reads_its_job_for_its_owner_alone_and_a_range_is_passed_on() {
    for fleet in with_aliases().replicas(2).on_each_database() {
        let (acme, other) = (fleet.funded("acme", 100), fleet.funded("other", 100));
        assert_eq!(["a", "b"].map(|id| submit_with_alias(&fleet, &acme, id, "set").charged()), [20; 2]);
        let part = Mock::status(206).json(json!([1])).header("Content-Range", "bytes 5-7/10");
        let reply = fleet.call(&acme, "GET /items/set.JL").header("Range", "bytes=5-7").mock(part).on(1).send();
        assert_eq!((reply.status, &*reply.text(), reply.header("Content-Range")), (206, "[1]", Some("bytes 5-7/10")));
        assert_eq!(fleet.backend.seen_at("/items/set.jl")[0].header("Range"), Some("bytes=5-7"));
        for (token, name) in [(&other, "set.jl"), (&acme, "set"), (&acme, "set.jl.jl"), (&acme, "c.jl")] {
            assert_eq!(fleet.call(token, &format!("GET /items/{name}")).send().status, 404, "{name}");
        }
    }
}

#[test]
fn an_id_that_two_accounts_get_is_nobodys_whether_or_not_it_is_an_alias() {
    for fleet in with_aliases().on_each_database() {
        let (acme, other) = (fleet.funded("acme", 100), fleet.funded("other", 100));
        submit_with_alias(&fleet, &acme, "a", "set-a");
        submit_with_alias(&fleet, &acme, "b", "set-b");
        for (id, alias, shared) in [("x", "set-a", "set-a"), ("y", "b", "b"), ("set-b", "z", "set-b")] {
            assert_eq!(submit_with_alias(&fleet, &other, id, alias).verdict(), "502 upstream_error");
            let statuses =
                [&acme, &other].map(|token| fleet.call(token, &format!("GET /items/{shared}.jl")).send().status);
            assert_eq!(statuses, [404; 2], "{shared}");
        }
        assert_eq!((fleet.call(&acme, "GET /items/a.jl").send().status, fleet.balance("other")), (200, 100));
    }
}
