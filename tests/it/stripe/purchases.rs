//! Credits that are bought, refunded and disputed.

use super::stand_in::*;
use super::{Shop, orders};
use crate::support::*;

#[test]
fn only_a_recent_signature_with_the_secret_is_accepted() {
    let shop = Shop::start();
    shop.create("acme");
    let body = purchase("acme", json!({})).to_string();
    let post = |signature: &str| {
        Call::to(shop.port, "POST /webhooks/stripe")
            .header("Stripe-Signature", signature)
            .body(body.clone())
            .send()
            .status
    };
    let (at, good) = (now(), sign(&body, WEBHOOK_SECRET, now()));
    let wrong = [
        sign(&body, "whsec_another", at),
        sign(&body, WEBHOOK_SECRET, at - 400),
        sign(&body, WEBHOOK_SECRET, at + 400),
        sign(&format!("{body} "), WEBHOOK_SECRET, at),
        good.replace("v1=", "v0="),
        format!("t={at},v1="),
        format!("t={},v1=00", i64::MIN),
    ];
    assert_eq!((wrong.map(|signature| post(&signature)), shop.fleet.balance("acme")), ([400; 7], 0));
    // While a secret is being replaced, there is a signature for each.
    assert_eq!((post(&good.replace(",v1=", ",v1=00ff,v1=")), shop.fleet.balance("acme")), (200, 1000));
    assert_eq!(shop.events("rejected"), 7.0);
}

#[test]
fn a_payments_events_give_the_same_balance_twice_and_in_every_order() {
    for shop in Shop::on_each_database() {
        for (number, order) in orders(5).into_iter().enumerate() {
            let name = format!("a{number}");
            let (outcome, expected) = [("won", 600), ("lost", 350), ("warning_closed", 600)][number % 3];
            let events = [
                purchase(&name, json!({})),
                refund(&name, 300),
                refund(&name, 800),
                dispute(&name, "created", "needs_response", 500),
                dispute(&name, "closed", outcome, 500),
            ];
            shop.create(&name);
            for _ in 0..2 {
                order.iter().for_each(|index| shop.deliver(&events[*index]));
                assert_eq!(shop.account(&name)["credits"], expected, "{order:?}, {outcome}");
            }
        }
        assert!(shop.fleet.run("credits verify").succeeded);
    }
}

#[test]
fn events_at_the_same_moment_count_once_and_take_back_at_most_all() {
    for shop in Shop::on_each_database() {
        shop.fleet.funded("acme", 70);
        let events =
            [purchase("acme", json!({})), refund("acme", 1500), dispute("acme", "created", "under_review", 2000)];
        at_once(9, |n| shop.deliver(&events[n % 3]));
        assert_eq!(shop.fleet.balance("acme"), 70);
        shop.deliver(&dispute("acme", "closed", "won", 2000));
        assert_eq!(shop.fleet.balance("acme"), 320);
        let entry = &shop.fleet.cli("audit --account acme")[0];
        assert_eq!([&entry["actor"], &entry["changes"]["credits"]["new"]], [&json!("stripe"), &json!(320)]);
    }
}

#[test]
fn a_slow_payment_counts_when_it_arrives_and_the_first_session_names_the_customer() {
    let shop = Shop::start();
    shop.create("acme");
    shop.deliver(&purchase("acme", json!({ "payment_status": "unpaid" })));
    assert_eq!(shop.fleet.balance("acme"), 0);
    let coupon = json!({
        "id": "cs_2", "created": 2000, "customer": "cus_later", "payment_status": "no_payment_required", "amount_total": 0,
        "payment_intent": null,
    });
    let arrived = with(purchase("acme", json!({})), json!({ "type": "checkout.session.async_payment_succeeded" }));
    for event in [purchase("acme", coupon.clone()), arrived, purchase("acme", coupon)] {
        shop.deliver(&event);
    }
    assert_eq!((shop.fleet.balance("acme"), &shop.account("acme")["stripe_customer"]), (2000, &json!("cus_acme")));

    shop.fleet.cli("account set acme --stripe-customer cus_chosen");
    shop.deliver(&purchase("acme", json!({ "id": "cs_0", "created": 1, "payment_intent": "pi_0" })));
    assert_eq!(shop.account("acme")["stripe_customer"], "cus_chosen");
}

#[test]
fn an_event_that_cannot_be_applied_is_shown_until_it_is_sent_again() {
    let shop = Shop::start();
    shop.deliver(&purchase("other", json!({ "metadata": {} })));
    shop.deliver(&event("invoice.created", json!({ "id": "in_1", "lines": "x".repeat(100_000) })));
    assert!(!shop.console().contains("not applied"));

    shop.deliver(&purchase("acme", json!({})));
    shop.fleet.replicas[0].wait_for_log("there is no account `acme`");
    assert!(shop.console().contains("cs_acme"));
    shop.create("acme");
    for credits in ["-5", "1.5", "<b>", "9000000000000000000"] {
        shop.deliver(&purchase(
            "acme",
            json!({ "metadata": { "metergate_account": "acme", "metergate_credits": credits } }),
        ));
    }
    assert_eq!((shop.events("ignored"), shop.events("failed"), shop.fleet.balance("acme")), (2.0, 5.0, 0));

    shop.deliver(&purchase("acme", json!({})));
    assert_eq!((shop.fleet.balance("acme"), shop.console().contains("cs_acme")), (1000, false));
}

#[test]
fn a_replica_that_is_killed_before_the_commit_has_acknowledged_nothing() {
    let mut shop = Shop::with(Blueprint::postgres);
    shop.create("acme");
    // The audit log is written last, so the grant has been made by the time that it waits here.
    let lock = shop.fleet.transaction("LOCK TABLE audit IN EXCLUSIVE MODE");
    let event = purchase("acme", json!({}));
    let mut delivery = shop.delivery(&event).begin();
    let waiting = "SELECT COUNT(*) FROM pg_locks WHERE NOT granted AND relation = 'audit'::regclass";
    eventually("the event waits", || shop.fleet.postgres.as_ref().unwrap().sql(waiting).trim() == "1");
    shop.fleet.replicas[0].process.kill();
    assert!(!delivery.reply().is_ok_and(|reply| reply.status == 200));
    drop(lock);

    shop.fleet.restart();
    assert_eq!(shop.fleet.balance("acme"), 0);
    for _ in 0..2 {
        shop.deliver(&event);
        assert_eq!(shop.fleet.balance("acme"), 1000);
    }
}
