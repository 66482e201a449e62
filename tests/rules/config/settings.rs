//! What a valid file means.

use std::path::PathBuf;
use std::time::Duration;

use metergate::config::{AuthSource, Database, LogFormat, OnFailure, RedisNodes, Serve};
use metergate::domain::bucket::{Kind, Limits, Origin, Overrides, Scope};

use super::{load, source};

pub const WHOLE: &str = include_str!("whole.yaml");

#[test]
fn a_file_with_every_section_loads() {
    let config = source(WHOLE).with_variable("BACKEND_KEY", "k").parse().unwrap();
    let startup = &config.startup;
    assert_eq!(startup.tls.as_ref().unwrap().cert, PathBuf::from("conf/cert.pem"));
    assert_eq!((startup.threads, startup.log_format), (Some(4), Some(LogFormat::Json)));
    assert_eq!((config.shutdown_delay.as_secs(), config.shutdown_grace.as_secs()), (5, 120));
    assert_eq!(config.trusted_proxies, ["10.0.0.0/8".parse().unwrap()]);
    assert_eq!(config.cors.as_ref().unwrap().origins, ["https://app.example"]);
    assert_eq!(config.upstreams["default"].headers[0].1, "Bearer k");
    let images = &config.upstreams["images"].addresses[0];
    assert_eq!((images.tls, images.host.as_str(), images.port), (true, "images.internal", 443));
    let browsers = &config.buckets["browsers"];
    assert_eq!((browsers.scope, browsers.kind), (Scope::Gateway, Kind::Concurrency));
    assert_eq!(browsers.queue, Some(Duration::from_secs(30)));
    assert!(config.buckets["stricter"].shadow && config.buckets["endpoint"].each_route);
    assert_eq!(config.default_plan(), "free");
    assert_eq!(config.plans["pro"]["endpoint.search"].to_string(), "100/min");

    let routes = &config.routes;
    assert!(routes["search"].uses_bucket("create") && routes["search"].uses_bucket("account"));
    assert_eq!((routes["search"].cost.least(), routes["search"].clamps.len()), (1, 2));
    assert_eq!(routes["balance"].serve, Some(Serve::Balance));
    assert_eq!(
        (routes["logo"].upstream.otherwise, &routes["logo"].auth),
        (1, &Some(vec![AuthSource::Query("key".into())]))
    );
    assert!(routes["browser"].websocket && routes["health"].public && routes["health"].buckets.is_empty());
}

#[test]
fn only_upstreams_and_routes_are_required() {
    let config = load("");
    assert_eq!(config.startup.listen.to_string(), "127.0.0.1:8080");
    assert_eq!(config.startup.admin_listen.to_string(), "127.0.0.1:9090");
    assert_eq!(config.startup.database, Database::Sqlite("conf/metergate.db".into()));
    assert!(config.startup.redis.is_none() && config.admin_token.is_none() && config.cors.is_none());
    assert!(config.access_log && config.trusted_proxies.is_empty());
    assert_eq!(config.default_plan(), "default");
    let route = &config.routes["search"];
    assert_eq!((route.weight, route.cost.least(), route.timeout.as_secs(), route.max_body), (1, 0, 120, 10 << 20));
    assert_eq!(config.wire.headers.all().count(), 7);
}

#[test]
fn routes_take_the_defaults_that_suit_them() {
    let config = load(
        "buckets: { b: { per: token, kind: window, limit: 1/s } }
defaults: { buckets: b, cost: 3, timeout: 5s, max_body: 64KiB }
routes:
  plain: { match: GET /a }
  own: { match: GET /b, buckets: [], cost: 0, timeout: 6m, max_body: 1000 }
  public: { match: GET /c, public: true }
  served: { match: GET /d, serve: balance }",
    );
    let facts = config.routes.values().map(|route| (route.buckets.len(), route.cost.least(), route.max_body));
    assert_eq!(facts.collect::<Vec<_>>(), [(1, 3, 65536), (0, 0, 1000), (0, 0, 65536), (1, 0, 65536)]);
    assert_eq!(config.shutdown_grace, Duration::from_mins(6));
}

#[test]
fn the_nearest_limit_applies_and_a_routes_own_comes_first() {
    let config = load(
        "buckets:
  t: { per: token, kind: window, limit: 1/s }
  a: { per: account, kind: window, limit: 1/s }
  g: { per: gateway, kind: window, limit: 1/s }
defaults: { buckets: [t, a, g] }",
    );
    let limits =
        |names: &[&str]| -> Limits { names.iter().map(|name| (name.to_string(), "9/s".parse().unwrap())).collect() };
    let (all, own, none) = (limits(&["t", "a", "g"]), limits(&["t", "t.search", "a.search", "g.search"]), limits(&[]));
    let applied = |token, account, plan| {
        let overrides = Overrides { token: Some(token), account: Some(account), plan: Some(plan) };
        let applied = config.routes["search"].buckets.iter().map(|draw| draw.applied(overrides));
        applied.map(|applied| (applied.origin, applied.for_route)).collect::<Vec<_>>()
    };
    let bucket = (Origin::Bucket, false);
    assert_eq!(applied(&all, &all, &own), [(Origin::Token, false), (Origin::Account, false), bucket]);
    assert_eq!(applied(&none, &own, &all), [(Origin::Account, true), (Origin::Account, true), bucket]);
    assert_eq!(applied(&none, &none, &own), [(Origin::Plan, true), (Origin::Plan, true), bucket]);
    assert_eq!(applied(&none, &none, &none), [bucket; 3]);
}

#[test]
fn redis_is_one_server_a_cluster_or_found_by_sentinels() {
    let redis = |yaml| load(yaml).startup.redis.unwrap();
    let single = redis("redis: { url: rediss://a/2 }");
    assert!(matches!(single.nodes, RedisNodes::Single(_)));
    assert_eq!((&*single.prefix, single.timeout.as_millis(), single.on_failure), ("metergate", 250, OnFailure::Local));
    let cluster = redis("redis: { cluster: [redis://a:6379, redis://b:6379], on_failure: Deny }");
    assert!(matches!(cluster.nodes, RedisNodes::Cluster(nodes) if nodes.0.len() == 2));
    assert_eq!(cluster.on_failure, OnFailure::Deny);
    let sentinel = redis("redis: { sentinel: { master: main, nodes: [redis://a:26379] } }");
    assert!(matches!(sentinel.nodes, RedisNodes::Sentinel { master, .. } if master == "main"));
}

#[test]
fn a_header_is_renamed_or_left_out() {
    let headers = load("wire: { headers: { limit: X-Quota, reset: null } }").wire.headers;
    assert_eq!(headers.limit.unwrap(), "x-quota");
    assert_eq!(headers.remaining.unwrap(), "x-ratelimit-remaining");
    assert_eq!(headers.reset, None);
}

#[test]
fn anchors_and_merge_keys_work() {
    let config = load(
        "routes:
  a: &base { match: &a GET /a, weight: 2, cost: &cost { each: 2, reserve: urls }, clamp: { n: { max: 5 } } }
  b: { <<: *base, match: GET /b, weight: 3 }
  c: { match: GET /c, cost: { <<: *cost, count: pages } }",
    );
    let (b, c) = (&config.routes["b"], &config.routes["c"]);
    assert_eq!((b.weight, b.cost.least(), b.clamps.len()), (3, 2, 1));
    assert_eq!((c.cost.least(), &*c.cost.counts().next().unwrap().to_string()), (2, "pages"));
}

#[test]
fn sections_may_be_left_empty() {
    let sections = "tls log cors admin database redis buckets plans defaults wire outcomes prices jobs trusted_proxies";
    for section in sections.split(' ') {
        assert_eq!(load(&format!("{section}:")).default_plan(), "default");
    }
    let config = load(
        "plans:
  free:
  pro:
    limits:
prices:
  tiers:
wire:
  headers:
  errors:
  success_fields:
routes:
  a:
    match: GET /a
    clamp:
    cost:
    buckets:",
    );
    assert_eq!(config.plans.keys().collect::<Vec<_>>(), ["free", "pro"]);
}

#[test]
fn names_that_look_like_other_types_stay_text() {
    let config = load(
        "buckets:
  007: { per: token, kind: window, limit: 1/s }
  no: { per: token, kind: window, limit: 1/s }
routes: { 404: { match: GET /a, buckets: [007, no] } }
admin: { token: 00000000000000001e5 }",
    );
    assert!(config.routes["404"].uses_bucket("007") && config.routes["404"].uses_bucket("no"));
    assert_eq!(secrecy::ExposeSecret::expose_secret(&config.admin_token.unwrap()), "00000000000000001e5");
}

#[test]
fn connections_may_idle_for_longer_than_a_load_balancer_keeps_them() {
    assert_eq!([load(""), load("idle_timeout: 75s")].map(|config| config.idle_timeout.as_secs()), [620, 75]);
}

#[test]
fn settings_that_need_a_restart_are_named() {
    let (before, after) = (load(""), load("threads: 2\nredis: { url: redis://a }\nshutdown_delay: 1s"));
    assert_eq!(before.startup.differences(&after.startup), ["threads", "redis"]);
}

#[test]
fn null_is_an_empty_section() {
    let config = load(
        "plans: { free: null, pro: { limits: ~ } }
tls: null
buckets: null
prices: { tiers: null }
routes: { a: { match: GET /a, clamp: null, timeout: 0.250s } }",
    );
    assert_eq!((config.default_plan(), config.plans.len(), config.routes["a"].timeout.as_millis()), ("free", 2, 250));
}
