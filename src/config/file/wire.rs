//! The sections on what clients and the receivers of webhooks see.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::Text;
use crate::config::section::{section, sections};
use crate::config::setting::{Flag, Many, Setting, Span, Whole};
use crate::domain::refusal::Reason;
use crate::domain::webhook::EventKind;

sections! {
    /// What clients see, so that an existing API keeps its contract.
    Wire {
        /// Any of `bearer`, `basic`, `header:NAME`, `query:NAME` and `body:FIELD`.
        auth: Many<String>,
        /// The header's name. Default: Idempotency-Key.
        idempotency_key: Text,
        /// Where a client says the most that it will pay: `header:NAME`, `query:NAME`, `body:FIELD`. Default: header:X-Max-Credits.
        max_credits: Many<String>,
        headers: Headers,
        /// Added to every response to a valid token. Each is text, or a placeholder like <limit.BUCKET>.
        #[serde(deserialize_with = "section")]
        extra_headers: IndexMap<String, Text>,
        /// The body of a refusal, with placeholders like <code> and <message>.
        error: Option<Value>,
        #[serde(deserialize_with = "section")]
        errors: IndexMap<Reason, ErrorShape>,
        /// Merged, at depth, into 2xx JSON objects.
        #[serde(deserialize_with = "section")]
        success_fields: Map<String, Value>,
    }

    /// Names of the gateway's headers. Null leaves one out.
    Headers {
        limit: Rename,
        remaining: Rename,
        reset: Rename,
        credits_charged: Rename,
        credits_remaining: Rename,
        request_id: Rename,
        clamped: Rename,
    }

    ErrorShape {
        code: Option<Value>,
        status: Setting<Whole>,
        message: Text,
    }

    /// Events that are sent to you and to your customers.
    Webhooks {
        /// Your own, which get every account's events.
        endpoints: Option<Vec<WebhookEndpoint>>,
        /// The wait after each failed attempt. Default: [5s, 5m, 30m, 2h, 5h, 10h, 14h, 20h, 24h].
        retries: Many<Span>,
        /// Lets customers' URLs be plain HTTP, or private addresses. Default: false.
        allow_private: Setting<Flag>,
    }

    WebhookEndpoint {
        url: Text,
        /// whsec_ and base64.
        secret: Text,
        /// Such as [credits.low, period.closed]. Default: all.
        events: Many<EventKind>,
    }
}

/// A header's name, where null differs from unset.
#[derive(Default, JsonSchema)]
#[schemars(with = "Option<String>", inline)]
pub enum Rename {
    #[default]
    Usual,
    To(String),
    LeftOut,
}

impl<'de> Deserialize<'de> for Rename {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Option::<String>::deserialize(deserializer)? {
            None => Self::LeftOut,
            Some(name) if name.is_empty() => Self::Usual,
            Some(name) => Self::To(name),
        })
    }
}
