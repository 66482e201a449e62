//! The Keys page.

use std::process::Command;

use super::*;

fn secret_in(page: &Reply) -> String {
    between(&page.text(), r#"class="secret">"#, "<")
}

fn tokens(fleet: &Fleet) -> Value {
    fleet.admin("GET /v1/accounts/acme/tokens").send().json()["tokens"].take()
}

#[test]
fn a_new_key_comes_with_a_line_that_works_and_can_be_rotated_and_revoked() {
    let mut fleet = blueprint().start();
    let port = add_portal(&mut fleet);
    let api_url = format!("max_keys: 3\n      api_url: http://127.0.0.1:{}", fleet.replicas[0].port);
    fleet.configure(&CONFIG.replace("max_keys: 3", &api_url));
    fleet.replicas[0].wait_for_log("the configuration is reloaded");
    fleet.cli("account create acme");
    let browser = Browser::signed_in(&fleet, port, "acme");
    let create = || browser.submit("/keys", &[("name", " <b>ci "), ("nonce", "1")]);
    let (created, repeated) = (create(), create());
    assert_says(&created, 200, &["&lt;b&gt;ci", "1 of 3"]);
    assert_eq!(secret_in(&created), secret_in(&repeated));
    let line = format!("curl {} --silent --noproxy '*'", between(&created.text(), ">curl ", "<"));
    eventually("the line works", || Ran::of(Command::new("sh").args(["-c", &line])).stdout.contains(r#""credits":0"#));

    let status = |page: &Reply| fleet.anonymous("GET /balance").bearer(&secret_in(page)).send().status;
    let key = format!("/keys/{}", tokens(&fleet)[0]["id"].as_str().unwrap());
    assert_eq!(browser.submit(&format!("{key}/name"), &[("name", "live")]).status, 303);
    let rotated = browser.submit(&format!("{key}/rotate"), &[("nonce", "2")]);
    eventually_is([401, 200], || [status(&created), status(&rotated)]);
    assert!(!browser.get("/keys").text().contains(&secret_in(&rotated)));
    assert_eq!(browser.submit(&format!("{key}/revoke"), &[]).status, 303);
    eventually_is(401, || status(&rotated));
    let changes = ["portal token.revoke", "portal token.rotate", "portal token.change", "portal token.create"];
    assert_eq!(audit(&fleet, "acme")[..4], changes);
}

#[test]
fn keys_created_at_once_stay_within_the_most() {
    for mut fleet in blueprint().on_each_database() {
        let port = add_portal(&mut fleet);
        fleet.account("acme");
        let browser = Browser::signed_in(&fleet, port, "acme");
        let proof = browser.proof();
        let forms = (0..8).map(|nonce| browser.form("/keys", &[("proof", &proof), ("nonce", &nonce.to_string())]));
        let replies = std::thread::scope(|scope| {
            let threads: Vec<_> = forms.map(|form| scope.spawn(move || form.send())).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        });
        assert_eq!((count(&replies, 200), count(&replies, 409)), (2, 6));
    }
}

#[test]
fn a_budget_binds_and_loosens_nothing_that_staff_set() {
    for mut fleet in blueprint().on_each_database() {
        let (port, token) = (add_portal(&mut fleet), fleet.funded("acme", 100));
        let browser = Browser::signed_in(&fleet, port, "acme");
        let set = |credits, period| {
            let fields = [("bucket", "budget"), ("credits", credits), ("period", period)];
            let status = browser.submit(&format!("/keys/{}/budget", token.id), &fields).status;
            format!("{status} {}", tokens(&fleet)[0]["limits"]["budget"].as_str().unwrap_or("none"))
        };
        let staff_set = |change| fleet.admin(&format!("PATCH /v1/tokens/{}", token.id)).json(change).send().json();
        assert_eq!(set("10", "day"), "303 10/day");
        eventually_is(429, || fleet.call(&token, "POST /work").send().status);
        assert_eq!(
            [set("900", "month"), set("x", "day"), set("", "day")],
            ["303 900/month", "400 900/month", "303 none"]
        );

        fleet.cli("account set acme --plan pro");
        assert_eq!([set("101", "day"), set("100", "hour"), set("60", "day")], ["403 none", "403 none", "303 60/day"]);
        let before = staff_set(json!({ "limits": { "budget": "50/day" }, "routes": ["work"], "expires": "30d" }));
        assert_eq!([set("51", "day"), set("", "day")], ["403 50/day", "303 50/day"]);
        assert_eq!([set("20", "day"), set("40", "day"), set("60", "day")], ["303 20/day", "303 40/day", "403 40/day"]);
        assert_eq!(set("", "day"), "303 50/day");

        let smuggled = [("name", "n"), ("nonce", "1"), ("routes", ""), ("expires", "never"), ("limits", "")];
        for action in ["name", "rotate"] {
            assert!(browser.submit(&format!("/keys/{}/{action}", token.id), &smuggled).status < 400);
        }
        for field in ["limits", "routes", "expires_at"] {
            assert_eq!(tokens(&fleet)[0][field], before[field]);
        }
    }
}

#[test]
fn a_budget_gives_way_when_the_plan_comes_to_allow_less() {
    for mut fleet in blueprint().on_each_database() {
        let (port, token) = (add_portal(&mut fleet), fleet.funded("acme", 100));
        let browser = Browser::signed_in(&fleet, port, "acme");
        let in_force = || fleet.cli(&format!("explain POST /work --token {}", token.id))["limits"][1]["limit"].clone();
        let fields = [("bucket", "budget"), ("credits", "900"), ("period", "day")];
        assert_eq!(browser.submit(&format!("/keys/{}/budget", token.id), &fields).status, 303);
        assert_eq!(in_force(), "900/day");

        fleet.cli("account set acme --plan pro --limit budget=4/day");
        eventually_is(403, || fleet.call(&token, "POST /work").send().status);
        assert_says(&browser.get("/keys"), 200, &["900/day Not in force: this key is allowed 4/day"]);
        fleet.cli("account set acme --limit budget=1000/day");
        eventually_is(200, || fleet.call(&token, "POST /work").send().status);
        assert_eq!(in_force(), "900/day");
    }
}
