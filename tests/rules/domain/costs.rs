//! Reservations, charges, outcomes and prices.

use http::HeaderMap;
use metergate::config::Config;
use metergate::domain::count::{Delivery, counted};
use metergate::domain::json::Document;
use metergate::domain::outcome::Outcome;
use metergate::domain::payload::Payload;
use metergate::domain::price::{MAX_CREDITS, Price, Prices};
use metergate::domain::refusal::Refusal;
use metergate::domain::terms::Terms;
use proptest::prelude::*;

use super::{FORM, JSON, payload, seeded, terms};
use crate::config::load;

/// The route `r`, which reserves the field `n`.
struct Priced(Config);

impl Priced {
    fn reservation(&self, mut payload: Payload) -> Result<i64, Refusal> {
        terms(&self.0, &mut payload).map(|terms| terms.reserved())
    }

    fn terms(&self, units: u64) -> Terms {
        terms(&self.0, &mut payload(&format!("n={units}"), "", "")).unwrap()
    }

    fn charge(&self, units: u64, document: Option<&Document>) -> i64 {
        self.terms(units).charge(Delivery { headers: &HeaderMap::new(), document, is_unread: false }).credits
    }
}

fn cost(each: i64, count: Option<&str>) -> Priced {
    let count = count.unwrap_or_default();
    Priced(load(&format!(
        "routes: {{ r: {{ match: ANY /, cost: {{ each: {each}, reserve: n, count: '{count}' }} }} }}"
    )))
}

#[test]
fn a_request_reserves_for_its_largest_occurrence() {
    for (query, body, credits) in [
        ("n=3", "", Some(6)),
        ("n=3&N=5", r#"{"n":4}"#, Some(10)),
        ("", r#"{"n":9,"n":1}"#, Some(18)),
        ("", r#"{"n":2.1}"#, Some(6)),
        ("", r#"{"n":"7"}"#, Some(14)),
        ("", r#"{"n":["a","b"]}"#, Some(4)),
        ("n=a&n=b&n[]=c", "", Some(6)),
        ("", r#"{"n":1e999}"#, Some(MAX_CREDITS + 1)),
        ("n=1&n=+1000", "", Some(2000)),
        ("n=1", r#"{"n":"+1_000"}"#, Some(2000)),
        ("n=a&n=1&n=2", "", Some(6)),
        ("n=1", r#"{"n":0}"#, None),
        ("n=1&n=-1", "", None),
        ("", r#"{"N":1,"n":"all"}"#, None),
        ("n=all", r#"{"n":1}"#, None),
        ("", "{}", None),
        ("n=abc", "", None),
        ("n=-1", r#"{"n":[],"N":0,"n":null}"#, None),
    ] {
        assert_eq!(cost(2, None).reservation(payload(query, body, JSON)).ok(), credits, "{query} {body}");
    }
}

#[test]
fn a_url_in_json_that_was_sent_as_a_form_can_only_raise_a_reservation() {
    for (query, units) in [("a=1&n=20", 5), ("a=1&n=0&b", 5), ("a=1&n=20&b", 20)] {
        let body = format!(r#"{{"n":5,"url":"https://shop.example/?{query}"}}"#);
        assert_eq!(cost(1, None).reservation(payload("", &body, FORM)), Ok(units), "{query}");
    }
}

#[test]
fn a_field_that_is_known_to_be_a_list_counts_its_items() {
    for route in [
        "cost: { each: 1, reserve: 'n[]', count: 'n[]' }",
        "cost: { each: 1, reserve: n, count: n }, clamp: { n: { max_items: 9 } }",
    ] {
        let config = load(&format!("routes: {{ r: {{ match: GET /, {route} }} }}"));
        let cost = Priced(config);
        for (query, body, units) in [("n=a", "", 1), ("n=700&n=800", "", 2), ("", r#"{"n":["a","b","c"]}"#, 3)] {
            assert_eq!(cost.reservation(payload(query, body, JSON)), Ok(units), "{route}: {query} {body}");
        }
        let (terms, response) = (terms(&cost.0, &mut payload("n=a&n=b&n=c", "", "")).unwrap(), r#"{"n":[{},{}]}"#);
        let document = Some(&Document::parse(response).unwrap());
        assert_eq!(terms.charge(Delivery { headers: &HeaderMap::new(), document, is_unread: false }).credits, 2);
    }
}

#[test]
fn a_response_is_charged_for_what_it_holds() {
    let counted = cost(2, Some("data.pages"));
    for (pages, credits) in [("3", 6), ("[1,2]", 4), ("2.5", 6), ("0", 0), ("-4", 0), ("99", 20), ("null", 2)] {
        let response = format!(r#"{{"data":{{"pages":{pages}}}}}"#);
        assert_eq!(counted.charge(10, Some(&Document::parse(&response).unwrap())), credits, "{pages}");
    }
    let empty = Document::parse("{}").unwrap();
    assert_eq!(counted.charge(10, Some(&empty)), 2);
    assert_eq!(counted.charge(10, None), 2, "not JSON after all");
    assert_eq!(cost(2, None).charge(10, Some(&empty)), 20);
    let lists = Document::parse(r#"{"r":[{"n":1},{},{"n":[1,2]}]}"#).unwrap();
    assert_eq!(cost(2, Some("r[].n")).charge(10, Some(&lists)), 6);
}

#[test]
fn lists_and_flags_are_counted() {
    for (field, response, units) in [
        ("[]", "[{}, 7, null]", Some(3)),
        ("[]", " []", Some(0)),
        ("[]", "{}", None),
        ("[].ok", r#"[{"ok":true},{"ok":false},{"ok":true},{}]"#, Some(2)),
        ("r[].ok", r#"{"r":[{"ok":false}]}"#, Some(0)),
        ("r[].ok", r#"{"r":[]}"#, Some(0)),
        ("r[].ok", r#"{"r":[{"okay":true}]}"#, None),
        ("r[]", r#"{"r":[5,6]}"#, Some(2)),
        ("ok", r#"{"ok":true}"#, Some(1)),
        ("result", r#"{"results":[1]}"#, None),
    ] {
        assert_eq!(
            counted(&Document::parse(response).unwrap(), &field.parse().unwrap()),
            units,
            "{field} in {response}"
        );
    }
}

#[test]
fn a_failed_job_keeps_only_what_it_delivered() {
    let (some, none) = (Document::parse(r#"{"pages":3}"#).unwrap(), Document::parse("{}").unwrap());
    let kept = |count, done| {
        let terms = cost(2, count).terms(10);
        let measure =
            |poll| terms.measure(Delivery { headers: &HeaderMap::new(), document: Some(poll), is_unread: false });
        [&some, &none].map(|poll| terms.job_bill(&measure(poll), done).credits.min(20))
    };
    assert_eq!([kept(Some("pages"), true), kept(Some("pages"), false)], [[6, 2], [6, 0]]);
    assert_eq!([kept(None, true), kept(None, false)], [[20, 20], [0, 0]]);
}

#[test]
fn the_first_outcome_that_fits_decides() {
    let config = load(
        "outcomes:
  - { body: { error: { code: 7 } }, then: busy }
  - { status: [404, 410], body: { error: [GONE, null] }, then: charge }
  - { status: 2xx, body: { ok: false }, then: free }
  - { status: 2xx, then: charge }",
    );
    for (status, body, outcome) in [
        (200, r#"{"error":{"code":7.0}}"#, Some(Outcome::Busy)),
        (410, r#"{"error":"G\u004fNE"}"#, Some(Outcome::Charge)),
        (404, "{}", Some(Outcome::Charge)),
        (404, "not JSON", None),
        (404, r#"{"error":"gone"}"#, None),
        (201, r#"{"ok":false}"#, Some(Outcome::Free)),
        (201, r#"{"ok":"false"}"#, Some(Outcome::Charge)),
        (101, "", Some(Outcome::Charge)),
        (500, "{}", None),
    ] {
        assert_eq!(config.outcomes.judge(status, Document::parse(body).ok().as_ref()), outcome, "{status} {body}");
    }
}

#[test]
fn a_purchase_takes_the_rate_of_its_tier() {
    let prices = load("prices: { minimum: 1000, tiers: [{ up_to: 100000, per_1000: 1.50 }, { per_1000: 1 }] }").prices;
    let total = |credits, own: &str| prices.quote(credits, own.parse().ok()).ok().map(|quote| quote.total);
    let totals = [1003, 1010, 100_000, 100_001].map(|credits| total(credits, "").unwrap());
    assert_eq!(totals, ["1.50", "1.52", "150.00", "100.00"]);
    assert_eq!(total(1000, "0.125").unwrap(), "0.13");
    assert_eq!([total(999, ""), total(-1, "1"), total(MAX_CREDITS + 1, "")], [None, None, None]);
    assert!(["", "-1", "1e3", "1.1234567", "1,5", "99999999999999"].iter().all(|text| text.parse::<Price>().is_err()));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_charge_is_between_nothing_and_the_reservation(each in 0..=MAX_CREDITS, asked in 1..u64::MAX, got: f64) {
        let cost = cost(each, Some("n"));
        let reserved = cost.reservation(payload(&format!("n={asked}"), "", "")).unwrap();
        prop_assert_eq!(i128::from(reserved), (i128::from(each) * i128::from(asked)).min(i128::from(MAX_CREDITS) + 1));
        let response = serde_json::json!({ "n": got }).to_string();
        prop_assert!((0..=reserved).contains(&cost.charge(asked, Some(&Document::parse(&response).unwrap()))));
    }

    #[test]
    fn a_total_is_within_half_a_cent(credits in prop_oneof![1..10_000_i64, 1..=MAX_CREDITS], written in "[0-9]{1,9}\\.[0-9]{6}") {
        let price: Price = written.parse().unwrap();
        prop_assert_eq!(price.to_string().parse(), Ok(price));
        let prices = Prices { currency: "USD".into(), minimum: 1, tiers: Vec::new() };
        let digits = |text: &str| text.replace('.', "").parse::<i128>().unwrap();
        // In billionths: a price has six places, and is for a thousand credits.
        let error = digits(&prices.quote(credits, Some(price)).unwrap().total) * 10_000_000 - digits(&written) * i128::from(credits);
        prop_assert!((-4_999_999..=5_000_000).contains(&error));
    }
}
