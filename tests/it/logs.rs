//! Standard error that nobody reads.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::process::Command;
use std::thread;

use crate::support::*;

const YAML: &str = "routes: { work: { match: POST /work, cost: 1 } }";

/// Starts a gateway whose standard error is a full pipe, and returns the pipe's other end.
fn launch_blocked(fleet: &Fleet, env: &[(&str, &str)]) -> (Replica, File) {
    let path = fleet.folder().join("events");
    assert!(Ran::of(Command::new("mkfifo").arg(&path)).succeeded);
    let pipe = File::options().read(true).write(true).open(&path).unwrap();
    let mut filler = File::options().write(true).open(&path).unwrap();
    // More than a pipe holds. The write fails, and the thread ends, when the reader is dropped.
    thread::spawn(move || filler.write_all(&vec![b'\n'; 2 << 20]));
    (fleet.launch_through(&["sh", "-c", r#"exec "$@" 2>events"#, "sh"], env), pipe)
}

#[test]
fn events_that_nobody_reads_are_dropped_and_counted_and_delay_nothing() {
    let mut fleet = Fleet::with(YAML).replicas(0).start();
    let token = fleet.funded("acme", 10);
    let (replica, pipe) = launch_blocked(&fleet, &[]);
    replica.wait_until_ready();
    fleet.replicas.push(replica);

    // Each failed reload is an event, and this one names a long key.
    fleet.configure(&format!("{YAML}\nplans:\n  ? {}\n  : {{}}", "k".repeat(400_000)));
    eventually("events are dropped", || {
        fleet.replicas[0].process.signal("HUP");
        fleet.metric("metergate_event_log_dropped_total", &[]) > 0.0
    });
    assert_eq!(fleet.call(&token, "POST /work").mock(Mock::hang_up()).send().status, 502);
    assert_eq!(fleet.call(&token, "POST /work").send().charged(), 1);

    fleet.replicas[0].process.signal("TERM");
    assert!(fleet.replicas[0].process.exit_status().success());
    drop(pipe);
}

#[test]
fn a_fatal_error_does_not_wait_for_a_reader() {
    let fleet = Fleet::with(YAML).replicas(0).start();
    let (replica, _pipe) = launch_blocked(&fleet, &[("DATABASE_URL", "sqlite://no/such/folder.db")]);
    assert_eq!(replica.process.exit_status().code(), Some(1));
}

#[test]
fn events_wait_for_a_reader_that_comes_late() {
    let fleet = Fleet::with(YAML).replicas(0).start();
    let (replica, pipe) = launch_blocked(&fleet, &[]);
    replica.wait_until_ready();
    let reader = thread::spawn(|| BufReader::new(pipe).lines().any(|line| line.unwrap().contains("listening")));
    eventually("the first event arrives", || reader.is_finished());
    assert!(reader.join().unwrap());
}
