//! The gateway's parsers without the rest of it, so that a fuzzer builds quickly. From the repository's root:
//!
//! ```text
//! cargo install cargo-fuzz
//! cargo fuzz run --fuzz-dir .fuzz --sanitizer none --dev json -- -dict=.fuzz/words.dict -max_len=600 -max_total_time=120
//! ```
//!
//! The other targets are `path`, `form`, `rate`, `conditions` and `url`.
//! What one finds becomes a test in tests/rules/domain/findings.rs.
//! The folder is hidden because `cargo install --git` refuses a repository in which it finds two packages with binaries.

extern crate self as metergate;

#[path = "../src/domain"]
pub mod domain {
    pub mod body;
    pub mod clamp;
    pub mod clamp_rule;
    pub mod condition;
    pub mod field;
    pub mod form;
    pub mod host;
    #[allow(dead_code, reason = "counting is not fuzzed")]
    pub mod index;
    pub mod json;
    pub mod limit;
    pub mod literal;
    pub mod named;
    pub mod path;
    pub mod payload;
    pub mod reading;
    pub mod refusal;
    pub mod reserve;
    pub mod router;
    pub mod scalar;
    pub mod scrub;
    pub mod spelling;
    pub mod splice;
    pub mod time;
}

#[path = "../tests/rules/domain/backends.rs"]
pub mod backends;
#[path = "../tests/rules/domain/invariants.rs"]
pub mod invariants;
