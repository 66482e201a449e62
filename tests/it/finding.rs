//! Finding a token by its secret, an account by its name, and entries in a long history.

use std::fs::{self, File};

use crate::admin_api::CONFIG;
use crate::support::*;

const DAY: i64 = 86_400_000;
/// 2020-01-01.
const START: i64 = 18_262 * DAY;

#[test]
fn a_token_shows_a_hint_and_its_last_use() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let (used, _) = (fleet.account("acme"), fleet.token("acme"));
        fs::write(fleet.folder().join("in.jsonl"), r#"{"name": "old", "tokens": [{"secret": "0123456789"}]}"#).unwrap();
        fleet.cli("import in.jsonl");
        assert_eq!(fleet.cli("token list old")[0]["hint"], "01");
        fleet.call(&used, "GET /free").send();
        eventually("the use is saved", || fleet.cli("token list acme")[0]["last_used_at"].is_string());
        let tokens = fleet.cli("token list acme");
        assert_eq!((&tokens[0]["hint"], &tokens[1]["last_used_at"]), (&json!(used.secret[..12]), &Value::Null));
        let rotated = fleet.cli(&format!("token rotate {}", used.id));
        assert_eq!(rotated["hint"], rotated["secret"].as_str().unwrap()[..12]);
    }
}

#[test]
fn a_leaked_secret_gives_its_token() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        let (_, leaked) = (fleet.account("acme"), fleet.token("acme"));
        let file = fleet.folder().join("leaked.txt");
        fs::write(&file, format!("\u{feff}{}\r\n", leaked.secret)).unwrap();
        let ran = fleet.command().args(["token", "find", "--json"]).stdin(File::open(file).unwrap()).output().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&ran.stdout).unwrap()["id"], leaked.id);
        assert!(fleet.run("token find").stderr.contains("standard input is empty"));

        fleet.cli(&format!("token rotate {} --grace 1h", leaked.id));
        let find = |secret: &str| fleet.admin("POST /v1/tokens/find").json(json!({ "secret": secret })).send();
        assert_eq!(find(&leaked.secret).json()["id"], leaked.id);
        let missed = find("mg_never_issued");
        assert!(missed.status == 404 && !missed.text().contains("never_issued"));
    }
}

#[test]
fn accounts_are_found_whatever_their_case_and_accents_and_by_plan_and_email() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        for account in ["Émile --plan pro", "emilia --email E@example.com", "Zoë", "Àbc", "Ábd", "Âbe", "100%"] {
            fleet.cli(&format!("account create {account}"));
        }
        for (query, expected) in [
            ("search=EMIL", "emilia Émile"),
            ("search=%C3%A9mil", "emilia Émile"),
            ("search=mile&limit=1", "Émile"),
            ("search=zoe", "Zoë"),
            ("search=%25", "100%"),
            ("search=emil&plan=pro", "Émile"),
            ("email=e@EXAMPLE.com", "emilia"),
            ("plan=gone", ""),
        ] {
            let page = fleet.admin(&format!("GET /v1/accounts?{query}")).send().json();
            let names = page["accounts"].as_array().unwrap().iter().map(|account| account["name"].as_str().unwrap());
            assert_eq!(Vec::from_iter(names).join(" "), expected, "{query}");
        }
        assert_eq!(fleet.cli("account list --plan pro")[0]["name"], "Émile");
    }
}

#[test]
fn a_command_that_changes_something_names_the_database() {
    for fleet in Fleet::with(CONFIG).replicas(0).on_each_database() {
        let expected = if fleet.postgres.is_some() { "PostgreSQL at 127.0.0.1:" } else { "/metergate.db" };
        for line in ["account create acme", "credits add acme 5 --ref first", "token create acme --json"] {
            assert!(fleet.run(line).stderr.contains(expected), "{line}");
        }
        assert_eq!(fleet.run("account list").stderr, "");
    }
}

/// One entry a minute, for longer than one statement walks. The n-th has the id n, and its request is `r{n}`.
const ENTRIES: i64 = 60_000;

fn kind_and_route(n: i64) -> (&'static str, &'static str) {
    (if n % 1000 == 0 { "refund" } else { "charge" }, if n % 7001 == 3 { "rare" } else { "work" })
}

fn write_long_history(fleet: &Fleet) {
    fleet.sql(&format!(
        "INSERT INTO ledger (id, account_id, at, kind, credits, request_id, route, token_id, status, previous_request, previous_movement)
         WITH RECURSIVE numbers (n) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < {ENTRIES})
         SELECT n, 1, {START} + n * 60000, CASE WHEN n % 1000 = 0 THEN 'refund' ELSE 'charge' END,
            CASE WHEN n % 1000 = 0 THEN 1 ELSE -1 END, 'r' || CASE WHEN n % 1000 = 0 THEN n - 1 ELSE n END,
            CASE WHEN n % 7001 = 3 THEN 'rare' ELSE 'work' END, 1, 200,
            NULLIF(CASE WHEN n % 1000 = 1 AND n > 1 THEN n - 2 ELSE n - 1 END, 0), NULLIF(n - 1, 0) FROM numbers;
         UPDATE balances SET last_request = {ENTRIES} - 1, last_movement = {ENTRIES};
         INSERT INTO usage (day, account_id, route, requests, credits)
         SELECT at / {DAY}, 1, route, 1, 1 FROM ledger GROUP BY at / {DAY}, route"
    ));
}

/// The numbers of the requests on all pages.
fn listed(fleet: &Fleet, list: &str, query: &str) -> Vec<i64> {
    let (mut numbers, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = fleet.admin(&format!("GET /v1/accounts/acme/{list}?{query}&cursor={cursor}")).send().json();
        let (rows, id) = if list == "ledger" { ("entries", "ref") } else { ("requests", "id") };
        let rows = page[rows].as_array().unwrap_or_else(|| panic!("{query}: {page}"));
        numbers.extend(rows.iter().map(|row| row[id].as_str().unwrap()[1..].parse::<i64>().unwrap()));
        let Some(next) = page["next_cursor"].as_str() else { return numbers };
        cursor = next.to_owned();
    }
}

#[test]
fn a_narrowed_history_has_exactly_the_entries_that_match() {
    for fleet in Fleet::with(CONFIG).on_each_database() {
        fleet.account("acme");
        write_long_history(&fleet);
        for (query, minutes, kind, route) in [
            ("from=2020-01-03&to=2020-01-03&limit=500", 2880..=4319, "", ""),
            ("to=2020-01-01T00:10:00Z&limit=3", 1..=10, "", ""),
            ("from=2020-02-11T15:00:00Z", 59_940..=ENTRIES, "", ""),
            ("route=rare&limit=4", 1..=ENTRIES, "", "rare"),
            ("route=work&kind=charge&from=2020-01-05&to=2020-01-06&limit=999", 5760..=8639, "charge", "work"),
            ("route=unknown", 1..=ENTRIES, "", "unknown"),
            ("kind=Refund&from=2020-01-02&limit=25", 1440..=ENTRIES, "refund", ""),
        ] {
            let matches = |n: &i64| {
                let (its_kind, its_route) = kind_and_route(*n);
                ["", its_kind].contains(&kind) && ["", its_route].contains(&route)
            };
            let entries: Vec<_> = minutes.rev().filter(matches).collect();
            let request_of = |n: &i64| n - i64::from(n % 1000 == 0);
            assert_eq!(listed(&fleet, "ledger", query), Vec::from_iter(entries.iter().map(request_of)), "{query}");
            let requests = entries.iter().filter(|n| kind == "refund" || *n % 1000 != 0).map(request_of);
            assert_eq!(listed(&fleet, "requests", query), Vec::from_iter(requests), "{query}");
        }
        // With the route on every day, no day can be skipped, and the walk takes more than one statement.
        fleet.sql("UPDATE ledger SET route = 'work' WHERE route = 'rare' AND id > 3");
        fleet.sql("INSERT INTO usage (day, account_id, route, requests, credits) SELECT day, 1, 'rare', 1, 1 FROM usage WHERE true ON CONFLICT DO NOTHING");
        assert_eq!(listed(&fleet, "ledger", "route=rare"), [3]);
        for query in ["kind=gift", "from=soon", "route=work&cursor=99999999"] {
            assert_eq!(fleet.admin(&format!("GET /v1/accounts/acme/ledger?{query}")).send().status, 400, "{query}");
        }
    }
}
