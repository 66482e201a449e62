//! Responses that are passed on as they come, and responses that break off.

use super::*;

#[test]
fn events_arrive_as_they_are_sent() {
    let (fleet, token) = start(routes("wire: { success_fields: { ok: true } }"));
    for line in ["GET /free", "GET /slot", "GET /counted?limit=3"] {
        let gate = Gate::closed();
        let call = fleet.call(&token, line).header("Accept-Encoding", "gzip");
        let mut connection = call.mock(Mock::ok().events(1, 0).ending_after(&gate)).begin();
        assert_eq!(connection.reply_head().unwrap().status, 200);
        assert_eq!(connection.chunk().unwrap().unwrap(), b"data: 0\n\n");
        gate.open();
        assert_eq!(connection.chunk().unwrap(), None);
    }
    assert_eq!(fleet.balance("acme"), 96);
}

#[test]
fn a_stream_may_outlast_the_timeout_but_not_pause_for_it() {
    let (fleet, token) = usual();
    let call = fleet.call(&token, "GET /hasty");
    assert_eq!(call.clone().mock(Mock::ok().events(15, 100)).send().text().matches("data").count(), 15);
    let never = Gate::closed();
    assert!(call.clone().mock(Mock::ok().events(1, 0).ending_after(&never)).try_send().is_err());
    assert_eq!(call.mock(Mock::ok().after(&never)).send().verdict(), "504 upstream_timeout");
    assert_eq!(fleet.balance("acme"), 99);
}

#[test]
fn a_broken_response_is_delivered_as_far_as_it_came_and_then_breaks() {
    let (fleet, token) = usual();
    for line in ["GET /free", "GET /slot"] {
        for half in [10, 3 << 20].repeat(5) {
            let stated = [format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", 2 * half).into(), pattern(half)];
            let mut connection = fleet.call(&token, line).mock(Mock::raw(stated.concat())).begin();
            assert_eq!(connection.reply_head().unwrap().number("Content-Length"), 2 * half as i64);
            assert!(until_closed(&mut connection) == pattern(half));
        }
        let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\nzz\r\n";
        let mut connection = fleet.call(&token, line).mock(Mock::raw(chunked)).begin();
        assert_eq!(connection.reply_head().unwrap().status, 200);
        assert_eq!(until_closed(&mut connection), b"4\r\nhalf\r\n");
    }
}

#[test]
fn an_http_1_0_client_sees_a_break_as_a_reset() {
    let (fleet, token) = usual();
    let mut connection = connect(&fleet);
    let request = head(&token, "GET /paid", &[&script(Mock::ok().events(1, 0).cut())]);
    connection.send(request.replace("HTTP/1.1", "HTTP/1.0")).unwrap();
    assert_eq!(connection.reply_head().unwrap().status, 200);
    let mut body = Vec::new();
    assert!(connection.read_to_end(&mut body).is_err());
    assert_eq!((&*body, fleet.balance("acme")), (&b"data: 0\n\n"[..], 100));
}

#[test]
fn a_client_that_leaves_a_stream_frees_its_slot_and_its_backend() {
    let (left, leave) = std::sync::mpsc::channel();
    let (fleet, token, _server) = in_front_of(move |mut connection| {
        read_head(&mut connection);
        connection.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").unwrap();
        connection.read_to_end(&mut Vec::new()).ok();
        left.send(()).ok();
    });
    let mut connection = fleet.call(&token, "GET /slot").begin();
    assert_eq!(connection.reply_head().unwrap().charged(), 1);
    assert_eq!(fleet.call(&token, "GET /slot").send().verdict(), "429 concurrency_limited");
    drop(connection);
    leave.recv_timeout(LONGEST_WAIT).unwrap();
    assert_eq!(fleet.balance("acme"), 99);
    eventually_is(200, || fleet.call(&token, "GET /slot").begin().reply_head().unwrap().status);
}
