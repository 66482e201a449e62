//! The examples for ScrapyRT and Scrapyd, against a backend that responds as those do.

use crate::support::*;

#[test]
fn scrapyrt_is_never_asked_for_an_unbounded_crawl_and_is_billed_by_the_item() {
    let fleet = Fleet::with(include_str!("../../config/examples/scrapyrt.yaml")).start();
    let token = fleet.funded("acme", 100);
    let crawl = |line: &str| fleet.call(&token, line).mock(Mock::ok().json(json!({ "items": [{}, {}, {}] })));
    for (asked, forwarded) in [("&max_requests=500", 20), ("&max_requests=0", 10), ("&crawl_args=1", 10)] {
        assert_eq!(crawl(&format!("GET /crawl.json?spider_name=shop{asked}")).send().charged(), 3);
        assert_eq!(
            fleet.backend.last().target,
            format!("/crawl.json?spider_name=shop&max_requests={forwarded}&spider_start=1")
        );
    }
    assert_eq!(crawl("GET /crawl.json?spider_name=shop").body("{}").send().verdict(), "413 body_too_large");
    crawl("POST /crawl.json?max_requests=1").json(json!({ "request": { "url": "u", "meta": {} } })).send();
    assert_eq!(fleet.backend.last().json(), json!({ "max_requests": 10, "spider_start": 1 }));
}

#[test]
fn scrapyd_errors_are_free_and_a_job_that_it_forgets_is_refunded() {
    let fleet = Fleet::with(include_str!("../../config/examples/scrapyd.yaml")).start();
    let (token, other) = (fleet.funded("acme", 100), fleet.account("other"));
    let report = |state| fleet.backend.page("/status.json?job=a1", Mock::ok().json(state));
    report(json!({ "status": "error" }));
    let schedule = fleet.call(&token, "POST /schedule.json").body("spider=shop&jobid=mine&setting=A=1");
    let responses = [json!({ "status": "error" }), json!({ "status": "ok", "jobid": "a1" })];
    assert_eq!(responses.map(|response| schedule.clone().mock(Mock::ok().json(response)).send().charged()), [0, 10]);
    assert_eq!(fleet.backend.seen_at("/schedule.json")[1].text(), "spider=shop");
    assert_eq!(fleet.call(&other, "POST /cancel.json").body("job=a1").send().verdict(), "404 not_found");

    let poll = || (fleet.call(&token, "GET /status.json?job=a1").send().status, fleet.balance("acme"));
    assert_eq!(poll(), (200, 90));
    report(json!({ "status": "ok", "currstate": null }));
    assert_eq!(poll(), (200, 100));
}

#[test]
fn scrapyrt_is_given_no_url_and_no_attribute_of_the_spider() {
    let fleet = Fleet::with(include_str!("../../config/examples/scrapyrt.yaml")).start();
    let token = fleet.funded("acme", 100);
    let query = "spider_name=shop&max_requests=5&spider_start=&url=http://other.example/&crawl_args=%7B%7D";
    assert!(
        fleet.call(&token, &format!("GET /crawl.json?{query}")).send().header("X-Clamped").unwrap().contains("url")
    );
    assert_eq!(fleet.backend.last().target, "/crawl.json?spider_name=shop&max_requests=5&spider_start=1");

    let body = json!({ "spider_start": false, "request": { "url": "u" }, "crawl_args": { "start_urls": ["u"] } });
    fleet.call(&token, "POST /crawl.json").json(body).send();
    assert_eq!(fleet.backend.last().json(), json!({ "max_requests": 10, "spider_start": 1 }));
}

#[test]
fn scrapyd_is_given_no_attribute_of_the_spider() {
    let fleet = Fleet::with(include_str!("../../config/examples/scrapyd.yaml")).start();
    let token = fleet.funded("acme", 100);
    let schedule = |query: &str, content_type: &str, body: &str| {
        let call = fleet.call(&token, &format!("POST /schedule.json{query}")).header("Content-Type", content_type);
        call.body(body).mock(Mock::ok().json(json!({ "status": "error" }))).send()
    };
    let (form, json) = ("application/x-www-form-urlencoded", "application/json");
    for (query, content_type, body) in [
        ("", form, "spider=shop&user_agent=mine"),
        ("?download_delay=0", form, "spider=shop"),
        // Scrapyd joins a name and its value with `=`, and Scrapy splits them at the first one.
        ("", form, "spider=shop&allowed_domains%3D=x"),
        ("", form, "spider=shop;user_agent=mine"),
        ("", form, "Spider=shop"),
        ("", form, r#"{"spider": "&user_agent=mine&"}"#),
        ("", json, r#"{"spider": "shop", "user_agent": "mine"}"#),
        ("", json, "[]"),
    ] {
        assert_eq!(schedule(query, content_type, body).verdict(), "400 invalid_request", "{query} {body}");
    }
    assert!(schedule("", form, "spidr=shop").text().contains("unknown field `spidr`; did you mean `spider`?"));
    assert_eq!((fleet.backend.count(), fleet.balance("acme")), (0, 100));

    assert_eq!(schedule("", json, r#"{"spi\u0064er": "shop"}"#).status, 200);
    schedule("?start_urls=u", form, "project=default&allowed_domains=&spider=shop");
    let seen = fleet.backend.last();
    assert_eq!((&*seen.target, &*seen.text()), ("/schedule.json", "project=default&spider=shop"));
}
