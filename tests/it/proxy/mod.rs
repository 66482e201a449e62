//! The gateway as a proxy: what passes through it unchanged, and what bounds it.

mod backends;
mod bounds;
mod compression;
mod headers;
mod http1;
mod http2;
mod nodes;
mod overload;
mod responses;
mod streams;
mod tls;
mod uploads;
mod websocket;

use std::io::Read;

use crate::support::*;

const ROUTES: &str = "
buckets: { slot: { per: account, kind: concurrency, limit: 1 } }
routes:
  free: { match: ANY /free }
  paid: { match: ANY /paid, cost: 1 }
  counted: { match: ANY /counted, cost: { each: 1, reserve: limit, count: items } }
  slot: { match: ANY /slot, buckets: [slot], cost: 1 }
  small: { match: ANY /small, max_body: 1KiB }
  clamped: { match: ANY /clamped, max_body: 1KiB, clamp: { limit: { max: 5 } } }
  large: { match: ANY /large, max_body: 1GiB }
  hasty: { match: ANY /hasty, cost: 1, timeout: 1s }
  socket: { match: GET /socket, websocket: true, buckets: [slot], cost: 1 }
  hasty-socket: { match: GET /hasty-socket, websocket: true, timeout: 1s }
  logo: { match: GET /logo, auth: ['query:key'] }
  open: { match: ANY /open, public: true }
";

/// More than the kernel's socket buffers hold, so that its sender has to wait for its reader.
const UNBUFFERABLE: usize = 24 << 20;

/// The routes above, with more sections.
fn routes(more: &str) -> Blueprint {
    Fleet::with(&format!("{ROUTES}{more}"))
}

/// A running fleet, and a token of `acme`, which has 100 credits.
fn start(blueprint: Blueprint) -> (Fleet, Token) {
    let fleet = blueprint.start();
    let token = fleet.funded("acme", 100);
    (fleet, token)
}

fn usual() -> (Fleet, Token) {
    start(routes(""))
}

/// A fleet whose backend is `serve`, which gets each connection.
fn in_front_of(serve: impl Fn(Connection) + Send + Sync + 'static) -> (Fleet, Token, Server) {
    let server = Server::start(move |stream| serve(Connection::over(stream).unwrap()));
    let (fleet, token) = start(routes("").env("UPSTREAM_URL", format!("http://127.0.0.1:{}", server.port)));
    (fleet, token, server)
}

fn connect(fleet: &Fleet) -> Connection {
    Connection::open(fleet.replicas[0].port).unwrap()
}

/// A request's head. `line` is like `GET /free`, and each of `more` is a header line.
fn head(token: &Token, line: &str, more: &[&str]) -> String {
    let more: String = more.iter().map(|header| format!("{header}\r\n")).collect();
    format!("{line} HTTP/1.1\r\nHost: api.example\r\nAuthorization: Bearer {}\r\n{more}\r\n", token.secret)
}

/// The header line that has the backend give this response.
fn script(response: Mock) -> String {
    format!("{}: {}", Mock::HEADER, response.register())
}

/// Reads a message's head, and none of its body.
fn read_head(connection: &mut impl Read) -> String {
    let (mut text, mut byte) = (Vec::new(), [0]);
    while !text.ends_with(b"\r\n\r\n") && connection.read_exact(&mut byte).is_ok() {
        text.extend(byte);
    }
    String::from_utf8(text).unwrap()
}

/// Waits for the other side to close, and returns what it sent before.
#[track_caller]
fn until_closed(connection: &mut impl Read) -> Vec<u8> {
    let mut rest = Vec::new();
    connection.read_to_end(&mut rest).expect("the connection is closed in good order");
    rest
}

/// Bytes in which a lost, repeated or misplaced part would show.
fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}

/// `{"items":[1,2],"padding":"…"}`
fn padded_json(padding: usize) -> Vec<u8> {
    [br#"{"items":[1,2],"padding":""#, &vec![b'a'; padding][..], br#""}"#].concat()
}

#[track_caller]
fn wait_for_in_flight(fleet: &Fleet, requests: usize) {
    eventually_is(requests as f64, || fleet.metric("metergate_in_flight", &[]));
}
