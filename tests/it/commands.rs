//! The commands that manage accounts, tokens and credits.

use crate::support::*;

pub const CONFIG: &str = "
    buckets:
      create: { per: token, kind: window, limit: 100/day }
      account: { per: account, kind: token_bucket, limit: 1000/day }
      parallel: { per: account, kind: concurrency, limit: 10 }
      browsers: { per: gateway, kind: concurrency, limit: 50 }
    plans: { free: {}, pro: { limits: { account: 5000/day } } }
    defaults: { buckets: [create, account] }
    prices: { minimum: 1000, tiers: [{ up_to: 100000, per_1000: 1.50 }, { per_1000: 1.00 }] }
    routes:
      search: { match: GET /search, clamp: { limit: { max: 20, extended: 50 } } }
      scrape: { match: POST /scrape, cost: 1 }
      crawl:
        match: POST /crawl
        buckets: [create, account, parallel, browsers]
        weight: 5
        clamp: { limit: { max: 100 }, deep: { only: extended } }
        cost: { each: 2, reserve: limit, count: pages }
";

pub fn databases() -> impl Iterator<Item = Fleet> {
    Fleet::with(CONFIG).replicas(0).on_each_database()
}

#[track_caller]
pub fn assert_fails(ran: Ran, cause: &str) {
    assert!(!ran.succeeded && ran.stdout.is_empty() && ran.stderr.contains(cause), "expected `{cause}` in {ran:?}");
}

pub fn pick<const N: usize>(value: &Value, keys: [&str; N]) -> Value {
    keys.iter().map(|key| value[key].clone()).collect()
}

pub fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

#[test]
fn a_change_to_an_account_leaves_the_rest_alone() {
    let settings = |account: Value| pick(&account, ["plan", "extended", "suspended", "limits", "price_per_1000"]);
    for fleet in databases() {
        assert_eq!(settings(fleet.cli("account create acme")), json!(["free", false, false, {}, null]));
        fleet.cli("account set acme --plan pro --extended --limit create=5/minute --limit parallel=3");
        fleet.cli("account set acme --suspended --limit account.search=9/h --price-per-1000 0.6");
        let limits = json!({ "create": "5/min", "parallel": 3, "account.search": "9/h" });
        assert_eq!(settings(fleet.cli("account show acme")), json!(["pro", true, true, limits, "0.60"]));
        let changed =
            fleet.cli("account set acme --suspended=false --limit create= --limit parallel= --price-per-1000=");
        assert_eq!(settings(changed), json!(["pro", true, false, { "account.search": "9/h" }, null]));
    }
}

#[test]
fn bad_input_names_its_cause_and_changes_nothing() {
    for fleet in databases() {
        let token = fleet.funded("acme", 10);
        let state = || (fleet.cli("account list"), fleet.cli("token list acme"));
        let before = state();
        for (line, cause) in [
            ("account create acme", "already exists"),
            ("account create ..", "`name`"),
            (&format!("account create {}", "x".repeat(129)), "1 to 128 characters"),
            ("account create new --plan por", "did you mean `pro`"),
            ("account set acme --extended --limit craete=5/min", "did you mean `create`"),
            ("account set acme --limit craete=", "did you mean `create`"),
            ("account set acme --limit create", "create=60/min"),
            ("account set acme --limit create=5", "takes a rate"),
            ("account set acme --limit browsers=5", "per gateway"),
            ("account set acme --limit parallel.search=5", "does not draw on"),
            ("account set acme --price-per-1000 1,50", "not a price"),
            ("account show nobody", "no account `nobody`"),
            ("token create acme --limit account=5/min", "per account"),
            ("token create acme --routes search,scrap", "did you mean `scrape`"),
            ("token create acme --expires soon", "not an expiry"),
            ("token create acme --expires 2020-01-01", "has passed"),
            ("token create acme --expires 12M", "months or minutes"),
            (&format!("token rotate {} --grace 5", token.id), "`grace`"),
            ("token revoke tok_0000000000000001", "no token"),
            ("credits add acme 0 --ref a", "from 1 to 10^15"),
            ("credits add acme -5 --ref a", "from 1 to 10^15"),
            ("credits add acme 1.5 --ref a", "whole number"),
            ("credits add acme 1000000000000000 --ref a", "within ±10^15"),
            ("credits add acme 5 --ref=", "`ref`"),
            ("credits remove acme 10 --ref opening", "already used for 10"),
            ("credits quote 999", "from 1000"),
        ] {
            assert_fails(fleet.run(line), cause);
        }
        assert_fails(fleet.run_words(&["account", "create", " padded"]), "white space");
        assert_fails(fleet.run_words(&["account", "create", "a\x1b[2J"]), "control characters");
        assert_eq!(state(), before);
    }
}

#[test]
fn errors_show_neither_a_secret_nor_a_control_character() {
    let fleet = Fleet::with(CONFIG).replicas(0).start();
    let secret = fleet.account("acme").secret;
    let ran = fleet.run(&format!("token revoke {secret}"));
    assert!(!ran.stderr.contains(&secret));
    assert_fails(ran, "an id is `tok_`");
    assert_fails(fleet.run_words(&["import", "\x1b[2J"]), r"cannot read \u{1b}[2J");
}

#[test]
fn names_are_text_and_a_search_takes_them_literally() {
    for fleet in databases() {
        let all = ["100%", "Acme Ltd", "a_b", "axb", "o'neil \"x\" \\!", "Żółw/東京"];
        for name in all {
            assert!(fleet.run_words(&["account", "create", name]).succeeded);
        }
        assert_eq!(names(&fleet.cli("account list")), all);
        for (search, found) in [("%", all[0]), ("aCME", all[1]), ("a_b", all[2]), ("\\!", all[4]), ("東", all[5])] {
            assert_eq!(names(&fleet.cli(&format!("account list --search {search}"))), [found]);
        }
        let table = fleet.run("account list").stdout;
        assert!(all.iter().all(|name| table.contains(name)), "{table}");
    }
}

#[test]
fn a_token_shows_its_secret_once_and_keeps_its_id() {
    let settings = |token: &Value| pick(token, ["account", "name", "limits", "routes", "expires_at", "revoked"]);
    for fleet in databases() {
        fleet.cli("account create acme");
        let token = fleet.token("acme --name ci --limit create=5/min --routes search,crawl --expires 2999-01-31");
        let listed = fleet.cli("token list acme");
        let expected = json!(["acme", "ci", { "create": "5/min" }, ["search", "crawl"], "2999-01-31T00:00:00Z", false]);
        assert_eq!(settings(&listed[0]), expected);
        assert!(token.secret.starts_with("mg_") && !listed.to_string().contains(&token.secret));

        let set = |options: &str| fleet.cli(&format!("token set {} {options}", token.id));
        assert_eq!(set("--expires 2999-01-31T12:00:00+02:00")["expires_at"], "2999-01-31T10:00:00Z");
        assert!(set("--expires 12months")["expires_at"].is_string());
        assert!(set("--expires 9999-12-31T23:59:59Z")["expires_at"].is_null());
        set("--expires 30D");
        assert_eq!(
            settings(&set("--routes= --limit create= --expires never")),
            json!(["acme", "ci", {}, [], null, false])
        );

        let rotated = Token::shown_in(&fleet.cli(&format!("token rotate {}", token.id)));
        assert!(rotated.id == token.id && rotated.secret != token.secret);
        for _ in 0..2 {
            assert_eq!(fleet.cli(&format!("token revoke {}", token.id))["revoked"], true);
        }
        assert_fails(fleet.run(&format!("token rotate {}", token.id)), "is revoked");
    }
}

#[test]
fn a_ref_counts_once_however_many_processes_bring_it() {
    for fleet in databases() {
        fleet.account("acme");
        fleet.account("other");
        let receipts = at_once(6, |_| fleet.cli("credits add acme 1,000 --ref payment-1"));
        assert_eq!(receipts.iter().filter(|receipt| receipt["repeated"] == false).count(), 1);
        fleet.cli("credits add other 7 --ref payment-1");
        let removal = fleet.cli("credits remove acme 1200 --ref chargeback");
        assert_eq!(pick(&removal, ["granted", "credits"]), json!([-1200, -200]));
        assert_eq!((fleet.balance("acme"), fleet.balance("other")), (-200, 7));
    }
}

#[test]
fn a_quote_takes_the_tier_or_the_accounts_own_price() {
    let fleet = Fleet::with(CONFIG).replicas(0).start();
    fleet.cli("account create acme --price-per-1000 0.60");
    let totals = ["5000", "100001", "5000 --account acme"]
        .map(|line| fleet.cli(&format!("credits quote {line}"))["total"].clone());
    assert_eq!(totals, ["7.50", "100.00", "3.00"]);
}

#[test]
fn verify_finds_a_balance_that_left_its_ledger() {
    for fleet in databases() {
        fleet.funded("acme", 10);
        fleet.funded("other", 20);
        assert_eq!(fleet.cli("credits verify"), json!({ "accounts": 2, "entries": 2, "mismatches": [] }));

        fleet.sql("UPDATE balances SET credits = 21 WHERE credits = 20");
        let ran = fleet.run("credits verify --json");
        let found: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!(found["mismatches"], json!([{ "account": "other", "balance": 21, "ledger": 20 }]));
        assert!(!ran.succeeded && ran.stderr.contains("1 balance"), "{ran:?}");
    }
}

#[test]
fn verify_is_right_while_charges_are_made() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let token = fleet.funded("acme --limit create=unlimited --limit account=unlimited", 1_000_000);
        let mut seen = Vec::new();
        std::thread::scope(|scope| {
            let checks = scope.spawn(|| seen.extend((0..10).map(|_| fleet.cli("credits verify")["entries"].as_i64())));
            while !checks.is_finished() {
                assert_eq!(fleet.call(&token, "POST /scrape").send().charged(), 1);
            }
        });
        assert!(seen.first() < seen.last(), "no charge was made meanwhile: {seen:?}");
    }
}
