//! Payments, against a stand-in for Stripe.

mod billing_page;
mod erasure;
mod overage;
mod purchases;
mod settings;
mod stand_in;
mod subscriptions;

use self::stand_in::{StandIn, WEBHOOK_SECRET, sign};
use crate::support::*;

const CONFIG: &str = r#"
    routes: { work: { match: GET /work, cost: 2500 } }
    prices: { currency: "${CURRENCY:-USD}", minimum: 1000, tiers: [{ up_to: 100000, per_1000: 1.50 }, { per_1000: 1.20 }] }
    plans:
      free: {}
      hobby: { credits: 50000/month, stripe_price: price_hobby }
      pro: { credits: 500000/month, stripe_price: price_pro }
      scale: { credits: 2000000/month, stripe_price: price_scale }
      metered: { overage: { credits: unlimited, per_1000: 5.00 } }
    portal: { listen: "127.0.0.1:${PORTAL_PORT}", url: "http://127.0.0.1:${PORTAL_PORT}", name: Example API }
    stripe: { secret_key: sk_test_1, webhook_secret: whsec_for_the_tests, api_url: "${STRIPE_URL}" }
"#;

struct Shop {
    fleet: Fleet,
    stripe: StandIn,
    port: u16,
}

impl Shop {
    fn start() -> Self {
        Self::with(|blueprint| blueprint)
    }

    fn on_each_database() -> impl Iterator<Item = Self> {
        [|blueprint| blueprint, Blueprint::postgres].into_iter().map(Self::with)
    }

    fn with(adjust: fn(Blueprint) -> Blueprint) -> Self {
        let (stripe, port) = (StandIn::start(), free_port());
        let fleet = adjust(Fleet::with(CONFIG).env("STRIPE_URL", stripe.api.url()).env("PORTAL_PORT", port)).start();
        Self { fleet, stripe, port }
    }

    fn create(&self, name: &str) {
        assert_eq!(self.fleet.admin("POST /v1/accounts").json(json!({ "name": name })).send().status, 201);
    }

    fn account(&self, name: &str) -> Value {
        self.fleet.admin(&format!("GET /v1/accounts/{name}")).send().json()
    }

    fn delivery(&self, event: &Value) -> Call {
        let body = event.to_string();
        let signature = sign(&body, WEBHOOK_SECRET, now());
        Call::to(self.port, "POST /webhooks/stripe").header("Stripe-Signature", signature).body(body)
    }

    #[track_caller]
    fn deliver(&self, event: &Value) {
        let reply = self.delivery(event).send();
        assert_eq!(reply.status, 200, "{}", reply.text());
    }

    fn events(&self, result: &str) -> f64 {
        self.fleet.metric("metergate_stripe_events_total", &[("result", result)])
    }

    fn console(&self) -> String {
        let sign_in = self.fleet.admin("POST /console/sign-in").body(format!("token={ADMIN_TOKEN}")).send();
        self.fleet.admin("GET /console").header("Cookie", cookie(&sign_in)).send().text()
    }
}

fn cookie(reply: &Reply) -> String {
    reply.header("set-cookie").unwrap().split(';').next().unwrap().to_owned()
}

/// Every order of the numbers below `count`.
fn orders(count: usize) -> Vec<Vec<usize>> {
    let Some(last) = count.checked_sub(1) else { return vec![Vec::new()] };
    let with_last = |order: Vec<usize>| (0..count).map(move |at| [&order[..at], &[last], &order[at..]].concat());
    orders(last).into_iter().flat_map(with_last).collect()
}
