//! One try at one delivery, and what follows from its result.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytes::Bytes;
use http::{Request, StatusCode, header};
use prometheus::IntCounter;

use crate::config::Config;
use crate::domain::id::AccountId;
use crate::domain::time::{Millis, millis};
use crate::domain::webhook::{self, DeliveryState, SigningSecret};
use crate::outbound::{self, Reach};
use crate::store::Store;
use crate::store::webhooks::{Attempted, Message};
use crate::telemetry::Metrics;

/// From the look-up of the name to the response's head.
pub const TIMEOUT: Duration = Duration::from_secs(15);

pub struct Attempt {
    pub message: Message,
    /// Unset if the operator's endpoint is not in this replica's configuration, or the account's row is damaged.
    pub secrets: Option<Vec<SigningSecret>>,
    pub lease_end: Millis,
    pub store: Store,
    pub config: Arc<Config>,
    pub metrics: Arc<Metrics>,
}

impl Attempt {
    pub async fn make(mut self) -> Attempted {
        let is_wanted = self.message.is_wanted();
        let result =
            if is_wanted { self.send().await } else { Err(anyhow::anyhow!("its endpoint is disabled or deleted")) };
        let status = result.as_ref().ok().copied();
        let is_gone = status == Some(StatusCode::GONE);
        let retry = self.config.webhooks.retries.get(self.message.failures).filter(|_| is_wanted && !is_gone);
        let state = match retry {
            _ if status.is_some_and(|status| status.is_success()) => DeliveryState::Delivered,
            Some(_) => DeliveryState::Pending,
            None => DeliveryState::Failed,
        };
        self.report(state, &result);
        let Message { id, endpoint, owner, url, .. } = self.message;
        Attempted {
            id,
            lease_end: self.lease_end,
            state,
            attempts: is_wanted.into(),
            status: status.map(|status| status.as_u16()),
            next_attempt: self.store.now() + retry.copied().map_or(0, millis),
            gone: endpoint.filter(|_| is_gone).map(|endpoint| (endpoint, owner, url)),
        }
    }

    async fn send(&mut self) -> anyhow::Result<StatusCode> {
        let secrets = self.secrets.as_ref().context("there is no secret to sign it with")?;
        let (body, timestamp) = (Bytes::from(std::mem::take(&mut self.message.body)), self.store.now() / 1000);
        let Message { id, url, owner, .. } = &self.message;
        let request = Request::post(url)
            .header(header::CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", webhook::signature(secrets, id, timestamp, &body))
            .body(body)?;
        let is_trusted = *owner == AccountId::NOBODY || self.config.webhooks.allow_private;
        Ok(outbound::status(request, if is_trusted { Reach::Anywhere } else { Reach::Public }, TIMEOUT).await?)
    }

    fn report(&self, state: DeliveryState, result: &anyhow::Result<StatusCode>) {
        let is_operators = self.message.owner == AccountId::NOBODY;
        self.metrics.webhook_attempts(is_operators, state).inspect(IntCounter::inc);
        let (delivery, event, state) = (&self.message.id, self.message.kind.name(), state.name());
        let error = match result {
            Ok(status) if status.is_success() => return,
            Ok(status) => format!("the receiver responded with {status}"),
            Err(error) => error.to_string(),
        };
        // Customers' receivers fail all the time, and their owners have the delivery log.
        if is_operators {
            tracing::warn!(delivery, event, state, error, "a webhook did not reach the operator's endpoint");
        } else {
            tracing::debug!(delivery, event, state, error, "a webhook did not reach a customer's endpoint");
        }
    }
}
