//! The headers of a response that the gateway changes or adds.

use super::*;

fn with_headers(headers: &[(&str, &str)]) -> Mock {
    headers.iter().fold(Mock::ok(), |response, (name, value)| response.header(name, value))
}

#[test]
fn thousands_of_headers_are_passed_on() {
    let (fleet, token) = usual();
    let cookies: Vec<_> = (0..2000).map(|n| format!("cookie{n}={n}")).collect();
    let response = cookies.iter().fold(Mock::ok(), |response, cookie| response.header("Set-Cookie", cookie));
    let reply = fleet.call(&token, "GET /paid").mock(response).send();
    assert_eq!((reply.status, reply.charged()), (200, 1));
    assert!(reply.headers.all("Set-Cookie") == cookies);

    let endless = format!("HTTP/1.1 200 OK\r\n{}Content-Length: 0\r\n\r\n", "a:\r\n".repeat(30_000));
    let reply = fleet.call(&token, "GET /paid").mock(Mock::raw(endless)).send();
    assert_eq!((&*reply.verdict(), reply.charged()), ("502 upstream_error", 0));
}

#[test]
fn a_location_on_the_upstream_becomes_a_path_on_the_gateway() {
    // With a Host of its own, the upstream can have a default port that nothing connects to.
    let (fleet, token) = start(routes(
        "upstreams: { default: { url: ['${UPSTREAM_URL}/api/', '${UPSTREAM_URL}/v2'], headers: { Host: api.internal } } }",
    ));
    let own = fleet.backend.url();
    let seen = |location: &str| {
        let response = Mock::status(302).header("Location", location.replace("OWN", &own));
        fleet.call(&token, "GET /free").mock(response).send().header("Location").unwrap().replace(&own, "OWN")
    };
    for (sent, expected) in [
        ("OWN/api/jobs/A%2Fb?x=1#top", "/jobs/A%2Fb?x=1#top"),
        ("OWN/v2/jobs", "/jobs"),
        ("OWN/api", "/"),
        ("OWN/api?page=2", "/?page=2"),
        ("/api/jobs", "/jobs"),
        ("HTTP://API.Internal:80/api/jobs", "/jobs"),
        ("//api.internal/api/jobs", "/jobs"),
        ("OWN/api//other.example/a", "/other.example/a"),
        ("OWN/api/\\other.example", "/other.example"),
        ("/api/\t/other.example", "/other.example"),
        (&format!("{}/api/jobs", own.replace("http:", "https:")), "/jobs"),
    ] {
        assert_eq!(seen(sent), expected, "{sent}");
    }
    for elsewhere in [
        "https://other.example/api/a",
        "http://api.internal:81/api/a",
        "http://api.internal.other.example/api/a",
        "http://api.internal@other.example/api/a",
        "OWN/apiary",
        "/jobs",
        "api/next",
        "?page=2",
    ] {
        assert_eq!(seen(elsewhere), elsewhere);
    }
}

#[test]
fn a_response_to_a_token_outside_authorization_is_private() {
    let (fleet, token) = usual();
    let call = fleet.anonymous("GET /free").header("X-Api-Key", &token.secret);
    for (sent, expected) in [
        (&[][..], "private"),
        (&["public, max-age=60"], "private, max-age=60"),
        (&["PUBLIC", "S-MaxAge=600,immutable"], "private, immutable"),
        (&["private=\"Set-Cookie, X-A\", max-age=5"], "private, max-age=5"),
        (&["no-cache=\"a, no-store, b\""], "private, no-cache=\"a, no-store, b\""),
        (&["public, no-store"], "no-store"),
    ] {
        let headers: Vec<_> = sent.iter().map(|value| ("Cache-Control", *value)).collect();
        assert_eq!(call.clone().mock(with_headers(&headers)).send().headers.all("Cache-Control"), [expected]);
    }
    let for_cdns = ["CDN-Cache-Control", "Cloudflare-CDN-Cache-Control", "Surrogate-Control", "X-Accel-Expires"];
    let reply = call.mock(with_headers(&for_cdns.map(|name| (name, "max-age=60")))).send();
    assert_eq!(for_cdns.map(|name| reply.header(name)), [None; 4]);
}

#[test]
fn replays_and_refusals_are_private_too_but_not_bearer_or_public_responses() {
    let (fleet, token) = usual();
    let seen = |call: Call| {
        let reply = call.mock(with_headers(&[("Cache-Control", "public")])).send();
        format!("{} {}", reply.status, reply.header("Cache-Control").unwrap_or("-"))
    };
    let with_key = |line| fleet.anonymous(line).header("X-Api-Key", &token.secret);
    assert_eq!(seen(fleet.call(&token, "GET /paid").header("Idempotency-Key", "a")), "200 public");
    assert_eq!(seen(with_key("GET /paid").header("Idempotency-Key", "a")), "200 private");
    assert_eq!(fleet.backend.count(), 1);
    assert_eq!(seen(with_key("GET /open")), "200 public");
    assert_eq!(seen(with_key("GET /free").bearer("undefined")), "200 private");
    assert_eq!(seen(fleet.anonymous(&format!("GET /logo?key={}", token.secret))), "200 private");
    assert_eq!(seen(with_key("GET /nowhere")), "404 private");
    assert_eq!(seen(fleet.anonymous("GET /free")), "401 private");
}

#[test]
fn every_401_has_a_challenge() {
    for (auth, scheme) in [("[bearer, 'header:X-Key']", "Bearer"), ("['header:X-Key']", "ApiKey")] {
        let (fleet, token) =
            start(routes(&format!("wire: {{ auth: {auth}, errors: {{ not_found: {{ status: 401 }} }} }}")));
        let with_key = |line| fleet.anonymous(line).header("X-Key", &token.secret);
        for (call, expected) in [
            (fleet.anonymous("GET /free"), scheme),
            (with_key("GET /nowhere"), scheme),
            (with_key("GET /free").mock(Mock::status(401)), scheme),
            (with_key("GET /free").mock(Mock::status(401).header("WWW-Authenticate", "Basic")), "Basic"),
            (Call::to(fleet.replicas[0].admin_port, "GET /v1/accounts"), "Bearer"),
            (Call::to(fleet.replicas[0].admin_port, "GET /console"), "Bearer"),
        ] {
            let reply = call.send();
            assert_eq!((reply.status, reply.headers.all("WWW-Authenticate")), (401, vec![expected]));
        }
    }
}
