//! Buckets beyond plain counting: by address and by value, budgets, queues and resets.

mod addresses;
mod budgets;
mod durability;
mod queues;
mod values;

use crate::support::*;

/// A route, `/work`, that draws on the bucket `one`.
fn one_bucket(bucket: &str) -> Blueprint {
    Fleet::with(&format!(
        "trusted_proxies: [127.0.0.1, 192.0.2.0/24]\nbuckets: {{ one: {{ {bucket} }} }}\n\
         routes: {{ work: {{ match: ANY /work, buckets: [one] }}, limits: {{ match: GET /limits, serve: limits }} }}"
    ))
}

/// Sends each call to the next replica.
fn in_turn(calls: impl IntoIterator<Item = Call>) -> Vec<u16> {
    calls.into_iter().enumerate().map(|(turn, call)| call.on(turn).send().status).collect()
}
