#![no_main]

use libfuzzer_sys::fuzz_target;
use metergate::backends;

// The first line is the query, and the rest is the body.
fuzz_target!(|request: &str| {
    let (query, body) = request.split_once('\n').unwrap_or((request, ""));
    backends::priced(query, body.as_bytes(), "application/json");
    backends::priced(query, body.as_bytes(), "application/x-www-form-urlencoded");
});
