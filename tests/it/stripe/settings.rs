//! What `check` says of the settings.

use crate::support::*;

#[test]
fn check_names_each_wrong_setting() {
    const KEYS: &str = "secret_key: sk_test_1, webhook_secret: whsec_1";
    let (fleet, api) = (Fleet::with("routes: { work: { match: GET /work } }").replicas(0).start(), Backend::start());
    for (keys, more, expected) in [
        ("secret_key: sk_test_1", "", "stripe.webhook_secret"),
        ("secret_key: pk_test_1, webhook_secret: whsec_1", "", "must be a secret key"),
        ("secret_key: sk_test_1, webhook_secret: sk_test_1", "", "signing secret"),
        (KEYS, "prices: { currency: euro }", "three-letter code"),
        (KEYS, "plans: { free: {}, a: { stripe_price: price_1 }, b: { stripe_price: price_1 } }", "has this price too"),
        (KEYS, "plans: { free: {}, pro: { stripe_price: prod_1 } }", "recurring price"),
        (KEYS, "plans: { pro: { stripe_price: price_1 } }", "put a free plan first"),
        (KEYS, "", "there is no `portal`"),
    ] {
        let stripe = format!("stripe: {{ {keys}, api_url: '{}' }}", api.url());
        fleet.configure(&format!("routes: {{ work: {{ match: GET /work }} }}\n{stripe}\n{more}"));
        let ran = fleet.run("check");
        let output = ran.stdout + &ran.stderr;
        assert!(output.contains(expected), "{expected}: {output}");
    }
    assert_eq!(api.count(), 0);
}
