//! The search box, given what customers' messages hold.

use super::*;

const YAML: &str = "
    jobs: { crawl: { id: id, poll: '/jobs/{id}', state: status, done: [done], failed: [failed] } }
    routes: { crawl: { match: POST /crawl, cost: 10, starts_job: crawl } }";

fn search(browser: &Browser, text: &str) -> Reply {
    let page = browser.get("/console/accounts").text();
    assert!(between(&page, r#"<form role="search""#, ">").contains(r#"method="post""#));
    browser.post("/console/find", &[("q", text)])
}

#[test]
fn ids_are_found_however_they_are_pasted() {
    for fleet in Fleet::with(YAML).on_each_database() {
        let (token, browser) = (fleet.funded("Émile --email Zola@example.com", 10), Browser::signed_in(&fleet));
        fleet.funded("other", 1);
        let submit = || fleet.call(&token, "POST /crawl").mock(Mock::ok().json(json!({ "id": "job-7" }))).send();
        let (charged, refused) = (submit().request_id(), submit().request_id());
        fleet.cli("credits add Émile 5 --ref pi_3Nx");
        for (text, status, phrase) in [
            (format!("X-Request-Id: {charged}"), 200, "Account Émile"),
            (format!("\"{charged}\""), 200, "Account Émile"),
            (format!("The id was {}.", charged.to_uppercase()), 200, "Account Émile"),
            (format!("‘{}’", token.id), 200, "Found"),
            ("job-7.".to_owned(), 200, &charged),
            ("pi_3Nx".to_owned(), 200, "Granted 5 credits"),
            ("<zola@EXAMPLE.com>".to_owned(), 200, "Balance 5"),
            ("émile".to_owned(), 200, "Émile"),
            ("EMIL".to_owned(), 200, "Émile"),
            ("opening".to_owned(), 200, "1 credit for other"),
            (refused.clone(), 404, "It has cost nothing"),
            (refused[..20].to_owned(), 404, "not a whole request id"),
            ("...".to_owned(), 404, "No account has that"),
            ("nobody".to_owned(), 404, "No account has that"),
        ] {
            assert_says(&browser.follow(search(&browser, &text)), status, &[phrase]);
        }
    }
}

#[test]
fn a_secret_leads_to_its_token_and_is_in_no_url() {
    let fleet = Fleet::with(YAML).start();
    let (leaked, browser) = (fleet.account("acme"), Browser::signed_in(&fleet));
    fleet.token("acme");
    let found = search(&browser, &format!("Authorization: Bearer {}", leaked.secret));
    assert!(!found.header("Location").unwrap().contains(&leaked.secret));
    assert!(between(&browser.follow(found).text(), r#"<tr class="found"#, "</tr>").contains(&leaked.id));

    let partial = &leaked.secret[..40];
    let missed = search(&browser, partial);
    assert_says(&missed, 404, &["No token has that secret"]);
    assert!(missed.header("Location").is_none() && !missed.text().contains(partial));
}

#[test]
fn the_ledger_s_page_is_narrowed_by_its_form() {
    let fleet = Fleet::with(CONFIG).start();
    let (token, browser) = (fleet.funded("acme", 10), Browser::signed_in(&fleet));
    fleet.call(&token, "POST /work").send();
    let narrowed = |kind| words(&browser.get(&format!("{ACME}/ledger?from=&to=&kind={kind}&route=")));
    assert_eq!(["", "grant", "charge"].map(|kind| narrowed(kind).contains("Grant opening")), [true, true, false]);
    assert_eq!(["", "grant", "charge"].map(|kind| narrowed(kind).contains("Charge work")), [true, false, true]);
}
