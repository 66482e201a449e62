//! Rules read through gzip, and no coding hides a response from them.

use super::*;

const COUNTED: &str = "GET /counted?limit=10";

#[test]
fn rules_see_through_gzip_and_the_client_still_gets_it() {
    let (fleet, token) = usual();
    for padding in [0, 2 << 20] {
        let zipped = Mock::ok().body("application/json", padded_json(padding)).gzip();
        let reply = fleet.call(&token, COUNTED).header("Accept-Encoding", "gzip").mock(zipped).send();
        assert_eq!((reply.charged(), reply.header("Content-Encoding")), (2, Some("gzip")));
        assert!(reply.body == gzip(&padded_json(padding)));
    }
}

#[test]
fn an_edited_response_is_compressed_again() {
    let (fleet, token) = start(routes("wire: { success_fields: { credits: <credits_charged> } }"));
    let zipped = Mock::ok().gzip().header("ETag", "\"v1\"");
    let reply = fleet.call(&token, "GET /paid").header("Accept-Encoding", "gzip").mock(zipped).send();
    assert_eq!((reply.header("Content-Encoding"), reply.header("ETag")), (Some("gzip"), None));
    assert_eq!(reply.json(), json!({ "data": "ok", "credits": 1 }));
}

#[test]
fn the_backend_is_offered_only_codings_that_the_rules_can_read() {
    let (fleet, token) = usual();
    for (line, asked, offered) in [
        (COUNTED, "br, zstd, GZIP;q=0.1", "gzip"),
        (COUNTED, "br", "identity"),
        (COUNTED, "*, gzip;q=0", "identity"),
        (COUNTED, "*", "gzip"),
        ("GET /paid", "br, zstd", "br, zstd"),
    ] {
        fleet.call(&token, line).header("Accept-Encoding", asked).send();
        assert_eq!(fleet.backend.last().header("Accept-Encoding"), Some(offered), "{asked}");
    }
    let unasked = Mock::ok().body("application/json", "unreadable").header("Content-Encoding", "br");
    let reply = fleet.call(&token, COUNTED).mock(unasked).send();
    assert_eq!((reply.charged(), reply.header("Content-Encoding"), &*reply.text()), (10, Some("br"), "unreadable"));
}

#[test]
fn a_gzip_bomb_passes_unread_and_damaged_gzip_is_free() {
    let (fleet, token) = usual();
    let zipped = |bytes: &[u8]| {
        let response = Mock::ok().body("application/json", bytes).header("Content-Encoding", "gzip");
        fleet.call(&token, COUNTED).header("Accept-Encoding", "gzip").mock(response).send()
    };
    let bomb = gzip(&vec![b' '; 1 << 20]).repeat(2048);
    let reply = zipped(&bomb);
    assert!(reply.charged() == 10 && reply.body == bomb);
    let reply = zipped(&gzip(&padded_json(1000))[..30]);
    assert_eq!((&*reply.verdict(), reply.charged()), ("502 upstream_error", 0));
}

#[test]
fn a_compressed_upload_passes_where_no_rule_reads_it() {
    let (fleet, token) = usual();
    let send = |line| fleet.call(&token, line).header("Content-Encoding", "br").body(gzip(b"{}")).send().verdict();
    assert_eq!([send("POST /paid"), send("POST /clamped")], ["200", "415 unsupported_body"]);
    assert_eq!(fleet.backend.last().body, gzip(b"{}"));
}
