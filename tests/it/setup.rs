//! The commands that work on the configuration, and running with none.

use std::fs;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::commands::{CONFIG, assert_fails, names, pick};
use crate::support::*;

/// The binary in an empty folder, with none of the variables that it reads.
fn fresh(folder: &TempDir, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_metergate"));
    command.current_dir(folder).env_clear().args(line.split_whitespace());
    command
}

#[track_caller]
fn printed(command: &mut Command) -> Value {
    let ran = Ran::of(command.arg("--json"));
    assert!(ran.succeeded, "{ran:?}");
    serde_json::from_str(&ran.stdout).unwrap()
}

#[test]
fn init_writes_a_valid_file_and_never_overwrites_one() {
    let folder = TempDir::new().unwrap();
    let run = |line| Ran::of(&mut fresh(&folder, line));
    assert_fails(run("check"), "metergate init");
    assert_fails(run("init --upstream backend:3000"), "--upstream: not a usable URL");
    assert!(run("init --upstream http://127.0.0.1:4000/$base").succeeded);
    assert_eq!(printed(&mut fresh(&folder, "check"))["warnings"], json!([]));
    assert_fails(run("init"), "already exists");
    assert!(fs::read_to_string(folder.path().join("metergate.yaml")).unwrap().contains("127.0.0.1:4000/$$base"));
    assert_fails(run("serve --upstream http://127.0.0.1:4000"), "there is metergate.yaml");
}

#[test]
fn the_option_comes_before_the_variable_and_a_named_file_must_exist() {
    let folder = TempDir::new().unwrap();
    printed(&mut fresh(&folder, "init --config named.yaml"));
    assert_eq!(printed(fresh(&folder, "check").env("METERGATE_CONFIG", "named.yaml"))["file"], "named.yaml");
    let missing = Ran::of(fresh(&folder, "account list --config typo.yaml").env("METERGATE_CONFIG", "named.yaml"));
    assert_fails(missing, "cannot read typo.yaml");
    assert_eq!(printed(fresh(&folder, "account list").env("METERGATE_CONFIG", "")), json!([]));
}

#[test]
fn with_no_file_the_commands_and_the_gateway_share_the_defaults() {
    let (folder, backend, port) = (TempDir::new().unwrap(), Backend::start(), free_port());
    assert_fails(Ran::of(&mut fresh(&folder, "serve")), "--upstream");
    printed(&mut fresh(&folder, "account create acme --limit poll=7/day --limit create=9/day"));
    let token = Token::shown_in(&printed(&mut fresh(&folder, "token create acme")));

    let mut serve = fresh(&folder, &format!("serve --upstream {}", backend.url()));
    serve.env("METERGATE_LISTEN", format!("127.0.0.1:{port}")).env("METERGATE_ADMIN_LISTEN", "127.0.0.1:0");
    let gateway = Process::spawn(&mut serve, &folder.path().join("gateway"));
    gateway.wait_until("it listens", || Call::to(port, "GET /").try_send().is_ok());
    for (line, limit) in [("GET /", 7), ("GET /a/b", 7), ("POST /", 9), ("DELETE /a/b", 9)] {
        let reply = Call::to(port, line).bearer(&token.secret).send();
        assert_eq!((reply.status, reply.limit()), (200, limit), "{line}");
    }

    printed(&mut fresh(&folder, "init"));
    assert_eq!(names(&printed(&mut fresh(&folder, "account list"))), ["acme"]);
}

#[test]
fn the_database_url_holds_with_no_file_as_it_does_after_init() {
    let folder = TempDir::new().unwrap();
    let run = |line, url| printed(fresh(&folder, line).env("DATABASE_URL", url));
    run("account create acme", "sqlite://named.db");
    assert!(!folder.path().join("metergate.db").exists());
    run("init", "mysql://meant-for-another-program");
    assert_eq!(names(&run("account list", "sqlite://named.db")), ["acme"]);
}

#[test]
fn a_quote_says_when_there_are_no_prices() {
    assert_fails(Ran::of(&mut fresh(&TempDir::new().unwrap(), "credits quote 5000")), "there are no `prices`");
}

#[test]
fn an_access_log_sent_to_a_file_is_json_while_events_go_to_a_terminal() {
    let fleet = Fleet::with(&format!("{CONFIG}\n    log: {{ access: true }}")).replicas(0).start();
    let replica = fleet.launch_through(&["sh", "-c", r#"exec "$0" "$@" 2<>/dev/ptmx"#], &[]);
    replica.wait_until_ready();
    Call::to(replica.port, "GET /search").send();
    replica.process.wait_until("a line is written", || replica.process.stdout().ends_with('\n'));
    assert_eq!(serde_json::from_str::<Value>(&replica.process.stdout()).unwrap()["status"], 401);
}

#[test]
fn check_passes_with_warnings_and_fails_with_errors() {
    let fleet = Fleet::with(&CONFIG.replace("weight: 5", "weight: 500")).replicas(0).start();
    let ran = fleet.run("check");
    assert!(ran.succeeded && ran.stderr.contains("a weight of 500 never fits"), "{ran:?}");
    fleet.configure(&CONFIG.replace("weight:", "wieght:"));
    assert_fails(fleet.run("check"), "metergate.yaml:16: unknown key `wieght`");
    assert!(!fleet.folder().join("metergate.db").exists());
}

#[test]
fn check_warns_of_tls_files_that_cannot_be_served() {
    let fleet = Fleet::with(&format!("{CONFIG}\n    tls: {{ cert: cert.pem, key: key.pem }}")).replicas(0).start();
    let warnings = || fleet.cli("check")["warnings"].to_string();
    let write = |name, text| fs::write(fleet.folder().join(name), text).unwrap();
    assert!(warnings().contains("tls.cert: cannot read"));
    let [own, other] = ["a", "b"].map(|name| rcgen::generate_simple_self_signed([name.to_owned()]).unwrap());
    write("cert.pem", own.cert.pem());
    write("key.pem", other.signing_key.serialize_pem());
    assert!(warnings().contains("does not fit"));
    write("key.pem", own.signing_key.serialize_pem());
    assert!(!warnings().contains("tls"));
}

#[test]
fn explain_says_whose_limits_apply_and_what_is_forwarded() {
    let fleet = Fleet::with(CONFIG).replicas(0).start();
    let anyone = fleet.cli("explain get https://api.example/SEARCH/?limit=500");
    assert_eq!(pick(&anyone, ["route", "path", "query", "refusal"]), json!(["search", "/search", "limit=20", null]));
    assert!(!fleet.folder().join("metergate.db").exists());

    fleet.funded("acme --plan pro --limit parallel=3", 200);
    let token = fleet.token("acme --limit create.crawl=10/min");
    let told = fleet.cli(&format!(r#"explain POST /crawl --token {} --body {{"limit":999,"deep":true}}"#, token.id));
    let limits: Vec<_> =
        told["limits"].as_array().unwrap().iter().map(|row| pick(row, ["bucket", "limit", "from", "units"])).collect();
    let expected = json!([
        ["create.crawl", "10/min", "token", 5],
        ["account", "5000/day", "plan", 5],
        ["parallel", 3, "account", 1],
        ["browsers", 50, "bucket", 1]
    ]);
    assert_eq!(json!(limits), expected);
    assert_eq!(pick(&told, ["body", "refusal"]), json!([r#"{"limit":100}"#, null]));
    assert_eq!(told["cost"]["reserved"], 200);
}

#[test]
fn explain_foresees_refusals() {
    let fleet = Fleet::with(CONFIG).replicas(0).start();
    let confined = fleet.account("acme --limit create.crawl=4/min");
    fleet.cli(&format!("token set {} --routes scrape", confined.id));
    for (request, error) in [
        ("POST /scrape --account acme", "insufficient_credits"),
        ("POST /crawl", "invalid_request"),
        ("POST /crawl?limit=1 --account acme", "forbidden"),
        (&format!("GET /search --token {}", confined.id), "forbidden"),
    ] {
        assert_eq!(fleet.cli(&format!("explain {request}"))["refusal"]["error"], error, "{request}");
    }
    assert_fails(fleet.run("explain GET /nowhere"), "not_found");
    assert_fails(fleet.run("explain GET /crawl"), "takes only POST");
    assert_fails(fleet.run("explain GET search"), "URL is a path");
}

#[test]
fn the_schema_and_completions_need_no_file() {
    let folder = TempDir::new().unwrap();
    assert!(printed(&mut fresh(&folder, "schema"))["properties"]["routes"].is_object());
    for shell in ["bash", "zsh", "fish"] {
        assert!(Ran::of(&mut fresh(&folder, &format!("completions {shell}"))).stdout.contains("price-per-1000"));
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (folder, (reader, writer)) = (TempDir::new().unwrap(), std::io::pipe().unwrap());
    drop(reader);
    let ended = fresh(&folder, "schema").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
}
