//! Tests of the real binary, from outside, against real Redis and PostgreSQL. One module a topic.

pub mod support;

mod commands;
mod demo;
mod harness;
mod import;
mod setup;
