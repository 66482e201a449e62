//! Where Stripe posts its events. They carry a signature in place of a session.

use axum::Json;
use axum::extract::DefaultBodyLimit;
use axum::routing::{MethodRouter, post};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde_json::{Value, json};

use super::{App, State};
use crate::stripe::{Receipt, Stripe};
use crate::web::failure::Failure;

pub const PATH: &str = "/webhooks/stripe";
/// Stripe cuts the lists in an event short, which keeps even an invoice's well below this.
const LARGEST_EVENT: usize = 512 << 10;

pub fn route() -> MethodRouter<State> {
    post(receive).layer(DefaultBodyLimit::max(LARGEST_EVENT))
}

async fn receive(app: App, headers: HeaderMap, body: Bytes) -> Result<Json<Value>, Failure> {
    let config = app.config.load_full();
    let stripe = Stripe::new(&app.store, &config).ok_or_else(|| Failure::not_found("there is no such page"))?;
    let signature = headers.get("stripe-signature").and_then(|value| value.to_str().ok()).unwrap_or_default();
    match stripe.receive(signature, &body, &app.metrics).await {
        Receipt::Rejected => Err(Failure::invalid("this is not an event with a valid and recent `Stripe-Signature`")),
        Receipt::Deferred => Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", "send this again later")),
        receipt => Ok(Json(json!({ "result": receipt.name() }))),
    }
}
