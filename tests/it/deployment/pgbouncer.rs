//! PgBouncer between the replicas and PostgreSQL.

use std::fs;
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

#[test]
fn session_mode_works_with_the_default_settings() {
    let (postgres, port, folder) = (Postgres::start(), free_port(), TempDir::new().unwrap());
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n",
        postgres.port
    );
    let file = folder.path().join("pgbouncer.ini");
    fs::write(&file, settings).unwrap();
    let mut command = Command::new("pgbouncer");
    // It refuses to run as root.
    if file.metadata().unwrap().uid() == 0 {
        command.args(["-u", "postgres"]);
    }
    let pgbouncer = Process::spawn(command.arg(file), &folder.path().join("log"));
    pgbouncer.wait_until("PgBouncer listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());

    let blueprint = Fleet::with("routes: { work: { match: POST /work, cost: 2 } }");
    for (index, fleet) in blueprint.env("DATABASE_URL", Postgres::url_at(port)).alone_and_shared().enumerate() {
        let account = format!("account-{index}");
        let token = fleet.funded(&account, 100);
        let replies = at_once(20, |turn| fleet.call(&token, "POST /work").on(turn).send());
        assert_eq!((count(&replies, 200), fleet.balance(&account)), (20, 60));
        assert!(fleet.run("credits verify").succeeded);
    }
}
