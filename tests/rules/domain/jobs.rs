//! Job ids and states.

use std::sync::Arc;

use metergate::domain::job::{End, JobKind, MAX_IDS_IN_A_REQUEST};
use metergate::domain::json::Document;
use metergate::domain::refusal::Reason;
use proptest::prelude::*;
use serde_json::json;
use url::Url;

use super::{JSON, payload, seeded};
use crate::config::load;

fn kind(poll: &str) -> Arc<JobKind> {
    let yaml = format!("jobs: {{ j: {{ id: job.id, poll: '{poll}', state: s, done: [ok, null], failed: [no, 3] }} }}");
    load(&yaml).jobs["j"].clone()
}

fn id_in(kind: &JobKind, id: &str) -> Option<String> {
    kind.id_in(&Document::parse(&format!(r#"{{"job":{{"id":{id}}}}}"#)).unwrap())
}

#[test]
fn an_id_is_text_or_a_number_that_can_be_polled() {
    let kind = kind("/jobs/{id}");
    assert_eq!(id_in(&kind, r#""a\/b""#).unwrap(), "a/b");
    assert_eq!(id_in(&kind, "12345678901234567890123").unwrap(), "12345678901234567890123");
    for unusable in ["null", "true", "[1]", r#""""#, r#""..""#, r#""a/../b""#, r#""a\n""#] {
        assert_eq!(id_in(&kind, unusable), None, "{unusable}");
    }
}

#[test]
fn a_failed_poll_is_not_a_missing_state() {
    let kind = kind("/jobs/{id}");
    for (poll, is_error, end) in [
        (r#"{"s":"ok"}"#, false, Some(End::Done)),
        (r#"{"s":"no"}"#, true, Some(End::Failed)),
        (r#"{"s":3}"#, false, Some(End::Failed)),
        (r#"{"s":"OK"}"#, false, None),
        ("{}", false, Some(End::Done)),
        ("{}", true, None),
        (r#"{"s":null}"#, true, None),
    ] {
        assert_eq!(kind.end_in(&Document::parse(poll).unwrap(), is_error), end, "{poll}");
    }
}

#[test]
fn every_id_that_a_backend_could_read_is_named() {
    let kind = kind("/status?job={id}");
    let named = |parameter, query: &str, body| {
        let ids = kind.ids_named(parameter, &payload(query, body, JSON));
        ids.map(|ids| ids.join(" ")).map_err(|refusal| refusal.reason)
    };
    assert_eq!(named(None, "job=a;JOB=b&%6aob=a", r#"{"job":["c",4]}"#).unwrap(), "4 a b c");
    assert_eq!(named(Some("a%2Fb;c"), "", "").unwrap(), "a/b a/b;c");
    for (parameter, query, body) in [
        (None, "", ""),
        (None, "JOB=a", ""),
        (None, "x=1;job=a", r#"{"Job":"a"}"#),
        (None, "job=a", r#"{"job":{}}"#),
        (Some("%ff"), "", ""),
    ] {
        assert_eq!(named(parameter, query, body), Err(Reason::NotFound));
    }
    let many: Vec<_> = (0..=MAX_IDS_IN_A_REQUEST).map(|id| format!("job={id}")).collect();
    assert_eq!(named(None, &many.join("&"), ""), Err(Reason::InvalidRequest));
}

#[test]
fn an_id_stays_one_value_in_the_poll() {
    let (in_path, in_query) = (kind("/jobs/{id}"), kind("/status?job={id}"));
    proptest!(seeded(), |(id in "[ -~é]{0,6}[a-z][ -~]{0,6}")| {
        prop_assume!(id_in(&in_path, &json!(id).to_string()).is_some());
        let url = |kind: &JobKind| Url::parse(&format!("http://backend{}", kind.poll.target(&id))).unwrap();
        let (path_url, query_url) = (url(&in_path), url(&in_query));
        prop_assert_eq!(query_url.query_pairs().collect::<Vec<_>>(), [("job".into(), id.as_str().into())]);
        let segments: Vec<_> = path_url.path_segments().unwrap().collect();
        prop_assert_eq!(segments.len(), 2);
        prop_assert_eq!(in_path.ids_named(Some(segments[1]), &payload("", "", "")), Ok(vec![id.clone()]));
    });
}
