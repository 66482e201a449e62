//! The ways in which vendors' SDKs send keys and options, and what they expect back.

use std::net::Shutdown;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::*;

const ROUTES: &str = "
buckets:
  calls: { per: account, kind: window, limit: 50/month }
  parallel: { per: account, kind: concurrency, limit: 2 }
plans: { free: { limits: { parallel: 7 } } }
routes:
  plain: { match: ANY /plain, cost: 1, max_body: 1MiB }
  priced: { match: ANY /priced, buckets: [calls, parallel], max_body: 1MiB, clamp: { limit: { max: 10 } }, cost: { each: 5, reserve: limit } }
  relay: { match: ANY /relay, fields: query, cost: 1 }
  basic: { match: GET /basic, auth: basic }
  slot: { match: GET /slot, buckets: [parallel] }
  account:
    match: GET /account
    serve: account
    response: { who: [<account>, <plan>], left: <credits_remaining>, calls: [<limit.calls>, <used.calls>, <remaining.calls>], busy: <used.parallel> }
";

fn with_wire(wire: &str) -> (Fleet, Token) {
    let fleet = Fleet::with(&format!("{ROUTES}wire: {{ {wire} }}")).start();
    let token = fleet.funded("acme", 500);
    (fleet, token)
}

fn packed(call: Call, text: impl ToString) -> Call {
    call.header("Content-Encoding", "gzip").body(gzip(text.to_string().as_bytes()))
}

#[test]
fn a_token_in_basic_auth_reaches_no_backend_in_any_form() {
    let (fleet, token) = with_wire("auth: [basic, bearer]");
    for pair in [format!("anyone:{}", token.secret), format!("{}:", token.secret)] {
        let encoded = STANDARD.encode(pair);
        let call = fleet.anonymous(&format!("POST /priced?copy={encoded}")).header("X-Copy", &encoded);
        let call = call.header("Authorization", format!("basic {encoded}"));
        assert_eq!(call.json(json!({ "limit": 1, "copy": encoded })).send().status, 200);
        let seen = fleet.backend.last();
        assert_eq!((seen.header("Authorization"), seen.header("X-Copy")), (None, None));
        assert_eq!((&*seen.target, seen.json()), ("/priced", json!({ "limit": 1 })));
    }
    for value in [STANDARD.encode(format!("{}:password", token.secret)), "%%%".to_owned()] {
        let refusal = fleet.anonymous("GET /plain").header("Authorization", format!("Basic {value}")).send();
        assert_eq!((refusal.status, refusal.header("WWW-Authenticate")), (401, Some(r#"Basic realm="api", Bearer"#)));
    }
}

#[test]
fn basic_auth_that_is_not_read_is_passed_on_unless_it_holds_the_secret() {
    let (fleet, token) = with_wire("");
    assert_eq!(fleet.anonymous("GET /basic").send().header("WWW-Authenticate"), Some(r#"Basic realm="api""#));
    for (password, is_passed) in [("the-sites-own", true), (&token.secret, false)] {
        let call = fleet.anonymous("GET /plain").header("X-Api-Key", &token.secret);
        call.header("Authorization", format!("Basic {}", STANDARD.encode(format!("me:{password}")))).send();
        assert_eq!(fleet.backend.last().header("Authorization").is_some(), is_passed);
    }
}

#[test]
fn a_token_in_the_body_is_taken_out_of_it() {
    let (fleet, token) = with_wire(r#"auth: [bearer, "body:api_key", "body:auth.key"]"#);
    let (secret, post) = (&token.secret, || fleet.anonymous("POST /plain").header("X-Copy", &token.secret));
    let large = "x".repeat(700_000);
    for (call, rest) in [
        (post().json(json!({ "api_key": secret, "q": "x", "again": secret })), r#"{"q":"x"}"#.to_owned()),
        (post().json(json!({ "auth": { "key": secret } })).chunked(), r#"{"auth":{}}"#.to_owned()),
        (post().body(format!("q=x&api_key={secret}")), "q=x".to_owned()),
        (packed(post(), json!({ "api_key": secret, "q": large })), json!({ "q": large }).to_string()),
        (post().bearer(secret).json(json!({ "api_key": "an-older-key" })), "{}".to_owned()),
    ] {
        assert_eq!(call.send().charged(), 1);
        let seen = fleet.backend.last();
        assert!(
            seen.text() == rest && seen.header("Content-Encoding").or(seen.header("X-Copy")).is_none(),
            "{rest:.40}"
        );
    }
    let reply = fleet.anonymous("POST /priced").json(json!({ "api_key": secret, "limit": 99 })).send();
    assert_eq!((reply.charged(), reply.header("Cache-Control")), (50, Some("private")));
    assert_eq!(fleet.backend.last().json(), json!({ "limit": 10 }));
}

#[test]
fn a_body_that_is_a_file_or_the_target_sites_passes_beside_a_token_in_the_head() {
    let (fleet, token) = with_wire(r#"auth: [bearer, "body:api_key"]"#);
    for (line, content_type, body) in [
        ("POST /plain", "multipart/form-data; boundary=x", "--x\r\n\r\n--x--"),
        ("POST /plain", "application/json", "{broken"),
        ("POST /relay", "application/json", r#"{"api_key":"the-sites-own"}"#),
    ] {
        assert_eq!(fleet.call(&token, line).header("Content-Type", content_type).body(body).send().status, 200);
        assert_eq!(fleet.backend.last().text(), body);
    }
}

#[test]
fn a_strangers_body_is_bounded_and_never_forwarded() {
    let (fleet, _) = with_wire(r#"auth: ["body:api_key"]"#);
    let post = || fleet.anonymous("POST /plain");
    for (call, verdict) in [
        (post(), "401 unauthorized"),
        (post().body("{broken"), "401 unauthorized"),
        (post().json(json!({ "api_key": ["mg_0123456789"] })), "401 unauthorized"),
        (post().json(json!({ "api_key": "mg_0123456789" })), "401 unauthorized"),
        (post().body(vec![b' '; 2 << 20]).chunked(), "413 body_too_large"),
        (packed(post(), " ".repeat(2 << 20)), "413 body_too_large"),
    ] {
        assert_eq!(call.send().verdict(), verdict);
    }
    assert_eq!(fleet.backend.count(), 0);
    eventually_is(0.0, || fleet.metric("metergate_in_flight", &[]));
}

#[test]
fn a_body_in_gzip_is_priced_and_is_unpacked_only_if_it_is_changed() {
    let (fleet, token) = with_wire("");
    let post = || fleet.call(&token, "POST /priced");
    for note in ["x".to_owned(), "x".repeat(700_000)] {
        let body = json!({ "limit": 2, "note": note }).to_string();
        assert_eq!(packed(post(), &body).send().charged(), 10);
        let seen = fleet.backend.last();
        assert!(seen.header("Content-Encoding") == Some("gzip") && seen.body == gzip(body.as_bytes()));

        assert_eq!(packed(post(), json!({ "limit": 99, "note": note })).send().charged(), 50);
        let seen = fleet.backend.last();
        assert!(seen.header("Content-Encoding").is_none() && seen.json() == json!({ "limit": 10, "note": note }));
    }
    let raw = |bytes: Vec<u8>| post().header("Content-Encoding", "gzip").body(bytes).send();
    // A backend that stops after the first member would read another number.
    assert_eq!(raw([gzip(b"limit=1"), gzip(b"0")].concat()).charged(), 50);
    assert_eq!(fleet.backend.last().text(), "limit=10");
    assert_eq!(raw(gzip(&vec![b' '; 1 << 20]).repeat(100)).verdict(), "413 body_too_large");
    assert_eq!(raw(gzip(b"limit=1")[..15].to_vec()).verdict(), "400 invalid_request");
    assert_eq!(raw(gzip(&gzip(b"limit=1"))).verdict(), "415 unsupported_body");
    assert_eq!(fleet.balance("acme"), 330);
}

#[test]
fn the_idempotency_header_can_be_renamed() {
    let (fleet, token) = with_wire("idempotency_key: X-Retry-Key");
    for (name, charges) in [("X-Retry-Key", [1, 0]), ("Idempotency-Key", [1, 1])] {
        let call = fleet.call(&token, "POST /plain").header(name, "k");
        assert_eq!([call.send().charged(), call.send().charged()], charges);
    }
}

#[test]
fn a_request_that_could_cost_more_than_it_allows_uses_up_nothing() {
    let (fleet, token) = with_wire("");
    let allowing = |most| fleet.call(&token, "GET /priced?limit=4").header("X-Max-Credits", most).send();
    assert_eq!(verdicts(&["19", "19.9", "0"].map(allowing)), ["400 over_max_credits"; 3]);
    assert_eq!(verdicts(&["many", "", "-1", "NaN", "20, 30"].map(allowing)), ["400 invalid_request"; 5]);
    let reply = allowing("20");
    assert_eq!((reply.charged(), reply.remaining(), fleet.backend.count()), (20, 49, 1));
    assert_eq!(allowing("99999999999999999999999").status, 200);
}

#[test]
fn wire_max_credits_replaces_the_header_and_the_lowest_counts() {
    let (fleet, token) = with_wire(r#"max_credits: ["query:max_cost", "body:budget"]"#);
    let call = |line| fleet.call(&token, line);
    for (call, verdict) in [
        (call("GET /priced?limit=4&max_cost=19&max_cost=99"), "400 over_max_credits"),
        (call("POST /priced?max_cost=99").json(json!({ "limit": 4, "budget": 19 })), "400 over_max_credits"),
        (packed(call("POST /plain"), "budget=0"), "400 over_max_credits"),
        (call("POST /plain").json(json!({ "budget": [1] })), "400 invalid_request"),
        (call("POST /plain").json(json!({ "budget": null })), "200"),
        (call("GET /priced?limit=4").header("X-Max-Credits", 1), "200"),
    ] {
        assert_eq!(call.send().verdict(), verdict);
    }
}

#[test]
fn a_maximum_in_a_body_is_never_ignored() {
    let (fleet, token) = with_wire(r#"max_credits: "body:budget""#);
    let post = |kind, body: &[u8]| fleet.call(&token, "POST /plain").header("Content-Type", kind).body(body);
    let part = |name, value: &[u8]| {
        [format!("--b\r\nContent-Disposition: form-data; {name}\r\n\r\n").as_bytes(), value, b"\r\n"].concat()
    };
    let upload = |most: &str| {
        let file = part(r#"name="file"; filename="budget""#, b"\xff\r\nname=\"budget\"\r\n\r\n0");
        [file, part(r#"name="budget""#, most.as_bytes()), b"--b--\r\n".to_vec()].concat()
    };
    let (multipart, json) = ("multipart/form-data; boundary=b", "application/json");
    for (call, verdict) in [
        (post(multipart, &upload("0")), "400 over_max_credits"),
        (post(multipart, &upload("lots")), "400 invalid_request"),
        (post(json, br#"{"budget": 0, "ratio": NaN}"#), "400 invalid_request"),
        (post(json, b"packed").header("Content-Encoding", "br"), "415 unsupported_body"),
        (post(json, br#"{"ratio": NaN}"#), "200"),
        (post("text/plain", b"<p>budget</p>"), "200"),
        (post(multipart, &upload("1")), "200"),
    ] {
        assert_eq!(call.send().verdict(), verdict);
    }
    assert_eq!(fleet.backend.last().body, upload("1"));
    post(json, format!(r#"{{"ratio":NaN,"key":"{}"}}"#, token.secret).as_bytes()).send();
    assert_eq!(fleet.backend.last().text(), r#"{"ratio":NaN}"#);
}

#[test]
fn extra_headers_are_on_every_response_to_a_valid_token() {
    let (fleet, token) = with_wire(
        "extra_headers: { Most: <limit.parallel>, Free: <remaining.parallel>, Calls: <used.calls>, Who: <account>, Version: 2 }",
    );
    let shown = |call: Call| {
        let reply = call.mock(Mock::ok().header("Free", "the backend's")).send();
        ["Most", "Free", "Calls", "Who", "Version"].map(|name| reply.header(name).unwrap_or("-")).join(" ")
    };
    assert_eq!(shown(fleet.call(&token, "GET /priced?limit=1")), "7 6 1 acme 2");
    assert_eq!(shown(fleet.call(&token, "GET /priced")), "7 7 1 acme 2");
    for line in ["GET /plain", "GET /account", "GET /nowhere"] {
        assert_eq!(shown(fleet.call(&token, line)), "7 - - acme 2");
    }
    assert_eq!(shown(fleet.anonymous("GET /plain")), "- - - - -");
}

#[test]
fn every_body_can_show_the_account_and_its_buckets() {
    let (fleet, token) = with_wire(
        "error: { plan: <plan>, needed: <credits_needed>, calls: <remaining.calls> }, success_fields: { calls: <used.calls> }",
    );
    assert_eq!(fleet.call(&token, "GET /priced?limit=2").send().json()["calls"], 1);
    assert_eq!(fleet.call(&token, "GET /plain").send().json()["calls"], 1);
    let refusal = fleet.call(&fleet.account("poor"), "GET /priced?limit=3").send();
    assert_eq!(refusal.json(), json!({ "plan": "free", "needed": 15, "calls": 50 }));
    assert_eq!(
        fleet.call(&token, "GET /nowhere").send().json(),
        json!({ "plan": "free", "needed": null, "calls": 49 })
    );
    assert_eq!(fleet.anonymous("GET /plain").send().json(), json!({ "plan": null, "needed": null, "calls": null }));

    let _held = fleet.hold(fleet.call(&token, "GET /slot"), Mock::ok());
    let expected = json!({ "who": ["acme", "free"], "left": 489, "calls": [50, 1, 49], "busy": 1 });
    assert_eq!(fleet.call(&token, "GET /account").send().json(), expected);
}

#[test]
fn a_client_that_half_closes_gets_its_response_and_one_that_leaves_frees_its_slot() {
    let (fleet, token) = with_wire("");
    for (line, response) in [("POST /plain", Mock::ok()), ("GET /slot", Mock::ok().events(3, 20))] {
        let mut connection = fleet.call(&token, line).mock(response.delay(300)).begin();
        connection.socket().shutdown(Shutdown::Write).unwrap();
        let mut text = String::new();
        std::io::Read::read_to_string(&mut connection, &mut text).unwrap();
        assert!(text.starts_with("HTTP/1.1 200 ") && (text.ends_with('}') || text.ends_with("0\r\n\r\n")), "{text}");
    }
    let busy = || fleet.call(&token, "GET /account").send().json()["busy"].clone();
    let held = fleet.hold(fleet.call(&token, "GET /slot"), Mock::ok());
    assert_eq!(busy(), 1);
    let _still_closed = held.hang_up();
    eventually_is(json!(0), busy);
}

#[test]
fn a_usage_page_shows_the_plans_credits_and_period() {
    let fleet = Fleet::with(
        "
plans: { hobby: { credits: 500/month } }
routes:
  work: { match: GET /work, cost: 40 }
  usage: { match: GET /usage, serve: account, response: [<plan_credits>, <credits_used>, <period_start>, <period_end>] }
wire: { extra_headers: { Allowance: <plan_credits> }, success_fields: { used: <credits_used> } }
",
    )
    .start();
    let token = fleet.account("acme");
    assert_eq!(fleet.call(&token, "GET /work").send().number("Allowance"), 500);
    let account = fleet.cli("account show acme");
    let expected = json!([500, 40, account["period_start"], account["period_end"]]);
    assert!(expected[2].is_string());
    eventually_is(expected, || fleet.call(&token, "GET /usage").send().json());
}
