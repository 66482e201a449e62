//! Signing in and out.

use super::*;

#[test]
fn signing_out_ends_the_session_on_every_replica_even_from_an_older_tab() {
    for fleet in Fleet::with(CONFIG).replicas(2).on_each_database() {
        let older = Browser::signed_in(&fleet);
        let older_form = form_with("Sign out", &older.get("/console"));
        let again = older.post("/console/sign-in", &[("token", ADMIN_TOKEN)]);
        let browser = Browser { cookie: between(again.header("Set-Cookie").unwrap(), "", ";"), ..older.clone() };
        let copy = Browser { port: fleet.replicas[1].admin_port, ..browser.clone() };
        let colleague = Browser::signed_in(&fleet);
        assert_eq!([&older, &copy].map(|browser| browser.get("/console").status), [401, 200]);

        let forged = browser.call("POST /console/sign-out").header("Sec-Fetch-Site", "same-site").send();
        assert_eq!((forged.status, copy.get("/console").status), (403, 200));
        assert_says(&browser.press(&older_form, &[]), 401, &["Sign in"]);
        assert_eq!([&copy, &colleague].map(|browser| browser.get("/console").status), [401, 200]);
    }
}

#[test]
fn a_session_expires_and_its_cookie_is_not_stored() {
    let fleet = Fleet::with(CONFIG).postgres().start();
    let (browser, postgres) = (Browser::signed_in(&fleet), fleet.postgres.as_ref().unwrap());
    let stored = postgres.sql("SELECT sessions::text FROM sessions");
    assert!(stored.contains("admin_token") && !stored.contains(browser.cookie.split_once('=').unwrap().1));
    postgres.sql("UPDATE sessions SET expires_at = expires_at - 11 * 3600000");
    assert_eq!(browser.get("/console").status, 200);
    postgres.sql("UPDATE sessions SET expires_at = expires_at - 3601000");
    assert_eq!(browser.get("/console").status, 401);
}

#[test]
fn the_admin_token_opens_the_overview_while_the_database_is_down() {
    let mut fleet = Fleet::with(CONFIG).postgres().start();
    fleet.postgres = None;
    assert_says(&Browser::new(&fleet).get("/console"), 401, &["Sign in"]);
    let browser = Browser::signed_in(&fleet);
    assert_eq!(["/console", "/console/accounts"].map(|path| browser.get(path).status), [200, 503]);
}

#[test]
fn a_fresh_install_says_how_to_get_in() {
    let fleet = Fleet::with(&format!("{CONFIG}\n    admin: {{ listen: '${{ADMIN_LISTEN}}', token: '' }}")).start();
    assert_says(&Browser::new(&fleet).get("/"), 404, &["Nobody can sign in yet", "admin.token"]);
}
