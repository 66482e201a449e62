//! Placeholders and `wire`'s sources. The line of each error is marked `#!`.

use super::assert_errors;

#[test]
fn a_placeholder_that_has_no_value_there_is_refused() {
    let buckets = "buckets:\n  b: { per: account, kind: window, limit: 1/s, each_route: true }\n";
    let account = "  a:\n    match: GET /a\n    serve: account\n    response:\n      plan: <plan>\n";
    assert_errors(&[
        ("wire:\n  extra_headers:\n    Used: <credits_used> #!", "round trip"),
        ("wire:\n  extra_headers:\n    Most: <limit.nothing> #!", "bucket"),
        ("wire:\n  extra_headers:\n    Most: <limt.b> #!", "did you mean `<limit.b>`?"),
        ("wire:\n  extra_headers:\n    Who: I am <account> #!", "whole value"),
        ("wire:\n  extra_headers:\n    X-Request-Id: <plan> #!", "another header"),
        ("wire:\n  success_fields:\n    a: 1\n    b: <credits_needed> #!", "only in a refusal"),
        (&format!("{buckets}wire:\n  error:\n    a: 1\n    b: <used.b> #!"), "no route draws"),
        (&format!("routes:\n{account}      why: <code> #!"), "only in a refusal"),
        (
            &format!("{buckets}routes:\n  c: {{ match: GET /c, buckets: [b] }}\n{account}      n: <used.b> #!"),
            "own counter",
        ),
        ("routes:\n  a:\n    match: GET /a\n    serve: account #!", "needs a `response`"),
        ("routes:\n  a:\n    match: GET /a\n    response: { a: 1 } #!", "only for `serve: account`"),
    ]);
}

#[test]
fn a_source_or_a_streams_count_that_cannot_work_is_refused() {
    assert_errors(&[
        ("wire:\n  max_credits: budget #!", "`body:FIELD`"),
        ("wire:\n  auth: 'body:keys[]' #!", "one value"),
        ("wire:\n  idempotency_key: My Key #!", "header's name"),
        ("defaults:\n  cost:\n    each: 1\n    count: stream:line #!", "did you mean `lines`?"),
        ("defaults:\n  cost:\n    each: 1\n    count: [a, 'stream:lines'] #!", "a part of its own"),
    ]);
}
