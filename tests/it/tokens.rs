//! Who may call, and what the backend learns about them.

use std::fs;

use crate::support::*;

const CONFIG: &str = r#"
    buckets: { daily: { per: token, kind: window, limit: 100/day } }
    plans: { free: {}, pro: {} }
    defaults: { buckets: [daily] }
    routes:
      work: { match: ANY /work }
      other: { match: GET /other }
      paid: { match: GET /paid, cost: 1 }
      logo: { match: GET /logo, auth: ["query:key"] }
      health: { match: GET /health, public: true }
"#;

fn on_both_replicas(fleet: &Fleet, token: &Token) -> Vec<u16> {
    statuses(&fleet.call(token, "GET /work").times(2))
}

#[test]
fn a_token_is_taken_from_either_usual_header() {
    let fleet = Fleet::with(CONFIG).start();
    let secret = fleet.account("acme").secret;
    for (name, value) in [
        ("Authorization", format!("Bearer {secret}")),
        ("authorization", format!("bearer {secret}")),
        ("X-Api-Key", secret.clone()),
    ] {
        assert_eq!(fleet.anonymous("GET /work").header(name, value).send().status, 200, "{name}");
        assert_eq!(fleet.backend.last().header(name), None);
    }
}

#[test]
fn a_missing_or_unknown_token_is_refused_before_the_route_is_looked_for() {
    let fleet = Fleet::with(CONFIG).start();
    let Token { id, secret } = fleet.account("acme");
    for line in ["GET /work", "GET /nowhere", "POST /other"] {
        let call = fleet.anonymous(line);
        let near_misses = ["", "mg_unknown", &id, &secret[..secret.len() - 1], &secret.to_uppercase(), "ключ"];
        let mut calls = Vec::from(near_misses.map(|wrong| call.clone().bearer(wrong)));
        calls.extend([call.clone().header("Authorization", format!("Basic {secret}")), call]);
        for reply in calls.iter().map(Call::send) {
            assert_eq!((reply.verdict().as_str(), reply.header("X-RateLimit-Limit")), ("401 unauthorized", None));
        }
    }
    assert_eq!(fleet.backend.count(), 0);
}

#[test]
fn a_routes_own_auth_replaces_the_usual_headers() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.account("acme");
    let secret = &token.secret;
    assert_eq!(fleet.call(&token, "GET /logo").send().status, 401);
    assert_eq!(fleet.anonymous(&format!("GET /work?key={secret}")).send().status, 401);
    for (query, forwarded) in [
        (format!("key={secret}"), "/logo"),
        (format!("a=%20&key={secret}&b=+"), "/logo?a=%20&b=+"),
        (format!("key={secret}&key={secret}&a=1"), "/logo?a=1"),
    ] {
        assert_eq!(fleet.anonymous(&format!("GET /logo?{query}")).send().status, 200);
        assert_eq!(fleet.backend.last().target, forwarded);
    }
}

#[test]
fn the_backend_learns_who_calls_and_a_client_cannot_change_that() {
    let fleet = Fleet::with(CONFIG).start();
    for (name, options, plan, extended) in
        [("acme", "", "free", "false"), ("big", "--plan pro --extended", "pro", "true")]
    {
        let token = fleet.account(&format!("{name} {options}"));
        let reply = (fleet.call(&token, "GET /work"))
            .header("X-Metergate-Account", "someone")
            .header("x-metergate-extended", "maybe")
            .header("X-Metergate-Anything", "1")
            .header("X-Request-Id", "chosen")
            .header("Connection", "X-Metergate-Plan, X-Metergate-Token")
            .send();
        let seen = fleet.backend.last();
        let told =
            ["Account", "Token", "Plan", "Extended", "Anything"].map(|key| seen.header(&format!("X-Metergate-{key}")));
        assert_eq!(told, [Some(name), Some(token.id.as_str()), Some(plan), Some(extended), None]);
        assert_eq!(seen.header("X-Request-Id"), reply.header("X-Request-Id"));
        assert!(reply.request_id().starts_with("req_"));
    }
}

#[test]
fn a_public_route_needs_no_token_and_carries_no_identity() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.account("acme");
    for call in [fleet.anonymous("GET /health"), fleet.call(&token, "GET /health")] {
        let reply = call.header("X-Metergate-Account", "someone").send();
        assert_eq!((reply.status, reply.header("X-RateLimit-Limit")), (200, None));
        let seen = fleet.backend.last();
        assert_eq!(seen.header("X-Metergate-Account"), None);
        assert!(!format!("{seen:?}").contains(&token.secret));
    }
    assert_eq!(fleet.call(&token, "GET /work").send().remaining(), 99);
}

#[test]
fn a_secret_reaches_no_backend_log_metric_file_or_redis() {
    let redis = Redis::start();
    let relay = Relay::to(redis.port);
    let fleet = Fleet::with(CONFIG).env("REDIS_URL", format!("redis://127.0.0.1:{}", relay.port)).start();
    let token = fleet.funded("acme", 5);
    let random = token.secret.strip_prefix("mg_").unwrap();
    assert!(random.len() >= 22, "too short to hold 128 bits");
    for line in ["GET /paid".to_owned(), format!("GET /logo?key={}", token.secret)] {
        assert_eq!(fleet.call(&token, &line).header("X-Api-Key", &token.secret).send().status, 200);
    }
    eventually_is(2, || fleet.replicas[0].access_log().len());

    let mut places =
        vec![format!("{:?}", fleet.backend.seen()).into_bytes(), fleet.replicas[0].metrics().into(), relay.requests()];
    places.extend(fs::read_dir(fleet.folder()).unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()));
    places.push(fleet.cli("token list acme").to_string().into());
    for (index, place) in places.iter().enumerate() {
        assert!(!String::from_utf8_lossy(place).contains(random), "place {index}");
    }
}

#[test]
fn a_secret_is_withheld_wherever_any_route_reads_one_and_other_text_is_left_alone() {
    let fleet = Fleet::with(CONFIG).start();
    let (token, other) = (fleet.account("acme"), fleet.token("acme"));
    for call in [
        fleet.call(&other, &format!("GET /health?copy={}", other.secret)),
        fleet.call(&other, &format!("GET /logo?key={}", token.secret)),
        fleet.call(&token, &format!("GET /work?key={}", other.secret)),
        fleet.anonymous(&format!("GET /health?key={}", token.secret)),
    ] {
        assert_eq!(call.send().status, 200);
        let seen = format!("{:?}", fleet.backend.last());
        assert!(!seen.contains(&token.secret) && !seen.contains(&other.secret), "{seen}");
    }
    let target = "/work?q=what+is+undefined+in+a+script&key=not-a-secret";
    fleet.anonymous(&format!("GET {target}")).bearer("undefined").header("X-Api-Key", &token.secret).send();
    assert_eq!(fleet.backend.last().target, target);
}

#[test]
fn a_new_token_works_everywhere_at_once_with_its_account_as_it_then_stands() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        fleet.account("acme");
        for round in 1..=5 {
            fleet.cli(&format!("account set acme --limit daily={}/day", round * 10));
            fleet.cli(&format!("credits add acme 2 --ref payment-{round}"));
            for reply in fleet.call(&fleet.token("acme"), "GET /paid").times(2) {
                assert_eq!((reply.status, reply.limit()), (200, round * 10));
            }
        }
    }
}

#[test]
fn a_revoked_token_stops_everywhere_and_the_accounts_others_go_on() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let (kept, revoked) = (fleet.account("acme"), fleet.token("acme"));
        assert_eq!(on_both_replicas(&fleet, &revoked), [200, 200]);
        fleet.cli(&format!("token revoke {}", revoked.id));
        let_changes_spread();
        assert_eq!([on_both_replicas(&fleet, &revoked), on_both_replicas(&fleet, &kept)], [[401, 401], [200, 200]]);
    }
}

#[test]
fn a_suspended_account_is_forbidden_until_it_is_restored_and_uses_nothing_meanwhile() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let token = fleet.account("acme");
        assert_eq!(on_both_replicas(&fleet, &token), [200, 200]);
        fleet.cli("account set acme --suspended");
        let_changes_spread();
        for reply in fleet.call(&token, "GET /work").times(2) {
            assert_eq!((reply.verdict().as_str(), reply.remaining()), ("403 forbidden", 98));
        }
        fleet.cli("account set acme --suspended=false");
        eventually("it is restored", || fleet.call(&token, "GET /work").send().status == 200);
        assert_eq!(fleet.call(&token, "GET /work").send().remaining(), 96);
    }
}

#[test]
fn a_token_expires_by_itself() {
    let fleet = Fleet::with(CONFIG).start();
    fleet.account("acme --limit daily=unlimited");
    let (lasting, brief) = (fleet.token("acme --expires 30d"), fleet.token("acme --expires 4s"));
    assert_eq!(fleet.call(&brief, "GET /work").send().status, 200);
    eventually_is(401, || fleet.call(&brief, "GET /work").send().status);
    assert_eq!(fleet.call(&lasting, "GET /work").send().status, 200);
}

#[test]
fn a_confined_token_reaches_only_its_routes() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        fleet.funded("acme", 1);
        let token = fleet.token("acme --routes other,paid");
        let replies = ["GET /work", "GET /other", "GET /paid"].map(|line| fleet.call(&token, line).send());
        assert_eq!(verdicts(&replies), ["403 forbidden", "200", "200"]);
        assert_eq!(replies.map(|reply| reply.remaining()), [100, 99, 98]);
    }
}

#[test]
fn a_rotated_token_keeps_its_counters_and_its_old_secret_lasts_only_through_the_grace() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let first = fleet.account("acme");
        assert_eq!(fleet.call(&first, "GET /work").send().remaining(), 99);
        let second = Token::shown_in(&fleet.cli(&format!("token rotate {} --grace 1h", first.id)));
        assert_eq!(second.id, first.id);
        assert_eq!([&second, &first].map(|token| fleet.call(token, "GET /work").on(1).send().remaining()), [98, 97]);
        let third = Token::shown_in(&fleet.cli(&format!("token rotate {}", first.id)));
        assert_eq!(on_both_replicas(&fleet, &third), [200, 200]);
        let_changes_spread();
        assert_eq!(on_both_replicas(&fleet, &second), [401, 401]);
    }
}

#[test]
fn a_flood_of_unknown_tokens_is_not_a_flood_of_database_queries() {
    let postgres = Postgres::start();
    postgres.sql("ALTER DATABASE postgres SET log_statement = 'all'");
    let fleet = Fleet::with(CONFIG).env("DATABASE_URL", postgres.url()).start();
    let queries = || postgres.log().matches("LOG:").count();
    let before = queries();
    assert!(before > 0, "the migrations were logged");
    at_once(50, |client| {
        for turn in 0..20 {
            assert_eq!(fleet.anonymous("GET /work").bearer(&format!("mg_{client:024}{turn:024}")).send().status, 401);
        }
    });
    let during = queries() - before;
    assert!(during < 333, "{during} queries for 1000 unknown tokens");
}

#[test]
fn a_secret_with_a_raw_plus_is_accepted_in_a_query_and_scrubbed_from_it() {
    let fleet = Fleet::with(CONFIG).start();
    let file = fleet.folder().join("accounts.jsonl");
    fs::write(&file, json!({ "name": "acme", "tokens": [{ "secret": "ab+cd/ef+gh==" }] }).to_string()).unwrap();
    fleet.cli(&format!("import {}", file.display()));
    for secret in ["ab+cd/ef+gh==", "ab%2Bcd%2Fef%2Bgh%3D%3D", "ab+cd%2Fef%2bgh=="] {
        assert_eq!(fleet.anonymous(&format!("GET /logo?key={secret}&q=a+b&copy={secret}")).send().status, 200);
        assert_eq!(fleet.backend.last().target, "/logo?q=a+b");
    }
}

#[test]
fn a_field_that_repeats_the_secret_is_removed_from_a_body_that_is_read() {
    let fleet = Fleet::with("routes: { read: { match: POST /read, clamp: { n: { max: 5 } } } }").start();
    let token = fleet.account("acme");
    for (sent, forwarded) in [
        (r#"{"api_key":"SECRET","n":1,"auth":{"header":"Bearer SECRET"}}"#, r#"{"n":1,"auth":{}}"#),
        ("api_key=SECRET&n=1", "n=1"),
        ("api_key=SECRET", ""),
    ] {
        let reply = fleet.call(&token, "POST /read").body(sent.replace("SECRET", &token.secret)).send();
        assert_eq!((reply.status, reply.header("X-Clamped")), (200, None));
        assert_eq!(fleet.backend.last().text(), forwarded);
    }
}
