//! Retries, failures, and what a receiver cannot do to the gateway.

use std::net::TcpListener;
use std::time::Duration;

use super::*;

fn progress(fleet: &Fleet) -> Value {
    let newest = &deliveries(fleet, "acme")[0];
    json!([newest["state"], newest["attempts"], newest["status"]])
}

fn send_test(fleet: &Fleet, endpoint: &Value) -> Reply {
    fleet.admin(&format!("POST /v1/webhooks/{}/test", text(&endpoint["id"]))).send()
}

fn replay_newest(fleet: &Fleet) {
    let id = &deliveries(fleet, "acme")[0]["id"];
    assert_eq!(fleet.admin(&format!("POST /v1/deliveries/{}/replay", text(id))).send().status, 200);
}

#[test]
fn a_delivery_is_retried_under_one_id_until_it_fails_and_can_be_replayed() {
    for fleet in with("allow_private: true, retries: [100ms, 100ms]").replicas(2).on_each_database() {
        let receiver = Backend::start();
        receiver.page("/hook?a=1", Mock::status(307).header("Location", "/elsewhere"));
        fleet.account("acme");
        send_test(&fleet, &subscribe(&fleet, "acme", &format!("{}/hook?a=1", receiver.url()), "job.failed"));
        eventually_is(json!(["failed", 3, 307]), || progress(&fleet));
        receiver.page("/hook?a=1", Mock::status(204));
        replay_newest(&fleet);
        eventually_is(json!(["delivered", 4, 204]), || progress(&fleet));
        let ids: Vec<_> = receiver.seen().iter().map(id_of).collect();
        assert_eq!(ids, [text(&deliveries(&fleet, "acme")[0]["id"]); 4]);
        let counted =
            |result| fleet.metric("metergate_webhook_attempts_total", &[("owner", "customer"), ("result", result)]);
        assert_eq!(["retrying", "failed", "delivered"].map(counted), [2.0, 1.0, 1.0]);
    }
}

#[test]
fn a_410_disables_an_endpoint_until_a_replay() {
    for database in [|fleet| fleet, Blueprint::postgres] {
        let receiver = Backend::start();
        ["/operator", "/own"].iter().for_each(|path| receiver.page(path, Mock::status(410)));
        let fleet = database(with(&format!("allow_private: true, {}", operators(&receiver)))).start();
        fleet.account("acme");
        eventually_is(json!(["failed", 1, 410]), || progress(&fleet));
        let own = subscribe(&fleet, "acme", &format!("{}/own", receiver.url()), "account.plan_changed");
        send_test(&fleet, &own);
        eventually_is(json!(["failed", 1, 410]), || progress(&fleet));
        assert_eq!(fleet.admin("GET /v1/accounts/acme/webhooks").send().json()["webhooks"][0]["disabled"], true);

        // The operator's events are kept, so that none is lost.
        fleet.cli("account set acme --plan pro");
        eventually_is(json!(["failed", 0, null]), || progress(&fleet));
        assert_eq!((receiver.count(), stored(&fleet, "acme", "account.plan_changed")), (2, 1));
        receiver.page("/operator", Mock::ok());
        replay_newest(&fleet);
        eventually_is(json!(["delivered", 1, 200]), || progress(&fleet));
        let again = subscribe(&fleet, "acme", text(&own["url"]), "job.failed");
        assert_eq!((&again["id"], &again["disabled"]), (&own["id"], &json!(false)));
    }
}

#[test]
fn a_receiver_that_hangs_delays_neither_requests_nor_other_receivers() {
    let (fleet, receiver, gate) = (with("allow_private: true").start(), Backend::start(), Gate::closed());
    receiver.page("/hangs", Mock::ok().after(&gate));
    let token = fleet.funded("acme", 100);
    let [hanging, working] =
        ["hangs", "works"].map(|path| subscribe(&fleet, "acme", &format!("{}/{path}", receiver.url()), "job.failed"));
    (0..300).for_each(|_| drop(send_test(&fleet, &hanging)));
    send_test(&fleet, &working);
    eventually_is(json!(["delivered", 1, 200]), || progress(&fleet));
    assert_eq!(fleet.call(&token, "GET /work").send().status, 200);
    assert!(receiver.seen_at("/hangs").len() < 300, "attempts at one receiver are limited");
    gate.open();
    eventually("all are delivered", || deliveries(&fleet, "acme").iter().all(|row| row["state"] == "delivered"));
}

#[test]
fn a_delivery_outlives_the_replica_that_was_making_it() {
    let (receiver, gate) = (Backend::start(), Gate::closed());
    receiver.page("/operator", Mock::ok().after(&gate));
    let mut fleet = with(&operators(&receiver)).start();
    fleet.account("acme");
    receiver.wait_for(1);
    fleet.restart();
    gate.open();
    // The promise is 30 s; the rest is for a loaded machine.
    within(Duration::from_secs(40), "it is delivered", || progress(&fleet)[0] == "delivered");
    assert_eq!((receiver.count(), received(&receiver, "account.created", 1).len()), (2, 1));
}

#[test]
fn by_default_a_customers_url_reaches_nothing_private() {
    let (fleet, listener) = (with("retries: []").start(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (token, port) = (fleet.funded("acme", 100), listener.local_addr().unwrap().port());
    for url in [format!("http://localhost:{port}"), format!("https://127.0.0.1:{port}")] {
        assert_eq!(fleet.call(&token, "POST /hooks").json(json!({ "url": url })).send().status, 400);
        assert_eq!(submit(&fleet, &token, "refused", url.into()).status, 400);
    }
    // Only the look-up shows what a name stands for.
    subscribe(&fleet, "acme", &format!("https://localhost:{port}/own"), "job.failed");
    submit(&fleet, &token, "job", format!("https://localhost:{port}/job").into());
    finish(&fleet, &token, "job", json!({ "status": "failed" }));
    eventually_is(2, || deliveries(&fleet, "acme").iter().filter(|row| row["state"] == "failed").count());
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "nothing has connected");
}

#[test]
fn deliveries_are_deleted_after_30_days() {
    for mut fleet in with("allow_private: true").on_each_database() {
        let receiver = Backend::start();
        fleet.account("acme");
        let endpoint = subscribe(&fleet, "acme", &receiver.url(), "job.failed");
        let [old, kept] = [31, 29].map(|days| {
            let (sent, id) =
                (send_test(&fleet, &endpoint).json(), format!("msg_{:012x}0", (now() - days * 86_400) * 1000));
            fleet.sql(&format!("UPDATE webhook_deliveries SET id = '{id}' WHERE id = '{}'", text(&sent["id"])));
            json!(id)
        });
        let ids = |fleet: &Fleet| deliveries(fleet, "acme").iter().map(|row| row["id"].clone()).collect::<Vec<_>>();
        assert_eq!(ids(&fleet), [kept.clone(), old]);
        fleet.restart();
        eventually_is(vec![kept], || ids(&fleet));
    }
}

#[test]
fn the_outbox_is_polled_only_once_somebody_has_an_endpoint() {
    let config =
        "plans: { free: {}, pro: {} }\nwebhooks: { allow_private: true }\nroutes: { work: { match: GET /work } }";
    let (fleet, receiver) = (Fleet::with(config).postgres().start(), Backend::start());
    fleet.account("acme");
    pause(1500);
    // A query of the outbox would wait for this lock.
    let lock = fleet.transaction("LOCK TABLE webhook_deliveries");
    pause(2000);
    assert_eq!(
        fleet.texts("SELECT mode FROM pg_locks WHERE NOT granted AND relation = 'webhook_deliveries'::regclass"),
        [""; 0]
    );
    drop(lock);

    subscribe(&fleet, "acme", &receiver.url(), "account.plan_changed");
    fleet.cli("account set acme --plan pro");
    assert_eq!(received(&receiver, "account.plan_changed", 1)[0]["plan"], "pro");
}
