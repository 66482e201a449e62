#![no_main]

use libfuzzer_sys::fuzz_target;
use metergate::invariants;

fuzz_target!(|text: &str| invariants::rate(text));
