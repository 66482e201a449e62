//! Why the gateway responds in the backend's place.

use std::borrow::Cow;
use std::sync::Arc;

use http::StatusCode;
use schemars::JsonSchema;
use serde_json::Value;

use super::named::named;
use super::spelling;

named! {
    #[derive(Hash, JsonSchema)]
    pub enum Reason {
        InvalidRequest = "invalid_request",
        Unauthorized = "unauthorized",
        InsufficientCredits = "insufficient_credits",
        Forbidden = "forbidden",
        NotFound = "not_found",
        MethodNotAllowed = "method_not_allowed",
        IdempotencyConflict = "idempotency_conflict",
        IdempotencyMismatch = "idempotency_mismatch",
        BodyTooLarge = "body_too_large",
        UnsupportedBody = "unsupported_body",
        OverMaxCredits = "over_max_credits",
        RateLimited = "rate_limited",
        ConcurrencyLimited = "concurrency_limited",
        UpstreamError = "upstream_error",
        UpstreamTimeout = "upstream_timeout",
        Busy = "busy",
        Unavailable = "unavailable",
    }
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
    /// Unless the configuration gives it another.
    pub fn status(self) -> StatusCode {
        match self {
            Self::InvalidRequest | Self::OverMaxCredits => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::InsufficientCredits => StatusCode::PAYMENT_REQUIRED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::IdempotencyConflict => StatusCode::CONFLICT,
            Self::IdempotencyMismatch => StatusCode::UNPROCESSABLE_ENTITY,
            Self::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::UnsupportedBody => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Self::RateLimited | Self::ConcurrencyLimited => StatusCode::TOO_MANY_REQUESTS,
            Self::UpstreamError => StatusCode::BAD_GATEWAY,
            Self::UpstreamTimeout => StatusCode::GATEWAY_TIMEOUT,
            Self::Busy | Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        }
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
