#![no_main]

use libfuzzer_sys::fuzz_target;
use metergate::invariants;

fuzz_target!(|path: &str| invariants::path(path));
