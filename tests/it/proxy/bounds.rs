//! Input that is too large or too slow.

use super::*;

#[test]
fn an_oversized_head_is_refused() {
    let (fleet, token) = usual();
    let call = fleet.call(&token, "GET /free");
    let with_headers = |count| (0..count).fold(call.clone(), |call, n| call.header(&format!("X-{n}"), n));
    let with_query = |length| fleet.call(&token, &format!("GET /free?{}", "a".repeat(length)));
    let with_cookie = |length| call.clone().header("Cookie", "a".repeat(length));
    assert_eq!([with_headers(90), with_query(60_000), with_cookie(100_000)].map(|call| call.send().status), [200; 3]);
    let too_much = [with_headers(101), with_query(70_000), with_cookie(1 << 20)];
    assert_eq!((too_much.map(|call| call.send().status), fleet.backend.count()), ([431, 414, 431], 3));
}

#[test]
fn a_slow_head_is_cut_off_but_not_an_idle_connection_or_a_slow_backend() {
    let (fleet, token) = usual();
    let waiting = fleet.hold(fleet.call(&token, "GET /free"), Mock::ok());
    let [mut idle, mut second_head, mut first_head, mut silent] = [(); 4].map(|()| connect(&fleet));
    for connection in [&mut idle, &mut second_head] {
        connection.send(head(&token, "GET /free", &[])).and_then(|()| connection.reply()).unwrap();
    }
    for connection in [&mut first_head, &mut second_head] {
        connection.send("GET /free HTTP/1.1\r\nX-Slow: ").unwrap();
    }
    eventually("both slow heads are cut off", || {
        [&mut first_head, &mut second_head].map(|slow| slow.send("a").is_ok() && is_open(slow)) == [false; 2]
    });
    assert_eq!(until_closed(&mut silent), b"");
    assert_eq!(idle.send(head(&token, "GET /free", &[])).and_then(|()| idle.reply()).unwrap().status, 200);
    assert_eq!(waiting.finish().status, 200);
}

#[test]
fn a_connection_stays_open_after_a_refused_upload() {
    let (fleet, token) = usual();
    let (mut stated, mut asked_for) = (connect(&fleet), connect(&fleet));
    stated.send(head(&token, "POST /small", &["Content-Length: 2000"])).unwrap();
    assert_eq!(stated.reply().unwrap().status, 413);
    asked_for.send(head(&token, "POST /clamped", &["Transfer-Encoding: chunked", "Expect: 100-continue"])).unwrap();
    assert_eq!(asked_for.reply().unwrap().status, 100);
    asked_for.send_chunk(&pattern(2000)).unwrap();
    assert_eq!(asked_for.reply().unwrap().status, 413);
    pause(200);
    stated.send(pattern(2000)).unwrap();
    [&pattern(2000)[..], b"more", b""].iter().for_each(|chunk| asked_for.send_chunk(chunk).unwrap());

    // If those last bytes were taken for the start of a head, they would run out of time before this connection does.
    pause(4500);
    assert_eq!(until_closed(&mut connect(&fleet)), b"");
    for mut kept in [stated, asked_for] {
        assert_eq!(kept.send(head(&token, "GET /free", &[])).and_then(|()| kept.reply()).unwrap().status, 200);
    }
}

#[test]
fn an_idle_connection_is_closed_after_idle_timeout_which_a_reload_can_change() {
    let (fleet, token) = start(routes("idle_timeout: 1s"));
    let used = || {
        let mut connection = connect(&fleet);
        let slow = script(Mock::ok().delay(1500));
        connection.send(head(&token, "GET /free", &[&slow])).and_then(|()| connection.reply()).unwrap();
        connection
    };
    let mut brief = used();
    fleet.configure(ROUTES);
    fleet.replicas[0].wait_for_log("reloaded");
    let mut lasting = used();
    assert_eq!(until_closed(&mut brief), b"");
    pause(2500);
    assert!(is_open(&mut lasting));
}

fn is_open(connection: &mut Connection) -> bool {
    connection.socket().set_read_timeout(Some(std::time::Duration::from_millis(50))).unwrap();
    connection.read(&mut [0]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
}

#[test]
fn a_client_that_does_not_read_holds_its_backend_back() {
    let (ended, end) = std::sync::mpsc::channel();
    let (fleet, token, _server) = in_front_of(move |mut connection| {
        read_head(&mut connection);
        connection.socket().set_write_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
        connection.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n").unwrap();
        let mebibyte = pattern(1 << 20);
        ended.send((0..256).take_while(|_| connection.send_chunk(&mebibyte).is_ok()).count()).unwrap();
    });
    let mut connection = fleet.call(&token, "GET /paid").begin();
    let mebibytes = end.recv_timeout(LONGEST_WAIT).unwrap();
    assert!(mebibytes < 64, "{mebibytes} MiB were taken from the backend");
    // The backend gave up because of the client, which is no reason for a refund.
    assert!(connection.reply().is_err());
    assert_eq!(fleet.balance("acme"), 99);
}

#[test]
fn json_over_32_mib_is_streamed_unread_and_charged_in_full() {
    let (fleet, token) = usual();
    let document = padded_json(32 << 20);
    let stated = Mock::ok().body("application/json", &*document);
    for response in [stated, Mock::ok().stream("application/json", vec![document.clone()], 0)] {
        let reply = fleet.call(&token, "GET /counted?limit=10").mock(response).send();
        assert!(reply.charged() == 10 && reply.body == document);
    }
}

#[test]
fn one_accounts_unread_responses_do_not_take_anothers_memory() {
    let (fleet, token) = usual();
    let other = fleet.funded("other", 1);
    fleet.backend.page("/paid", Mock::ok().body("application/json", padded_json(31 << 20)));
    let ask = |token| {
        let mut connection = fleet.call(token, "GET /paid").begin();
        (connection.reply_head().unwrap().status, connection)
    };
    // An account's share is 256 MiB.
    let (statuses, unread): (Vec<_>, Vec<_>) = (0..9).map(|_| ask(&token)).unzip();
    assert_eq!(statuses, [200, 200, 200, 200, 200, 200, 200, 200, 503]);
    assert_eq!((ask(&other).0, fleet.balance("acme")), (200, 92));
    drop(unread);
    wait_for_in_flight(&fleet, 0);
    assert_eq!(ask(&token).0, 200);
}
