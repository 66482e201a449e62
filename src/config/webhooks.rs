//! The operator's webhook endpoints, and how all webhooks are delivered.

use std::time::Duration;

use super::diagnostic::{Checked, Place};
use super::file::{self, File};
use crate::domain::time::{self, DAY};
use crate::domain::webhook::{self, EventKind, OperatorEndpoint, RETENTION};

/// The schedule that Standard Webhooks recommends, which lasts a little over three days.
const DEFAULT_RETRIES: [Duration; 9] = [
    Duration::from_secs(5),
    Duration::from_mins(5),
    Duration::from_mins(30),
    Duration::from_hours(2),
    Duration::from_hours(5),
    Duration::from_hours(10),
    Duration::from_hours(14),
    Duration::from_hours(20),
    Duration::from_hours(24),
];

#[derive(Debug)]
pub struct Webhooks {
    pub endpoints: Vec<OperatorEndpoint>,
    /// The wait after each failed attempt. When they are used up, the delivery has failed.
    pub retries: Vec<Duration>,
    /// Whether customers' URLs may be plain HTTP, or private addresses.
    pub allow_private: bool,
}

pub fn compile(File { webhooks, .. }: &File) -> Checked<Webhooks> {
    let (section, mut endpoints) = (Place::of("webhooks"), Vec::<OperatorEndpoint>::new());
    for (index, written) in webhooks.endpoints.iter().flatten().enumerate() {
        let place = section.key("endpoints").index(index);
        let endpoint = endpoint(written, &place)?;
        let is_new = endpoints.iter().all(|earlier| earlier.url != endpoint.url);
        place.key("url").require(is_new, "an earlier endpoint has this URL; list all its events there")?;
        endpoints.push(endpoint);
    }
    let retries: Vec<_> = match webhooks.retries.is_set() {
        true => webhooks.retries.values().map(|span| span.0).collect(),
        false => DEFAULT_RETRIES.into(),
    };
    let rule = format!("must add up to less than {} days, after which a delivery is deleted", RETENTION / DAY);
    section.key("retries").require(time::millis(retries.iter().sum()) < RETENTION, rule)?;
    Ok(Webhooks { endpoints, retries, allow_private: webhooks.allow_private.is_on() })
}

fn endpoint(written: &file::WebhookEndpoint, place: &Place) -> Checked<OperatorEndpoint> {
    let (url, secret, events) = (place.key("url"), place.key("secret"), place.key("events"));
    let chosen: Vec<_> = written.events.values().copied().collect();
    events.require(!chosen.is_empty() || !written.events.is_set(), "name at least one, or leave this out for all")?;
    Ok(OperatorEndpoint {
        url: url.check(webhook::parse_url(written.url.required(&url)?))?.into(),
        secret: secret.check(written.secret.required(&secret)?.parse())?,
        events: if chosen.is_empty() { EventKind::subscribable().collect() } else { chosen },
    })
}
