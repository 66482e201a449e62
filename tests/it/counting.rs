//! A response is counted by what it holds, whatever its label, and one that holds nothing costs one unit.

use crate::support::*;

const CONFIG: &str = "
    routes:
      items: { match: ANY /items, cost: { each: 2, reserve: limit, count: items } }
      flat: { match: GET /flat, cost: 5 }
      start: { match: POST /start, starts_job: crawl, cost: { each: 2, reserve: limit, count: items } }
    jobs:
      crawl: { id: id, poll: '/jobs/{id}', state: state, done: [done] }
    outcomes:
      - { body: { error: true }, then: free }
      - { status: 2xx, then: charge }
";

const ITEMS: &str = "GET /items?limit=10";
const THREE: &str = r#"{"items":[1,2,3]}"#;
const UNCOUNTED: &str = "metergate_uncounted_responses_total";
const MIB: usize = 1 << 20;

fn pieces(text: &[u8], size: usize) -> Vec<Vec<u8>> {
    text.chunks(size).map(<[u8]>::to_vec).collect()
}

fn zipped(response: Mock) -> Mock {
    response.header("Content-Encoding", "gzip")
}

#[test]
fn a_response_with_nothing_in_it_costs_one_unit() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let token = fleet.funded("acme", 1000);
        for (line, response) in [
            ("HEAD /items?limit=10", Mock::ok().gzip()),
            (ITEMS, zipped(Mock::ok().body("application/json", ""))),
            (ITEMS, Mock::ok().body("text/csv", "").gzip()),
            (ITEMS, Mock::ok().stream("text/html", Vec::new(), 0)),
            (ITEMS, Mock::ok().stream("text/html", Vec::new(), 0).gzip()),
        ] {
            assert_eq!(fleet.call(&token, line).mock(response).send().charged(), 2);
        }
        let events = Mock::ok().events(0, 0);
        for response in [events.clone(), events.gzip(), Mock::ok().stream("application/x-ndjson", Vec::new(), 0)] {
            let before = fleet.balance("acme");
            assert_eq!(fleet.call(&token, ITEMS).mock(response).send().status, 200);
            assert_eq!(fleet.balance("acme"), before - 2, "the refund comes before the stream's end");
        }
        fleet.call(&token, ITEMS).mock(Mock::ok().events(1, 0).gzip()).send();
        fleet.call(&token, "GET /flat").mock(Mock::ok().events(0, 0)).send();
        assert_eq!((fleet.balance("acme"), fleet.metric(UNCOUNTED, &[])), (1000 - 8 * 2 - 20 - 5, 0.0));
        assert!(fleet.run("credits verify").succeeded);
    }
}

#[test]
fn json_is_counted_and_judged_under_a_vague_label() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 1000);
    let large = format!(r#"{{"page":"{}","items":3}}"#, "x".repeat(MIB));
    for label in ["text/plain", "Text/HTML; charset=UTF-8", "application/octet-stream", ""] {
        for text in [THREE, "\u{feff}\r\n {\"items\":3}\n", "{\n \"items\": 3, \"x\": NaN\n}\n", &large] {
            let (sent, packed, size) = (text.as_bytes(), gzip(text.as_bytes()), text.len().div_ceil(20));
            for response in [
                Mock::ok().body(label, sent),
                Mock::ok().stream(label, pieces(sent, size), 0),
                zipped(Mock::ok().stream(label, pieces(&packed, size), 0)),
            ] {
                let reply = fleet.call(&token, ITEMS).mock(response).send();
                assert_eq!(reply.charged(), 6, "{label}: {text:.40}");
                assert!(reply.body == sent || reply.body == packed);
            }
        }
    }
    let error = Mock::ok().body("text/html", r#"{"error":true}"#);
    assert_eq!(fleet.call(&token, "GET /flat").mock(error).send().charged(), 0);
}

#[test]
fn text_that_only_begins_like_json_costs_the_whole_reservation() {
    let fleet = Fleet::with(CONFIG).start();
    let call = fleet.call(&fleet.funded("acme", 1000), ITEMS);
    for text in ["[1] a footnote", "{{ name }}\n", "{\n unfinished", "{\"items\":1}\n{\"items\":1}\n", "7", " "] {
        for response in [Mock::ok().body("text/plain", text), Mock::ok().body("text/plain", text).gzip()] {
            let reply = call.clone().mock(response).send();
            assert_eq!((reply.charged(), reply.text().as_str()), (20, text));
        }
    }
}

#[test]
fn lines_of_json_arrive_as_they_are_sent_whatever_their_label() {
    let fleet = Fleet::with(CONFIG).start();
    let call = fleet.call(&fleet.funded("acme", 1000), ITEMS);
    for (label, line) in [("application/x-ndjson", THREE), ("text/plain", THREE), ("text/plain", "[INFO] started")] {
        let (gate, line) = (Gate::closed(), format!("{line}\n").into_bytes());
        let response = Mock::ok().stream(label, vec![line.clone()], 0).ending_after(&gate);
        let mut connection = call.clone().mock(response).begin();
        assert_eq!(connection.reply_head().unwrap().charged(), 20);
        assert_eq!(connection.chunk().unwrap(), Some(line));
        gate.open();
        assert_eq!(connection.chunk().unwrap(), None);
    }
}

#[test]
fn a_job_opens_under_a_vague_label_and_a_large_poll_is_counted() {
    let fleet = Fleet::with(CONFIG).start();
    fleet.backend.page("/jobs/a", Mock::ok().json(json!({ "state": "done", "items": vec!["x".repeat(MIB); 3] })));
    let submit = fleet.call(&fleet.funded("acme", 100), "POST /start?limit=10");
    assert_eq!(submit.mock(Mock::ok().body("text/html", r#"{"id":"a"}"#)).send().charged(), 20);
    eventually_is(94, || fleet.balance("acme"));
    assert_eq!(fleet.metric(UNCOUNTED, &[]), 0.0);
}

#[test]
fn a_missing_count_field_is_counted_each_time_and_logged_once() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 100);
    let call = |body| fleet.call(&token, ITEMS).mock(Mock::ok().json(body)).send().charged();
    let bodies = [json!({ "item": [1, 2] }), json!({}), json!({ "items": [] }), json!({ "error": true })];
    assert_eq!(bodies.map(call), [2, 2, 0, 0]);
    assert_eq!(fleet.metric(UNCOUNTED, &[("route", "items")]), 2.0);
    fleet.replicas[0].wait_for_log("`count` field");
    assert_eq!(fleet.replicas[0].process.stderr().matches("`count` field").count(), 1);

    fleet.backend.page("/jobs/a", Mock::ok().json(json!({ "state": "done" })));
    fleet.call(&token, "POST /start?limit=10").mock(Mock::ok().json(json!({ "id": "a" }))).send();
    eventually("the job's last poll is reported", || fleet.metric(UNCOUNTED, &[("route", "start")]) > 0.0);
}

#[test]
fn with_a_key_any_response_but_an_event_stream_is_stored_and_costs_the_same() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 1000);
    let cases = [
        (Mock::ok().body("text/html", "<p>a page</p>"), "200"),
        (Mock::ok().body("text/csv", THREE), "200"),
        (Mock::ok().stream("image/png", pieces(&vec![0x89; 8 * MIB], MIB), 0), "200"),
        (Mock::ok().stream("image/png", pieces(&vec![0x89; 8 * MIB + 1], MIB), 0), "409 idempotency_conflict"),
        (Mock::ok().events(2, 0), "409 idempotency_conflict"),
    ];
    for (key, (response, verdict)) in cases.into_iter().enumerate() {
        let call = fleet.call(&token, ITEMS).header("Idempotency-Key", key).mock(response);
        let (first, again) = (call.send(), call.send());
        assert_eq!((first.charged(), again.verdict().as_str(), again.charged()), (20, verdict, 0), "case {key}");
        assert!(again.status != 200 || again.body == first.body);
    }
    assert_eq!(fleet.backend.count(), 5);
}
