//! More connections and requests than the limit on open files allows.

use std::process::Command;

use super::*;

const FILES: usize = 256;
/// What the gateway makes of that many files.
const CAPACITY: usize = 96;
const SHARE: usize = 72;

fn cramped() -> Fleet {
    let mut fleet = routes("").replicas(0).start();
    let (port, admin_port) = (free_port(), free_port());
    let mut command = Command::new("sh");
    command.args(["-c", &format!(r#"ulimit -n {FILES} && exec "$0" serve"#), env!("CARGO_BIN_EXE_metergate")]);
    command.current_dir(fleet.folder()).envs(&fleet.env).env("METERGATE_CONFIG", fleet.config_file());
    command.env("LISTEN", format!("127.0.0.1:{port}")).env("ADMIN_LISTEN", format!("127.0.0.1:{admin_port}"));
    let process = Process::spawn(&mut command, &fleet.folder().join("replica"));
    fleet.replicas.push(Replica { port, admin_port, process });
    fleet.replicas[0].wait_until_ready();
    fleet
}

/// Starts a stream that lasts until the gate opens. Returns its status, and its connection, which is left open.
fn occupy(fleet: &Fleet, token: &Token, gate: &Gate) -> (u16, Connection) {
    let mut connection = fleet.call(token, "GET /free").mock(Mock::ok().events(1, 0).ending_after(gate)).begin();
    (connection.reply_head().unwrap().status, connection)
}

#[test]
fn one_account_cannot_take_every_place() {
    let (fleet, gate) = (cramped(), Gate::closed());
    let [greedy, other] = ["greedy", "other"].map(|name| fleet.account(name));
    let (statuses, mut open): (Vec<_>, Vec<_>) = (0..CAPACITY + 10).map(|_| occupy(&fleet, &greedy, &gate)).unzip();
    open.drain(SHARE..).for_each(|mut refused| drop(until_closed(&mut refused)));
    assert_eq!(statuses, [vec![200; SHARE], vec![503; CAPACITY - SHARE + 10]].concat());
    eventually_is(200, || fleet.call(&other, "GET /free").send().status);
    gate.open();
}

#[test]
fn a_full_gateway_refuses_clearly_and_recovers() {
    let (fleet, gate) = (cramped(), Gate::closed());
    let tokens = ["a", "b", "c"].map(|name| fleet.account(name));
    let occupied: Vec<_> = (0..CAPACITY).map(|n| occupy(&fleet, &tokens[n % 3], &gate)).collect();
    assert!(occupied.iter().all(|(status, _)| *status == 200));

    let call = fleet.call(&tokens[0], "GET /free");
    for reply in at_once(FILES, |_| call.send()) {
        assert_eq!((&*reply.verdict(), reply.header("Retry-After")), ("503 busy", Some("1")));
        // Or a client that keeps its connection would be refused on it for ever.
        assert_eq!(reply.header("Connection"), Some("close"));
    }
    assert!(fleet.replicas[0].is_ready());
    // The streams end and their connections stay, idle, until they are closed to make room.
    gate.open();
    eventually_is(200, || call.send().status);
    assert!(!fleet.replicas[0].process.stderr().contains("cannot accept"));
}
