//! WebSocket. The gateway passes its bytes unread, so any bytes will do for frames.

use super::*;

const ASK: [&str; 3] = ["Connection: keep-alive, Upgrade", "Upgrade: WebSocket", "Sec-WebSocket-Key: a2V5"];

/// Greets, then echoes until it reads `.`. It refuses `?refuse`, and answers a plain request with 426.
fn echo(mut connection: Connection) {
    let request = connection.request().unwrap();
    let asked = ["Connection", "Upgrade", "Sec-WebSocket-Key"].map(|name| request.header(name));
    if asked != ["Upgrade", "websocket", "a2V5"].map(Some) {
        return connection.send("HTTP/1.0 426 Upgrade Required\r\n\r\n").unwrap();
    }
    if request.target.ends_with("?refuse") {
        return connection.send("HTTP/1.0 403 Forbidden\r\n\r\nno").unwrap();
    }
    let accept = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n";
    connection.send(format!("{accept}Sec-WebSocket-Accept: b2s=\r\n\r\nhello")).unwrap();
    let mut buffer = [0; 4096];
    while let Ok(read @ 1..) = connection.read(&mut buffer) {
        if connection.send(&buffer[..read]).is_err() || &buffer[..read] == b"." {
            return;
        }
    }
}

fn ask(fleet: &Fleet, token: &Token, line: &str) -> (Reply, Connection) {
    let mut connection = connect(fleet);
    connection.send(head(token, line, &ASK)).unwrap();
    (connection.reply().unwrap(), connection)
}

#[track_caller]
fn expect(connection: &mut Connection, bytes: &[u8]) {
    let mut heard = vec![0; bytes.len()];
    connection.read_exact(&mut heard).unwrap();
    assert!(heard == bytes);
}

#[test]
fn a_connection_is_charged_once_and_holds_its_slot_until_either_side_closes() {
    let (fleet, token, _server) = in_front_of(echo);
    let (reply, mut connection) = ask(&fleet, &token, "GET /socket");
    assert_eq!((reply.status, reply.charged(), reply.header("Sec-WebSocket-Accept")), (101, 1, Some("b2s=")));
    assert_eq!([reply.header("Connection"), reply.header("Upgrade")], [Some("Upgrade"), Some("websocket")]);
    expect(&mut connection, b"hello");
    for message in [b"ping".to_vec(), vec![0xff; 100_000]] {
        connection.send(&message).unwrap();
        expect(&mut connection, &message);
    }
    assert_eq!(ask(&fleet, &token, "GET /socket").0.verdict(), "429 concurrency_limited");
    connection.send(".").unwrap();
    assert_eq!(until_closed(&mut connection), b".");

    assert_eq!(ask(&fleet, &token, "GET /socket").0.status, 101);
    wait_for_in_flight(&fleet, 0);
    eventually_is(101, || ask(&fleet, &token, "GET /socket").0.status);
    assert_eq!(fleet.balance("acme"), 97);
}

#[test]
fn a_refused_upgrade_is_a_plain_free_answer() {
    let (fleet, token, _server) = in_front_of(echo);
    let (reply, mut connection) = ask(&fleet, &token, "GET /socket?refuse");
    assert_eq!((reply.status, &*reply.text(), reply.charged()), (403, "no", 0));
    // What follows is still a request, and needs a token.
    connection.send("GET /socket HTTP/1.1\r\nHost: api.example\r\n\r\n").unwrap();
    assert_eq!(connection.reply().unwrap().status, 401);
    assert_eq!(fleet.call(&token, "GET /socket").send().status, 426);
}

#[test]
fn other_routes_and_other_protocols_are_not_upgraded() {
    let (fleet, token, _server) = in_front_of(echo);
    assert_eq!(ask(&fleet, &token, "GET /free").0.status, 426);
    let call = fleet.call(&token, "GET /socket").header("Connection", "Upgrade").header("Upgrade", "h2c");
    assert_eq!(call.header("Sec-WebSocket-Key", "a2V5").send().status, 426);
}

#[test]
fn only_silence_ends_a_connection_at_the_timeout() {
    let (fleet, token, _server) = in_front_of(echo);
    let (_, mut connection) = ask(&fleet, &token, "GET /hasty-socket");
    expect(&mut connection, b"hello");
    for _ in 0..15 {
        pause(100);
        connection.send("ping").unwrap();
        expect(&mut connection, b"ping");
    }
    assert_eq!(until_closed(&mut connection), b"");
}
