//! The `Stripe-Signature` header: `t=SECONDS`, and a `v1=HEX` for each secret that the endpoint has.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::domain::time::Millis;

/// Stripe signs each delivery anew, so an older one is a replay.
const TOLERANCE_SECONDS: u64 = 5 * 60;

pub fn is_valid(header: &str, body: &[u8], secret: &str, now: Millis) -> bool {
    let values = |name| {
        let pairs = header.split(',').filter_map(|pair| pair.trim().split_once('='));
        pairs.filter(move |(key, _)| *key == name).map(|(_, value)| value)
    };
    let is_recent = |time: &&str| time.parse().is_ok_and(|time: i64| time.abs_diff(now / 1000) <= TOLERANCE_SECONDS);
    let (Some(time), Ok(mac)) =
        (values("t").next().filter(is_recent), Hmac::<Sha256>::new_from_slice(secret.as_bytes()))
    else {
        return false;
    };
    let mac = mac.chain_update(time).chain_update(".").chain_update(body);
    values("v1").flat_map(hex::decode).any(|signature| mac.clone().verify_slice(&signature).is_ok())
}
