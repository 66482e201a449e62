//! Tests of the real binary, from outside, against real Redis and PostgreSQL. One module a topic.

pub mod support;

mod admin_api;
mod admin_console;
mod admin_metrics;
mod admission;
mod buckets;
mod ceilings;
mod commands;
mod concurrency;
mod counting;
mod credits;
mod demo;
mod deployment;
mod examples;
mod faults;
mod finding;
mod guarantees;
mod guides;
mod harness;
mod idempotency;
mod import;
mod job_bills;
mod jobs;
mod large_bodies;
mod leases;
mod ledger;
mod limits;
mod links;
mod logs;
mod monitoring;
mod outcomes;
mod ownership;
mod plans;
mod prices;
mod proxy;
mod reload;
mod routes;
mod scrapy;
mod script;
mod served;
mod setup;
mod tokens;
mod traffic;
#[cfg(target_os = "linux")]
mod upgrade;
mod wire;
