//! Request bodies.

use std::net::Shutdown;
use std::sync::mpsc;

use super::*;

#[test]
fn an_upload_reaches_the_backend_as_it_is_sent() {
    let (heard, hear) = mpsc::channel();
    let (fleet, token, _server) = in_front_of(move |mut connection| {
        read_head(&mut connection);
        while let Some(chunk) = connection.chunk().unwrap() {
            heard.send(chunk).unwrap();
        }
        connection.send("HTTP/1.1 204 No Content\r\n\r\n").unwrap();
    });
    let mut connection = connect(&fleet);
    connection.send(head(&token, "POST /paid", &["Transfer-Encoding: chunked"])).unwrap();
    for chunk in [b"first", b"later"] {
        connection.send_chunk(chunk).unwrap();
        assert_eq!(hear.recv_timeout(LONGEST_WAIT).unwrap(), chunk);
    }
    connection.send_chunk(b"").unwrap();
    assert_eq!(connection.reply().unwrap().status, 204);
}

#[test]
fn large_bodies_pass_unchanged_both_ways() {
    let (fleet, token) = usual();
    let bytes = pattern(UNBUFFERABLE);
    let reply = fleet.call(&token, "PUT /large").body(&*bytes).mock(Mock::ok().body("image/png", &*bytes)).send();
    assert!(reply.body == bytes && fleet.backend.last().body == bytes);
    assert_eq!(reply.number("Content-Length"), UNBUFFERABLE as i64);
}

#[test]
fn a_client_that_expects_100_is_asked_for_its_body_only_if_it_is_wanted() {
    let (fleet, token) = usual();
    let offer = |line, length| {
        let mut connection = connect(&fleet);
        connection.send(head(&token, line, &["Expect: 100-continue", &format!("Content-Length: {length}")])).unwrap();
        (connection.reply().unwrap().status, connection)
    };
    for line in ["POST /free", "POST /clamped"] {
        let (status, mut connection) = offer(line, 2);
        connection.send("{}").unwrap();
        assert_eq!((status, connection.reply().unwrap().status), (100, 200));
        assert_eq!((&*fleet.backend.last().text(), fleet.backend.last().header("Expect")), ("{}", None));
    }
    assert_eq!([offer("POST /small", 1025).0, offer("POST /nowhere", 2).0], [413, 404]);
}

#[test]
fn a_client_that_was_not_asked_for_its_body_is_told_that_its_connection_ends() {
    let (fleet, token) = usual();
    for (line, said) in [("POST /small", Some("close")), ("POST /nowhere", Some("close")), ("POST /free", None)] {
        let mut connection = connect(&fleet);
        connection.send(head(&token, line, &["Expect: 100-continue", "Content-Length: 2000"])).unwrap();
        let mut reply = connection.reply().unwrap();
        if reply.status == 100 {
            reply = connection.send(pattern(2000)).and_then(|()| connection.reply()).unwrap();
        }
        assert_eq!(reply.header("Connection"), said, "{line}");
    }
}

#[test]
fn a_client_that_is_still_uploading_can_read_its_413() {
    let (fleet, token) = usual();
    let bytes = vec![b' '; UNBUFFERABLE];
    for line in ["POST /small", "POST /clamped"] {
        let mut stated = connect(&fleet);
        stated.send(head(&token, line, &[&format!("Content-Length: {UNBUFFERABLE}")])).unwrap();
        stated.send(&bytes).unwrap();
        let mut chunked = connect(&fleet);
        chunked.send(head(&token, line, &["Transfer-Encoding: chunked"])).unwrap();
        chunked.send_chunk(&bytes).and_then(|()| chunked.send_chunk(b"")).unwrap();
        assert_eq!([stated, chunked].map(|mut client| client.reply().unwrap().verdict()), ["413 body_too_large"; 2]);
    }
    assert_eq!(fleet.backend.count(), 0);
    let exact = fleet.call(&token, "POST /small").body(pattern(1024));
    assert_eq!([exact.send().status, exact.chunked().send().status], [200, 200]);
}

#[test]
fn a_refusal_that_overtakes_the_body_leaves_the_connection_usable() {
    let (fleet, token) = usual();
    let mut connection = connect(&fleet);
    for (line, framing, body, status) in [
        ("POST /nowhere", "Content-Length: 4", "late".to_owned(), 404),
        ("POST /nowhere", "Transfer-Encoding: chunked", "4\r\nlate\r\n0\r\n\r\n".to_owned(), 404),
        ("POST /small", "Content-Length: 200000", "a".repeat(200_000), 413),
    ] {
        connection.send(head(&token, line, &[framing])).unwrap();
        assert_eq!(connection.reply().unwrap().status, status);
        connection.send(body + &head(&token, "GET /free", &[])).unwrap();
        assert_eq!(connection.reply().unwrap().status, 200);
    }
}

#[test]
fn an_upload_that_is_cut_short_never_looks_whole_to_the_backend() {
    let (fleet, token) = usual();
    for (framing, start) in [("Content-Length: 10", "half"), ("Transfer-Encoding: chunked", "4\r\nhalf\r\n")] {
        for line in ["POST /slot", "POST /clamped"] {
            let mut connection = connect(&fleet);
            connection.send(head(&token, line, &[framing]) + start).unwrap();
            wait_for_in_flight(&fleet, 1);
            connection.socket().shutdown(Shutdown::Both).unwrap();
            wait_for_in_flight(&fleet, 0);
        }
    }
    let mut connection = connect(&fleet);
    connection.send(head(&token, "POST /slot", &["Transfer-Encoding: chunked"]) + "4\r\nhalf\r\nzz\r\n").unwrap();
    assert_eq!(connection.reply().unwrap().verdict(), "400 invalid_request");
    assert_eq!((fleet.backend.count(), fleet.balance("acme")), (0, 100));
    assert_eq!(fleet.call(&token, "GET /slot").send().status, 200);
}

const EARLY: &str = "HTTP/1.1 403 Forbidden\r\nContent-Length: 5\r\n\r\nearly";

#[test]
fn a_backend_that_responds_and_closes_without_reading_the_body_is_heard() {
    // Closing with input unread sends a reset, which races with the response.
    // Without the header, the next request could be sent on the connection just before it closes.
    let response = EARLY.replacen("\r\n", "\r\nConnection: close\r\n", 1);
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (fleet, token) = start(routes("").env("UPSTREAM_URL", format!("http://{}", listener.local_addr().unwrap())));
    std::thread::spawn(move || {
        for stream in listener.incoming().take(60) {
            let mut connection = Connection::over(stream.unwrap()).unwrap();
            read_head(&mut connection);
            connection.read_exact(&mut vec![0; 200_000]).and_then(|()| connection.send(&response)).unwrap();
        }
    });
    let replies = fleet.call(&token, "POST /large").body(pattern(4 << 20)).times(60);
    assert_eq!(replies.iter().map(Reply::text).collect::<Vec<_>>(), ["early"; 60]);
}

#[test]
fn a_backend_that_responds_and_then_neither_reads_nor_closes_is_left() {
    let (parked, park) = mpsc::channel();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (fleet, token) = start(routes("").env("UPSTREAM_URL", format!("http://{}", listener.local_addr().unwrap())));
    std::thread::spawn(move || {
        let mut connection = Connection::over(listener.accept().unwrap().0).unwrap();
        read_head(&mut connection);
        connection.send(EARLY).unwrap();
        parked.send(connection).unwrap();
    });
    assert_eq!(fleet.call(&token, "POST /large").body(pattern(UNBUFFERABLE)).send().text(), "early");
    let mut backend = park.recv().unwrap();
    eventually("the gateway has closed its side", || backend.send("x").is_err());
}

#[test]
fn a_client_that_breaks_its_upload_during_the_response_gets_no_refund() {
    let (fleet, token, _server) = in_front_of(|mut connection| {
        read_head(&mut connection);
        connection.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\ngoods\r\n").unwrap();
        connection.read_to_end(&mut Vec::new()).ok();
    });
    let mut connection = connect(&fleet);
    connection.send(head(&token, "POST /paid", &["Transfer-Encoding: chunked"])).unwrap();
    assert_eq!(connection.reply_head().unwrap().charged(), 1);
    assert_eq!(connection.chunk().unwrap().unwrap(), b"goods");
    // Past `max_body`, which ends the backend's connection and leaves the client's open.
    connection.send_chunk(&pattern(11 << 20)).unwrap();
    assert!(connection.chunk().is_err());
    wait_for_in_flight(&fleet, 0);
    assert_eq!(fleet.balance("acme"), 99);
}
