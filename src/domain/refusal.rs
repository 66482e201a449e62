//! Why the gateway responds in the backend's place.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;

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
        Refusal { reason: self, message: message.into(), retry_after: passing.then_some(1) }
    }
}

impl Refusal {
    pub fn retry_after(self, seconds: u64) -> Self {
        Self { retry_after: Some(seconds.max(1)), ..self }
    }

    pub fn busy() -> Self {
        Reason::Busy.because("the service is at capacity")
    }

    pub fn unavailable() -> Self {
        Reason::Unavailable.because("the service is temporarily unavailable")
    }
}
