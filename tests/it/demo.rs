//! `demo`: what it prints works as it is printed.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::*;

/// Returns what it printed once it was ready.
fn start(folder: &TempDir, options: &[&str]) -> (Process, Value) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_metergate"));
    command.env_clear().env("TMPDIR", folder.path()).args(["demo", "--json"]).args(options);
    let demo = Process::spawn(&mut command, &folder.path().join("demo"));
    demo.wait_until("it is ready", || demo.stdout().ends_with('\n'));
    let printed = serde_json::from_str(&demo.stdout()).unwrap();
    (demo, printed)
}

fn port_in(url: &Value) -> u16 {
    url::Url::parse(url.as_str().unwrap()).unwrap().port().unwrap()
}

#[test]
fn each_printed_command_shows_what_it_promises() {
    // Taken, by this test or by something else, so the demo has to find free ports.
    let _usual_ports = [8080, 9090].map(|port| TcpListener::bind(("127.0.0.1", port)));
    let folder = TempDir::new().unwrap();
    let (demo, tour) = start(&folder, &[]);
    let promises: [&[&str]; 10] = [
        &["200 ok", "x-ratelimit-remaining"],
        &["x-clamped: limit", r#""count":5"#],
        &["200 ok", "x-credits-charged: 5"],
        &["200 ok", "x-credits-charged: 15"],
        &["502 bad gateway", "x-credits-charged: 0"],
        &["402 payment required"],
        &["200 ok", "429 too many requests", "retry-after"],
        &["jobid", "x-credits-charged: 50"],
        &["200 ok", r#""pages":"#],
        &[r#""credits":"#],
    ];
    let steps = tour["steps"].as_array().unwrap();
    assert_eq!(steps.len(), promises.len());
    for (step, facts) in steps.iter().zip(promises) {
        let ran = Ran::of(Command::new("sh").env("no_proxy", "*").args(["-c", step["command"].as_str().unwrap()]));
        assert!(facts.iter().all(|fact| ran.stdout.to_lowercase().contains(fact)), "{step}: {ran:?}");
    }

    // Seven scrapes before the tour and two in it, and two crawls of 12 pages.
    let admin = |line| Call::to(port_in(&tour["console"]), line).bearer(tour["admin_token"].as_str().unwrap()).send();
    eventually_is(json!(1000 - 8 * 5 - 15 - 2 * 12), || admin("GET /v1/accounts/acme").json()["credits"].clone());

    let config = Path::new(tour["config"].as_str().unwrap());
    assert!(config.exists());
    demo.signal("INT");
    assert!(demo.exit_status().success() && !config.parent().unwrap().exists());
}

#[test]
fn the_sample_backend_runs_alone() {
    let folder = TempDir::new().unwrap();
    let (_backend, printed) = start(&folder, &["--backend-only", "127.0.0.1:0"]);
    let call = |line: &str| Call::to(port_in(&printed["backend"]), line);
    assert_eq!(call("GET /v1/search?q=rust&limit=7").send().json()["count"], 7);
    assert_eq!(call("POST /v1/search").json(json!({ "limit": "2" })).send().json()["count"], 2);
    assert_eq!([call("POST /v1/scrape").send().status, call("GET /v1/jobs/none").send().status], [400, 404]);
    let job = call("POST /v1/crawl").json(json!({ "url": "https://example.com", "limit": 2 })).send().json();
    let poll = call(&format!("GET /v1/jobs/{}", job["jobId"].as_str().unwrap()));
    eventually_is(json!({ "status": "completed", "pages": 2 }), || poll.send().json());
}
