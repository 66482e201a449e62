//! Connections to backends: reuse, retries and several addresses.

use std::collections::HashSet;

use super::*;

#[test]
fn connections_are_used_again() {
    let (fleet, token) = usual();
    for answer in [Answer::ok(), Answer::status(204), Answer::ok().events(2, 0)] {
        for line in ["GET /free", "POST /paid", "HEAD /slot"] {
            fleet.call(&token, line).answer(answer.clone()).times(5);
        }
    }
    let connections: HashSet<_> = fleet.backend.seen().iter().map(|request| request.peer_port).collect();
    assert!(connections.len() <= 8, "45 requests took {} connections", connections.len());
}

#[test]
fn a_backend_may_close_idle_connections_and_restart() {
    let (mut fleet, token) = usual();
    for line in ["GET /paid", "POST /paid"].repeat(3) {
        assert_eq!(fleet.call(&token, line).body("x").send().status, 200);
        fleet.backend.server.close_connections();
        pause(100);
    }
    let port = fleet.backend.server.port;
    fleet.backend = Backend::start();
    let reply = fleet.call(&token, "POST /paid").send();
    assert_eq!((&*reply.verdict(), reply.charged()), ("502 upstream_error", 0));
    assert!(!reply.text().contains(&port.to_string()));
    fleet.backend = Backend::on(port);
    assert_eq!(fleet.call(&token, "POST /paid").send().status, 200);
}

#[test]
fn a_backend_that_closes_after_each_answer_loses_no_request() {
    let (fleet, token) = usual();
    let closing = Answer::raw("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok");
    let call = fleet.call(&token, "POST /free").body("x").answer(closing);
    assert_eq!(count(&at_once(4, |_| call.times(25)).concat(), 200), 100);
}

#[test]
fn only_a_get_or_head_is_sent_again() {
    // It answers each connection's first request, and hangs up on the second.
    let (heard, hear) = std::sync::mpsc::channel();
    let (fleet, token, server) = in_front_of(move |mut connection| {
        for answer in ["HTTP/1.1 204 No Content\r\n\r\n", ""] {
            let Ok(request) = connection.request() else { return };
            heard.send(request.target).unwrap();
            connection.send(answer).unwrap();
        }
    });
    for (method, expected) in [("GET", 204), ("HEAD", 204), ("POST", 502), ("PUT", 502), ("DELETE", 502)] {
        // On a slow machine the second request may get a new connection, which shows nothing.
        eventually("a request is hung up on", || {
            server.close_connections();
            assert_eq!(fleet.call(&token, "GET /free").send().status, 204);
            let status = fleet.call(&token, &format!("{method} /paid")).send().status;
            let times_sent = hear.try_iter().filter(|target| target == "/paid").count();
            assert!(times_sent == 1 || expected == 204, "{method} was sent {times_sent} times");
            (status, times_sent) == (expected, if expected == 204 { 2 } else { 1 })
        });
    }
}

#[test]
fn several_urls_take_turns_and_a_dead_one_is_passed_over() {
    let (second, dead) = (Backend::start(), free_port());
    let urls = format!("['${{UPSTREAM_URL}}', 'http://127.0.0.1:{dead}', '{}/b']", second.url());
    let (fleet, token) = start(routes(&format!("upstreams: {{ default: {{ url: {urls} }} }}")));
    let call = fleet.call(&token, "POST /free").body("kept").chunked();
    assert_eq!(statuses(&call.times(12)), [200; 12]);
    let seen = [fleet.backend.seen_at("/free"), second.seen_at("/b/free")];
    assert!(seen.iter().all(|seen| seen.len() >= 4) && seen.concat().len() == 12);
    assert!(seen.concat().iter().all(|request| request.body == b"kept"));
    let revived = Backend::on(dead);
    eventually("the address is used again", || call.send().status == 200 && revived.count() > 0);
}

#[test]
fn what_is_not_an_answer_is_a_free_502() {
    let (fleet, token) = usual();
    for answer in [
        Answer::hang_up(),
        Answer::raw("SSH-2.0-server\r\n"),
        Answer::raw("HTTP/1.1 200 OK\r\nContent-"),
        Answer::raw("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nok"),
        Answer::raw("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"),
        Answer::ok().header("X-Large", "a".repeat(1 << 20)),
        Answer::ok().cut(),
    ] {
        let reply = fleet.call(&token, "POST /slot").answer(answer).send();
        assert_eq!((&*reply.verdict(), reply.charged()), ("502 upstream_error", 0));
    }
    assert_eq!((fleet.backend.count(), fleet.balance("acme")), (7, 100));
}
