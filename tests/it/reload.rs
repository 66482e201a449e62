//! The configuration file is read again on SIGHUP and when it changes.

use std::fs;
use std::os::unix::fs::symlink;

use crate::jobs;
use crate::support::*;

/// `GET /limits` tells which file is in force without using anything.
fn config(limit: u32) -> String {
    format!(
        "
buckets:
  daily: {{ per: token, kind: window, limit: {limit}/day }}
  slots: {{ per: account, kind: concurrency, limit: 1 }}
routes:
  work: {{ match: GET /work, buckets: [daily] }}
  paid: {{ match: GET /paid, buckets: [slots], cost: {limit} }}
  limits: {{ match: GET /limits, serve: limits }}
"
    )
}

#[track_caller]
fn wait_for_limit(fleet: &Fleet, token: &Token, limit: u32) {
    for on in 0..fleet.replicas.len() {
        eventually_is(Some(json!(limit)), || {
            let response = fleet.call(token, "GET /limits").on(on).send().json();
            response["limits"].as_array()?.iter().find(|row| row["bucket"] == "daily").map(|row| row["limit"].clone())
        });
    }
}

#[test]
fn a_reload_keeps_the_counters_even_if_buckets_and_routes_move() {
    for fleet in Fleet::with(&config(2)).alone_and_shared() {
        let token = fleet.account("acme");
        assert_eq!(statuses(&fleet.call(&token, "GET /work").times(4)), [200, 200, 429, 429]);
        let moved = (config(5)
            .replace("buckets:\n", "buckets:\n  added: { per: token, kind: window, limit: 9/day }\n"))
        .replace("routes:\n", "routes:\n  added: { match: GET /added, buckets: [added] }\n");
        fleet.configure(&moved);
        wait_for_limit(&fleet, &token, 5);
        assert_eq!(statuses(&fleet.call(&token, "GET /work").times(4)), [200, 200, 200, 429]);
        assert_eq!(fleet.call(&token, "GET /added").send().remaining(), 8);
    }
}

#[test]
fn a_file_is_read_again_whether_it_is_rewritten_renamed_or_swapped_by_symlink() {
    let fleet = Fleet::with(&config(1)).start();
    let (token, path) = (fleet.account("acme"), |name: &str| fleet.folder().join(name));
    fs::write(fleet.config_file(), Fleet::complete(&config(2))).unwrap();
    wait_for_limit(&fleet, &token, 2);
    fleet.configure(&config(3));
    wait_for_limit(&fleet, &token, 3);

    // As Kubernetes updates a mounted ConfigMap: the file is a link through a folder's link, and that is swapped.
    let link = |target: &str, name: &str| {
        symlink(target, path("link")).and_then(|()| fs::rename(path("link"), path(name))).unwrap()
    };
    for limit in [4, 5] {
        fs::create_dir(path(&format!("v{limit}"))).unwrap();
        fs::write(path(&format!("v{limit}/file")), Fleet::complete(&config(limit))).unwrap();
    }
    link("v4", "data");
    link("data/file", "metergate.yaml");
    wait_for_limit(&fleet, &token, 4);
    link("v5", "data");
    wait_for_limit(&fleet, &token, 5);
}

#[test]
fn sighup_reloads_and_does_not_stop_the_gateway() {
    let fleet = Fleet::with(&config(5)).start();
    let (token, process) = (fleet.account("acme"), &fleet.replicas[0].process);
    assert_eq!(fleet.call(&token, "GET /work").send().remaining(), 4);
    let mentions = || process.stderr().matches("reload").count();
    let before = mentions();
    process.signal("HUP");
    eventually("the reload is logged", || mentions() > before);
    assert_eq!(fleet.call(&token, "GET /work").send().remaining(), 3);
}

#[test]
fn a_file_with_an_error_or_no_file_leaves_the_old_one_in_force_and_is_logged() {
    let fleet = Fleet::with(&config(5)).start();
    let (token, replica) = (fleet.account("acme"), &fleet.replicas[0]);
    fleet.configure(&config(9).replace("buckets: [daily]", "buckets: [dayly]"));
    replica.wait_for_log("dayly");
    assert!(replica.process.stderr().contains("metergate.yaml:6"), "the log gives the file and line");
    assert_eq!(fleet.call(&token, "GET /work").send().limit(), 5);

    fs::remove_file(fleet.config_file()).unwrap();
    replica.process.signal("HUP");
    replica.wait_for_log("No such file");
    assert_eq!((fleet.call(&token, "GET /work").send().limit(), replica.is_ready()), (5, true));
    fleet.configure(&config(7));
    wait_for_limit(&fleet, &token, 7);
}

#[test]
fn a_request_in_flight_keeps_its_slot_and_finishes_on_its_old_terms() {
    for fleet in Fleet::with(&config(2)).alone_and_shared() {
        let token = fleet.funded("acme", 20);
        let call = fleet.call(&token, "GET /paid");
        let held = fleet.hold(call.clone(), Mock::ok());
        fleet.configure(&config(7));
        wait_for_limit(&fleet, &token, 7);
        assert_eq!(verdicts(&call.times(2)), ["429 concurrency_limited"; 2]);
        assert_eq!([held.finish().charged(), call.send().charged(), fleet.balance("acme")], [2, 7, 11]);
    }
}

#[test]
fn no_request_is_lost_or_counted_twice_while_the_file_is_reloaded() {
    let fleet = Fleet::with(&config(1000)).start();
    let call = fleet.call(&fleet.account("acme"), "GET /work");
    at_once(4, |client| {
        for turn in 0..10 {
            if client == 0 {
                fleet.configure(&config(1001 + turn));
                fleet.replicas[0].process.signal("HUP");
            }
            assert_eq!(statuses(&call.times(10)), [200; 10]);
        }
    });
    let reply = call.send();
    assert_eq!(reply.limit() - reply.remaining(), 401);
}

#[test]
fn a_reload_can_point_at_another_backend() {
    let (fleet, other) = (Fleet::with(&config(1)).start(), Backend::start());
    let token = fleet.account("acme");
    assert_eq!(fleet.call(&token, "GET /work").send().status, 200);
    fleet.configure(&format!("{}upstreams: {{ default: {{ url: \"{}\" }} }}", config(2), other.url()));
    wait_for_limit(&fleet, &token, 2);
    assert_eq!((fleet.call(&token, "GET /work").send().status, fleet.backend.count(), other.count()), (200, 1, 1));
}

#[test]
fn stores_and_threads_change_only_with_a_restart_and_the_log_says_so() {
    let fleet = Fleet::with(&config(1)).start();
    let token = fleet.account("acme");
    fleet.configure(&format!("{}threads: 3\ndatabase: {{ url: \"sqlite://other.db\" }}", config(2)));
    wait_for_limit(&fleet, &token, 2);
    for word in ["restart", "threads", "database"] {
        fleet.replicas[0].wait_for_log(word);
    }
    assert!(!fleet.folder().join("other.db").exists());
}

#[test]
fn an_account_whose_plan_is_gone_gets_the_buckets_own_limits_and_an_error_in_the_log() {
    let plans = "plans: { free: { limits: { daily: 2/day } }, platinum: { limits: { daily: 9/day } } }";
    let fleet = Fleet::with(&(config(5) + plans)).start();
    let token = fleet.account("acme --plan platinum");
    wait_for_limit(&fleet, &token, 9);
    fleet.configure(&(config(5) + "plans: { free: { limits: { daily: 2/day } } }"));
    wait_for_limit(&fleet, &token, 5);
    assert_eq!(fleet.call(&token, "GET /work").send().status, 200);
    fleet.replicas[0].wait_for_log("platinum");
}

#[test]
fn removing_a_plan_logs_how_many_accounts_have_it_before_any_of_them_calls() {
    let mut fleet = Fleet::with(&(config(5) + "plans: { free: {}, gold: {}, unused: {} }")).start();
    for account in ["a --plan gold", "b --plan gold", "c"] {
        wait_for_limit(&fleet, &fleet.account(account), 5);
    }
    fleet.configure(&(config(5) + "plans: { free: {} }"));
    for _ in 0..2 {
        fleet.replicas[0].wait_for_log("2 accounts");
        let log = fleet.replicas[0].process.stderr();
        let errors: Vec<_> = log.lines().filter(|line| line.contains("ERROR")).collect();
        assert!(errors.len() == 1 && errors[0].contains("gold"), "{log}");
        fleet.restart();
    }
}

#[test]
fn a_shadow_bucket_that_is_put_in_force_starts_from_what_it_counted() {
    for fleet in Fleet::with(&config(5).replace("/day", "/day, shadow: true")).alone_and_shared() {
        let token = fleet.account("acme");
        fleet.call(&token, "GET /work").times(3);
        fleet.configure(&config(4));
        wait_for_limit(&fleet, &token, 4);
        assert_eq!(statuses(&fleet.call(&token, "GET /work").times(2)), [200, 429]);
    }
}

#[test]
fn an_open_job_is_settled_at_the_price_it_was_opened_at() {
    let fleet = Fleet::with(jobs::CONFIG).start();
    let token = fleet.funded("acme", 100);
    jobs::submit(&fleet, &token, "crawl", "a");
    fleet.configure(&jobs::CONFIG.replace("each: 2", "each: 5").replace("GET /balance", "GET /funds"));
    eventually_is(200, || fleet.call(&token, "GET /funds").send().status);
    jobs::report(&fleet, "a", json!({ "status": "completed", "pages": 3 }));
    assert_eq!((fleet.call(&token, "GET /jobs/a").send().status, fleet.balance("acme")), (200, 94));
}
