//! The access log and the metrics.

use crate::support::*;

const CONFIG: &str = r#"
buckets: { daily: { per: token, kind: window, limit: 3/day } }
plans: { free: {}, pro: {} }
routes:
  work: { match: "ANY /work/{id}", buckets: [daily], cost: 4 }
  free: { match: GET /free }
  balance: { match: GET /balance, serve: balance }
"#;

#[test]
fn an_access_line_says_who_called_what_and_with_what_result() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 10);
    let replies = [fleet.call(&token, "POST /work/1").send(), fleet.anonymous("GET /free").send()];
    eventually_is(2, || fleet.replicas[0].access_log().len());
    let log = fleet.replicas[0].access_log();
    let [charged, refused] =
        replies.map(|reply| log.iter().find(|line| line["request_id"] == reply.request_id()).unwrap());
    let expected = json!({
        "account": "acme", "token": token.id, "route": "work", "status": 200, "limit": 3, "remaining": 2, "credits": 4,
    });
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(&charged[key], value, "{key} in {charged}");
    }
    assert!(charged["duration_ms"].as_f64().unwrap() > 0.0);
    assert_eq!((&refused["status"], &refused["account"]), (&json!(401), &Value::Null));
}

#[test]
fn no_query_or_body_reaches_a_log_and_nothing_from_a_request_becomes_a_label() {
    let fleet = Fleet::with(CONFIG).start();
    let (token, replica) = (fleet.funded("acme", 100), &fleet.replicas[0]);
    for line in ["POST /work/strange", "STRANGE /work/1", "GET /strange", "GET /work/\"%0A\u{e9}"] {
        fleet.call(&token, &format!("{line}?q=private")).body("private").mock(Mock::hang_up()).send();
    }
    fleet.anonymous("GET /free").bearer("mg_private_but_unknown").send();
    eventually("each request is logged as JSON", || replica.access_log().iter().any(|line| line["status"] == 401));
    let (log, metrics) = (replica.process.stdout() + &replica.process.stderr(), replica.metrics().to_lowercase());
    assert!(!log.contains("private"), "{log}");
    assert!(!["private", "strange", "acme"].iter().any(|word| metrics.contains(word)), "{metrics}");
}

#[test]
fn the_access_log_can_be_text_or_off() {
    for (log, lines) in [("{ format: text }", 1), ("{ access: false }", 0)] {
        let fleet = Fleet::with(&format!("{CONFIG}log: {log}")).start();
        let id = fleet.call(&fleet.account("acme"), "GET /free").send().request_id();
        let process = &fleet.replicas[0].process;
        process.signal("TERM");
        assert!(process.exit_status().success());
        let written = process.stdout();
        assert_eq!(written.lines().count(), lines, "{written}");
        assert!(written.lines().all(|line| line.contains(&id) && line.contains("acme") && !line.starts_with('{')));
    }
}

#[test]
fn requests_are_counted_by_route_plan_outcome_and_status() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme --plan pro", 100);
    for response in [Mock::ok(), Mock::status(404), Mock::hang_up(), Mock::ok(), Mock::ok()] {
        fleet.call(&token, "POST /work/1").mock(response).send();
    }
    fleet.call(&token, "GET /balance").send();
    fleet.anonymous("GET /free").send();
    eventually_is(7.0, || fleet.metric("metergate_requests_total", &[]));
    for (route, outcome, status, expected) in [
        ("work", "forwarded", "2xx", 1.0),
        ("work", "forwarded", "4xx", 1.0),
        ("work", "upstream_error", "5xx", 1.0),
        ("work", "rate_limited", "4xx", 2.0),
        ("balance", "served", "2xx", 1.0),
    ] {
        let labels = [("route", route), ("plan", "pro"), ("outcome", outcome), ("status", status)];
        assert_eq!(fleet.metric("metergate_requests_total", &labels), expected, "{labels:?}");
    }
    assert_eq!(fleet.metric("metergate_requests_total", &[("outcome", "unauthorized")]), 1.0);
    assert_eq!(fleet.metric("metergate_bucket_refusals_total", &[("bucket", "daily"), ("shadow", "false")]), 2.0);
    assert_eq!(fleet.metric("metergate_credits_charged_total", &[("route", "work"), ("plan", "pro")]), 4.0);
    assert_eq!(fleet.metric("metergate_request_duration_seconds_count", &[("route", "work")]), 5.0);
}

#[test]
fn a_request_in_flight_shows_and_the_backends_time_is_not_overhead() {
    let fleet = Fleet::with(CONFIG).redis().start();
    let held = fleet.hold(fleet.call(&fleet.account("acme"), "GET /free"), Mock::ok().delay(500));
    assert_eq!(fleet.metric("metergate_in_flight", &[]), 1.0);
    held.finish();
    eventually_is([0.0, 1.0], || {
        ["metergate_in_flight", "metergate_overhead_seconds_count"].map(|name| fleet.metric(name, &[]))
    });
    let [whole, overhead] =
        ["request_duration", "overhead"].map(|name| fleet.metric(&format!("metergate_{name}_seconds_sum"), &[]));
    assert!(whole - overhead >= 0.5, "{whole} s, of which {overhead} s overhead");
    assert_eq!(["redis", "database"].map(|store| fleet.metric("metergate_store_up", &[("store", store)])), [1.0, 1.0]);
}

#[test]
fn metrics_keep_their_values_through_a_reload() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.account("acme");
    fleet.call(&token, "GET /free").times(3);
    fleet.configure(&CONFIG.replace("GET /free", "GET /moved"));
    eventually_is(200, || fleet.call(&token, "GET /moved").send().status);
    eventually_is(4.0, || fleet.metric("metergate_requests_total", &[("route", "free")]));
}
