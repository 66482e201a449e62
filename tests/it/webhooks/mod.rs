//! Webhooks. Every receiver is a `Backend` of the test's own, on loopback.

mod delivery;
mod endpoints;
mod events;

use std::collections::HashSet;

use crate::support::*;

const SECRET: &str = "whsec_dGhlIG9wZXJhdG9yJ3Mgb3duIHNlY3JldA==";

const ROUTES: &str = r#"
plans: { free: {}, pro: {}, monthly: { credits: 100/month } }
jobs:
  crawl: { id: job.id, poll: "/jobs/{id}", state: status, done: [completed], failed: [failed], webhook: webhookUrl }
routes:
  work: { match: GET /work, cost: 10 }
  crawl: { match: POST /crawl, starts_job: crawl, cost: { each: 2, reserve: limit, count: pages } }
  job: { match: "GET /jobs/{id}", reads_job: crawl }
  hooks: { match: ["GET|POST /hooks", "DELETE /hooks/{id}"], serve: webhooks }
  log: { match: GET /deliveries, serve: deliveries }
  replay: { match: "POST /deliveries/{id}/replay", serve: replay }
"#;

/// `settings` are the keys of `webhooks`.
fn with(settings: &str) -> Blueprint {
    Fleet::with(&format!("{ROUTES}webhooks: {{ {settings} }}"))
}

fn operators(receiver: &Backend) -> String {
    format!("endpoints: [{{ url: '{}/operator', secret: '{SECRET}' }}]", receiver.url())
}

/// Adds an endpoint, and returns it with the account's secret.
#[track_caller]
fn subscribe(fleet: &Fleet, account: &str, url: &str, event: &str) -> Value {
    let call = fleet.admin(&format!("POST /v1/accounts/{account}/webhooks"));
    let reply = call.json(json!({ "url": url, "events": [event] })).send();
    assert_eq!(reply.status, 201, "{}", reply.text());
    reply.json()
}

/// Newest first.
fn deliveries(fleet: &Fleet, account: &str) -> Vec<Value> {
    let page = fleet.admin(&format!("GET /v1/accounts/{account}/deliveries?limit=1000")).send().json();
    page["deliveries"].as_array().unwrap().clone()
}

/// How many events of a kind are in the outbox. An event is there as soon as its cause has committed.
fn stored(fleet: &Fleet, account: &str, kind: &str) -> usize {
    deliveries(fleet, account).iter().filter(|delivery| delivery["type"] == kind).count()
}

/// Waits for `count` events of a kind, and returns their `data` in order of time.
#[track_caller]
fn received(receiver: &Backend, kind: &str, count: usize) -> Vec<Value> {
    let events = || {
        let (mut seen, mut ids) = (receiver.seen(), HashSet::new());
        seen.retain(|request| request.json()["type"] == kind && ids.insert(id_of(request)));
        seen.sort_by_key(id_of);
        seen.iter().map(|request| request.json()["data"].clone()).collect::<Vec<_>>()
    };
    eventually_is(count, || events().len());
    events()
}

fn id_of(request: &Request) -> String {
    request.header("webhook-id").unwrap().to_owned()
}

/// By the standard's own library.
fn is_signed(request: &Request, secret: &str) -> bool {
    let headers = request.headers.0.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    standardwebhooks::Webhook::new(secret).unwrap().verify(&request.body, &headers.collect()).is_ok()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Asks for 10 pages, which holds 20 credits.
fn submit(fleet: &Fleet, token: &Token, id: &str, url: Value) -> Reply {
    fleet.backend.page(&format!("/jobs/{id}"), Mock::ok().json(json!({ "status": "running" })));
    let accepted = Mock::status(202).json(json!({ "job": { "id": id } }));
    fleet.call(token, "POST /crawl").json(json!({ "limit": 10, "webhookUrl": url })).mock(accepted).send()
}

/// The client's poll settles the job before it returns.
fn finish(fleet: &Fleet, token: &Token, id: &str, report: Value) {
    fleet.backend.page(&format!("/jobs/{id}"), Mock::ok().json(report));
    assert_eq!(fleet.call(token, &format!("GET /jobs/{id}")).send().status, 200);
}
