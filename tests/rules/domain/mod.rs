mod clamps;
mod costs;
mod findings;
mod frames;
mod inputs;
mod invariants;
mod job_histories;
mod jobs;
mod json;
mod paths;
mod rates;
mod reservations;
mod scrubbing;
mod sniffing;

use metergate::domain::payload::{Label, Payload};
use proptest::test_runner::{Config, RngSeed};

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// The same cases on every run. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` choose others.
fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), cases: 1000, failure_persistence: None, ..Config::default() }
}

fn payload<'a>(query: &'a str, body: &'a str, content_type: &str) -> Payload<'a> {
    Payload::read(query, body.as_bytes(), Label { content_type, ..Label::default() }).unwrap()
}
