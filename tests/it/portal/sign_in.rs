//! Links, sessions, and the settings.

use super::*;

#[test]
fn a_link_signs_in_once_on_any_replica() {
    for mut fleet in blueprint().redis().on_each_database() {
        let ports = [add_portal(&mut fleet), add_portal(&mut fleet)];
        fleet.account("acme");
        let secret = link(&fleet, "acme");
        for port in ports {
            assert_says(
                &Browser::new(port).get(&format!("/sign-in?link={secret}")),
                200,
                &["acme", "Example &lt;API&gt;"],
            );
        }
        let replies = std::thread::scope(|scope| {
            let use_it = |port| Browser::new(port).post("/sign-in", &[("link", &secret)]);
            let tries: Vec<_> = ports.repeat(4).into_iter().map(|port| scope.spawn(move || use_it(port))).collect();
            tries.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        });
        assert_eq!((count(&replies, 303), count(&replies, 410)), (1, 7));
        let cookie = replies.iter().find_map(|reply| reply.header("Set-Cookie")).unwrap();
        assert!(cookie.ends_with("Max-Age=86400; HttpOnly; SameSite=Lax"), "{cookie}");
        for port in ports {
            assert_says(&Call::to(port, "GET /").header("Cookie", between(cookie, "", ";")).send(), 200, &["Balance"]);
        }

        let (late, browser) = (link(&fleet, "acme"), Browser::signed_in(&fleet, ports[0], "acme"));
        let as_cookie = Call::to(ports[0], "GET /keys").header("Cookie", format!("metergate_portal={late}"));
        assert_eq!(as_cookie.send().status, 303);
        fleet.sql("UPDATE sessions SET expires_at = expires_at - 900000");
        assert_eq!(Browser::new(ports[0]).post("/sign-in", &[("link", &late)]).status, 410);
        assert!(browser.is_signed_in());
        fleet.sql("UPDATE sessions SET expires_at = expires_at - 85500000");
        assert!(!browser.is_signed_in());
    }
}

#[test]
fn signing_out_and_a_suspension_end_a_session_for_good() {
    for mut fleet in blueprint().on_each_database() {
        let (port, token) = (add_portal(&mut fleet), fleet.account("acme"));
        let (leaving, staying) = (Browser::signed_in(&fleet, port, "acme"), Browser::signed_in(&fleet, port, "acme"));
        // The cookie is kept, as a thief would keep it.
        assert_eq!(leaving.form("/sign-out", &[]).send().status, 303);
        assert_eq!([leaving.is_signed_in(), staying.is_signed_in()], [false, true]);

        let unused = link(&fleet, "acme");
        fleet.cli("account set acme --suspended");
        assert_eq!(fleet.admin("POST /v1/accounts/acme/portal-links").send().status, 409);
        fleet.cli("account set acme --suspended=false");
        assert!(!staying.is_signed_in());
        assert_eq!(staying.post("/sign-in", &[("link", &unused)]).status, 410);

        for secret in [&token.secret, ADMIN_TOKEN] {
            let paths = ["/keys", "/v1/accounts", "/metrics", "/console", "/balance"];
            let replies = paths.map(|path| Call::to(port, &format!("GET {path}")).bearer(secret).send());
            assert_eq!(statuses(&replies), [303, 404, 404, 404, 404]);
        }
    }
}

#[test]
fn sign_ins_are_limited_by_address() {
    let mut fleet = blueprint().start();
    let browser = Browser::new(add_portal(&mut fleet));
    let from = |address: &str| browser.form("/sign-in", &[("link", "wrong")]).header("X-Forwarded-For", address).send();
    let replies: Vec<_> = (0..32).map(|host| from(&format!("2001:db8::{host}"))).collect();
    assert_eq!((count(&replies, 410), count(&replies, 429)), (30, 2));
    assert_eq!(replies[31].header("Retry-After"), Some("60"));
    assert_eq!(from("2001:db8:1::1").status, 410);
    let opened = browser.call("GET /sign-in?link=wrong").times(31);
    assert_eq!((count(&opened, 410), count(&opened, 429)), (30, 1));
}

#[test]
fn wrong_settings_are_named() {
    let fleet = blueprint().start();
    let oidc = |issuer| format!("url: 'https://a.example', oidc: {{ issuer: '{issuer}', client_id: a }}");
    for (settings, problem) in [
        ("listen: '127.0.0.1:1'", "needs `url`"),
        ("url: account.example", "not a usable URL"),
        ("url: 'https://a.example/portal'", "must have no path"),
        ("url: 'https://a.example', sign_up: true", "needs `oidc`"),
        ("url: 'https://a.example', listen: '${LISTEN}'", "`listen` has the same address"),
        (&oidc("http://id.example"), "must be HTTPS"),
        (&oidc("https://id.example"), "client_secret"),
    ] {
        fleet.configure(&format!("portal: {{ {settings} }}\nroutes: {{ a: {{ match: GET /a }} }}"));
        let ran = fleet.run("check");
        assert!(!ran.succeeded && ran.stderr.contains(problem), "{settings}: {}", ran.stderr);
    }
    fleet.configure("routes: { a: { match: GET /a } }");
    fleet.cli("account create acme");
    assert!(fleet.run("account portal-link acme").stderr.contains("there is no portal"));
}

#[test]
fn a_failed_sign_in_is_logged_without_its_link() {
    let mut fleet = blueprint().start();
    let browser = Browser::new(add_portal(&mut fleet));
    assert_eq!(browser.post("/sign-in", &[("link", "nearly-a-secret")]).status, 410);
    fleet.replicas[0].wait_for_log("failed sign-in to the portal");
    assert!(!fleet.replicas[0].process.stderr().contains("nearly-a-secret"));
}
