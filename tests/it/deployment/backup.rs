//! The documented backup of SQLite.

use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};
use std::time::Instant;
use std::{fs, thread};

use crate::support::*;

const MANUAL: &str = include_str!("../../../docs/deployment.md");
const YAML: &str = "routes: { work: { match: POST /work, cost: 1 } }";
const CREDITS: i64 = 1_000_000;

#[test]
fn a_backup_of_sqlite_finishes_under_traffic_and_is_whole() {
    let fleet = Fleet::with(YAML).start();
    let shell = |line: &str| Ran::of(Command::new("sh").args(["-c", line]).current_dir(fleet.folder()));
    // Large enough that charges are committed while it is copied.
    let padded =
        shell("sqlite3 -cmd '.timeout 30000' metergate.db 'CREATE TABLE padding AS SELECT zeroblob(50000000)'");
    assert!(padded.succeeded, "{padded:?}");
    let token = fleet.funded("acme", CREDITS);

    let (charged, is_done, began) = (AtomicI64::new(0), AtomicBool::new(false), Instant::now());
    let charged_before = thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while !is_done.load(SeqCst) {
                    assert!(began.elapsed() < 2 * LONGEST_WAIT, "the backup does not finish");
                    charged.fetch_add(fleet.call(&token, "POST /work").send().charged(), SeqCst);
                }
            });
        }
        eventually("traffic flows", || charged.load(SeqCst) > 20);
        let charged_before = charged.load(SeqCst);
        let backup = shell(MANUAL.lines().find(|line| line.starts_with("sqlite3 ")).unwrap());
        is_done.store(true, SeqCst);
        assert!(backup.succeeded, "{backup:?}");
        charged_before
    });

    let mut restored = Fleet::with(YAML).replicas(0).start();
    fs::copy(fleet.folder().join("copy.db"), restored.folder().join("metergate.db")).unwrap();
    assert!(restored.run("credits verify").succeeded);
    assert!((charged_before..=charged.load(SeqCst)).contains(&(CREDITS - restored.balance("acme"))));
    restored.add_replica();
    assert_eq!(restored.call(&token, "POST /work").send().charged(), 1);
}
