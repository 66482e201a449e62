//! Getting data out of the database, and removing it.

pub mod erasure;
mod lists;
mod retention;

use crate::support::*;

const CONFIG: &str = r#"
webhooks: { allow_private: true }
jobs:
  crawl: { id: id, poll: "/jobs/{id}", state: status, done: [completed], failed: [failed] }
routes:
  work: { match: GET|POST /work, cost: 5 }
  crawl: { match: POST /crawl, starts_job: crawl, cost: 20 }
  job: { match: "GET /jobs/{id}", reads_job: crawl }
"#;

/// Returns the submit's request id.
fn start_job(fleet: &Fleet, token: &Token, id: &str) -> String {
    fleet.backend.page(&format!("/jobs/{id}"), Mock::ok().json(json!({ "status": "running" })));
    let reply = fleet.call(token, "POST /crawl").mock(Mock::ok().json(json!({ "id": id }))).send();
    assert_eq!(reply.status, 200, "{}", reply.text());
    reply.request_id()
}
