//! The route that is counted is the route that the backend runs.

use crate::support::*;

/// Each route's limit tells which one was counted.
const CONFIG: &str = r#"
    buckets: { tell: { per: token, kind: window, limit: 1/day, each_route: true } }
    plans:
      default:
        limits: { tell.rest: 100/day, tell.item: 200/day, tell.costly: 300/day, tell.remove: 400/day, tell.part: 500/day }
    defaults: { buckets: [tell] }
    routes:
      rest: { match: "ANY /v1/{*rest}" }
      item: { match: "GET|PUT /v1/items/{id}" }
      costly: { match: [GET /v1/items/Costly, POST /v2/costly] }
      remove: { match: "DELETE /v1/items/{id}" }
      part: { match: "GET /v1/items/{id}/parts" }
"#;

#[test]
fn the_most_specific_path_is_chosen_and_then_its_route_for_the_method() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.account("acme");
    for (line, limit) in [
        ("PATCH /v1/anything/at/all", 100),
        ("GET /v1/items/7/other", 100),
        ("GET /v1/items/7", 200),
        ("PUT /v1/items/7", 200),
        ("GET /v1/items/Costly", 300),
        ("HEAD /v1/items/Costly", 300),
        ("POST /v2/costly", 300),
        ("DELETE /v1/items/7", 400),
        ("GET /v1/items/7/parts", 500),
    ] {
        let (reply, seen) = (fleet.call(&token, line).send(), fleet.backend.last());
        assert_eq!(
            (reply.status, reply.limit(), format!("{} {}", seen.method, seen.target)),
            (200, limit, line.into())
        );
    }
}

#[test]
fn a_wrong_method_is_405_even_where_a_wider_path_would_take_it() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.account("acme");
    for line in ["POST /v1/items/7", "DELETE /v1/items/Costly", "HEAD /v2/costly"] {
        assert_eq!(fleet.call(&token, line).send().status, 405, "{line}");
    }
    let reply = fleet.call(&token, "GET /v2/costly").send();
    assert_eq!((reply.verdict().as_str(), reply.header("Allow")), ("405 method_not_allowed", Some("POST")));
    for line in ["GET /", "GET /v2", "POST /v2/costly/more", "GET /metrics"] {
        assert_eq!(fleet.call(&token, line).send().verdict(), "404 not_found", "{line}");
    }
    assert_eq!(fleet.backend.count(), 0);
}

#[test]
fn no_spelling_of_a_path_escapes_its_route() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.account("acme");
    for path in [
        "/v1/items/costly",
        "/V1/ITEMS/COSTLY",
        "/v1/items/%43ostl%79",
        "/%76%31/items/Costly",
        "//v1///items//Costly",
        "/v1/items/Costly/",
        "/v1/items/Costly;version=2",
        "/v1;a/items;b=c/Costly//",
    ] {
        let reply = fleet.call(&token, &format!("GET {path}?Q=%41")).send();
        assert_eq!((reply.limit(), fleet.backend.last().target.as_str()), (300, "/v1/items/Costly?Q=%41"), "{path}");
    }
}

#[test]
fn the_backend_gets_parameters_as_they_were_sent() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.account("acme");
    for (sent, forwarded) in [
        ("/V1/Items/AbC%20%c3%a9/PARTS", "/v1/items/AbC%20%c3%a9/parts"),
        ("/v1/items/a..b", "/v1/items/a..b"),
        ("/V1/Some/%41/Thing", "/v1/Some/%41/Thing"),
        ("/v1/files/a%2Fb", "/v1/files/a%2Fb"),
    ] {
        assert_eq!(fleet.call(&token, &format!("GET {sent}")).send().status, 200, "{sent}");
        assert_eq!(fleet.backend.last().target, forwarded);
    }
}

#[test]
fn a_path_that_backends_read_in_different_ways_is_refused() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.account("acme");
    for path in [
        "/v1/x/../items/Costly",
        "/v1/./items/Costly",
        "/v1/x/%2e%2E/items/Costly",
        "/v1/x/.%2e/items/Costly",
        "/v1/x/..;/items/Costly",
        "/v1/x/..%2Fitems",
        "/v1/items/..",
        "/v1/items\\Costly",
        "/v1/items%5cCostly",
        "/v1/items%2FCostly",
        "/v1/items/7%2fparts",
    ] {
        assert_eq!(fleet.call(&token, &format!("GET {path}")).send().verdict(), "400 invalid_request", "{path}");
    }
    assert_eq!(fleet.backend.count(), 0);
}

#[test]
fn method_override_headers_are_dropped() {
    let fleet = Fleet::with(CONFIG).start();
    let names = ["X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override"];
    let call = fleet.call(&fleet.account("acme"), "GET /v1/items/7");
    assert_eq!(names.iter().fold(call, |call, name| call.header(name, "DELETE")).send().limit(), 200);
    let seen = fleet.backend.last();
    assert_eq!((seen.method.as_str(), names.map(|name| seen.header(name))), ("GET", [None; 3]));
}

#[test]
fn a_route_goes_to_its_upstream_with_that_upstreams_path_and_headers() {
    let config = r#"
        upstreams:
          default: { url: "${UPSTREAM_URL}" }
          images: { url: "${IMAGES_URL}/base/", headers: { Authorization: "Bearer ${BACKEND_KEY}", X-Tier: gold } }
        routes:
          work: { match: GET /work }
          logo: { match: "GET /logo/{domain}", upstream: images }
    "#;
    let images = Backend::start();
    let fleet = Fleet::with(config).env("IMAGES_URL", images.url()).env("BACKEND_KEY", "ours").start();
    let token = fleet.account("acme");
    for line in ["GET /work", "GET /logo/site.example?size=2"] {
        assert_eq!(fleet.call(&token, line).header("X-Tier", "mine").send().status, 200);
    }
    for (backend, expected) in [
        (&fleet.backend, ("/work", None, Some("mine"))),
        (&images, ("/base/logo/site.example?size=2", Some("Bearer ours"), Some("gold"))),
    ] {
        let seen = backend.last();
        assert_eq!((seen.target.as_str(), seen.header("Authorization"), seen.header("X-Tier")), expected);
        assert_eq!(backend.count(), 1);
    }
}

#[test]
fn a_body_may_fill_max_body_but_not_pass_it() {
    let config = "
        defaults: { max_body: 2KiB }
        routes:
          streamed: { match: POST /streamed }
          read: { match: POST /read, clamp: { limit: { max: 5 } } }
          roomy: { match: POST /roomy, max_body: 4KiB }
    ";
    let fleet = Fleet::with(config).start();
    let token = fleet.account("acme");
    for (line, most) in [("POST /streamed", 2048), ("POST /read", 2048), ("POST /roomy", 4096)] {
        for call in [fleet.call(&token, line), fleet.call(&token, line).chunked()] {
            let body = |size: usize| format!("{:size$}", "{}");
            assert_eq!(call.clone().body(body(most)).send().status, 200);
            assert_eq!(fleet.backend.last().text(), body(most));
            assert_eq!(call.body(body(most + 1)).send().verdict(), "413 body_too_large", "{line}");
        }
    }
    assert_eq!(fleet.backend.count(), 6);
}
