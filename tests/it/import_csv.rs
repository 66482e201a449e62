//! `import` of CSV as spreadsheets save it, and of JSON arrays.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use crate::commands::{CONFIG, assert_fails, pick};
use crate::support::*;

const SECRET: &str = "sk_live_0123456789";

fn import(fleet: &Fleet, bytes: impl AsRef<[u8]>) -> Ran {
    fs::write(fleet.folder().join("in.csv"), bytes).unwrap();
    fleet.run("import in.csv --json")
}

#[test]
fn every_way_of_saving_a_sheet_gives_the_same_accounts() {
    let hash = BASE64_STANDARD.encode(Sha256::digest("only-its-hash"));
    let clean = format!(
        "name|plan|credits|suspended|created_at|secret|sha256|token_name|routes|expires|revoked\n\
         \"Müller, Inc.\"|pro|100|FALSE|2 Jan 2020|{SECRET}||ci|search scrape|2099/01/02|\n\
         '=1+1|free|-20|yes|25.12.2020||||||FALSE\n\
         \"Müller, Inc.\"|pro|||||{hash}|old|||no\n"
    );
    let commas = clean.replace('|', ",");
    let (header, rows) = clean.split_once('\n').unwrap();
    let shouted = header.to_uppercase().replace('_', " ").replace('|', " ; ");
    let utf16 = format!("\u{feff}{}", clean.replace('|', "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let fleet = Fleet::with(CONFIG).start();
    assert!(import(&fleet, &commas).succeeded);
    for bytes in [
        format!("\u{feff}\r\n,,\r\n{}", commas.replace('\n', ",,\r\n\r\n")).into_bytes(),
        format!("sep=;\n{shouted}\n{}", rows.replace('|', " ; ")).into_bytes(),
        commas.replace('\n', "\r").into_bytes(),
        utf16,
    ] {
        let ran = import(&fleet, bytes);
        let summary: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
        assert_eq!((&summary["accounts"]["unchanged"], &summary["tokens"]["unchanged"]), (&json!(2), &json!(2)));
    }
    let accounts = fleet.cli("account list");
    let keys = ["name", "credits", "suspended", "created_at"];
    assert_eq!(pick(&accounts[0], keys), json!(["=1+1", -20, true, "2020-12-25T00:00:00Z"]));
    assert_eq!(pick(&accounts[1], keys), json!(["Müller, Inc.", 100, false, "2020-01-02T00:00:00Z"]));
    for secret in [SECRET, "only-its-hash"] {
        assert_eq!(fleet.anonymous("GET /search").bearer(secret).send().status, 200);
    }
}

#[test]
fn a_bad_row_is_named_by_its_line_and_never_shows_a_secret() {
    let fleet = Fleet::with(CONFIG).replicas(0).start();
    for (row, cause) in [
        ("first,pro,another-secret,", "`plan`: differs from line 2"),
        ("first,free,,", "already on line 2"),
        ("second,,SECRET,", "same secret"),
        ("Müller, Inc.,pro,SECRET,,x", "has no header"),
        ("second,,another-secret,01/02/2030", "is not an expiry"),
        ("second,,,2030-01-02", "either `secret` or `sha256`"),
        (",pro,another-secret,", "missing field `name`"),
    ] {
        let text = format!("name,plan,secret,expires\r\nfirst,free,SECRET,\r\n\r\n{row}\r\n");
        let ran = import(&fleet, text.replace("SECRET", SECRET));
        assert!(ran.stderr.contains("in.csv:4: ") && !ran.stderr.contains(SECRET), "{row}: {ran:?}");
        assert_fails(ran, cause);
    }
    assert_fails(import(&fleet, format!("acme,pro,{SECRET}")), "a header row");
    assert_fails(import(&fleet, "name,Plan,plan\na,pro,free"), "`plan` twice");
    assert_fails(import(&fleet, "name,plna\na,pro"), "did you mean `plan`");
    assert_fails(import(&fleet, b"name\na\nM\xfcller"), "in.csv:3: not UTF-8");
    assert_fails(import(&fleet, "name,plan\n"), "holds no accounts");
    assert_eq!(fleet.cli("account list"), json!([]));
}

#[test]
fn an_error_on_every_line_does_not_hide_another() {
    let rows: String = (0..500).map(|n| format!("account{n},gold{n},\n")).collect();
    let ran = import(&Fleet::with(CONFIG).replicas(0).start(), format!("name,plan,credits\n{rows}last,pro,many\n"));
    assert!(ran.stderr.contains("and 497 more like this") && ran.stderr.lines().count() < 10, "{ran:?}");
    assert_fails(ran, "in.csv:502: `credits`");
}

#[test]
fn an_export_is_read_back_as_the_array_that_it_is() {
    let [old, new] = [(); 2].map(|()| Fleet::with(CONFIG).replicas(0).start());
    old.funded("acme --plan pro", 70);
    assert!(import(&new, old.run("account list --json").stdout).succeeded);
    assert_eq!(pick(&new.cli("account show acme"), ["plan", "credits"]), json!(["pro", 70]));
    assert_fails(import(&new, "[\n  {\"name\": \"a\"},\n  {\"name\": \"a\"}\n]"), "in.csv:3: account `a`");
    assert_fails(import(&new, "[{\"name\": \"a\"},\n"), "not one JSON array");
}
