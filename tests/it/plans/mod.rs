//! Allowances, expiring grants, overage, statements and refunds.

mod histories;
mod operator;
mod renewals;

use crate::support::*;

const ROUTES: &str = r#"
    prices: { currency: EUR, tiers: [{ per_1000: 9 }] }
    jobs:
      crawl: { id: id, poll: "/jobs/{id}", state: status, done: [completed], failed: [failed] }
    routes:
      work: { match: GET /work, cost: { each: 1, reserve: units, count: units } }
      crawl: { match: POST /crawl, starts_job: crawl, cost: { each: 1, reserve: units, count: units } }
      job: { match: "GET /jobs/{id}", reads_job: crawl }
      balance: { match: GET /balance, serve: balance }
"#;

const MONTHLY: &str = "{
    trial: { credits: 7 }, hobby: { credits: 50/month }, pro: { credits: 500/month, rollover: 100 },
    scale: { credits: 100/month, overage: { credits: 5000, per_1000: 0.40 } } }";

fn config(plans: &str) -> String {
    format!("{ROUTES}    plans: {}", plans.replace('\n', ""))
}

fn selling(plans: &str) -> Blueprint {
    Fleet::with(&config(plans))
}

fn delivering(units: i64) -> Mock {
    Mock::ok().json(json!({ "units": units }))
}

fn millis(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

fn sums(statement: &Value) -> [i64; 6] {
    ["opening", "granted", "used", "expired", "overage", "closing"].map(|field| statement[field].as_i64().unwrap())
}

impl Fleet {
    fn work(&self, token: &Token, units: i64) -> Call {
        self.call(token, &format!("GET /work?units={units}"))
    }

    /// Tries until the replica has heard of the credits. Returns the request's id.
    fn spend(&self, token: &Token, units: i64) -> String {
        let mut reply = None;
        eventually_is(200, || reply.insert(self.work(token, units).mock(delivering(units)).send()).status);
        reply.unwrap().request_id()
    }

    fn start_job(&self, token: &Token, id: &str, units: i64) -> String {
        let call = self.call(token, "POST /crawl").json(json!({ "units": units }));
        let (call, mut reply) = (call.mock(Mock::ok().json(json!({ "id": id }))), None);
        eventually_is(200, || reply.insert(call.send()).status);
        reply.unwrap().request_id()
    }

    fn end_job(&self, token: &Token, id: &str, units: i64) {
        let status = if units > 0 { "completed" } else { "failed" };
        self.backend.page(&format!("/jobs/{id}"), Mock::ok().json(json!({ "status": status, "units": units })));
        assert_eq!(self.call(token, &format!("GET /jobs/{id}")).send().status, 200);
    }

    /// Moves the anchor by a second, which ends the period now, without any waiting.
    fn end_period(&self, account: &str) -> Value {
        let anchor = millis(&self.cli(&format!("account show {account}"))["billing_anchor"]) - 1000;
        self.cli(&format!(
            "account set {account} --billing-anchor {}",
            jiff::Timestamp::from_millisecond(anchor).unwrap()
        ))
    }

    fn entries(&self, account: &str, kind: &str) -> Vec<i64> {
        let entries = self.ledger(account).into_iter().rev().filter(|entry| entry["kind"] == kind);
        entries.map(|entry| entry["credits"].as_i64().unwrap()).collect()
    }

    /// Oldest first. Each must add up, agree with its routes, and begin where the last one ended.
    #[track_caller]
    fn statements(&self, account: &str) -> Vec<Value> {
        let mut statements = self.cli(&format!("statements {account}")).as_array().unwrap().clone();
        statements.reverse();
        let mut balance = 0;
        for (index, statement) in statements.iter().enumerate() {
            let [opening, granted, used, expired, overage, closing] = sums(statement);
            let routes = statement["routes"].as_array().unwrap().iter().map(|route| route["credits"].as_i64().unwrap());
            assert_eq!((opening, opening + granted - used - expired + overage, routes.sum()), (balance, closing, used));
            assert_eq!(statement["closed"], index + 1 < statements.len());
            balance = closing;
        }
        assert!(self.run("credits verify").succeeded);
        statements
    }
}

#[test]
fn changing_plans_earns_nothing() {
    for fleet in selling(MONTHLY).on_each_database() {
        let token = fleet.account("acme");
        let move_to = |plan| fleet.cli(&format!("account set acme --plan {plan}"))["credits"].as_i64().unwrap();
        assert_eq!((fleet.balance("acme"), move_to("hobby")), (7, 57));
        fleet.spend(&token, 30);
        assert_eq!(["pro", "hobby", "trial", "pro"].map(move_to), [477, 27, 7, 477]);
        fleet.spend(&token, 170);
        assert_eq!(["hobby", "pro"].map(move_to), [7, 307]);
        assert_eq!(Vec::from_iter(fleet.statements("acme").iter().map(sums)), [[0, 507, 200, 0, 0, 307]]);
    }
}

#[test]
fn overage_has_a_limit_and_is_invoiced_when_the_period_ends() {
    for fleet in selling(MONTHLY).replicas(2).on_each_database() {
        let token = fleet.account("acme --plan scale");
        fleet.spend(&token, 2100);
        assert_eq!(fleet.work(&token, 3001).on(1).send().status, 402);
        fleet.spend(&token, 3000);
        assert_eq!((statuses(&fleet.work(&token, 1).times(2)), fleet.balance("acme")), (vec![402, 402], -5000));
        assert_eq!(fleet.end_period("acme")["credits"], 100);
        fleet.spend(&token, 30);

        let first = fleet.statements("acme").remove(0);
        assert_eq!(
            (sums(&first), &first["overage_total"], &first["currency"]),
            ([0, 100, 5100, 0, 5000, 0], &json!("2.00"), &json!("EUR"))
        );
        assert_eq!(first["routes"], json!([{ "route": "work", "requests": 2, "credits": 5100 }]));
        assert_eq!(fleet.admin("GET /v1/accounts/acme/statements").send().json()["statements"][1], first);
    }
}

#[test]
fn credits_that_were_reserved_before_they_expired_still_pay() {
    for fleet in selling(MONTHLY).on_each_database() {
        let token = fleet.account("acme --plan hobby");
        let held = fleet.hold(fleet.work(&token, 45), delivering(40));
        fleet.end_period("acme");
        assert_eq!((held.finish().charged(), fleet.balance("acme")), (40, 50));
        assert_eq!(
            Vec::from_iter(fleet.statements("acme").iter().map(sums)),
            [[0, 50, 0, 50, 0, 0], [0, 50, 40, -40, 0, 50]]
        );
    }
}

#[test]
fn a_refund_of_expired_credits_expires_unless_the_rollover_has_room() {
    for fleet in selling(MONTHLY).on_each_database() {
        for (plan, reserved, after) in [("hobby", 60, 50 + 10), ("pro", 470, 500 + 100 + 10)] {
            let token = fleet.funded(&format!("{plan} --plan {plan}"), 10);
            fleet.start_job(&token, plan, reserved);
            fleet.end_period(plan);
            let closed = fleet.statements(plan).remove(0);
            fleet.end_job(&token, plan, 0);
            eventually_is(after, || fleet.balance(plan));
            assert_eq!(fleet.statements(plan)[0], closed);
        }
    }
}

#[test]
fn a_request_is_refunded_once_and_its_job_is_not_charged_again() {
    for fleet in selling(MONTHLY).on_each_database() {
        let token = fleet.account("acme --plan hobby");
        let (request, job) = (fleet.spend(&token, 5), fleet.start_job(&token, "j1", 30));
        let refund = fleet.admin(&format!("POST /v1/requests/{request}/refund")).json(json!({ "note": "empty page" }));
        let receipts = at_once(4, |_| refund.send().json());
        assert_eq!(receipts.iter().filter(|receipt| receipt["repeated"] == false).count(), 1);
        assert!(receipts.iter().all(|receipt| receipt["refunded"] == 5 && receipt["credits"] == 20));
        assert_eq!(fleet.ledger("acme")[0]["note"], "empty page");

        assert_eq!(fleet.cli(&format!("credits refund {job}"))["credits"], 50);
        fleet.end_job(&token, "j1", 20);
        eventually_is(0.0, || fleet.metric("metergate_open_jobs", &[]));
        let account = fleet.cli("account show acme");
        assert_eq!(
            (&account["credits"], &account["expiring"][0]["credits"], &account["credits_used"]),
            (&json!(50), &json!(50), &json!(0))
        );
        let usage = fleet.admin("GET /v1/accounts/acme/usage").send().json();
        assert!(usage["usage"].as_array().unwrap().iter().all(|day| day["credits"] == 0 && day["requests"] == 1));
        assert_eq!(fleet.admin("POST /v1/requests/req_0/refund").send().status, 404);
        fleet.statements("acme");
    }
}
