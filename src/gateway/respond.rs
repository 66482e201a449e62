//! What the client sees: refusals in the configured shape, and the gateway's headers on everything.

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::response::Parts;
use http::{Method, Response, StatusCode};
use http_body::Body as _;
use serde_json::Value;

use super::body::{Body, Epilogue};
use super::content::Content;
use super::exchange::Exchange;
use super::media::Media;
use super::{caching, cors, identity, location};
use crate::billing::Refund;
use crate::config::AuthSource;
use crate::domain::refusal::{Reason, Refusal};
use crate::domain::template::Facts;
use crate::limiter::{Release, Verdict};
use crate::listener;
use crate::telemetry::Ending;

impl Exchange<'_> {
    pub async fn respond(&mut self, result: Result<Response<Body>, Refusal>) -> Response<Body> {
        // A cached refusal would be given to clients that have a token, so one without a caller is private too.
        let is_private = self.credential.map_or(result.is_err(), |credential| !credential.is_in_authorization);
        let mut response = match result {
            Ok(response) => response,
            Err(refusal) => self.refuse(refusal).await,
        };
        self.status = Some(response.status().as_u16());
        self.add_headers(response.headers_mut());
        if is_private {
            caching::make_private(response.headers_mut());
        }
        let route = self.route.map(|(_, route)| route);
        if let Some(route) = route.filter(|route| route.serve.is_none()) {
            location::rewrite(response.headers_mut(), &self.config.upstreams[route.upstream]);
        }
        if response.status() == StatusCode::UNAUTHORIZED {
            challenge(
                response.headers_mut(),
                route.and_then(|route| route.auth.as_ref()).unwrap_or(&self.config.wire.auth),
            );
        }
        if self.method == Method::HEAD && !response.body().is_end_stream() {
            let length = std::mem::take(response.body_mut()).size_hint().lower();
            response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
        }
        response
    }

    /// Hands what the request still holds over to its body.
    pub fn deliver(&mut self, content: Content, refund: Option<Box<Refund>>) -> Body {
        let slots = self.verdict.take_if(|verdict| Verdict::holds_anything(verdict));
        let price_if_empty = self.route.and_then(|(_, route)| route.cost.price_if_empty(self.reserved));
        let epilogue = (slots.is_some() || refund.is_some())
            .then(|| Box::new(Epilogue { gateway: self.gateway, slots, refund, price_if_empty }));
        if let Some(permit) = &mut self.permit {
            permit.buffer.shrink_to(content.start.len());
        }
        let rest = content.rest.zip(self.route.map(|(_, route)| route.timeout));
        Body::new(content.start, rest, epilogue, self.permit.take())
    }

    /// Merges `wire.success_fields` into a successful response that is labelled as JSON.
    pub async fn add_success_fields(&self, head: &mut Parts, content: &mut Content) {
        if self.config.wire.success_fields.is_none()
            || !head.status.is_success()
            || Media::of(&head.headers) != Media::Json
        {
            return;
        }
        let (config, id) = (self.live.config.clone(), self.id);
        let numbers = Facts { code: None, message: None, request_id: "", ..self.facts(head.status) };
        let merged = content.edit(&mut head.headers, self.account(), move |document| {
            config.wire.success_fields.as_ref()?.merge(document, &Facts { request_id: id.as_str(), ..numbers })
        });
        Box::pin(merged).await;
    }

    async fn refuse(&mut self, refusal: Refusal) -> Response<Body> {
        let (reason, wire) = (refusal.reason, &self.config.wire);
        let (name, usual_status) = reason.describe();
        let shape = wire.errors.get(&reason);
        let status =
            shape.and_then(|shape| shape.status).or(StatusCode::from_u16(usual_status).ok()).unwrap_or_default();
        self.ending = Some(Ending::Refused(reason));
        if self.verdict.is_none() && self.caller.is_some() {
            Box::pin(self.peek()).await;
        }
        self.let_go(Release::CreditsAndSlots, status).await;
        self.refresh_quota_status(Some(reason));

        let usual_code = Value::from(name);
        let facts = Facts {
            code: shape.and_then(|shape| shape.code.as_ref()).or(Some(&usual_code)),
            message: shape.and_then(|shape| shape.message.as_deref()).or(Some(&refusal.message)),
            retry_after: refusal.retry_after,
            ..self.facts(status)
        };
        let mut response = json(status, wire.error.render(&facts));
        let headers = response.headers_mut();
        // A status that was reshaped into one of these promises the header too.
        let wait = refusal.retry_after.or(matches!(status.as_u16(), 429 | 503).then_some(1));
        set(headers, Some(&header::RETRY_AFTER), wait);
        set(headers, Some(&header::ALLOW), self.allow.as_deref().map(identity::text));
        if reason == Reason::Busy && self.permit.is_none() {
            // Kept open, the connections that an account has past its share would crowd the others out.
            listener::close_after(&mut response);
        }
        response
    }

    fn facts(&self, status: StatusCode) -> Facts<'_> {
        Facts {
            status: status.as_u16(),
            request_id: self.id.as_str(),
            credits_charged: self.caller.as_ref().map(|_| self.charged),
            credits_remaining: self.quota_status.balance,
            ..Facts::default()
        }
    }

    fn add_headers(&self, headers: &mut HeaderMap) {
        let names = &self.config.wire.headers;
        headers.reserve(7);
        set(headers, names.request_id.as_ref(), Some(identity::text(self.id.as_bytes())));
        if let Some(quota) = self.quota_status.quota {
            set(headers, names.limit.as_ref(), Some(quota.limit));
            set(headers, names.remaining.as_ref(), Some(quota.remaining));
            set(headers, names.reset.as_ref(), Some(quota.reset));
        }
        if self.route.is_some_and(|(_, route)| !route.cost.is_free()) {
            set(headers, names.credits_charged.as_ref(), Some(self.charged));
            set(headers, names.credits_remaining.as_ref(), self.quota_status.balance);
        }
        if !self.clamped.is_empty() {
            set(headers, names.clamped.as_ref(), Some(identity::text(self.clamped.join(", "))));
        }
        cors::expose(self.config, self.origin.as_ref(), headers);
    }
}

pub fn json(status: StatusCode, text: String) -> Response<Body> {
    let mut response = Response::new(Body::from(text));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

/// Some HTTP clients fail on a 401 that names no scheme. There is no registered one for a key outside `Authorization`.
fn challenge(headers: &mut HeaderMap, sources: &[AuthSource]) {
    let scheme = if sources.contains(&AuthSource::Bearer) { "Bearer" } else { "ApiKey" };
    headers.entry(header::WWW_AUTHENTICATE).or_insert(HeaderValue::from_static(scheme));
}

fn set(headers: &mut HeaderMap, name: Option<&HeaderName>, value: Option<impl Into<HeaderValue>>) {
    if let Some((name, value)) = name.zip(value) {
        headers.insert(name, value.into());
    }
}
