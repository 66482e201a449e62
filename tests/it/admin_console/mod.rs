//! The console, used as a browser would: with its cookie, its forms and its links.

mod chromium;
mod overview;
mod plans;
mod resubmit;
mod search;
mod sessions;
mod support_work;

use std::collections::BTreeMap;

use url::form_urlencoded::Serializer;

use crate::admin_api::CONFIG;
use crate::support::*;

const ACME: &str = "/console/accounts/acme";

#[derive(Clone)]
struct Browser {
    port: u16,
    cookie: String,
}

impl Browser {
    fn new(fleet: &Fleet) -> Self {
        Self { port: fleet.replicas[0].admin_port, cookie: String::new() }
    }

    fn signed_in(fleet: &Fleet) -> Self {
        let reply = Self::new(fleet).post("/console/sign-in", &[("token", ADMIN_TOKEN)]);
        Self { cookie: between(reply.header("Set-Cookie").unwrap(), "", ";"), ..Self::new(fleet) }
    }

    fn call(&self, line: &str) -> Call {
        Call::to(self.port, line).header("Cookie", format!("other=1; {}", self.cookie))
    }

    fn get(&self, path: &str) -> Reply {
        self.follow(self.call(&format!("GET {path}")).send())
    }

    fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.call(&format!("POST {path}")).body(Serializer::new(String::new()).extend_pairs(fields).finish()).send()
    }

    fn proof(&self) -> String {
        between(&self.get("/console/accounts").text(), r#"name="proof" value=""#, "\"")
    }

    fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.follow(self.post(path, &[fields, &[("proof", &self.proof())]].concat()))
    }

    /// Presses the button of a form, with the fields that it came with and then `typed`.
    fn press(&self, form: &str, typed: &[(&str, &str)]) -> Reply {
        let attribute = |tag: &str, name: &str| between(tag, &format!(" {name}=\""), "\"");
        let inputs = form.split("<input").skip(1).map(|tag| (attribute(tag, "name"), attribute(tag, "value")));
        let selects = form.split("<select").skip(1).map(|select| {
            let options = between(select, "<option", "</select>");
            let chosen = options.split("<option").find(|option| option.contains(" selected")).unwrap_or(&options);
            (attribute(select, "name"), attribute(chosen, "value"))
        });
        let shown: Vec<_> = inputs.chain(selects).collect();
        let mut fields: BTreeMap<_, _> = shown.iter().map(|(name, value)| (&**name, &**value)).collect();
        fields.extend(typed.iter().copied());
        self.follow(self.post(&attribute(form, "action"), &Vec::from_iter(fields)))
    }

    fn follow(&self, reply: Reply) -> Reply {
        match reply.header("Location") {
            Some(target) => self.get(target.split('#').next().unwrap()),
            None => reply,
        }
    }
}

#[track_caller]
fn between(text: &str, before: &str, after: &str) -> String {
    let (_, rest) = text.split_once(before).unwrap_or_else(|| panic!("no {before} in {text}"));
    rest.split_once(after).unwrap().0.to_owned()
}

/// The page's form that has this button.
#[track_caller]
fn form_with(button: &str, page: &Reply) -> String {
    let html = page.text();
    let mut forms = html.split("<form").skip(1).map(|rest| between(rest, "", "</form>"));
    forms.find(|form| form.contains(&format!(">{button}</button>"))).unwrap_or_else(|| panic!("no {button} in {html}"))
}

/// What a page says, without its tags.
fn words(reply: &Reply) -> String {
    let html = reply.text();
    let texts = html.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
    texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_says(reply: &Reply, status: u16, phrases: &[&str]) {
    let words = words(reply);
    assert_eq!(reply.status, status, "{words}");
    for phrase in phrases {
        assert!(words.contains(phrase), "no {phrase:?} in: {words}");
    }
}

#[test]
fn signing_in_gives_a_cookie_for_every_replica() {
    let fleet = Fleet::with(CONFIG).replicas(2).start();
    fleet.account("acme");
    let stranger = Browser::new(&fleet);
    for path in ["/", "/console/accounts", ACME, "/console/find?q=acme", "/console/requests/req_1"] {
        assert_says(&stranger.get(path), 401, &["Admin token"]);
    }
    let refused = stranger.post("/console/sign-in", &[("token", "wrong")]);
    assert_eq!((refused.status, refused.header("Set-Cookie")), (401, None));

    let sign_in = |next| stranger.post("/console/sign-in", &[("token", ADMIN_TOKEN), ("next", next)]);
    assert_eq!(sign_in("//elsewhere.example").header("Location"), Some("/console"));
    let accepted = sign_in(ACME);
    let cookie = accepted.header("Set-Cookie").unwrap();
    assert_eq!(accepted.header("Location"), Some(ACME));
    assert!(cookie.ends_with("HttpOnly; SameSite=Lax") && !cookie.contains(ADMIN_TOKEN), "{cookie}");
    let behind_tls = stranger.call("POST /console/sign-in").header("Origin", "https://admin.example");
    assert!(behind_tls.body(format!("token={ADMIN_TOKEN}")).send().header("Set-Cookie").unwrap().ends_with("Secure"));

    let browser = Browser { port: fleet.replicas[1].admin_port, ..Browser::signed_in(&fleet) };
    assert_says(&browser.get(ACME), 200, &["acme"]);
    assert_eq!(browser.call("GET /v1/accounts").send().status, 401);
    let signed_out = browser.post("/console/sign-out", &[("proof", &browser.proof())]);
    assert!(signed_out.header("Set-Cookie").unwrap().contains("Max-Age=0"));

    let browser = Browser::signed_in(&fleet);
    fleet.configure(&format!("{CONFIG}\n    admin: {{ listen: '${{ADMIN_LISTEN}}', token: a-new-token-0123456789 }}"));
    eventually_is(401, || browser.get(ACME).status);
}

#[test]
fn a_form_counts_only_from_the_operators_own_page() {
    let fleet = Fleet::with(CONFIG).start();
    fleet.account("acme");
    let (browser, anothers) = (Browser::signed_in(&fleet), Browser::signed_in(&fleet).proof());
    let suspend =
        |browser: &Browser, proof: &str| browser.post(ACME, &[("action", "suspend"), ("proof", proof)]).status;
    assert_eq!([suspend(&browser, ""), suspend(&browser, &anothers)], [403, 403]);
    assert_eq!(suspend(&Browser::new(&fleet), &browser.proof()), 401);
    assert_eq!(browser.post("/console/accounts", &[("name", "new")]).status, 403);
    assert_eq!(fleet.cli("account show acme")["suspended"], false);
}

#[test]
fn the_forms_run_an_account_from_start_to_finish() {
    let fleet = Fleet::with(CONFIG).start();
    let browser = Browser::signed_in(&fleet);
    assert_says(&browser.submit("/console/accounts", &[("name", " acme "), ("plan", "pro")]), 200, &["acme pro"]);
    assert_says(&browser.submit("/console/accounts", &[("name", "acme")]), 409, &["already exists"]);

    let grant = |credits| browser.submit(ACME, &[("action", "grant"), ("credits", credits), ("nonce", "page-1")]);
    assert_says(&grant("5,000"), 200, &["Balance 5,000", "Grant page-1 +5,000"]);
    assert_says(&grant("5,000"), 200, &["Balance 5,000", "Granted 5,000 credits", "counts once"]);
    let refused = grant("1,5");
    assert_says(&refused, 400, &["whole number"]);
    assert!(refused.text().contains(r#"value="1,5""#), "what was typed is kept");

    browser.submit(ACME, &[("action", "limit"), ("bucket", "daily"), ("limit", "7/day")]);
    let issued = browser.submit(ACME, &[("action", "create_token"), ("name", "ci"), ("routes", "work, free")]).text();
    let token = Token {
        secret: between(&issued, r#"class="secret">"#, "<"),
        id: between(&issued, r#"name="token" value=""#, "\""),
    };
    let work = || fleet.call(&token, "POST /work").send();
    assert_eq!(work().limit(), 7);
    let page = browser.get(ACME);
    assert_says(
        &page,
        200,
        &["daily Whole account 7/day Account's own 1 6 left", "each Token ci 50/day Default 1 49 left"],
    );
    assert!(!page.text().contains(&token.secret));

    browser.submit(ACME, &[("action", "limit"), ("bucket", "daily"), ("limit", "")]);
    browser.submit(ACME, &[("action", "plan"), ("plan", "free"), ("extended", "true")]);
    assert_says(
        &browser.submit(ACME, &[("action", "suspend")]),
        200,
        &["acme free Extended Suspended", "100/day Default"],
    );
    let_changes_spread();
    assert_eq!(work().status, 403);
    browser.submit(ACME, &[("action", "resume")]);
    eventually_is(200, || work().status);
    assert_says(&browser.submit(ACME, &[("action", "revoke_token"), ("token", &token.id)]), 200, &["Revoked"]);
    eventually_is(401, || work().status);
}

#[test]
fn the_pages_show_what_happened() {
    let yaml = "
        buckets: { daily: { per: account, kind: window, limit: 3/day } }
        jobs: { crawl: { id: id, poll: '/jobs/{id}', state: status, done: [done], failed: [failed] } }
        routes:
          work: { match: POST /work, cost: 2, buckets: [daily] }
          crawl: { match: POST /crawl, cost: 10, starts_job: crawl }";
    for fleet in Fleet::with(yaml).on_each_database() {
        let (token, browser) = (fleet.funded("acme", 100), Browser::signed_in(&fleet));
        let replies = fleet.call(&token, "POST /work").times(4);
        fleet.call(&token, "POST /crawl").mock(Mock::ok().json(json!({ "id": "job-7" }))).send();

        eventually("the overview has all five", || {
            let words = words(&browser.get("/console"));
            words.contains("Requests 5") && words.contains("Charged today 16")
        });
        let overview = [
            "Refused 1 20.0%",
            "Left to spend 84",
            "acme default 16 4 84",
            "work 4 1 0 6",
            "acme rate_limited by daily 1",
        ];
        assert_says(&browser.get("/console"), 200, &overview);
        let account = ["Balance 84", "16 credits, 4 requests", "3 0 left", "crawl job-7", "Grant opening +100"];
        assert_says(&browser.get(&format!("/console/find?q={}", token.id)), 200, &account);
        let request = browser.get(&format!("/console/find?q=+{}", replies[0].request_id()));
        assert_says(&request, 200, &["Account acme", &token.id, "Status 200", "in the end 2 credits", "Charge −2"]);
        assert_says(&browser.get(&format!("/console/find?q={}", replies[3].request_id())), 404, &["no such request"]);
    }
}

#[test]
fn names_stay_text_in_pages_and_links() {
    let fleet = Fleet::with(CONFIG).start();
    let (browser, name) = (Browser::signed_in(&fleet), r#"<b>R&D "é"/?#%41"#);
    for index in 0..26 {
        fleet.admin("POST /v1/accounts").json(json!({ "name": format!("{name}{index:02}") })).send();
    }
    let search = Serializer::new(String::new()).append_pair("q", name).finish();
    let first = browser.get(&format!("/console/find?{search}")).text();
    let second = browser.get(&between(&first, r#"rel="next" href=""#, "\"").replace("&amp;", "&")).text();
    let path = between(&second, r#"class="name"><a href=""#, "\"");
    let account = browser.submit(&path, &[("action", "create_token"), ("name", name)]);
    assert_says(&account, 201, &["&lt;b&gt;R&amp;D &quot;é&quot;/?#%4125"]);
    assert!(account.header("Content-Security-Policy").unwrap().starts_with("default-src 'none'"));
    assert!([first, second, account.text()].iter().all(|page| !page.contains("<b>")));
}

#[test]
fn the_overview_says_which_store_is_down() {
    let mut fleet = Fleet::with(CONFIG).redis().postgres().start();
    fleet.account("acme");
    let browser = Browser::signed_in(&fleet);
    let says = |phrase| eventually(phrase, || words(&browser.get("/console")).contains(phrase));
    says("PostgreSQL Up Redis Up");
    fleet.redis = None;
    says("PostgreSQL Up Redis Down");
    assert_says(&browser.get(ACME), 200, &["Balance 0"]);
    fleet.postgres = None;
    says("PostgreSQL Down Redis Down");
}

#[test]
fn a_form_changes_only_the_fields_that_were_edited() {
    let fleet = Fleet::with(CONFIG).start();
    fleet.account("acme --plan free");
    let browser = Browser::signed_in(&fleet);
    let stale = form_with("Save", &browser.get(ACME));
    fleet.cli("account set acme --plan pro");
    assert_says(&browser.press(&stale, &[]), 200, &["acme pro", "No field was edited"]);
    assert_says(&browser.press(&stale, &[("extended", "true")]), 200, &["acme pro Extended", "Saved"]);

    let stale = form_with("Save", &browser.get(ACME));
    fleet.admin("PATCH /v1/accounts/acme").json(json!({ "extended": false })).send();
    assert_says(&browser.press(&stale, &[("plan", "free")]), 200, &["acme free Created"]);
}

#[test]
fn saving_keeps_a_plan_that_the_configuration_has_lost() {
    let routes = "routes: { work: { match: POST /work } }";
    let fleet = Fleet::with(&format!("plans: {{ free: {{}}, old: {{}} }}\n{routes}")).start();
    fleet.account("acme --plan old");
    let browser = Browser::signed_in(&fleet);
    fleet.configure(&format!("plans: {{ free: {{}} }}\n{routes}"));
    eventually("the plan is gone", || words(&browser.get(ACME)).contains("old (not configured)"));
    let saved = browser.press(&form_with("Save", &browser.get(ACME)), &[("extended", "true")]);
    assert_says(&saved, 200, &["acme old Extended"]);
}

#[test]
fn the_backends_page_shows_nodes_with_their_jobs_and_ends_one() {
    let fleet = Fleet::with(crate::jobs::CONFIG).start();
    crate::jobs::submit(&fleet, &fleet.funded("acme", 100), "crawl", "<b>1");
    let (browser, url) = (Browser::signed_in(&fleet), fleet.backend.url());
    eventually("the node is shown", || {
        words(&browser.get("/console/backends")).contains(&format!("{url} default Up 0 1"))
    });
    let page = browser.get(&format!("/console/backends?url={url}")).text();
    assert!(page.contains("&lt;b&gt;1"), "{page}");
    let form = between(&page, "<details>", "</details>");
    assert_says(&browser.press(&form, &[("refund", "true")]), 200, &["The job has ended", "No job is open"]);
    assert_says(&browser.press(&form, &[("refund", "false")]), 404, &["no open job"]);
    assert_eq!(fleet.balance("acme"), 100);
}
