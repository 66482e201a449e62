//! `wire` reshapes headers, errors and successes, so that an existing API keeps its contract.

use std::collections::HashSet;

use crate::support::*;

const ROUTES: &str = "
buckets: { daily: { per: token, kind: window, limit: 50/day } }
defaults: { buckets: [daily] }
routes:
  paid: { match: ANY /paid, cost: 2, clamp: { limit: { max: 5 } } }
  free: { match: GET /free }
  balance: { match: GET /balance, serve: balance }
";

fn with_wire(wire: &str) -> Fleet {
    Fleet::with(&format!("{ROUTES}wire: {{ {wire} }}")).start()
}

#[test]
fn a_refusal_is_json_with_a_code_and_a_message() {
    let fleet = with_wire("");
    let refusal = fleet.call(&fleet.account("acme --limit daily=1/23h"), "GET /free").times(2).remove(1);
    assert_eq!(refusal.json(), json!({ "error": { "code": "rate_limited", "message": "too many requests" } }));
    assert!(refusal.header("Content-Type").unwrap().starts_with("application/json"));
}

#[test]
fn every_response_has_a_request_id_of_its_own() {
    let fleet = with_wire("");
    let token = fleet.account("acme");
    let mut replies = fleet.anonymous("GET /free").times(3);
    for line in ["GET /free", "GET /paid", "GET /balance", "GET /nowhere", "PUT /free", "GET /../free"] {
        replies.extend(fleet.call(&token, line).header("X-Request-Id", "req_mine").times(3));
    }
    let ids: HashSet<_> = replies.iter().map(Reply::request_id).collect();
    assert!(ids.len() == replies.len() && ids.iter().all(|id| id.starts_with("req_")), "{ids:?}");
}

#[test]
fn headers_can_be_renamed_or_left_out() {
    let fleet = with_wire(
        "headers: { limit: Quota, remaining: Quota-Left, reset: null, credits_charged: Cost,
           credits_remaining: null, request_id: Trace, clamped: Trimmed }",
    );
    let reply = fleet.call(&fleet.funded("acme", 9), "GET /paid?limit=6").mock(Mock::ok().header("Cost", 0)).send();
    let renamed = ["Quota", "Quota-Left", "Cost", "Trimmed"].map(|name| reply.header(name));
    assert_eq!(renamed, ["50", "49", "2", "limit"].map(Some));
    assert_eq!(reply.header("Trace").unwrap(), fleet.backend.last().header("X-Request-Id").unwrap());
    assert!(!reply.headers.0.iter().any(|(name, _)| name.to_lowercase().starts_with("x-")), "{:?}", reply.headers);
}

#[test]
fn wire_auth_replaces_the_places_where_a_token_is_looked_for() {
    let fleet = with_wire(r#"auth: ["header:Access-Key", "query:api_key"]"#);
    let token = fleet.account("acme");
    assert_eq!(fleet.call(&token, "GET /free").header("X-Api-Key", &token.secret).send().status, 401);
    assert_eq!(fleet.anonymous(&format!("GET /free?api_key={}", token.secret)).send().status, 200);
    assert_eq!(
        fleet.anonymous("GET /free").header("access-key", &token.secret).bearer("for-the-backend").send().status,
        200
    );
    let seen = fleet.backend.last();
    assert_eq!((seen.header("Access-Key"), seen.header("Authorization")), (None, Some("Bearer for-the-backend")));
}

#[test]
fn placeholders_keep_their_json_type_and_are_null_without_a_value() {
    let fleet = with_wire(
        "error: { ok: false, why: [<code>, <message>], http: <status>, id: <request_id>, wait: <retry_after>,
           money: { paid: <credits_charged>, left: <credits_remaining> } },
         errors: { rate_limited: { code: 1015, status: 420, message: Slow down }, unauthorized: { message: Who? } }",
    );
    let refusal = fleet.call(&fleet.funded("acme --limit daily=1/day", 9), "GET /paid").times(2).remove(1);
    let expected = json!({
        "ok": false, "why": [1015, "Slow down"], "http": 420, "id": refusal.request_id(),
        "wait": refusal.number("Retry-After"), "money": { "paid": 0, "left": 7 },
    });
    assert_eq!((refusal.status, refusal.json()), (420, expected));

    let refusal = fleet.anonymous("GET /paid").send();
    let expected = json!({
        "ok": false, "why": ["unauthorized", "Who?"], "http": 401, "id": refusal.request_id(),
        "wait": null, "money": { "paid": null, "left": null },
    });
    assert_eq!(refusal.json(), expected);
    assert_eq!([refusal.header("X-Credits-Charged"), refusal.header("X-Credits-Remaining")], [None, None]);
}

const SUCCESS_FIELDS: &str = "success_fields: { meta: { paid: <credits_charged>, left: <credits_remaining> } }";

#[test]
fn success_fields_are_merged_at_depth_and_other_bytes_stay() {
    let fleet = with_wire(SUCCESS_FIELDS);
    let call = fleet.call(&fleet.funded("acme", 20), "GET /paid");
    for (body, expected) in [
        ("{}", json!({ "meta": { "paid": 2, "left": 18 } })),
        (r#"{"meta":{"page":1,"paid":"no"}}"#, json!({ "meta": { "page": 1, "paid": 2, "left": 16 } })),
        (r#"{"meta":null}"#, json!({ "meta": { "paid": 2, "left": 14 } })),
    ] {
        assert_eq!(call.clone().mock(Mock::status(201).body("application/json", body)).send().json(), expected);
    }
    let members = "{ \"n\" : 18446744073709551617,\n\"x\":1.500, \"s\":\"\\u00e9\"";
    let response = Mock::ok().body("application/json; charset=utf-8", format!("{members}}}"));
    for response in [response.clone(), response.gzip()] {
        let reply = call.clone().header("Accept-Encoding", "gzip").mock(response).send();
        assert!(reply.text().starts_with(members) && reply.json()["meta"]["paid"] == 2, "{}", reply.text());
    }
}

#[test]
fn success_fields_leave_errors_lists_other_types_and_served_responses_alone() {
    let fleet = with_wire(SUCCESS_FIELDS);
    let token = fleet.funded("acme", 20);
    for (status, content_type, body) in [
        (404, "application/json", "{}"),
        (200, "application/json", "[{}]"),
        (200, "application/json", "{broken"),
        (200, "text/plain", "{}"),
    ] {
        let reply = fleet.call(&token, "GET /paid").mock(Mock::status(status).body(content_type, body)).send();
        assert_eq!((reply.status, reply.text().as_str()), (status, body));
    }
    assert_eq!(fleet.call(&token, "GET /balance").send().balance(), json!({ "credits": 14, "reserved": 0 }));
}

#[test]
fn a_free_route_gets_success_fields_but_no_credit_headers() {
    let fleet = with_wire(SUCCESS_FIELDS);
    let reply = fleet.call(&fleet.funded("acme", 20), "GET /free").send();
    assert_eq!(reply.json(), json!({ "data": "ok", "meta": { "paid": 0, "left": 20 } }));
    assert_eq!([reply.header("X-Credits-Charged"), reply.header("X-Credits-Remaining")], [None, None]);
}
