//! Traces, sent to a stand-in for a collector.

use crate::support::*;

const CONFIG: &str = "routes: { work: { match: 'POST /work/{id}', cost: 2 } }";
const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";

fn traced(collector: &Backend) -> Blueprint {
    Fleet::with(CONFIG).env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url())
}

fn traceparent(flags: &str) -> String {
    format!("00-{TRACE}-{PARENT}-{flags}")
}

/// All that a replica exports, up to its shutdown.
fn exported(fleet: &Fleet, collector: &Backend) -> Vec<u8> {
    fleet.replicas[0].process.signal("TERM");
    assert!(fleet.replicas[0].process.exit_status().success());
    collector.seen_at("/v1/traces").into_iter().flat_map(|request| request.body).collect()
}

fn times(bytes: &[u8], wanted: impl AsRef<[u8]>) -> usize {
    memchr::memmem::find_iter(bytes, wanted.as_ref()).count()
}

#[test]
fn a_request_is_one_trace_that_goes_on_to_the_backend_and_holds_nothing_private() {
    let collector = Backend::start();
    let fleet = traced(&collector).env("OTEL_SERVICE_NAME", "our-gateway").start();
    let token = fleet.funded("acme", 10);
    let call = fleet.call(&token, "POST /work/private?q=private").header("traceparent", traceparent("01"));
    let reply = call.header("X-Note", "private").body("private").send();
    let forwarded = fleet.backend.last().header("traceparent").unwrap().to_owned();
    let span = forwarded.strip_prefix(&format!("00-{TRACE}-")).and_then(|rest| rest.strip_suffix("-01")).unwrap();
    assert_ne!(span, PARENT);

    let bytes = exported(&fleet, &collector);
    // Four spans, of which only the request's has the client's as its parent.
    assert_eq!([TRACE, PARENT, span].map(|id| times(&bytes, hex::decode(id).unwrap())), [4, 1, 1]);
    for shown in ["admission", "backend", "commit", "our-gateway", "acme", &token.id, &reply.request_id()] {
        assert!(times(&bytes, shown) > 0, "{shown}");
    }
    assert_eq!([&token.secret, "private"].map(|hidden| times(&bytes, hidden)), [0, 0]);
}

#[test]
fn the_sampler_decides_what_is_exported() {
    for (sampler, flags, spans) in [("parentbased_always_on", "00", 0), ("always_off", "01", 0), ("always_on", "00", 4)]
    {
        let collector = Backend::start();
        let fleet = traced(&collector).env("OTEL_TRACES_SAMPLER", sampler).start();
        fleet.call(&fleet.funded("acme", 10), "POST /work/1").header("traceparent", traceparent(flags)).send();
        assert!(fleet.backend.last().header("traceparent").unwrap().contains(TRACE));
        assert_eq!(times(&exported(&fleet, &collector), hex::decode(TRACE).unwrap()), spans, "{sampler}");
    }
}

#[test]
fn a_collector_that_is_down_is_logged_and_delays_nothing() {
    let fleet =
        Fleet::with(CONFIG).env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{}", free_port())).start();
    let call = fleet.call(&fleet.funded("acme", 10), "POST /work/1");
    assert_eq!(call.header("traceparent", "garbage").send().charged(), 2);
    assert!(fleet.backend.last().header("traceparent").unwrap().ends_with("-01"));
    fleet.replicas[0].wait_for_log("cannot send traces");
    fleet.replicas[0].process.signal("TERM");
    assert!(fleet.replicas[0].process.exit_status().success());
}

#[test]
fn without_a_collector_the_client_s_header_passes_unchanged() {
    let fleet = Fleet::with(&format!("{CONFIG}\nlog: {{ level: debug }}")).start();
    fleet.call(&fleet.funded("acme", 10), "POST /work/1").header("traceparent", traceparent("01")).send();
    assert_eq!(fleet.backend.last().header("traceparent"), Some(&*traceparent("01")));
}
