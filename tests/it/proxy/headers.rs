//! Which headers pass, in each direction.

use super::*;

#[test]
fn repeated_headers_keep_their_order_both_ways() {
    let (fleet, token) = usual();
    let response = Mock::status(302).header("Set-Cookie", "b=2").header("Set-Cookie", "a=1").header("Location", "/x");
    let call = fleet.call(&token, "PATCH /free?b=%2f+&a=&b").header("X-Tag", "2").header("X-Tag", "é");
    let reply = call.body(pattern(300)).mock(response).send();
    assert_eq!((reply.status, reply.header("Location")), (302, Some("/x")));
    assert_eq!(reply.headers.all("Set-Cookie"), ["b=2", "a=1"]);
    let seen = fleet.backend.last();
    assert_eq!((&*seen.method, &*seen.target, &seen.body), ("PATCH", "/free?b=%2f+&a=&b", &pattern(300)));
    assert_eq!((seen.headers.all("X-Tag"), fleet.backend.count()), (vec!["2", "é"], 1));
}

#[test]
fn hop_by_hop_headers_stop_both_ways() {
    let (fleet, token) = usual();
    let hops = [
        ("Connection", "X-Hop, keep-alive"),
        ("Connection", "x-other"),
        ("X-Hop", "1"),
        ("X-Other", "1"),
        ("Keep-Alive", "timeout=5"),
        ("Proxy-Authorization", "Basic eDp5"),
        ("Proxy-Authenticate", "Basic"),
        ("Proxy-Connection", "keep-alive"),
        ("TE", "trailers"),
        ("Upgrade", "h2c"),
    ];
    let response = hops.iter().fold(Mock::ok(), |response, (name, value)| response.header(name, value));
    let call = hops.iter().fold(fleet.call(&token, "GET /free"), |call, (name, value)| call.header(name, value));
    let reply = call.mock(response).send();
    assert_eq!(reply.status, 200);
    for (name, _) in hops {
        assert_eq!((fleet.backend.last().header(name), reply.header(name)), (None, None), "{name}");
    }
}

#[test]
fn a_client_can_neither_set_nor_remove_its_identity_nor_override_its_method() {
    let (fleet, token) = usual();
    let dropped = ["X-HTTP-Method-Override", "X-HTTP-Method", "X-Method-Override", "X-Original-URL", "X-Rewrite-URL"];
    let dropped = [&dropped[..], &["X_Metergate_Account", "X-Metergate-Admin", "X_HTTP_Method_Override"]].concat();
    let call = dropped.iter().fold(fleet.call(&token, "POST /free"), |call, name| call.header(name, "DELETE"));
    let call = call.header("X-Metergate-Account", "other").header("X-Request-Id", "mine");
    let reply = call.header("Connection", "X-Metergate-Plan, X-Request-Id").send();
    let seen = fleet.backend.last();
    let identity = ["Account", "Token", "Plan", "Extended"].map(|name| seen.header(&format!("X-Metergate-{name}")));
    assert_eq!(identity, ["acme", &token.id, "default", "false"].map(Some));
    assert_eq!(seen.header("X-Request-Id"), Some(&*reply.request_id()));
    assert!(dropped.iter().all(|name| seen.header(name).is_none()), "{seen:?}");
}

#[test]
fn the_secret_reaches_neither_the_backend_nor_a_log() {
    let (fleet, token) = start(routes("log: { level: trace }"));
    let secret = &token.secret;
    let everywhere = |call: Call| {
        let call = call.header("X-Api-Key", secret).header("Referer", format!("https://app.example/?key={secret}"));
        call.header("Cookie", format!("token={secret}")).header("Authorization", format!("bearer  {secret}"))
    };
    for path in ["free", "logo", "open"] {
        let line = format!("GET /{path}?a=1&key={secret}&again={}&b=2", secret.replace('_', "%5F"));
        assert_eq!(everywhere(fleet.anonymous(&line)).send().status, 200);
        let seen = fleet.backend.last();
        assert_eq!(seen.target, format!("/{path}?a=1&b=2"));
        assert!(!format!("{seen:?}").contains(secret), "{seen:?}");
    }
    assert_eq!(fleet.anonymous(&format!("GET /logo?key={secret}")).mock(Mock::hang_up()).send().status, 502);
    let replica = &fleet.replicas[0];
    eventually_is(4, || replica.access_log().len());
    assert!(![replica.process.stdout(), replica.process.stderr(), replica.metrics()].concat().contains(secret));
}

#[test]
fn a_backends_own_authorization_passes_beside_an_api_key() {
    let (fleet, token) = usual();
    let call = fleet.anonymous("GET /free").header("X-Api-Key", &token.secret).header("Authorization", "Basic eDp5");
    assert_eq!((call.send().status, fleet.backend.last().header("Authorization")), (200, Some("Basic eDp5")));
}

#[test]
fn forwarding_headers_are_believed_only_from_trusted_proxies() {
    let names = ["X-Forwarded-For", "X-Forwarded-Proto", "X-Forwarded-Host", "X-Real-IP", "Forwarded"];
    let claims = ["203.0.113.7", "https", "outer.example", "203.0.113.7", "for=203.0.113.7"];
    for (trusted, expected) in [
        ("192.0.2.0/24", ["127.0.0.1", "http", "api.example", "", ""]),
        ("127.0.0.0/8", ["203.0.113.7, 127.0.0.1", claims[1], claims[2], claims[3], claims[4]]),
    ] {
        let fleet = routes(&format!("trusted_proxies: [{trusted}]")).start();
        let call = fleet.anonymous("GET /open").header("Host", "api.example");
        names.iter().zip(claims).fold(call, |call, (name, claim)| call.header(name, claim)).send();
        let seen = fleet.backend.last();
        assert_eq!(names.map(|name| seen.header(name).unwrap_or("")), expected);
    }
}

#[test]
fn a_public_route_has_no_identity() {
    let (fleet, token) = usual();
    for call in [fleet.anonymous("GET /open"), fleet.call(&token, "GET /open")] {
        let reply = call.header("X-Metergate-Account", "acme").send();
        assert_eq!((reply.status, reply.header("X-RateLimit-Limit")), (200, None));
        assert_eq!(fleet.backend.last().header("X-Metergate-Account"), None);
    }
    assert_eq!(fleet.anonymous("GET /free").send().verdict(), "401 unauthorized");
}

#[test]
fn an_upstreams_path_and_headers_are_added() {
    let (fleet, token) = start(routes(
        "upstreams: { default: { url: '${UPSTREAM_URL}/api/v2/', headers: { Authorization: Bearer ours, X-Zone: eu } } }",
    ));
    fleet
        .call(&token, "GET /free?q=1")
        .header("Host", "api.example")
        .header("X-Zone", "a")
        .header("X-Zone", "b")
        .send();
    let seen = fleet.backend.last();
    assert_eq!((&*seen.target, seen.header("Host")), ("/api/v2/free?q=1", fleet.backend.url().strip_prefix("http://")));
    assert_eq!([seen.header("Authorization"), seen.header("X-Zone")], [Some("Bearer ours"), Some("eu")]);
}

#[test]
fn pages_of_listed_origins_can_read_responses_and_refusals() {
    let (fleet, token) = start(routes("cors: { origins: ['https://app.example'] }"));
    let allowed = |reply: &Reply| reply.header("Access-Control-Allow-Origin").map(str::to_owned);
    let preflight = fleet.anonymous("OPTIONS /paid").header("Access-Control-Request-Method", "POST");
    let preflight = preflight.header("Access-Control-Request-Headers", "authorization");
    let reply = preflight.clone().header("Origin", "https://app.example").send();
    assert_eq!((reply.status, allowed(&reply).as_deref()), (204, Some("https://app.example")));
    assert_eq!(reply.header("Access-Control-Allow-Headers"), Some("authorization"));
    assert_eq!(
        (allowed(&preflight.header("Origin", "https://other.example").send()), fleet.backend.count()),
        (None, 0)
    );

    let lax = Mock::ok().header("Access-Control-Allow-Origin", "*").header("Access-Control-Expose-Headers", "X-Own");
    let call = fleet.call(&token, "GET /paid").mock(lax);
    assert_eq!(allowed(&call.clone().header("Origin", "https://other.example").send()), None);
    for (call, own) in [(call, true), (fleet.anonymous("GET /paid"), false)] {
        let reply = call.header("Origin", "https://app.example").send();
        let exposed = reply.header("Access-Control-Expose-Headers").unwrap().to_lowercase();
        assert_eq!((allowed(&reply).as_deref(), reply.header("Vary")), (Some("https://app.example"), Some("Origin")));
        assert!(["retry-after", "x-credits-charged", "x-request-id"].iter().all(|name| exposed.contains(name)));
        assert_eq!(exposed.contains("x-own"), own);
    }
}
