//! What must never be written down, even while everything fails and the log is at its most talkative.

use super::notices;
use crate::support::*;

/// Part of every password, query, body and key below.
const MARK: &str = "hush";

const YAML: &str = r#"
log: { level: trace }
upstreams:
  default: { url: "${UPSTREAM_URL}", headers: { Authorization: Bearer hush-backend } }
buckets:
  daily: { per: token, kind: window, limit: 1000/day }
  watched: { per: token, kind: window, limit: 1/day, shadow: true }
routes:
  work:
    match: POST /work
    auth: [bearer, "query:key"]
    buckets: [daily, watched]
    cost: 1
    timeout: 1s
    clamp: { limit: { max: 5 } }
"#;

fn everything_written_by(replica: &Replica) -> String {
    replica.process.stdout() + &replica.process.stderr()
}

#[test]
fn no_secret_password_query_or_body_reaches_a_log_a_metric_or_a_store() {
    let (redis, postgres) = (Redis::with(&["--requirepass", "hush-redis"]), Postgres::start());
    let relays = [Relay::to(redis.port), Relay::to(postgres.port)];
    let redis_url = |password| format!("redis://:{password}@127.0.0.1:{}", relays[0].port);
    let database_url = Postgres::url_at(relays[1].port).replace('@', ":hush-database@");
    let fleet = Fleet::with(YAML).env("REDIS_URL", redis_url("hush-redis")).env("DATABASE_URL", database_url).start();
    let token = fleet.funded("acme", 1000);
    let mut written = String::new();
    let mut exercise = || {
        let work = fleet.anonymous(&format!("POST /work?q=hush-query&limit=hush&key={}", token.secret));
        let calls = [
            work.clone().header("Idempotency-Key", "hush-key").mock(Mock::ok().json(json!("hush-response"))),
            work.clone().json(json!({ "limit": "hush-body" })).mock(Mock::hang_up()),
            work.clone().header("Content-Type", "application/json").body("{ hush-broken"),
            work.clone().mock(Mock::raw("hush-garbage\r\n\r\n")),
            work.mock(Mock::ok().events(1, 0).cut()),
            fleet.call(&token, "GET /missing?hush-query"),
            fleet.anonymous("POST /work").bearer("mg_hush-unknown-hush-unknown"),
            Call::to(fleet.replicas[0].admin_port, "GET /v1/accounts?hush-query").bearer("hush-admin"),
            fleet.admin("GET /v1/accounts"),
        ];
        written.extend(
            calls.iter().flat_map(Call::try_send).filter(|reply| reply.status >= 400).map(|reply| reply.text()),
        );
    };
    exercise();
    let wrong_password = fleet.launch(&[("REDIS_URL", &redis_url("hush-wrong"))]);
    wrong_password.wait_for_log("Redis is down");
    for (relay, store) in relays.iter().zip(["redis", "database"]) {
        relay.cut();
        exercise();
        notices(&fleet, store, false);
    }
    let (no_database, replica) = (fleet.launch(&[]), &fleet.replicas[0]);
    no_database.process.exit_status();
    written += &(fleet.run("account list").stderr + &replica.metrics());
    replica.process.signal("TERM");
    relays.iter().for_each(Relay::heal);
    replica.process.exit_status();

    assert_eq!(replica.access_log().len(), 21);
    written.extend([replica, &wrong_password, &no_database].map(everything_written_by));
    for line in written.lines() {
        assert!(![MARK, &token.secret, ADMIN_TOKEN].iter().any(|secret| line.contains(secret)), "{line}");
    }
    assert!(relays.iter().all(|relay| !String::from_utf8_lossy(&relay.requests()).contains(&token.secret)));
}
