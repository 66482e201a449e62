//! Tables, blocks, parts and counts, for responses and for jobs.

use http::{HeaderMap, HeaderName};
use metergate::config::Ruling;
use metergate::domain::clamp::Entitlement;
use metergate::domain::count::Delivery;
use metergate::domain::json::Document;
use metergate::domain::terms::{Measure, Terms};
use proptest::prelude::*;
use serde_json::json;

use super::{payload, seeded};
use crate::config::load;

const PARTS: &str =
    "[{ each: 2, per: 10, reserve: n, count: results }, { when: { scrape: true }, each: 1, reserve: n, count: pages }]";

fn ruling(cost: &str, query: &str) -> Ruling {
    let config = load(&format!("routes: {{ r: {{ match: ANY /, cost: {cost} }} }}"));
    let entitlement = Entitlement { plan: "default", extended: false };
    config.routes["r"].enforce(&mut payload(query, "", ""), &HeaderMap::new(), entitlement, &mut Vec::new()).unwrap()
}

/// With no `body`, the response is a stream.
fn respond<T>(header: Option<&str>, body: Option<&str>, read: impl Fn(Delivery) -> T) -> T {
    let headers = header.map(|value| (HeaderName::from_static("x-n"), value.parse().unwrap())).into_iter().collect();
    let document = body.map(|body| Document::parse(body).unwrap());
    read(Delivery { headers: &headers, document: document.as_ref(), is_unread: body.is_none() })
}

fn charge(terms: &Terms, body: &str) -> i64 {
    respond(None, Some(body), |delivery| terms.charge(delivery).credits)
}

fn job(terms: &Terms, last_poll: &str, is_done: bool) -> i64 {
    terms.job_bill(&respond(None, Some(last_poll), |poll| terms.measure(poll)), is_done).credits.min(terms.reserved())
}

#[test]
fn a_price_says_how_it_came_about() {
    let table = "{ each: [{ when: { js: true, proxy: [a, b] }, credits: 25 }, { credits: 1 }],
        extras: [{ when: { wait: { above: 30 } }, credits: 4 }, { when: { url: { host: x.example } }, plans: default, credits: 2 }] }";
    for (cost, query, reserved, price) in [
        ("5", "", 5, "5 each"),
        (table, "js=1", 1, "1 each"),
        (table, "js=1&proxy=B&wait=31", 29, "js, proxy=b: 25 each + wait above 30: 4 each"),
        (table, "url=www.x.example", 3, "1 each + url on x.example, plan default: 2 each"),
        ("{ base: 2, each: 3, included: 10, per: 5, reserve: 16 }", "", 8, "3 per 5 after the first 10 + 2 base"),
        (PARTS, "n=15", 4, "2 per 10"),
        (PARTS, "n=15&scrape=1", 19, "2 per 10; scrape: 1 each"),
        ("[{ when: { js: true }, base: 7 }]", "js=1", 7, "js: 7 base"),
        ("[{ when: { js: true }, each: 7, reserve: n }]", "", 0, "free"),
    ] {
        let ruling = ruling(cost, query);
        assert_eq!((ruling.terms.reserved(), ruling.price.as_str()), (reserved, price));
    }
}

#[test]
fn each_way_to_count() {
    let items = r#"{"r":[{"s":"ok"},{"s":"no"},{"s":"partial"},{},7],"web":[1,2],"news":3,"cost":"4.2"}"#;
    for (meter, header, body, credits) in [
        ("count: { items: r, where: { s: [ok, partial] } }", None, Some(items), 4),
        ("count: { items: 'r[]', where: { s: gone } }", None, Some(items), 0),
        ("count: { items: other, where: { s: ok } }", None, Some(items), 2),
        ("count: [web, news, images]", None, Some(items), 10),
        ("count: [web, news]", None, None, 20),
        ("count: 'header:X-N'", Some("7"), None, 14),
        ("count: 'header:X-N'", Some("many"), Some(items), 2),
        ("count: web, reported: cost", None, Some(items), 5),
        ("count: web, reported: 'header:X-N'", Some("0"), Some(items), 0),
        ("count: web, reported: 'header:X-N'", Some("-1"), Some(items), 4),
        ("count: web, reported: 'header:X-N'", Some("NaN"), Some(items), 4),
        ("reported: 'header:X-N'", Some("1e99"), None, 20),
        ("reported: web", None, Some(items), 20),
    ] {
        let terms = ruling(&format!("{{ each: 2, reserve: 10, {meter} }}"), "").terms;
        assert_eq!(respond(header, body, |delivery| terms.charge(delivery).credits), credits, "{meter}");
    }
    assert_eq!(charge(&ruling(PARTS, "n=30&scrape=1").terms, r#"{"results":11,"pages":6}"#), 10);
}

#[test]
fn a_job_that_fails_with_nothing_delivered_costs_nothing() {
    let terms = ruling("{ base: 7, each: 2, reserve: 10, count: pages, reported: cost }", "").terms;
    for (poll, done, failed) in
        [(r#"{"pages":0}"#, 7, 0), ("{}", 9, 0), (r#"{"pages":4}"#, 15, 15), (r#"{"pages":4,"cost":3}"#, 3, 3)]
    {
        assert_eq!([job(&terms, poll, true), job(&terms, poll, false)], [done, failed], "{poll}");
    }
}

#[test]
fn a_continued_job_takes_the_higher_price() {
    let mut terms = ruling("{ each: 20, per: 10, reserve: 50, count: n }", "").terms;
    terms.raise_to(&ruling("{ each: 3, reserve: 50, count: n }", "").terms);
    assert_eq!([job(&terms, r#"{"n":1}"#, true), job(&terms, r#"{"n":10}"#, true)], [20, 30]);

    let mut terms = ruling(PARTS, "n=10").terms;
    terms.raise_to(&ruling(PARTS, "n=10&scrape=1").terms);
    assert_eq!(job(&terms, r#"{"results":20,"pages":3}"#, true), 7);
}

#[test]
fn stored_terms_come_back_whole_and_format_1_reads_only_those_that_it_can_bill() {
    let old: Terms = serde_json::from_value(json!({ "each": 2, "count": "pages" })).unwrap();
    assert_eq!(old.job_bill(&[Measure { units: Some(4), ..Measure::default() }], true).credits, 8);
    for (cost, is_simple) in [
        ("5", true),
        ("{ each: 2, reserve: n, count: pages }", true),
        ("{ each: 2, base: 1, count: pages }", false),
        ("{ each: 2, count: 'header:X-N' }", false),
        ("{ each: 2, reported: cost, count: [a, { items: b, where: { c: [1, null] } }] }", false),
        (PARTS, false),
    ] {
        let terms = ruling(cost, "n=3&scrape=1").terms;
        let stored = serde_json::to_value(&terms).unwrap();
        assert_eq!(stored.get("each").is_some(), is_simple, "{stored}");
        assert_eq!(serde_json::from_value::<Terms>(stored).unwrap(), terms);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, ..seeded() })]

    #[test]
    fn blocks_cost_what_counting_them_one_by_one_gives(
        (base, each, included, per) in (0..9_i64, 0..9_i64, 0..20_i64, 1..9_i64),
        (asked, delivered) in (1..60_i64, 0..80_i64),
    ) {
        let cost = format!("{{ base: {base}, each: {each}, included: {included}, per: {per}, reserve: n, count: n }}");
        let price = |units| base + (included..units).step_by(per as usize).map(|_| each).sum::<i64>();
        let terms = ruling(&cost, &format!("n={asked}")).terms;
        prop_assert_eq!(terms.reserved(), price(asked));
        prop_assert_eq!(charge(&terms, &json!({ "n": delivered }).to_string()), price(delivered.min(asked)));
    }
}
