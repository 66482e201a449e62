//! `config/nginx.conf` in front of two replicas.

use std::fs;
use std::io::Read;
use std::net::TcpStream;
use std::process::Command;

use crate::support::*;

const SHIPPED: &str = include_str!("../../../config/nginx.conf");
const YAML: &str = "
    trusted_proxies: [127.0.0.1]
    upstreams: { default: { url: '${UPSTREAM_URL}' } }
    routes:
      work: { match: 'ANY /work/{*rest}', cost: 1 }
      socket: { match: GET /socket, websocket: true, cost: 1 }";

struct Site {
    fleet: Fleet,
    token: Token,
    port: u16,
    _nginx: Process,
}

impl Site {
    /// `edits` are made to the shipped file, beside those of its addresses.
    fn start(blueprint: Blueprint, edits: &[(&str, &str)]) -> Self {
        let (fleet, port) = (blueprint.replicas(2).start(), free_port());
        let [first, second] = [0, 1].map(|index| format!("127.0.0.1:{}", fleet.replicas[index].port));
        let listen = format!("listen 127.0.0.1:{port};");
        let own = [
            ("127.0.0.1:8080", &*first),
            ("127.0.0.1:8081", &second),
            ("listen 80;", &listen),
            ("/var/log/nginx/error.log", "stderr"),
        ];
        let site = own.iter().chain(edits).fold(SHIPPED.to_owned(), |text, (old, new)| {
            assert!(text.contains(old), "no {old}");
            text.replace(old, new)
        });
        let folders =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
        let main = "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}";
        let file = fleet.folder().join("nginx.conf");
        fs::write(&file, format!("{main} http {{ access_log off; {}\n{site} }}", folders.concat())).unwrap();
        let mut command = Command::new("nginx");
        let nginx =
            Process::spawn(command.arg("-p").arg(fleet.folder()).arg("-c").arg(file), &fleet.folder().join("nginx"));
        nginx.wait_until("nginx listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { token: fleet.funded("acme", 100), fleet, port, _nginx: nginx }
    }

    fn call(&self, line: &str) -> Call {
        Call::to(self.port, line).bearer(&self.token.secret)
    }

    /// Begins a GET that the backend holds until `gate` opens, and finds the replica that has it.
    fn hold(&self, gate: &Gate) -> (Connection, &Replica) {
        let connection = self.call("GET /work/slow").mock(Mock::ok().after(gate)).begin();
        self.fleet.backend.wait_for(1);
        (
            connection,
            self.fleet.replicas.iter().find(|replica| replica.metric("metergate_in_flight", &[]) > 0.0).unwrap(),
        )
    }
}

#[test]
fn a_request_that_times_out_in_nginx_is_charged_once() {
    let site = Site::start(Fleet::with(YAML), &[("proxy_read_timeout 10m", "proxy_read_timeout 2s")]);
    let gate = Gate::closed();
    assert_eq!(site.call("GET /work/slow").mock(Mock::ok().after(&gate)).send().status, 504);
    gate.open();
    eventually_is(99, || site.fleet.balance("acme"));
    assert_eq!(site.fleet.backend.count(), 1);
}

#[test]
fn a_request_whose_replica_dies_is_not_repeated() {
    let (site, gate) = (Site::start(Fleet::with(YAML), &[]), Gate::closed());
    let (mut connection, replica) = site.hold(&gate);
    replica.process.kill();
    assert_eq!((connection.reply().unwrap().status, site.fleet.backend.count()), (502, 1));
    assert_eq!(statuses(&site.call("GET /work/next").times(4)), [200; 4]);
}

#[test]
fn a_replica_that_stops_costs_no_request() {
    let (site, gate) = (Site::start(Fleet::with(YAML), &[]), Gate::closed());
    let (mut connection, replica) = site.hold(&gate);
    replica.process.signal("TERM");
    eventually("it no longer listens", || TcpStream::connect(("127.0.0.1", replica.port)).is_err());
    gate.open();
    assert_eq!(connection.reply().unwrap().charged(), 1);
    assert!(replica.process.exit_status().success());

    // One of these is first sent to the stopped replica, and must arrive whole at the other.
    let (target, body) = ("/work/a%20b/%7Ec?q=%2F", "x".repeat(100_000));
    assert_eq!(statuses(&site.call(&format!("POST {target}")).body(body.clone()).times(6)), [200; 6]);
    let seen = site.fleet.backend.seen_at(target);
    assert!(seen.len() == 6 && seen.iter().all(|request| request.method == "POST" && request.text() == body));
    assert_eq!(site.fleet.balance("acme"), 93);
}

#[test]
fn streams_and_the_clients_address_pass() {
    let (site, gate) = (Site::start(Fleet::with(YAML), &[]), Gate::closed());
    let call =
        site.call("GET /work/events").header("X-Forwarded-For", "192.0.2.1").header("Forwarded", "for=192.0.2.1");
    let mut connection = call.mock(Mock::ok().events(1, 0).ending_after(&gate)).begin();
    assert_eq!(connection.reply_head().unwrap().status, 200);
    assert_eq!(connection.chunk().unwrap().unwrap(), b"data: 0\n\n");
    gate.open();
    assert_eq!(connection.chunk().unwrap(), None);
    let seen = site.fleet.backend.last();
    // The client's address, and then nginx's.
    assert_eq!((seen.header("X-Forwarded-For"), seen.header("Forwarded")), (Some("127.0.0.1, 127.0.0.1"), None));
}

#[test]
fn a_websocket_passes_both_ways() {
    /// A text frame that says `hi`, under a mask of zeros.
    const FRAME: [u8; 8] = *b"\x81\x82\0\0\0\0hi";
    let echo = Server::start(|stream| {
        let (mut connection, mut frame) = (Connection::over(stream).unwrap(), [0; FRAME.len()]);
        connection.request().unwrap();
        connection
            .send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
            .unwrap();
        connection.read_exact(&mut frame).unwrap();
        connection.send([b"\x81\x02", &frame[6..]].concat()).unwrap();
    });
    let site = Site::start(Fleet::with(YAML).env("UPSTREAM_URL", format!("http://127.0.0.1:{}", echo.port)), &[]);
    let call = site.call("GET /socket").header("Connection", "Upgrade").header("Upgrade", "websocket");
    let (mut connection, mut echoed) = (call.header("Sec-WebSocket-Key", "a2V5").begin(), [0; 4]);
    assert_eq!(connection.reply_head().unwrap().status, 101);
    connection.send(FRAME).and_then(|()| connection.read_exact(&mut echoed)).unwrap();
    assert_eq!(&echoed, b"\x81\x02hi");
}
