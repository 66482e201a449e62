//! The portal, used as a browser would: with its cookies, its forms and its links.

mod isolation;
mod keys;
mod oidc;
mod pages;
mod sign_in;

use std::cell::RefCell;
use std::collections::BTreeMap;

use url::form_urlencoded::Serializer;

use crate::support::*;

const URL: &str = "http://portal.example";
const CONFIG: &str = "
    portal:
      listen: ${PORTAL_LISTEN:-127.0.0.1:0}
      url: http://portal.example
      name: Example <API>
      max_keys: 3
      oidc: { issuer: '${ISSUER:-}', client_id: '${CLIENT_ID:-}', client_secret: '${CLIENT_SECRET:-}' }
      sign_up: ${SIGN_UP:-false}
    trusted_proxies: [127.0.0.1]
    webhooks: { allow_private: true }
    plans: { free: {}, pro: { credits: 500/month, limits: { budget: 100/day } } }
    prices: { minimum: 1000, tiers: [{ per_1000: '1.50' }] }
    buckets:
      daily: { per: account, kind: window, limit: 1000/day }
      budget: { per: token, kind: window, counts: credits, limit: unlimited }
    routes:
      work:
        match: POST /work
        buckets: [daily, budget]
        clamp: { limit: { max: 20 } }
        cost: { each: [{ when: { render_js: true }, credits: 15 }, { credits: 5 }] }
      balance: { match: GET /balance, serve: balance }";

struct Browser {
    port: u16,
    cookies: RefCell<BTreeMap<String, String>>,
}

/// Starts one more replica, and returns its portal's port.
fn add_portal(fleet: &mut Fleet) -> u16 {
    let port = free_port();
    let replica = fleet.launch(&[("PORTAL_LISTEN", &format!("127.0.0.1:{port}"))]);
    replica.wait_until_ready();
    fleet.replicas.push(replica);
    port
}

fn blueprint() -> Blueprint {
    Fleet::with(CONFIG).replicas(0)
}

/// The secret of a new link.
fn link(fleet: &Fleet, account: &str) -> String {
    let made = fleet.cli(&format!("account portal-link {account}"));
    made["url"].as_str().unwrap().strip_prefix(&format!("{URL}/sign-in?link=")).unwrap().to_owned()
}

impl Browser {
    fn new(port: u16) -> Self {
        Self { port, cookies: RefCell::default() }
    }

    fn signed_in(fleet: &Fleet, port: u16, account: &str) -> Self {
        let browser = Self::new(port);
        assert_eq!(browser.post("/sign-in", &[("link", &link(fleet, account))]).status, 303);
        browser
    }

    fn call(&self, line: &str) -> Call {
        let cookies: Vec<_> = self.cookies.borrow().iter().map(|(name, value)| format!("{name}={value}")).collect();
        Call::to(self.port, line).header("Cookie", cookies.join("; "))
    }

    fn send(&self, call: Call) -> Reply {
        let reply = call.send();
        for cookie in reply.headers.all("Set-Cookie") {
            self.cookies.borrow_mut().insert(between(cookie, "", "="), between(cookie, "=", ";"));
        }
        reply
    }

    fn get(&self, path: &str) -> Reply {
        self.send(self.call(&format!("GET {path}")))
    }

    fn form(&self, path: &str, fields: &[(&str, &str)]) -> Call {
        self.call(&format!("POST {path}")).body(Serializer::new(String::new()).extend_pairs(fields).finish())
    }

    fn post(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.send(self.form(path, fields))
    }

    fn proof(&self) -> String {
        between(&self.get("/prices").text(), r#"name="proof" value=""#, "\"")
    }

    /// Posts a form as one of its own pages would.
    fn submit(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        self.post(path, &[fields, &[("proof", &self.proof())]].concat())
    }

    fn is_signed_in(&self) -> bool {
        self.get("/").text().contains("Sign out")
    }
}

#[track_caller]
fn between(text: &str, before: &str, after: &str) -> String {
    let (_, rest) = text.split_once(before).unwrap_or_else(|| panic!("no {before} in {text}"));
    rest.split_once(after).unwrap().0.to_owned()
}

#[track_caller]
fn assert_says(reply: &Reply, status: u16, phrases: &[&str]) {
    let html = reply.text();
    let texts = html.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
    let words = texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ");
    assert_eq!(reply.status, status, "{words}");
    for phrase in phrases {
        assert!(words.contains(phrase), "no {phrase:?} in: {words}");
    }
}

/// Newest first, each as its actor and its action.
fn audit(fleet: &Fleet, account: &str) -> Vec<String> {
    let entries = fleet.admin(&format!("GET /v1/audit?account={account}")).send().json()["entries"].take();
    let line = |entry: &Value| format!("{} {}", entry["actor"].as_str().unwrap(), entry["action"].as_str().unwrap());
    entries.as_array().unwrap().iter().map(line).collect()
}
