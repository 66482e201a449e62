//! An account follows its subscriptions.

use super::stand_in::*;
use super::{Shop, orders};
use crate::support::*;

/// Its plan, and the seconds from the stand-in's beginning to its anchor.
fn terms(shop: &Shop, name: &str) -> (String, i64) {
    let account = shop.account(name);
    let anchor: jiff::Timestamp = account["billing_anchor"].as_str().unwrap().parse().unwrap();
    (account["plan"].as_str().unwrap().to_owned(), anchor.as_second() - shop.stripe.began)
}

#[test]
fn each_status_gives_its_plan() {
    for shop in Shop::on_each_database() {
        shop.fleet.account("acme --plan metered");
        for (status, price, plan) in [
            ("incomplete", "hobby", "metered"),
            ("trialing", "hobby", "hobby"),
            ("active", "pro", "pro"),
            ("past_due", "pro", "pro"),
            ("unpaid", "pro", "free"),
            ("active", "pro", "pro"),
            ("canceled", "pro", "free"),
        ] {
            shop.deliver(&changed(shop.stripe.subscription("acme", 0, status, price)));
            assert_eq!(terms(&shop, "acme").0, plan, "{status}");
        }
        assert_eq!(shop.fleet.cli("audit --account acme")[0]["actor"], "stripe");
        assert_eq!(shop.account("acme")["stripe_customer"], "cus_acme");

        shop.fleet.cli("account set acme --plan metered");
        shop.deliver(&changed(shop.stripe.subscription("acme", 0, "canceled", "pro")));
        assert_eq!(terms(&shop, "acme").0, "metered", "a repeat leaves the operator's choice alone");
    }
}

#[test]
fn late_events_give_the_same_plan_twice_and_in_every_order() {
    let shop = Shop::start();
    for (last, expected) in [("active", ("pro", 60, 500_000)), ("canceled", ("free", 60, 0))] {
        for (number, order) in orders(4).into_iter().enumerate() {
            let name = format!("{last}{number}");
            let events = [
                ("created", 0, "active", "hobby"),
                ("created", 60, "active", "hobby"),
                ("deleted", 0, "canceled", "hobby"),
                ("updated", 60, last, "pro"),
            ]
            .map(|(kind, since, status, plan)| {
                event(&format!("customer.subscription.{kind}"), shop.stripe.subscription(&name, since, status, plan))
            });
            shop.create(&name);
            for _ in 0..2 {
                order.iter().for_each(|index| shop.deliver(&events[*index]));
                let ((plan, anchor), credits) = (terms(&shop, &name), shop.account(&name)["credits"].as_i64());
                assert_eq!((plan.as_str(), anchor, credits.unwrap()), expected, "{order:?}");
            }
        }
    }
}

#[test]
fn the_newest_live_subscription_counts() {
    let shop = Shop::start();
    shop.create("acme");
    shop.deliver(&changed(shop.stripe.subscription("acme", 60, "active", "pro")));
    shop.deliver(&changed(shop.stripe.subscription("acme", 0, "active", "hobby")));
    assert_eq!(terms(&shop, "acme"), ("pro".into(), 60));
    shop.deliver(&changed(shop.stripe.subscription("acme", 90, "active", "unknown")));
    assert_eq!(terms(&shop, "acme"), ("pro".into(), 60));
    assert!(shop.console().contains("price_unknown"));
    shop.deliver(&changed(shop.stripe.subscription("acme", 60, "canceled", "pro")));
    assert_eq!(terms(&shop, "acme"), ("hobby".into(), 0));
}

#[test]
fn a_slow_read_does_not_undo_a_later_one() {
    let (shop, gate) = (Shop::start(), Gate::closed());
    shop.create("acme");
    let active = shop.stripe.subscription("acme", 0, "active", "pro");
    shop.stripe.respond("subscriptions/sub_acme_0", Mock::ok().json(active.clone()).after(&gate));
    let mut slow = shop.delivery(&changed(active)).begin();
    shop.stripe.api.wait_for(1);
    shop.deliver(&changed(shop.stripe.subscription("acme", 0, "canceled", "pro")));
    gate.open();
    assert_eq!((slow.reply().unwrap().status, terms(&shop, "acme").0), (200, "free".into()));
}

#[test]
fn while_stripe_fails_the_event_is_not_acknowledged() {
    let shop = Shop::start();
    shop.create("acme");
    let event = changed(shop.stripe.subscription("acme", 0, "active", "pro"));
    for failure in [Mock::status(500), Mock::status(429), Mock::hang_up(), Mock::status(401)] {
        shop.stripe.respond("subscriptions/sub_acme_0", failure);
        assert_eq!((shop.delivery(&event).send().status, terms(&shop, "acme").0), (503, "free".into()));
    }
    assert!(shop.console().contains("stripe.secret_key"));
    shop.stripe.subscription("acme", 0, "active", "pro");
    shop.deliver(&event);
    assert_eq!((terms(&shop, "acme").0, shop.console().contains("stripe.secret_key")), ("pro".into(), false));
    let read = shop.stripe.api.last();
    assert_eq!(
        [read.header("authorization"), read.header("stripe-version")],
        ["Bearer sk_test_1", "2026-12-16.endive"].map(Some)
    );
}

#[test]
fn a_cancellation_takes_effect_at_the_periods_end_without_another_event() {
    let shop = Shop::start();
    shop.create("acme");
    let cancelled = json!({ "cancel_at": shop.stripe.began + 86_400 });
    shop.deliver(&changed(shop.stripe.subscription_with("acme", 0, "active", "pro", cancelled)));
    assert_eq!([&shop.account("acme")["plan"], &shop.account("acme")["next_plan"]], ["pro", "free"]);
    shop.deliver(&changed(shop.stripe.subscription("acme", 0, "active", "pro")));
    assert_eq!(shop.account("acme")["next_plan"], Value::Null);
}

#[test]
fn a_cancelled_plan_gives_no_allowance_while_stripe_is_late_to_end_it() {
    let shop = Shop::start();
    shop.create("acme");
    let cancelled = json!({ "cancel_at_period_end": true });
    shop.deliver(&changed(shop.stripe.subscription_with("acme", -MONTH, "active", "pro", cancelled)));
    assert_eq!((terms(&shop, "acme").0, shop.fleet.balance("acme")), ("free".into(), 0));
}

#[test]
fn an_allowance_of_its_own_ends_with_the_last_subscription() {
    let shop = Shop::start();
    shop.create("acme");
    shop.deliver(&changed(shop.stripe.subscription("acme", 0, "active", "pro")));
    shop.fleet.cli("account set acme --plan-credits 3000000/month");
    shop.deliver(&changed(shop.stripe.subscription("acme", 0, "past_due", "pro")));
    assert_eq!(shop.fleet.balance("acme"), 3_000_000);
    shop.deliver(&changed(shop.stripe.subscription("acme", 0, "canceled", "pro")));
    assert_eq!((&shop.account("acme")["plan_credits"], shop.fleet.balance("acme")), (&Value::Null, 0));
}

#[test]
fn an_account_is_erased_only_once_its_subscription_has_ended() {
    for shop in Shop::on_each_database() {
        shop.fleet.account("acme --suspended");
        shop.deliver(&changed(shop.stripe.subscription("acme", 0, "past_due", "pro")));
        assert_eq!(shop.fleet.admin("DELETE /v1/accounts/acme").send().status, 409);
        let ended = changed(shop.stripe.subscription("acme", 0, "canceled", "pro"));
        shop.deliver(&ended);
        let erased = shop.fleet.admin("DELETE /v1/accounts/acme").send();
        assert_eq!((erased.status, &erased.json()["stripe_customer"]), (200, &Value::Null));

        shop.create("acme");
        shop.deliver(&ended);
        assert_eq!(shop.account("acme")["stripe_customer"], Value::Null, "the name's next owner is someone else");
    }
}
