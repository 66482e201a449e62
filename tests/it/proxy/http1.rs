//! The framing of HTTP/1.0 and HTTP/1.1.

use super::*;

#[test]
fn an_http_1_0_client_gets_a_stream_without_chunks() {
    let (fleet, token) = usual();
    let mut connection = connect(&fleet);
    let events = script(Mock::ok().events(2, 0));
    connection.send(format!("GET /paid HTTP/1.0\r\nX-Api-Key: {}\r\n{events}\r\n\r\n", token.secret)).unwrap();
    let reply = connection.reply().unwrap();
    assert_eq!((reply.text(), reply.header("Transfer-Encoding")), ("data: 0\n\ndata: 1\n\n".to_owned(), None));
}

#[test]
fn an_http_1_0_backend_does_not_close_the_clients_connection() {
    let (fleet, token) = usual();
    let mut connection = connect(&fleet);
    for _ in 0..2 {
        let old = script(Mock::raw("HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\nuntil the end"));
        connection.send(head(&token, "GET /paid", &[&old])).unwrap();
        assert_eq!(connection.reply().unwrap().text(), "until the end");
    }
    assert_eq!(fleet.balance("acme"), 98);
}

#[test]
fn pipelined_requests_get_their_responses_in_order() {
    let (fleet, token) = usual();
    let requests = [
        head(&token, "POST /slot", &["Content-Length: 3", &script(Mock::status(201).delay(100))]) + "one",
        head(&token, "POST /nowhere", &["Content-Length: 3"]) + "two",
        head(&token, "GET /slot", &[&script(Mock::status(202).events(2, 0))]),
        head(&token, "GET /slot", &["Connection: close"]),
    ];
    let mut connection = connect(&fleet);
    connection.send(requests.concat()).unwrap();
    assert_eq!(requests.map(|_| connection.reply().unwrap().status), [201, 404, 202, 200]);
    assert_eq!((until_closed(&mut connection), fleet.backend.seen()[0].text()), (vec![], "one".to_owned()));
}

#[test]
fn responses_without_a_body_keep_their_headers_and_their_connection() {
    let (fleet, token) = usual();
    let mut connection = connect(&fleet);
    let mut ask = |line, response: Mock| {
        connection.send(head(&token, line, &[&script(response.header("ETag", "\"v1\""))])).unwrap();
        connection.reply_head().unwrap()
    };
    for line in ["HEAD /free", "HEAD /slot", "HEAD /counted?limit=1"] {
        let reply = ask(line, Mock::ok());
        assert_eq!((reply.status, reply.header("Content-Length")), (200, Some("13")), "{line}");
        assert_eq!(ask(line, Mock::ok().events(1, 0)).header("Content-Length"), None, "{line}");
    }
    assert_eq!(ask("HEAD /nowhere", Mock::ok()).status, 404);
    for status in [204, 304, 204] {
        let reply = ask("GET /slot", Mock::status(status));
        assert_eq!((reply.status, reply.header("ETag")), (status, Some("\"v1\"")));
        assert_eq!([reply.header("Content-Length"), reply.header("Transfer-Encoding")], [None, None]);
    }
}

#[test]
fn interim_responses_are_skipped() {
    let (fleet, token) = usual();
    let hinted = "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";
    assert_eq!(fleet.call(&token, "GET /free").mock(Mock::raw(hinted)).send().text(), "ok");
}

#[test]
fn a_responses_trailers_reach_a_client_that_takes_them() {
    let (fleet, token) = usual();
    let response =
        "HTTP/1.1 200 OK\r\nTrailer: X-Sum\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nX-Sum: 7\r\n\r\n";
    for line in ["GET /free", "GET /slot", "GET /slot"] {
        let mut connection = connect(&fleet);
        connection
            .send(head(&token, line, &["TE: trailers", "Connection: close", &script(Mock::raw(response))]))
            .unwrap();
        let text = String::from_utf8(until_closed(&mut connection)).unwrap();
        assert!(text.ends_with("2\r\nok\r\n0\r\nx-sum: 7\r\n\r\n"), "{text}");
    }
}

#[test]
fn a_requests_trailers_cannot_carry_an_identity() {
    let (fleet, token, _server) = in_front_of(|mut connection| {
        let text = read_head(&mut connection) + &read_head(&mut connection);
        connection.send(format!("HTTP/1.0 200 OK\r\n\r\n{text}")).unwrap();
    });
    let mut connection = connect(&fleet);
    let head = head(&token, "POST /free", &["Transfer-Encoding: chunked", "Trailer: X-Metergate-Plan"]);
    connection.send(head + "2\r\nok\r\n0\r\nX-Metergate-Plan: forged\r\n\r\n").unwrap();
    let seen = connection.reply().unwrap().text();
    assert!(seen.ends_with("\r\n\r\n2\r\nok\r\n0\r\n\r\n"), "{seen}");
}

#[test]
fn a_message_with_two_framings_goes_on_with_one() {
    let (fleet, token) = usual();
    let response = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nwhole\r\n0\r\n\r\n";
    for line in ["POST /free", "POST /paid"] {
        let call = fleet.call(&token, line).header("Content-Length", 2).body("entire").chunked();
        assert_eq!(call.mock(Mock::raw(response)).send().text(), "whole");
        let seen = fleet.backend.last();
        assert_eq!((seen.header("Content-Length"), &*seen.text()), (None, "entire"));
    }
}

#[test]
fn a_whole_url_as_the_target_cannot_choose_the_backend() {
    let (fleet, token) = usual();
    let other = Backend::start();
    assert_eq!(fleet.call(&token, &format!("GET {}/free?a", other.url())).send().status, 200);
    assert_eq!(fleet.call(&token, &format!("CONNECT 127.0.0.1:{}", other.server.port)).send().status / 100, 4);
    assert_eq!((&*fleet.backend.last().target, fleet.backend.count(), other.count()), ("/free?a", 1, 0));
}

#[test]
fn a_request_needs_one_host_and_no_transfer_coding_but_chunked() {
    let (fleet, token) = usual();
    let body = "2\r\nok\r\n0\r\n\r\n";
    for (request, status) in [
        (head(&token, "GET /paid", &[]).replace("Host: api.example\r\n", ""), 400),
        (head(&token, "GET /paid", &["Host: api.example"]), 400),
        (head(&token, "POST /paid", &["Transfer-Encoding: gzip, chunked"]) + body, 501),
        (head(&token, "POST /paid", &["Transfer-Encoding: gzip", "Transfer-Encoding: chunked"]) + body, 501),
        (head(&token, "POST /paid", &["Transfer-Encoding: chunked", "Transfer-Encoding: chunked"]) + body, 501),
        // Without a final `chunked` the body has no length, and RFC 9112 asks for a 400.
        (head(&token, "POST /paid", &["Transfer-Encoding: gzip"]) + body, 400),
        (head(&token, "POST /free", &["Transfer-Encoding: Chunked", "Connection: close"]) + body, 200),
    ] {
        let mut connection = connect(&fleet);
        connection.send(&request).unwrap();
        assert_eq!((connection.reply().unwrap().status, until_closed(&mut connection)), (status, vec![]), "{request}");
    }
    assert_eq!((fleet.backend.count(), fleet.balance("acme")), (1, 100));
}
