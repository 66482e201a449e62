//! `per: ip`, and tokens that are confined to networks.

use super::{in_turn, one_bucket};
use crate::support::*;

const PUBLIC: &str = "
    buckets: { visitors: { per: ip, kind: token_bucket, limit: 2/day } }
    routes: { work: { match: GET /work, public: true, buckets: [visitors] } }";

fn visit(fleet: &Fleet, chains: &[&str]) -> Vec<u16> {
    in_turn(chains.iter().map(|chain| fleet.anonymous("GET /work").header("X-Forwarded-For", chain)))
}

#[test]
fn each_address_has_a_counter_and_a_client_cannot_choose_its_own() {
    for fleet in Fleet::with(&format!("{PUBLIC}\n    trusted_proxies: [127.0.0.1, 192.0.2.0/24]")).alone_and_shared() {
        let same = ["203.0.113.1:4711", "::ffff:203.0.113.1, 192.0.2.7", "198.51.100.9, 203.0.113.1", "203.0.113.2"];
        assert_eq!(visit(&fleet, &same), [200, 200, 429, 200]);
        let networks = ["2001:db8:0:1::1", "[2001:db8:0:1::2]:80", "2001:db8:0:1:ffff::3", "2001:db8:0:2::1"];
        assert_eq!(visit(&fleet, &networks), [200, 200, 429, 200]);
        assert_eq!(visit(&fleet, &["198.51.100.1, unknown", "198.51.100.2, x", ""]), [200, 200, 429]);
        let refusal = fleet.anonymous("GET /work").send();
        assert_eq!((refusal.verdict().as_str(), refusal.limit()), ("429 rate_limited", 2));
    }
    assert_eq!(visit(&Fleet::with(PUBLIC).start(), &["203.0.113.3", "203.0.113.4", "203.0.113.5"]), [200, 200, 429]);
}

#[test]
fn accounts_at_one_address_share_its_counter_and_can_read_it() {
    let fleet = one_bucket("per: ip, kind: window, limit: 2/day").start();
    let (acme, other) = (fleet.account("acme"), fleet.account("other"));
    assert_eq!(in_turn([&acme, &other, &acme].map(|token| fleet.call(token, "GET /work"))), [200, 200, 429]);
    let left = |address| {
        fleet.call(&acme, "GET /limits").header("X-Forwarded-For", address).send().json()["limits"][0]["remaining"]
            .take()
    };
    assert_eq!([left("127.0.0.1"), left("203.0.113.1")], [0, 2]);
    assert!(fleet.run("account set acme --limit one=9/day").stderr.contains("only its own limit"));
}

#[test]
fn a_token_works_only_from_its_networks() {
    for fleet in one_bucket("per: token, kind: window, limit: 99/day").on_each_database() {
        fleet.account("acme");
        let token = fleet.token("acme --routes work --ips 203.0.113.7/24,2001:db8::/32");
        let from = |chain: &str| fleet.call(&token, "GET /work").header("X-Forwarded-For", chain).send().status;
        assert_eq!(["203.0.113.9", "2001:db8:5::1", "203.0.113.9, 198.51.100.9", ""].map(from), [200, 200, 403, 403]);
        let shown = fleet.cli("token list acme")[1].take();
        assert_eq!((&shown["ips"], &shown["routes"]), (&json!(["203.0.113.0/24", "2001:db8::/32"]), &json!(["work"])));

        let explain =
            |ip: &str| fleet.cli(&format!("explain GET /work --token {} --ip {ip}", token.id))["refusal"].take();
        assert_eq!(
            (explain("203.0.113.9"), explain("198.51.100.9")["error"].take()),
            (Value::Null, json!("forbidden"))
        );

        let change =
            |ips: Value| fleet.admin(&format!("PATCH /v1/tokens/{}", token.id)).json(json!({ "ips": ips })).send();
        assert_eq!(statuses(&[change(json!(["10.0.0.0/33"])), change(json!([]))]), [400, 200]);
        eventually_is(200, || from("198.51.100.9"));
    }
}

#[test]
fn an_import_confines_a_token() {
    let fleet = one_bucket("per: token, kind: window, limit: 99/day").start();
    let secret = "an-imported-secret-0123456789";
    let line = json!({ "name": "acme", "tokens": [{ "secret": secret, "ips": ["203.0.113.9"] }] });
    std::fs::write(fleet.folder().join("accounts.jsonl"), line.to_string()).unwrap();
    fleet.cli("import accounts.jsonl");
    let from = |address| fleet.anonymous("GET /work").bearer(secret).header("X-Forwarded-For", address);
    assert_eq!(in_turn(["203.0.113.9", "203.0.113.10"].map(from)), [200, 403]);
}
