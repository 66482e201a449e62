#![no_main]

use libfuzzer_sys::fuzz_target;
use metergate::invariants;

fuzz_target!(|body: &[u8]| {
    invariants::json(&String::from_utf8_lossy(body));
    invariants::request("", body, "application/json");
});
