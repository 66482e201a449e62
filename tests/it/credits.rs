//! Reserving and charging credits.

use crate::support::*;

const CONFIG: &str = r#"
    routes:
      work: { match: ANY /work, cost: 3 }
      items:
        match: ANY /items
        clamp: { limit: { max: 10 } }
        cost: { each: 2, reserve: limit, count: data.items }
      urls: { match: POST /urls, cost: { each: 5, reserve: urls } }
      free: { match: GET /free }
      balance: { match: GET /balance, serve: balance }
"#;

fn fleets() -> impl Iterator<Item = Fleet> {
    Fleet::with(CONFIG).replicas(2).on_each_database().chain([Fleet::with(CONFIG)].into_iter().map(Blueprint::start))
}

#[test]
fn a_charge_is_in_the_database_before_its_response_arrives() {
    for fleet in fleets() {
        let call = fleet.call(&fleet.funded("acme", 10), "POST /work");
        for (on, left) in [(0, 7), (1, 4), (0, 1)] {
            let reply = call.clone().on(on).mock(Mock::ok().header("X-Credits-Charged", 0)).send();
            assert_eq!((reply.charged(), reply.number("X-Credits-Remaining"), fleet.balance("acme")), (3, left, left));
        }
        assert_eq!((call.send().verdict().as_str(), fleet.backend.count()), ("402 insufficient_credits", 3));
    }
}

#[test]
fn concurrent_requests_on_any_number_of_replicas_cannot_overspend() {
    for fleet in Fleet::with(CONFIG).replicas(3).on_each_database() {
        let tokens = [fleet.funded("acme", 62), fleet.token("acme")];
        let replies =
            at_once(60, |n| fleet.call(&tokens[n % 2], "POST /work").on(n).mock(Mock::ok().delay(100)).send());
        // A request may be refused while another's charge is on its way, so the rest is spent in turn.
        let replies = [replies, fleet.call(&tokens[0], "POST /work").times(21)].concat();
        assert_eq!((count(&replies, 200), count(&replies, 402)), (20, 61));
        assert_eq!((fleet.backend.count(), fleet.balance("acme")), (20, 2));
    }
}

#[test]
fn what_is_reserved_cannot_be_spent_and_comes_back_if_it_is_not_charged() {
    for fleet in fleets() {
        let token = fleet.funded("acme", 5);
        let balance = || fleet.call(&token, "GET /balance").on(1).send().balance();
        let held = fleet.hold(fleet.call(&token, "POST /work"), Mock::status(500));
        assert_eq!(balance(), json!({ "credits": 5, "reserved": 3 }));
        let refusal = fleet.call(&token, "POST /work").on(1).send();
        assert_eq!((refusal.status, refusal.number("X-Credits-Remaining")), (402, 5));
        assert_eq!(held.finish().charged(), 0);
        assert_eq!(balance(), json!({ "credits": 5, "reserved": 0 }));
    }
}

#[test]
fn a_client_that_waits_for_each_response_spends_its_last_credit() {
    for fleet in fleets() {
        let call = fleet.call(&fleet.funded("acme", 30), "POST /work");
        for turn in 0..10 {
            let failures = call.clone().on(turn).mock(Mock::status(500)).times(3);
            assert_eq!((statuses(&failures), call.clone().on(turn + 1).send().status), (vec![500; 3], 200));
        }
        assert_eq!(fleet.balance("acme"), 0);
    }
}

#[test]
fn a_client_that_hangs_up_is_still_charged_by_the_outcome() {
    for fleet in fleets() {
        let token = fleet.funded("acme", 10);
        let gates =
            [200, 500].map(|status| fleet.hold(fleet.call(&token, "POST /work"), Mock::status(status)).hang_up());
        pause(200);
        let balance = || fleet.call(&token, "GET /balance").on(1).send().balance();
        assert_eq!(balance(), json!({ "credits": 10, "reserved": 6 }));
        gates.iter().for_each(Gate::open);
        eventually_is(json!({ "credits": 7, "reserved": 0 }), balance);
    }
}

#[test]
fn a_cost_by_the_item_charges_what_was_delivered_and_never_more_than_was_reserved() {
    for fleet in fleets() {
        let call = fleet.call(&fleet.funded("acme", 1000), "POST /items");
        let mut spent = 0;
        for (asked, response, charged) in [
            (json!(5), json!({ "data": { "items": ["a", "b", "c"] } }), 6),
            (json!(5), json!({ "data": { "items": 2.1 } }), 6),
            (json!(5), json!({ "data": { "items": [] } }), 0),
            (json!(5), json!({ "data": { "items": -4 } }), 0),
            (json!(5), json!({ "items": 4 }), 2),
            (json!("5"), json!({ "data": { "items": 1e30 } }), 10),
            (json!(2.5), json!({ "data": { "items": 99 } }), 6),
            (json!(9999), json!({ "data": { "items": 99 } }), 20),
        ] {
            let reply = call.clone().json(json!({ "limit": asked })).mock(Mock::ok().json(response.clone())).send();
            assert_eq!((reply.status, reply.charged(), reply.json()), (200, charged, response));
            spent += charged;
        }
        assert_eq!(fleet.balance("acme"), 1000 - spent);
    }
}

#[test]
fn the_reservation_is_read_after_clamping_at_its_largest_occurrence() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 20);
    for (line, body, reserved) in [
        ("GET /items?limit=9999", "", 20),
        ("GET /items?limit=1&LIMIT=4&limit=2", "", 8),
        ("POST /items?limit=7", r#"{"limit":1}"#, 14),
        ("POST /items", r#"{"limit":6,"limit":1}"#, 12),
        ("POST /urls", r#"{"urls":["a","b","c"]}"#, 15),
    ] {
        let held = fleet.hold(fleet.call(&token, line).body(body), Mock::status(500));
        assert_eq!(fleet.call(&token, "GET /balance").send().json()["reserved"], reserved, "{line} {body}");
        held.finish();
    }
}

#[test]
fn a_request_that_asks_for_no_units_or_too_many_is_refused_and_costs_nothing() {
    let fleet = Fleet::with(CONFIG).start();
    let call = fleet.call(&fleet.funded("acme", 10), "POST /urls");
    for (body, status) in [
        (json!({}), 400),
        (json!({ "urls": [] }), 400),
        (json!({ "urls": -1 }), 400),
        (json!({ "urls": null }), 400),
        (json!({ "urls": ["a", "b", "c"] }), 402),
        (json!({ "urls": 1e300 }), 402),
    ] {
        let reply = call.clone().json(body.clone()).send();
        assert_eq!((reply.status, reply.charged(), reply.number("X-Credits-Remaining")), (status, 0, 10), "{body}");
    }
    assert_eq!(fleet.backend.count(), 0);
    assert_eq!(call.json(json!({ "urls": ["a", "b"] })).send().charged(), 10, "with no count, all is charged");
}

#[test]
fn a_grant_counts_once_for_its_ref_and_reaches_every_replica() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let call = fleet.call(&fleet.account("acme"), "POST /work");
        assert_eq!(statuses(&call.times(4)), [402; 4]);
        let grant = fleet.admin("POST /v1/accounts/acme/credits");
        let repeats = at_once(8, |n| grant.clone().on(n).json(json!({ "credits": 6, "ref": "payment" })).send());
        assert!(repeats.iter().all(|reply| reply.status / 100 == 2), "{repeats:?}");
        assert_eq!(grant.json(json!({ "credits": 7, "ref": "payment" })).send().status, 409);
        fleet.account("other");
        fleet.cli("credits add other 7 --ref payment");
        let_changes_spread();
        assert_eq!(statuses(&call.times(3)), [200, 200, 402]);
        assert_eq!([fleet.balance("acme"), fleet.balance("other")], [0, 7]);
    }
}

#[test]
fn a_chargeback_may_leave_a_debt_that_stops_only_routes_with_a_cost() {
    for fleet in fleets() {
        let token = fleet.funded("acme", 10);
        assert_eq!(fleet.call(&token, "POST /work").send().status, 200);
        fleet.cli("credits remove acme 10 --ref chargeback");
        eventually_is(json!(-3), || fleet.call(&token, "GET /balance").send().json()["credits"].take());
        let refusal = fleet.call(&token, "POST /work").send();
        assert_eq!((refusal.status, refusal.number("X-Credits-Remaining")), (402, -3));
        assert_eq!(fleet.call(&token, "GET /free").send().status, 200);
    }
}

#[test]
fn the_largest_balance_is_exact_to_the_credit() {
    const LARGEST: i64 = 1_000_000_000_000_000;
    for fleet in fleets() {
        let token = fleet.funded("acme", LARGEST);
        let left: Vec<_> =
            fleet.call(&token, "POST /work").times(2).iter().map(|reply| reply.number("X-Credits-Remaining")).collect();
        assert_eq!(left, [LARGEST - 3, LARGEST - 6]);
        let buy = |urls: i64| fleet.call(&token, "POST /urls").json(json!({ "urls": urls })).send().status;
        assert_eq!([buy(LARGEST / 5 - 1), buy(LARGEST / 5 - 2)], [402, 200]);
        assert_eq!(fleet.balance("acme"), 4);
    }
}

#[test]
fn a_response_that_is_not_strictly_json_is_counted_and_passed_on_as_it_is() {
    let fleet = Fleet::with(&format!("{CONFIG}    wire: {{ success_fields: {{ ok: true }} }}")).start();
    let call = fleet.call(&fleet.funded("acme", 100), "GET /items?limit=10");
    for body in [&br#"{"mean":NaN,"data":{"items":7}}"#[..], b"{\"title\":\"caf\xe9\",\"data\":{\"items\":7}}"] {
        let reply = call.clone().mock(Mock::ok().body("application/json", body)).send();
        assert_eq!((reply.charged(), &reply.body[..]), (14, body));
    }
}
