//! What the gateway promises while its stores and its processes fail.

mod damage;
mod database;
mod process;
mod quotas;
mod redis;
mod secrets;
mod slow_database;
mod startup;
mod topologies;

use std::time::{Duration, Instant};

use crate::support::*;

/// The timeout is long enough that a loaded machine does not pass for an outage.
const YAML: &str = r#"
redis: { url: "${REDIS_URL:-}", timeout: 1s, on_failure: "${ON_FAILURE:-local}" }
buckets:
  daily: { per: token, kind: window, limit: 20/day }
  steady: { per: token, kind: token_bucket, limit: 20/366day }
  parallel: { per: account, kind: concurrency, limit: 4 }
routes:
  daily: { match: GET /daily, buckets: [daily] }
  heavy: { match: GET /heavy, buckets: [daily], weight: 6 }
  steady: { match: GET /steady, buckets: [steady] }
  slow: { match: GET /slow, buckets: [parallel] }
  paid: { match: POST /paid, buckets: [parallel], cost: 10 }
  balance: { match: GET /balance, serve: balance }
  health: { match: GET /health, public: true }
"#;

/// The promised five seconds, and a margin for a loaded machine.
const FIVE_SECONDS: Duration = Duration::from_millis(6500);

/// Waits until every replica has seen `store` go down, or come back.
#[track_caller]
fn notices(fleet: &Fleet, store: &str, is_up: bool) {
    let expected = if is_up { fleet.replicas.len() as f64 } else { 0.0 };
    eventually_is(expected, || fleet.metric("metergate_store_up", &[("store", store)]));
}

/// Takes one unit on each replica, and says whether they all drew on one counter.
fn limits_are_shared(fleet: &Fleet, token: &Token) -> bool {
    let replies = fleet.call(token, "GET /daily").times(fleet.replicas.len() + 1);
    replies.windows(2).all(|pair| pair[1].status == 200 && pair[1].remaining() == pair[0].remaining() - 1)
}

#[track_caller]
fn recovers_from_redis(fleet: &Fleet, account: &str) {
    let ((), took) = timed(|| notices(fleet, "redis", true));
    assert!(took < FIVE_SECONDS, "back after {took:?}");
    assert!(limits_are_shared(fleet, &fleet.token(account)));
}

/// How many of 25 such calls in a row one replica admits.
fn admitted(call: Call) -> usize {
    (0..25).filter(|_| call.send().status == 200).count()
}

/// The balance and what is reserved of it, as a client sees them.
fn balance_and_reserved(fleet: &Fleet, token: &Token) -> (Value, Value) {
    let response = fleet.call(token, "GET /balance").send().json();
    (response["credits"].clone(), response["reserved"].clone())
}

#[track_caller]
fn settles_at(fleet: &Fleet, token: &Token, credits: i64) {
    eventually_is((json!(credits), json!(0)), || balance_and_reserved(fleet, token));
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let began = Instant::now();
    (work(), began.elapsed())
}
