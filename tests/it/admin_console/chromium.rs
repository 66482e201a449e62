//! What only a real browser shows: its rules for cookies, its Back button, its layout and its keyboard.

use std::net::TcpStream;
use std::process::Command;

use super::*;

fn sign_in(site: &str) -> Chromium {
    let mut browser = Chromium::start();
    browser.open(&format!("{site}{ACME}"));
    browser.wait_for("Admin token");
    browser.fill("token", ADMIN_TOKEN);
    browser.click("Sign in");
    browser.wait_for("Balance");
    browser
}

/// nginx, with TLS, in front of the admin port.
fn tls_proxy(fleet: &Fleet) -> (String, Process) {
    let (certificate, port, admin) = (Certificate::generate(), free_port(), fleet.replicas[0].admin_port);
    let (Certificate { cert, key, .. }, file) = (&certificate, fleet.folder().join("nginx.conf"));
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let text = format!(
        "daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
         http {{ access_log off; {} server {{
             listen 127.0.0.1:{port} ssl; ssl_certificate {cert}; ssl_certificate_key {key};
             location / {{ proxy_pass http://127.0.0.1:{admin}; }}
         }} }}",
        folders.concat()
    );
    std::fs::write(&file, text).unwrap();
    let mut command = Command::new("nginx");
    let nginx =
        Process::spawn(command.arg("-p").arg(fleet.folder()).arg("-c").arg(file), &fleet.folder().join("nginx"));
    nginx.wait_until("nginx listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (format!("https://127.0.0.1:{port}"), nginx)
}

#[test]
fn a_shift_behind_a_tls_proxy_survives_a_lost_commit_and_leaves_nothing_behind() {
    let postgres = Postgres::start();
    let relay = Relay::to(postgres.port);
    let fleet = Fleet::with(CONFIG).env("DATABASE_URL", Postgres::url_at(relay.port)).start();
    fleet.account("acme");
    let (site, _nginx) = tls_proxy(&fleet);
    let mut browser = sign_in(&site);
    let cookie = &browser.send("Network.getCookies", json!({}))["cookies"][0];
    assert_eq!([&cookie["secure"], &cookie["httpOnly"]], [true, true]);

    browser.open(&format!("data:text/html,<a href='{site}{ACME}'>From a ticket</a>"));
    browser.wait_for("From a ticket");
    browser.click("From a ticket");
    browser.wait_for("Balance");

    browser.fill("credits", "500");
    relay.drop_replies_from("COMMIT\0");
    browser.click("Grant");
    browser.wait_for("may have been made");
    relay.heal();
    browser.evaluate("document.querySelector('input[name=credits]').form.submit()");
    browser.wait_for("Granted 500 credits");
    assert_eq!(fleet.balance("acme"), 500);

    browser.click("Sign out");
    browser.wait_for("Admin token");
    browser.evaluate("history.back()");
    eventually_is(json!(ACME), || browser.evaluate("location.pathname"));
    browser.wait_for("Admin token");
}

#[test]
fn an_account_can_be_run_from_a_phone_or_a_keyboard() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 100);
    eventually_is(200, || fleet.call(&token, "POST /work").send().status);
    let mut browser = sign_in(&format!("http://127.0.0.1:{}", fleet.replicas[0].admin_port));
    browser.press("Tab", 9);
    assert_eq!(browser.evaluate("document.activeElement.innerText"), "Skip to the content");
    browser.press("Enter", 13);
    eventually_is(json!("MAIN"), || browser.evaluate("document.activeElement.tagName"));

    let phone = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true });
    browser.send("Emulation.setDeviceMetricsOverride", phone);
    let top = browser.evaluate("document.querySelector('a[href=\"#grant\"]').getBoundingClientRect().top + scrollY");
    assert!((1.0..740.0).contains(&top.as_f64().unwrap()), "the actions are on the first screen");
    assert_eq!(browser.evaluate("[...document.querySelectorAll('#ledger time')].some(it => it.offsetWidth)"), true);
    browser.click("Show the values");
    browser.wait_for("Day\tRequests\tCredits");

    browser.click("Rotate…");
    browser.click("Rotate");
    browser.wait_for("is rotated");
    browser.click("Copy");
    browser.wait_for("Copied");
    let copied = browser.evaluate("getSelection().toString()");
    eventually_is(200, || fleet.anonymous("POST /work").bearer(copied.as_str().unwrap().trim()).send().status);

    browser.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)");
    let clipped = "[...document.querySelectorAll('html, .scroll')].filter(it => it.scrollWidth > it.clientWidth + 1)";
    assert_eq!(browser.evaluate(&format!("{clipped}.map(it => it.innerText)")), json!([]));
}

#[test]
fn a_request_is_refunded_and_its_account_erased_from_a_phone() {
    let fleet = Fleet::with(CONFIG).start();
    let token = fleet.funded("acme", 100);
    let request = fleet.call(&token, "POST /work").send();
    let mut browser = sign_in(&format!("http://127.0.0.1:{}", fleet.replicas[0].admin_port));
    let phone = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true });
    browser.send("Emulation.setDeviceMetricsOverride", phone);
    let fits = "document.documentElement.scrollWidth <= 360";

    browser.click(&request.request_id());
    browser.wait_for("How it was priced");
    assert_eq!(browser.evaluate(fits), true);
    browser.click(&format!("Refund {} credits", request.charged()));
    browser.wait_for("Staff have refunded");
    assert_eq!(fleet.balance("acme"), 100);

    browser.click("acme");
    browser.wait_for("Suspend account");
    browser.click("Suspend account");
    browser.wait_for("Erase for good");
    assert_eq!(browser.evaluate(fits), true);
    browser.fill("confirmation", "acme");
    browser.click("Erase for good");
    browser.wait_for("The account is erased");
    assert_eq!(fleet.admin("GET /v1/accounts/acme").send().status, 404);
}
