//! Redis behind TLS, a password, sentinels, and as a cluster.

use std::fs;
use std::time::Duration;

use metergate::config::{self, OnFailure, Private, RedisNodes};
use metergate::limiter::SharedMap;
use tempfile::{NamedTempFile, TempDir};

use super::{YAML, admitted, limits_are_shared, notices, recovers_from_redis, settles_at};
use crate::support::*;

const URL: &str = r#"url: "${REDIS_URL:-}""#;
/// The commands that docs/deployment.md gives a user: everywhere, in a cluster, and on a primary that sentinels name.
const COMMANDS: &str = "+ping +select +eval +evalsha +time +hmget +hset +hdel +hscan +pexpire";
const CLUSTER_COMMANDS: &str = "+cluster|slots +asking";
const PRIMARY_COMMANDS: &str = "+role";
const SENTINEL_COMMANDS: &str = "+role +sentinel|masters";

/// Two replicas, with `nodes` in place of `redis.url`.
fn fleet_on(nodes: &str, yaml: &str) -> Fleet {
    Fleet::with(&yaml.replace(URL, nodes)).env("REDIS_URL", "").replicas(2).start()
}

#[test]
fn redis_is_reached_over_tls_only_if_its_certificate_is_trusted() {
    let folder = TempDir::new().unwrap();
    let save = |name: &str, text: String| {
        fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());
    let (cert, key) = (save("cert", own.cert.pem()), save("key", own.signing_key.serialize_pem()));
    let port = free_port().to_string();
    let options = ["--tls-port", &port, "--tls-cert-file", &cert, "--tls-key-file", &key, "--tls-auth-clients", "no"];
    let _redis = Redis::with(&options);
    let url = format!("rediss://127.0.0.1:{port}");
    let fleet = Fleet::with(YAML).env("REDIS_URL", url).env("SSL_CERT_FILE", &cert).replicas(2).start();
    fleet.account("acme");
    recovers_from_redis(&fleet, "acme");
    fleet.launch(&[("SSL_CERT_FILE", &save("other", other.cert.pem()))]).wait_for_log("certificate");
}

#[test]
fn redis_takes_a_user_a_password_and_a_database_number() {
    let redis = Redis::start();
    let user = ["acl", "setuser", "gateway", "on", ">p@ss/word", "~metergate:*"].into_iter().chain(COMMANDS.split(' '));
    redis.cli(&user.collect::<Vec<_>>());
    let url = |password| format!("redis://gateway:{password}@127.0.0.1:{}/3", redis.port);
    let fleet = Fleet::with(YAML).env("REDIS_URL", url("p%40ss%2Fword")).replicas(2).start();
    fleet.account("acme");
    recovers_from_redis(&fleet, "acme");
    assert_eq!([redis.cli(&["dbsize"]), redis.cli(&["-n", "3", "dbsize"])], ["0", "1"]);
    fleet.launch(&[("REDIS_URL", &url("wrong"))]).wait_for_log("WRONGPASS");
}

/// A primary, its standby and their sentinel, with the file that the sentinel keeps its state in.
fn watched_pair() -> ([Redis; 3], NamedTempFile) {
    let primary = Redis::with(&["--repl-diskless-sync-delay", "0"]);
    let standby = Redis::with(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    eventually("the standby is in step", || primary.cli(&["info", "replication"]).contains("state=online"));
    let file = NamedTempFile::new().unwrap();
    let watch =
        format!("sentinel monitor main 127.0.0.1 {} 1\nsentinel down-after-milliseconds main 2000\n", primary.port);
    fs::write(&file, watch).unwrap();
    let sentinel = Redis::with(&[file.path().to_str().unwrap(), "--sentinel"]);
    eventually("the sentinel knows the standby", || sentinel.cli(&["sentinel", "replicas", "main"]).contains("\nok\n"));
    ([primary, standby, sentinel], file)
}

fn wait_for_promotion(sentinel: &Redis, standby: &Redis) {
    let port = standby.port.to_string();
    eventually("the failover", || sentinel.cli(&["sentinel", "get-master-addr-by-name", "main"]).ends_with(&port));
}

#[test]
fn sentinels_lead_to_the_new_primary() {
    let ([primary, standby, sentinel], _file) = watched_pair();
    // The first in the list accepts connections and never responds.
    let silent = Relay::to(sentinel.port);
    silent.freeze();
    let nodes =
        format!(r#"sentinel: {{ master: main, nodes: ["{}", "{}"] }}"#, Redis::url_at(silent.port), sentinel.url());
    let fleet = fleet_on(&nodes, YAML);
    let token = fleet.funded("acme", 100);
    recovers_from_redis(&fleet, "acme");
    fleet.call(&token, "GET /daily").times(5);
    let held = fleet.hold(fleet.call(&token, "POST /paid"), Mock::ok());
    let_changes_spread();

    primary.process.signal("STOP");
    assert_eq!(statuses(&fleet.call(&token, "GET /steady").times(2)), [200, 200]);
    wait_for_promotion(&sentinel, &standby);
    recovers_from_redis(&fleet, "acme");
    assert!(fleet.call(&token, "GET /daily").send().remaining() <= 14, "the standby had the counters");
    assert_eq!(held.finish().charged(), 10);
    settles_at(&fleet, &token, 90);
}

#[test]
fn sliding_windows_sites_and_addresses_keep_their_counts_through_a_failover() {
    let ([primary, standby, sentinel], _file) = watched_pair();
    // Periods under a day are not saved in SQL, so only the standby can know these counts.
    let buckets = "trusted_proxies: [127.0.0.1]
buckets:
  site: { per: account, by: 'host:url', kind: sliding_window, limit: 5/h }
  address: { per: ip, kind: sliding_window, limit: 5/h }\n";
    let yaml = YAML.replace("buckets:\n", buckets) + "  fetch: { match: GET /fetch, buckets: [site, address] }";
    let fleet = fleet_on(&format!(r#"sentinel: {{ master: main, nodes: ["{}"] }}"#, sentinel.url()), &yaml);
    let token = fleet.account("acme");
    recovers_from_redis(&fleet, "acme");
    let admitted = |site: &str, host: u8, requests| {
        let call = fleet.call(&token, &format!("GET /fetch?url=https://{site}/"));
        let call = call.header("X-Forwarded-For", format!("203.0.113.{host}"));
        let replies = at_once(requests, |index| call.clone().on(index).send());
        assert_eq!(count(&replies, 200) + count(&replies, 429), requests);
        count(&replies, 200)
    };
    assert_eq!([admitted("one.com", 1, 8), admitted("www.one.com", 2, 2), admitted("two.com", 1, 2)], [5, 0, 0]);
    assert_eq!(admitted("two.com", 2, 3), 3, "the refusals took nothing from the other bucket");
    // The standby gets writes in order, so once it has this one it has the counts.
    primary.cli(&["set", "marker", "written"]);
    eventually("the standby is in step", || standby.cli(&["get", "marker"]) == "written");

    primary.process.kill();
    wait_for_promotion(&sentinel, &standby);
    recovers_from_redis(&fleet, "acme");
    assert_eq!([admitted("one.com", 3, 2), admitted("three.com", 1, 2)], [0, 0], "a full site, and a full address");
    assert_eq!([admitted("two.com", 3, 4), admitted("three.com", 2, 4)], [2, 2], "what each had left");
}

/// Three shards, and the setting that names them.
fn cluster() -> (Vec<Redis>, String) {
    cluster_of(Redis::with)
}

fn cluster_of(start: impl Fn(&[&str]) -> Redis) -> (Vec<Redis>, String) {
    let mut shards: Vec<Redis> = Vec::new();
    for slots in [["0", "5460"], ["5461", "10922"], ["10923", "16383"]] {
        let bus = free_port().to_string();
        let shard =
            start(&["--cluster-enabled", "yes", "--cluster-port", &bus, "--cluster-require-full-coverage", "no"]);
        shard.cli(&["cluster", "addslotsrange", slots[0], slots[1]]);
        for earlier in &shards {
            earlier.cli(&["cluster", "meet", "127.0.0.1", &shard.port.to_string(), &bus]);
        }
        shards.push(shard);
    }
    let is_whole = |info: String| info.contains("cluster_state:ok") && info.contains("cluster_slots_ok:16384");
    eventually("the cluster forms", || shards.iter().all(|shard| is_whole(shard.cli(&["cluster", "info"]))));
    let nodes = format!("cluster: {}", json!(shards.iter().map(Redis::url).collect::<Vec<_>>()));
    (shards, nodes)
}

#[test]
fn a_cluster_spreads_accounts_and_keeps_admission_all_or_nothing() {
    let (shards, nodes) = cluster();
    let yaml = YAML.replace("buckets:\n", "buckets:\n  all: { per: gateway, kind: window, limit: 10/day }\n")
        + "  scarce: { match: POST /scarce, buckets: [daily, all], cost: 1 }";
    let fleet = fleet_on(&nodes, &yaml);
    let tokens: Vec<_> = (0..4).map(|index| fleet.funded(&format!("account-{index}"), 100)).collect();
    notices(&fleet, "redis", true);
    let replies = at_once(24, |index| fleet.call(&tokens[index / 6], "POST /scarce").on(index).send());
    assert_eq!((count(&replies, 200), count(&replies, 503)), (10, 14));
    for (token, replies) in tokens.iter().zip(replies.chunks(6)) {
        let served = count(replies, 200) as i64;
        assert_eq!(fleet.call(token, "GET /daily").send().remaining(), 19 - served);
        settles_at(&fleet, token, 100 - served);
    }
    assert!(shards.iter().all(|shard| ["5", "6"].contains(&shard.cli(&["dbsize"]).as_str())));
}

#[test]
fn a_cluster_counts_sites_addresses_and_budgets_all_or_nothing() {
    let (_shards, nodes) = cluster();
    let buckets = "buckets:
  site: { per: gateway, by: 'host:url', kind: sliding_window, limit: 5/day }
  address: { per: ip, kind: window, limit: 100/day }
  spend: { per: account, kind: sliding_window, counts: credits, limit: 50/day }\n";
    let yaml = YAML.replace("buckets:\n", buckets)
        + "  fetch: { match: GET /fetch, buckets: [site, address, spend], cost: 2 }
  limits: { match: GET /limits, serve: limits }";
    let fleet = fleet_on(&nodes, &yaml);
    let tokens: Vec<_> = (0..2).map(|index| fleet.funded(&format!("account-{index}"), 100)).collect();
    notices(&fleet, "redis", true);
    let fetch = |index: usize| fleet.call(&tokens[index / 8], &format!("GET /fetch?url=www.site{}.com", index % 2));
    let replies = at_once(16, |index| fetch(index).on(index / 2).send());
    assert_eq!((count(&replies, 200), count(&replies, 503)), (10, 6));
    for (token, replies) in tokens.iter().zip(replies.chunks(8)) {
        let limits = fleet.call(token, "GET /limits").send().json()["limits"].take();
        let left = |name: &str| {
            limits.as_array().unwrap().iter().find(|at| at["bucket"] == name).unwrap()["remaining"].clone()
        };
        assert_eq!([left("address"), left("spend")], [90, 50 - 2 * count(replies, 200)]);
    }
}

#[test]
fn a_shard_that_is_down_affects_only_its_own_accounts() {
    let (mut shards, nodes) = cluster();
    let mut fleet = fleet_on(&nodes, YAML);
    let accounts = (0..40).map(|index| json!({ "name": format!("a{index}"), "tokens": [{ "secret": secret(index) }] }));
    fs::write(fleet.folder().join("accounts"), accounts.map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    fleet.cli("import accounts");
    let tokens: Vec<_> = (0..40).map(|index| Token { id: String::new(), secret: secret(index) }).collect();
    notices(&fleet, "redis", true);

    // So that the replicas know of each other on every shard.
    let_changes_spread();
    shards[0].process.signal("STOP");
    notices(&fleet, "redis", false);
    let (shared, cut_off): (Vec<_>, Vec<_>) = tokens.iter().partition(|token| limits_are_shared(&fleet, token));
    assert!(shared.len() >= 10 && !cut_off.is_empty(), "{} accounts still share limits", shared.len());
    assert_eq!(admitted(fleet.call(cut_off[0], "GET /steady")), 10);
    fleet.add_replica();
    let left = fleet.call(shared[0], "GET /daily").on(2).send().remaining();
    assert_eq!(left, 16, "a replica that starts meanwhile uses the shards that are up");

    shards[0].restart();
    eventually("the shard is back", || shards[0].cli(&["cluster", "info"]).contains("cluster_state:ok"));
    recovers_from_redis(&fleet, "a0");
    assert!(limits_are_shared(&fleet, cut_off[0]));
}

fn secret(index: usize) -> String {
    format!("an-imported-secret-number-{index:08}")
}

#[test]
fn a_shared_map_works_on_one_server_and_on_a_cluster() {
    let (single, (shards, _)) = (Redis::start(), cluster());
    let url = |redis: &Redis| redis.url().parse().unwrap();
    for nodes in [RedisNodes::Single(Private(url(&single))), RedisNodes::Cluster(Private(vec![url(&shards[0])]))] {
        let timeout = Duration::from_secs(2);
        let config = config::Redis {
            nodes,
            prefix: "metergate".into(),
            timeout,
            on_failure: OnFailure::Local,
            tls: Default::default(),
        };
        let map = SharedMap::new(&config, "id", "owed").unwrap();
        let entries: Vec<_> = (1000..3500).map(|n: u32| (n.to_string(), n.to_be_bytes().to_vec())).collect();
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            map.put(&entries).await.unwrap();
            map.remove(&["1000".to_owned()]).await.unwrap();
            let mut found = map.entries().await.unwrap();
            found.sort();
            assert_eq!(found, entries[1..]);
        });
    }
}

/// Adds the user `gateway`, who may do nothing else.
fn allow_only(redis: &Redis, rules: &[&str]) {
    let user = format!("acl setuser gateway on >secret {}", rules.join(" "));
    assert_eq!(redis.cli(&user.split(' ').collect::<Vec<_>>()), "OK");
}

/// `nodes` are reached as `gateway`, with a client certificate.
fn works_with_tls_and_acl(nodes: &str, certificate: &Certificate, servers: &[&Redis]) {
    let Certificate { cert, key, .. } = certificate;
    let nodes = nodes.replace("rediss://", "rediss://gateway:secret@");
    let fleet = fleet_on(&format!("{nodes}, tls: {{ ca: {cert}, cert: {cert}, key: {key} }}"), YAML);
    let token = fleet.funded("acme", 100);
    // How long the many handshakes take depends on the machine.
    notices(&fleet, "redis", true);
    assert!(limits_are_shared(&fleet, &fleet.token("acme")));
    assert_eq!(fleet.call(&token, "POST /paid").send().charged(), 10);
    settles_at(&fleet, &token, 90);
    for server in servers {
        // The client tries to state its name and version, and does without.
        let log = server.cli(&["acl", "log"]);
        let mut refused = log.lines().zip(log.lines().skip(1)).filter(|(name, _)| *name == "object");
        assert!(refused.all(|(_, command)| command.starts_with("client")), "{log}");
    }
    let anonymous = fleet_on(&format!("{nodes}, tls: {{ ca: {cert} }}"), YAML);
    anonymous.replicas[0].wait_for_log("Redis is down");
}

#[test]
fn one_server_takes_a_client_certificate_and_the_documented_acl() {
    let certificate = Certificate::generate();
    let redis = Redis::with_tls(&[], &certificate);
    allow_only(&redis, &["~metergate:*", COMMANDS]);
    works_with_tls_and_acl(&format!("url: \"{}\"", redis.url()), &certificate, &[&redis]);
}

#[test]
fn a_cluster_takes_tls_a_client_certificate_and_the_documented_acl() {
    let certificate = Certificate::generate();
    let (shards, nodes) = cluster_of(|options| Redis::with_tls(options, &certificate));
    shards.iter().for_each(|shard| allow_only(shard, &["~metergate:*", COMMANDS, CLUSTER_COMMANDS]));
    works_with_tls_and_acl(&nodes, &certificate, &shards.iter().collect::<Vec<_>>());
}

#[test]
fn sentinels_take_tls_a_client_certificate_and_the_documented_acl() {
    let certificate = Certificate::generate();
    let primary = Redis::with_tls(&[], &certificate);
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("sentinel monitor main 127.0.0.1 {} 1\n", primary.port)).unwrap();
    let sentinel = Redis::with_tls(&[file.path().to_str().unwrap(), "--sentinel"], &certificate);
    allow_only(&primary, &["~metergate:*", COMMANDS, PRIMARY_COMMANDS]);
    allow_only(&sentinel, &[SENTINEL_COMMANDS]);
    let nodes = format!(r#"sentinel: {{ master: main, nodes: ["{}"] }}"#, sentinel.url());
    works_with_tls_and_acl(&nodes, &certificate, &[&primary, &sentinel]);
}

#[test]
fn the_acl_in_these_tests_is_the_documented_one() {
    let manual = include_str!("../../../docs/deployment.md");
    for commands in [COMMANDS, CLUSTER_COMMANDS, PRIMARY_COMMANDS, SENTINEL_COMMANDS] {
        assert!(manual.contains(&format!("{commands}\n")), "{commands}");
    }
}
