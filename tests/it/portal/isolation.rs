//! Every route keeps to its session's account, and refuses forged forms.

use super::*;

/// The paths of the routes for customers, read from the router so that a new one cannot be forgotten.
fn routes() -> Vec<(&'static str, String)> {
    let source = between(include_str!("../../../src/portal/mod.rs"), "let pages", "gate::for_customers");
    let mut routes = Vec::new();
    for route in source.split(".route(").skip(1) {
        let path = match between(route, "", ",").trim() {
            "HOME" => "/".to_owned(),
            literal if literal.starts_with('"') => literal.trim_matches('"').to_owned(),
            constant => format!("/{}", constant.to_lowercase()),
        };
        let methods = [("GET", "get("), ("POST", "post(")].into_iter().filter(|(_, call)| route.contains(call));
        routes.extend(methods.map(|(method, _)| (method, path.clone())));
    }
    assert!(routes.len() >= 19, "{routes:?}");
    routes
}

#[test]
fn no_page_or_id_of_one_account_is_reachable_from_another() {
    for mut fleet in blueprint().on_each_database() {
        let (port, receiver) = (add_portal(&mut fleet), Backend::start());
        let token = fleet.funded("victim", 7_654_321);
        fleet.account("other");
        let request = fleet.call(&token, "POST /work").send().request_id();
        let [victim, other] = ["victim", "other"].map(|name| Browser::signed_in(&fleet, port, name));
        victim.submit("/webhooks", &[("url", &format!("{}/private", receiver.url())), ("job.failed", "on")]);
        let id = |prefix: &str| format!("{prefix}{}", between(&victim.get("/webhooks").text(), prefix, "/"));
        let webhook = id("whk_");
        victim.submit(&format!("/webhooks/{webhook}/test"), &[]);
        let (delivery, secret) = (id("msg_"), between(&victim.get("/webhooks").text(), "whsec_", "<"));
        let before = audit(&fleet, "victim");
        let private = ["victim", "7,654,3", "76543", "/private", &token.id, &request, &webhook, &delivery, &secret];
        let fields = [
            ("name", "x"),
            ("nonce", "1"),
            ("bucket", "budget"),
            ("credits", "1"),
            ("plan", "pro"),
            ("period", "day"),
            ("account", "victim"),
        ];

        for (method, pattern) in routes() {
            let id = match pattern.split('/').nth(1).unwrap() {
                "keys" => &token.id,
                "webhooks" => &webhook,
                "deliveries" => &delivery,
                _ => &request,
            };
            let path = pattern.replace("{id}", id);
            let (reply, anonymous) = if method == "GET" {
                let target = format!("{path}?id={request}&account=victim");
                (other.get(&target), Browser::new(port).get(&target))
            } else {
                let with_proof = |proof: &str| victim.form(&path, &[&fields[..], &[("proof", proof)]].concat());
                let forged = [
                    with_proof(""),
                    with_proof(&other.proof()),
                    with_proof(&victim.proof()).header("Origin", "http://elsewhere.example"),
                    with_proof(&victim.proof()).header("Sec-Fetch-Site", "same-site"),
                ];
                assert_eq!(forged.map(|form| form.send().status), [403; 4], "{path}");
                (other.submit(&path, &fields), Browser::new(port).post(&path, &fields))
            };
            let names_an_id = pattern.contains("{id}") || pattern == "/usage/request";
            assert_eq!(reply.status == 404, names_an_id, "{method} {path}: {}", reply.status);
            assert!(path == "/" || [303, 403].contains(&anonymous.status), "{method} {path}");
            for text in private {
                assert!(!reply.text().contains(text) && !anonymous.text().contains(text), "{method} {path}: {text}");
            }
        }
        assert_eq!(audit(&fleet, "victim"), before);

        // A cursor is an id too.
        fleet.call(&token, "POST /work").times(21);
        let cursor = between(&victim.get("/usage").text(), "/usage?cursor=", "\"");
        for path in [format!("/usage?cursor={cursor}"), format!("/webhooks?cursor={delivery}")] {
            let page = other.get(&path).text();
            assert!(!page.contains(&request) && !page.contains("/private"), "{path}");
        }
    }
}

#[test]
fn pages_that_hang_take_no_connection_from_staff() {
    let mut fleet = blueprint().postgres().start();
    let port = add_portal(&mut fleet);
    fleet.account("acme");
    let _lock = fleet.transaction("LOCK TABLE sessions");
    let _strangers: Vec<_> = (0..30).map(|n| Call::to(port, &format!("GET /sign-in?link={n}")).begin()).collect();
    let waiting =
        || fleet.texts("SELECT mode FROM pg_locks WHERE NOT granted AND relation = 'sessions'::regclass").len();
    eventually("the portal's connections are all taken", || waiting() >= 3);
    let began = std::time::Instant::now();
    assert_eq!(fleet.admin("GET /v1/accounts/acme").send().status, 200);
    assert!(began.elapsed().as_secs() < 3, "it waited for the portal's queries to time out");
}
