//! The admin token. It is read afresh for each request, so a reload can change or remove it.

use axum::extract::Request;
use axum::middleware::Next;
use axum::response::Response;
use http::{StatusCode, header};
use secrecy::{ExposeSecret, SecretString};

use super::failure::Failure;
use super::{App, State};
use crate::domain::secret;

fn admin_token(state: &State) -> Result<SecretString, Failure> {
    let off = "the admin API and console are off; set `admin.token` in the configuration to turn them on";
    state.config.load().admin_token.clone().ok_or_else(|| Failure::not_found(off))
}

pub async fn only_if_on(app: App, request: Request, next: Next) -> Result<Response, Failure> {
    admin_token(&app)?;
    Ok(next.run(request).await)
}

pub async fn require_bearer(app: App, request: Request, next: Next) -> Result<Response, Failure> {
    let token = admin_token(&app)?;
    let value = request.headers().get(header::AUTHORIZATION);
    match value.and_then(|value| secret::bearer(value.as_bytes())) {
        Some(offered) if secret::is_same(offered, token.expose_secret()) => Ok(next.run(request).await),
        _ => Err(Failure::new(
            StatusCode::UNAUTHORIZED,
            "unauthorized",
            "send `admin.token` as `Authorization: Bearer TOKEN`",
        )),
    }
}
