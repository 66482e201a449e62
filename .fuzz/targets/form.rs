#![no_main]

use libfuzzer_sys::fuzz_target;
use metergate::invariants;

fuzz_target!(|form: &str| {
    invariants::request(form, b"", "");
    invariants::request("", form.as_bytes(), "application/x-www-form-urlencoded");
});
