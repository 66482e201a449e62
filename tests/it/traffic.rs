//! Each account's requests, counted by hour, route and outcome.

use std::collections::BTreeMap;

use crate::support::*;

const CONFIG: &str = r#"
buckets:
  daily: { per: account, kind: window, limit: 3/day }
  single: { per: account, kind: concurrency, limit: 1, queue: 200ms }
routes:
  work: { match: GET /work, buckets: [daily] }
  paid: { match: GET /paid, cost: 5 }
  slow: { match: GET /slow, buckets: [single] }
"#;

/// Summed over the hours, as lines like `work rate_limited daily 7`.
fn counted(fleet: &Fleet, account: &str, query: &str) -> Vec<String> {
    let mut sums = BTreeMap::<_, i64>::new();
    for row in
        fleet.admin(&format!("GET /v1/accounts/{account}/traffic{query}")).send().json()["traffic"].as_array().unwrap()
    {
        let key = ["route", "outcome", "bucket"].map(|field| row[field].as_str().unwrap_or("-")).join(" ");
        *sums.entry(key).or_default() += row["requests"].as_i64().unwrap();
    }
    sums.iter().map(|(key, requests)| format!("{key} {requests}")).collect()
}

#[track_caller]
fn wait_for_counts(fleet: &Fleet, account: &str, expected: &[&str]) {
    eventually_is(expected.join("\n"), || counted(fleet, account, "").join("\n"));
}

#[track_caller]
fn line_of(fleet: &Fleet, reply: &Reply) -> Value {
    let find = || fleet.replicas[0].access_log().into_iter().find(|line| line["request_id"] == reply.request_id());
    eventually("the request is logged", || find().is_some());
    find().unwrap()
}

#[test]
fn refusals_are_counted_over_all_replicas_with_their_bucket() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let (acme, other) = (fleet.funded("acme", 5), fleet.account("other"));
        for (n, path) in [["work"; 40].as_slice(), &["paid"; 3], &["nowhere"]].concat().iter().enumerate() {
            fleet.call(&acme, &format!("GET /{path}")).on(n % 2).send();
        }
        fleet.call(&other, "GET /work").send();
        let expected = [
            "- not_found - 1",
            "paid forwarded - 1",
            "paid insufficient_credits - 2",
            "work forwarded - 3",
            "work rate_limited daily 37",
        ];
        wait_for_counts(&fleet, "acme", &expected);
        wait_for_counts(&fleet, "other", &["work forwarded - 1"]);
        assert_eq!(counted(&fleet, "acme", "?from=2020-01-01T00:00:00+02:00&to=2999-01-01"), expected);
        assert!(counted(&fleet, "acme", "?to=2020-01-01").is_empty());
        for query in ["from=yesterday", "from=2030-01-02&to=2030-01-01"] {
            assert_eq!(fleet.admin(&format!("GET /v1/accounts/acme/traffic?{query}")).send().status, 400);
        }
    }
}

#[test]
fn counts_are_saved_at_shutdown_and_kept_for_90_days() {
    for mut fleet in Fleet::with(CONFIG).on_each_database() {
        let token = fleet.account("acme");
        for (days, route) in [(89, "kept"), (91, "gone")] {
            let hour = now() / 3600 - days * 24;
            fleet.sql(&format!(
                "INSERT INTO traffic SELECT {hour}, id, '{route}', 'forwarded', '', 4 FROM accounts;
                 INSERT INTO fleet_traffic VALUES ({hour}, '{route}', 'forwarded', '', 4, 0)"
            ));
        }
        fleet.call(&token, "GET /work").send();
        fleet.replicas[0].process.signal("TERM");
        assert!(fleet.replicas[0].process.exit_status().success());
        fleet.restart();
        eventually_is(2, || counted(&fleet, "acme", "?from=2020-01-01").len());
        assert_eq!(counted(&fleet, "acme", ""), ["kept forwarded - 4", "work forwarded - 1"]);
    }
}

#[test]
fn counts_wait_for_a_database_that_cannot_take_them() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let token = fleet.account("acme");
        fleet.sql("ALTER TABLE fleet_traffic RENAME TO away");
        for _ in 0..2 {
            fleet.call(&token, "GET /work").send();
            pause(3500);
        }
        assert!(counted(&fleet, "acme", "").is_empty());
        fleet.sql("ALTER TABLE away RENAME TO fleet_traffic");
        wait_for_counts(&fleet, "acme", &["work forwarded - 2"]);
    }
}

#[test]
fn an_access_line_has_the_client_the_backend_the_bucket_and_the_wait() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.account("acme");
    let forwarded = line_of(&fleet, &fleet.call(&token, "GET /work").send());
    assert_eq!(
        (&forwarded["client_ip"], &forwarded["upstream_url"]),
        (&json!("127.0.0.1"), &json!(fleet.backend.url()))
    );
    assert_eq!((&forwarded["bucket"], &forwarded["queue_ms"]), (&Value::Null, &Value::Null));

    let _held = fleet.hold(fleet.call(&token, "GET /slow"), Mock::status(200));
    let refused = line_of(&fleet, &fleet.call(&token, "GET /slow").send());
    assert_eq!((&refused["bucket"], &refused["upstream_url"]), (&json!("single"), &Value::Null));
    assert!(refused["queue_ms"].as_f64().unwrap() >= 200.0, "{refused}");
}

#[test]
fn a_401_is_logged_with_its_reason_and_counted_for_the_token_s_account() {
    let fleet = Fleet::with(CONFIG).start();
    let (revoked, expired, rotated) = (fleet.account("acme"), fleet.token("acme --expires 1s"), fleet.token("acme"));
    fleet.cli(&format!("token revoke {}", revoked.id));
    fleet.cli(&format!("token rotate {} --grace 1ms", rotated.id));
    let_changes_spread();
    for (call, reason, token) in [
        (fleet.anonymous("GET /work"), "missing", Value::Null),
        (fleet.anonymous("GET /work").bearer("mg_not_a_token"), "unknown", Value::Null),
        (fleet.call(&revoked, "GET /work"), "revoked", json!(revoked.id)),
        (fleet.call(&expired, "GET /work"), "expired", json!(expired.id)),
        (fleet.call(&rotated, "GET /work"), "rotated", json!(rotated.id)),
    ] {
        let line = line_of(&fleet, &call.send());
        assert_eq!((&line["status"], &line["auth_error"], &line["token"]), (&json!(401), &json!(reason), &token));
    }
    wait_for_counts(&fleet, "acme", &["- unauthorized - 3"]);
}
