//! Connections to backends: reuse, retries and several addresses.

use std::collections::HashSet;

use super::*;

#[test]
fn connections_are_used_again() {
    let (fleet, token) = usual();
    for response in [Mock::ok(), Mock::status(204), Mock::ok().events(2, 0)] {
        for line in ["GET /free", "POST /paid", "HEAD /slot"] {
            fleet.call(&token, line).mock(response.clone()).times(5);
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
fn a_backend_that_closes_after_each_response_loses_no_request() {
    let (fleet, token) = usual();
    let closing = Mock::raw("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok");
    let call = fleet.call(&token, "POST /free").body("x").mock(closing);
    assert_eq!(count(&at_once(4, |_| call.times(25)).concat(), 200), 100);
}

#[test]
fn only_a_get_or_head_is_sent_again() {
    // It responds to each connection's first request, and hangs up on the second.
    let (heard, hear) = std::sync::mpsc::channel();
    let (fleet, token, server) = in_front_of(move |mut connection| {
        for response in ["HTTP/1.1 204 No Content\r\n\r\n", ""] {
            let Ok(request) = connection.request() else { return };
            heard.send(request.target).unwrap();
            connection.send(response).unwrap();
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
fn what_is_not_a_response_is_a_free_502() {
    let (fleet, token) = usual();
    for response in [
        Mock::hang_up(),
        Mock::raw("SSH-2.0-server\r\n"),
        Mock::raw("HTTP/1.1 200 OK\r\nContent-"),
        Mock::raw("HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nok"),
        Mock::raw("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"),
        Mock::ok().header("X-Large", "a".repeat(1 << 20)),
        Mock::ok().cut(),
        Mock::raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"),
    ] {
        let reply = fleet.call(&token, "POST /slot").mock(response).send();
        assert_eq!((&*reply.verdict(), reply.charged()), ("502 upstream_error", 0));
    }
    assert_eq!((fleet.backend.count(), fleet.balance("acme")), (8, 100));
}

/// Has the kernel discard every packet for this socket, as a firewall does that has forgotten a connection.
#[cfg(target_os = "linux")]
fn silence(socket: socket2::SockRef) {
    const RETURN: u16 = 0x06;
    socket.attach_filter(&[socket2::SockFilter::new(RETURN, 0, 0, 0)]).unwrap();
}

#[test]
#[cfg(target_os = "linux")]
fn a_connection_that_was_dropped_silently_while_idle_costs_no_request() {
    let (opened, sockets) = std::sync::mpsc::channel();
    let (fleet, token, _server) = in_front_of(move |mut connection| {
        opened.send(connection.socket().try_clone().unwrap()).unwrap();
        while connection.request().is_ok() && connection.send("HTTP/1.1 204 No Content\r\n\r\n").is_ok() {}
    });
    let get = fleet.call(&token, "GET /paid");
    assert_eq!(get.send().status, 204);
    for call in [get.clone(), get.body("streamed").chunked(), fleet.call(&token, "POST /paid").body("x")] {
        pause(1200);
        sockets.try_iter().for_each(|socket| silence((&socket).into()));
        assert_eq!(call.send().status, 204);
    }
    assert_eq!(fleet.balance("acme"), 96);
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn a_names_next_address_is_tried_when_one_is_silent_or_refuses() {
    let [silent, working] = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    silence((&silent).into());
    let [silent, working] = [&silent, &working].map(|listener| listener.local_addr().unwrap());
    let refusing = ([127, 0, 0, 1], free_port()).into();
    let connected =
        tokio::time::timeout(LONGEST_WAIT, metergate::net::connect_to_any([silent, refusing, working])).await;
    assert_eq!(connected.unwrap().unwrap().peer_addr().unwrap(), working);
    let refused = metergate::net::connect_to_any([refusing]).await.unwrap_err();
    assert_eq!(refused.kind(), std::io::ErrorKind::ConnectionRefused);
}

#[test]
fn a_reload_keeps_the_connections_to_an_unchanged_url() {
    let (fleet, token) = usual();
    assert_eq!(fleet.call(&token, "GET /free").send().status, 200);
    fleet.configure(&ROUTES.replace("ANY /free", "ANY /moved"));
    eventually_is(200, || fleet.call(&token, "GET /moved").send().status);
    assert_eq!(fleet.backend.last().peer_port, fleet.backend.seen()[0].peer_port);
}
