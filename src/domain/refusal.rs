//! Why the gateway responds in the backend's place.

use std::borrow::Cow;
use std::sync::Arc;

use http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::spelling;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    InvalidRequest,
    Unauthorized,
    InsufficientCredits,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    IdempotencyConflict,
    IdempotencyMismatch,
    BodyTooLarge,
    UnsupportedBody,
    OverMaxCredits,
    RateLimited,
    ConcurrencyLimited,
    UpstreamError,
    UpstreamTimeout,
    Busy,
    Unavailable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: Reason,
    /// Never quotes the request: it reaches logs and other people's screens.
    pub message: Cow<'static, str>,
    /// In seconds.
    pub retry_after: Option<u64>,
    /// The place among the route's buckets of the one that refused.
    pub bucket: Option<usize>,
    /// That of the rule which refused. What it sets comes before `wire.errors`.
    pub shape: Option<Arc<ErrorShape>>,
    /// The reservation that it could not have.
    pub credits_needed: Option<i64>,
}

/// What the configuration puts in the place of an error's own code, status and message.
#[derive(Debug, PartialEq, Eq)]
pub struct ErrorShape {
    pub code: Option<Value>,
    pub status: Option<StatusCode>,
    pub message: Option<String>,
}

impl Reason {
    pub const COUNT: usize = Self::Unavailable as usize + 1;

    /// The error's name and its default status.
    pub fn describe(self) -> (&'static str, u16) {
        match self {
            Self::InvalidRequest => ("invalid_request", 400),
            Self::Unauthorized => ("unauthorized", 401),
            Self::InsufficientCredits => ("insufficient_credits", 402),
            Self::Forbidden => ("forbidden", 403),
            Self::NotFound => ("not_found", 404),
            Self::MethodNotAllowed => ("method_not_allowed", 405),
            Self::IdempotencyConflict => ("idempotency_conflict", 409),
            Self::IdempotencyMismatch => ("idempotency_mismatch", 422),
            Self::BodyTooLarge => ("body_too_large", 413),
            Self::UnsupportedBody => ("unsupported_body", 415),
            Self::OverMaxCredits => ("over_max_credits", 400),
            Self::RateLimited => ("rate_limited", 429),
            Self::ConcurrencyLimited => ("concurrency_limited", 429),
            Self::UpstreamError => ("upstream_error", 502),
            Self::UpstreamTimeout => ("upstream_timeout", 504),
            Self::Busy => ("busy", 503),
            Self::Unavailable => ("unavailable", 503),
        }
    }

    pub fn name(self) -> &'static str {
        self.describe().0
    }

    pub fn because(self, message: impl Into<Cow<'static, str>>) -> Refusal {
        let passing = matches!(self, Self::RateLimited | Self::ConcurrencyLimited | Self::Busy | Self::Unavailable);
        Refusal {
            reason: self,
            message: message.into(),
            retry_after: passing.then_some(1),
            bucket: None,
            shape: None,
            credits_needed: None,
        }
    }
}

impl Refusal {
    pub fn by_bucket(self, place: usize) -> Self {
        Self { bucket: Some(place), ..self }
    }

    pub fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after: Some(seconds.max(1)), ..self }
    }

    /// What other requests have reserved is not `available`.
    pub fn insufficient_credits(needed: i64, available: i64) -> Self {
        let (credits, available) = (spelling::counted(needed, "credit"), available.max(0));
        let message = format!("this request needs {credits}, and the account has {available} available");
        Self { credits_needed: Some(needed), ..Reason::InsufficientCredits.because(message) }
    }

    pub fn over_max_credits(needed: i64, most: i64) -> Self {
        let credits = spelling::counted(needed, "credit");
        let message = format!("this request could cost {credits}, and it allows at most {most}");
        Self { credits_needed: Some(needed), ..Reason::OverMaxCredits.because(message) }
    }

    pub fn busy() -> Self {
        Reason::Busy.because("the service is at capacity")
    }

    pub fn unavailable() -> Self {
        Reason::Unavailable.because("the service is temporarily unavailable")
    }
}
