//! The example configurations keep the contracts that they describe.

use crate::support::*;

/// The example as it ships, but for a Redis timeout that a slow machine will not trip.
fn example(text: &str) -> Blueprint {
    Fleet::with(&text.replace(r#""${REDIS_URL:-}""#, r#""${REDIS_URL:-}", timeout: 10s"#)).replicas(2)
}

fn create_poll() -> Fleet {
    example(include_str!("../../config/examples/create-poll.yaml")).start()
}

fn prepaid() -> Blueprint {
    example(include_str!("../../config/examples/prepaid.yaml"))
}

fn weighted(logos: &Backend) -> Fleet {
    example(include_str!("../../config/examples/weighted.yaml")).env("LOGO_URL", logos.url()).start()
}

/// For windows of a minute: leaves at least 10 s of this one.
fn avoid_the_minutes_end() {
    while now() % 60 >= 50 {
        pause(100);
    }
}

#[test]
fn every_example_takes_the_admin_token_from_the_variable_that_the_manual_names() {
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config/examples")).unwrap() {
        let fleet = Fleet::with(&std::fs::read_to_string(file.unwrap().path()).unwrap()).start();
        assert_eq!(fleet.admin("GET /v1/accounts").send().status, 200);
    }
}

#[test]
fn create_poll_gives_each_token_sixty_creates_and_sixty_polls_a_minute() {
    let fleet = create_poll();
    let (token, sibling) = (fleet.account("acme"), fleet.token("acme"));
    avoid_the_minutes_end();
    let creates =
        fleet.call(&token, "POST /v1/public/scrape/anything").mock(Mock::ok().json(json!({ "jobId": "1" }))).times(62);
    assert_eq!((count(&creates, 200), count(&creates, 429)), (60, 2));
    assert_eq!(creates[61].number("X-RateLimit-Reset"), now() / 60 * 60 + 60);
    assert_eq!(fleet.call(&token, "POST /v1/public/webhooks/deliveries/1/replay").send().status, 429);
    let polls = [
        "GET /v1/public/jobs/1",
        "GET /v1/public/webhooks",
        "GET /v1/public/webhooks/deliveries",
        "GET /v1/public/usage",
    ];
    assert_eq!(polls.map(|line| fleet.call(&token, line).on(1).send().remaining()), [59, 58, 57, 56]);
    assert_eq!(fleet.call(&sibling, "GET /v1/public/search").send().remaining(), 59);
}

#[test]
fn create_poll_holds_each_endpoint_to_its_ceiling() {
    let fleet = create_poll();
    let tokens = [fleet.account("acme"), fleet.account("big --extended")];
    for (path, ceilings) in [
        ("search", [20, 50]),
        ("scrape/hackernews/search", [20, 100]),
        ("scrape/channel", [50, 1000]),
        ("scrape/mentions", [100, 5000]),
        ("scrape/social/engagement", [100, 1000]),
        ("scrape/x/profile", [100, 1000]),
        ("scrape/linkedin/employees", [25, 50]),
        ("scrape/linkedin/person-posts", [50, 200]),
        ("scrape/unlisted", [99_999, 99_999]),
    ] {
        let forwarded = tokens.each_ref().map(|token| {
            fleet.call(token, &format!("POST /v1/public/{path}")).json(json!({ "limit": 99_999, "deep": true })).send();
            fleet.backend.last().json()
        });
        assert_eq!(forwarded.each_ref().map(|body| body["limit"].clone()), ceilings, "{path}");
        assert_eq!(forwarded.map(|body| body["deep"] == true), [path != "scrape/channel", true], "{path}");
    }
}

fn scrape(fleet: &Fleet, token: &Token, path: &str) -> Call {
    fleet.anonymous(&format!("POST /scrape/{path}")).header("x-api-key", &token.secret).json(json!({}))
}

#[test]
fn prepaid_charges_successes_and_confirmed_absences_and_says_so_in_meta() {
    for fleet in prepaid().on_each_database() {
        let token = fleet.funded("acme", 60);
        let absent = |code| Mock::status(404).json(json!({ "error": code }));
        for (path, response, charged) in [
            ("tiktok/audience", Mock::ok(), 25),
            ("instagram/reels", absent("POST_NOT_FOUND"), 1),
            ("instagram/nonsense", absent("ENDPOINT_NOT_FOUND"), 0),
            ("posts", Mock::status(502), 0),
        ] {
            let reply = scrape(&fleet, &token, path).mock(response).send();
            assert_eq!(
                (reply.number("X-Scraper-Credits-Charged"), reply.header("X-Credits-Remaining")),
                (charged, None)
            );
        }
        let reply = scrape(&fleet, &token, "profile").on(1).send();
        assert_eq!(reply.json(), json!({ "data": "ok", "meta": { "credits_charged": 1, "credits_remaining": 33 } }));
        assert_eq!(reply.number("X-Scraper-RateLimit-Limit"), 120);
        let quote = fleet.anonymous("GET /quote?credits=600000").header("x-api-key", &token.secret).send();
        assert_eq!(quote.json()["total"], "480.00");
    }
}

#[test]
fn prepaid_refuses_in_its_own_words() {
    let fleet = prepaid().env("SCRAPER_SLOTS", 1).start();
    let token = fleet.funded("acme --limit endpoint.post=1/day", 5);
    let expect = |call: Call, status: u16, code: &str| {
        let reply = call.on(1).send();
        let body = reply.json();
        assert_eq!(
            (reply.status, &body["error"], &body["request_id"]),
            (status, &json!(code), &json!(reply.request_id()))
        );
    };
    let held = fleet.hold(scrape(&fleet, &token, "post"), Mock::ok());
    expect(scrape(&fleet, &token, "profile"), 429, "SCRAPER_SYSTEM_BUSY");
    held.finish();
    let backend_is_busy = Mock::status(429).json(json!({ "error": "SCRAPER_SYSTEM_BUSY" }));
    expect(scrape(&fleet, &token, "profile").mock(backend_is_busy), 429, "SCRAPER_SYSTEM_BUSY");
    expect(scrape(&fleet, &token, "profile").mock(Mock::hang_up()), 502, "UPSTREAM_ERROR");
    expect(scrape(&fleet, &token, "post"), 429, "SCRAPER_RATE_LIMITED");
    expect(scrape(&fleet, &token, "tiktok/audience"), 402, "INSUFFICIENT_SCRAPER_CREDITS");
    expect(scrape(&fleet, &token, "unknown"), 404, "ENDPOINT_NOT_FOUND");
    expect(fleet.call(&token, "POST /scrape/profile"), 401, "unauthorized");
    assert_eq!(fleet.balance("acme"), 4);
}

#[test]
fn weighted_counts_a_crawl_as_ten_and_reports_credits_in_key_metadata() {
    let fleet = weighted(&Backend::start());
    let token = fleet.funded("acme", 1000);
    avoid_the_minutes_end();
    let crawl =
        fleet.call(&token, "POST /v1/web/crawl").json(json!({})).mock(Mock::ok().json(json!({ "results": [1, 2, 3] })));
    let replies = crawl.times(4);
    assert_eq!(replies.iter().map(Reply::remaining).collect::<Vec<_>>(), [20, 10, 0, 0]);
    assert_eq!((replies[0].number("X-Credits-Used"), fleet.backend.last().json()), (3, json!({ "maxPages": 100 })));
    assert_eq!(replies[0].json()["key_metadata"], json!({ "credits_consumed": 3, "credits_remaining": 997 }));
    let refusal = json!({
        "message": "Rate limit exceeded", "error_code": "RATE_LIMITED",
        "key_metadata": { "credits_consumed": 0, "credits_remaining": 991 },
    });
    assert_eq!(replies[3].json(), refusal);
    assert_eq!(fleet.call(&token, "POST /v1/monitors").send().remaining(), 999);
    for (plan, limit) in [("developer", 60), ("pro", 300), ("scale", 700)] {
        let token = fleet.account(&format!("{plan} --plan {plan}"));
        assert_eq!(fleet.call(&token, "POST /v1/utility/prefetch").send().limit(), limit);
    }
}

#[test]
fn weighted_bills_a_batch_for_the_urls_that_succeeded() {
    let fleet = weighted(&Backend::start());
    let (token, stranger) = (fleet.funded("acme", 10), fleet.account("other"));
    let submit =
        fleet.call(&token, "POST /v1/batch/submit").json(json!({ "input": { "data": { "urls": ["a", "b", "c"] } } }));
    let reply = submit.mock(Mock::status(202).json(json!({ "id": "b1" }))).send();
    assert_eq!((reply.remaining(), reply.number("X-Credits-Used")), (950, 3));
    let reads = ["POST /v1/batch/b1/cancel", "GET /v1/batch/b1/results", "GET /v1/batch/list"];
    assert_eq!(reads.map(|line| fleet.call(&stranger, line).send().status), [404, 404, 200]);
    fleet
        .backend
        .page("/v1/batch/b1", Mock::ok().json(json!({ "status": "completed", "progress": { "succeeded": 2 } })));
    assert_eq!(fleet.call(&token, "GET /v1/batch/b1").on(1).send().json()["key_metadata"]["credits_remaining"], 8);
}

#[test]
fn weighted_serves_logos_to_a_token_that_can_do_nothing_else() {
    let logos = Backend::start();
    let fleet = weighted(&logos);
    fleet.funded("acme", 100);
    let token = fleet.token("acme --routes logo");
    let reply = fleet.anonymous(&format!("GET /logo/site.example?key={}", token.secret)).send();
    assert_eq!((reply.limit(), reply.remaining(), logos.last().target.as_str()), (10_000, 9999, "/logo/site.example"));
    assert_eq!(fleet.call(&token, "GET /v1/brand/retrieve").send().json()["error_code"], "FORBIDDEN");
}
