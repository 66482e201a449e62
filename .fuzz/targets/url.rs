#![no_main]

use libfuzzer_sys::fuzz_target;
use metergate::backends;

fuzz_target!(|url: &str| backends::url(url));
