//! The product's rules, as pure values and functions: no I/O and no clock.

pub mod account;
pub mod bucket;
pub mod clamp;
pub mod cost;
pub mod counter;
pub mod field;
pub mod form;
pub mod id;
pub mod index;
pub mod job;
pub mod json;
pub mod limit;
pub mod outcome;
pub mod path;
pub mod payload;
pub mod price;
pub mod refusal;
pub mod router;
pub mod scalar;
pub mod secret;
pub mod sniff;
pub mod spelling;
pub mod splice;
pub mod template;
pub mod terms;
pub mod time;
