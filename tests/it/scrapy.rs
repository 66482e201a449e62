//! The examples for ScrapyRT and Scrapyd, against a backend that answers as those do.

use crate::support::*;

#[test]
fn scrapyrt_is_never_asked_for_an_unbounded_crawl_and_is_billed_by_the_item() {
    let fleet = Fleet::with(include_str!("../../config/examples/scrapyrt.yaml")).start();
    let token = fleet.funded("acme", 100);
    let crawl = |line: &str| fleet.call(&token, line).answer(Answer::ok().json(json!({ "items": [{}, {}, {}] })));
    for (asked, forwarded) in [("&max_requests=500", 20), ("&max_requests=0", 10), ("&crawl_args=1", 10)] {
        assert_eq!(crawl(&format!("GET /crawl.json?spider_name=shop{asked}")).send().charged(), 3);
        assert_eq!(fleet.backend.last().target, format!("/crawl.json?spider_name=shop&max_requests={forwarded}"));
    }
    assert_eq!(crawl("GET /crawl.json?spider_name=shop").body("{}").send().verdict(), "413 body_too_large");
    crawl("POST /crawl.json?max_requests=1").json(json!({ "request": { "url": "u", "meta": {} } })).send();
    assert_eq!(fleet.backend.last().json(), json!({ "request": { "url": "u" }, "max_requests": 10 }));
}

#[test]
fn scrapyd_errors_are_free_and_a_job_that_it_forgets_is_refunded() {
    let fleet = Fleet::with(include_str!("../../config/examples/scrapyd.yaml")).start();
    let (token, other) = (fleet.funded("acme", 100), fleet.account("other"));
    let report = |state| fleet.backend.page("/status.json?job=a1", Answer::ok().json(state));
    report(json!({ "status": "error" }));
    let schedule = fleet.call(&token, "POST /schedule.json").body("spider=shop&jobid=mine&setting=A=1");
    let answers = [json!({ "status": "error" }), json!({ "status": "ok", "jobid": "a1" })];
    assert_eq!(answers.map(|answer| schedule.clone().answer(Answer::ok().json(answer)).send().charged()), [0, 10]);
    assert_eq!(fleet.backend.seen_at("/schedule.json")[1].text(), "spider=shop");
    assert_eq!(fleet.call(&other, "POST /cancel.json").body("job=a1").send().verdict(), "404 not_found");

    let poll = || (fleet.call(&token, "GET /status.json?job=a1").send().status, fleet.balance("acme"));
    assert_eq!(poll(), (200, 90));
    report(json!({ "status": "ok", "currstate": null }));
    assert_eq!(poll(), (200, 100));
}
