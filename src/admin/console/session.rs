//! Signing in, and telling the console's own forms from another site's.
//!
//! The cookie is `EXPIRY.NONCE.SIGNATURE`, signed with the admin token. So every replica can check it
//! with nothing stored, and changing the token signs everyone out.

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::response::{IntoResponse, Redirect, Response};
use hmac::{Hmac, KeyInit, Mac};
use http::request::Parts;
use http::{HeaderMap, StatusCode, header};
use maud::{Markup, html};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use sha2::Sha256;

use super::{HOME, layout, widgets};
use crate::admin::access::{admin_token, is_same};
use crate::admin::failure::Failure;
use crate::admin::input::{read_body, read_form};
use crate::admin::{App, State};
use crate::domain::time::{self, Millis};

const COOKIE: &str = "metergate_console";
/// A working day.
const LIFETIME: Duration = Duration::from_hours(12);

/// Someone who is signed in.
#[derive(Clone)]
pub struct Operator {
    /// Goes in each form. SameSite alone would trust every port and subdomain of this host.
    proof: String,
    /// Never leaves the server, and is the same on every replica.
    seed_key: SecretString,
}

/// A form that came from one of this operator's own pages.
pub struct Posted<T>(pub Operator, pub T);

#[derive(Deserialize)]
struct SignIn {
    token: String,
    #[serde(default)]
    next: String,
}

impl Operator {
    pub fn of(state: &State, headers: &HeaderMap) -> Option<Self> {
        let token = admin_token(state).ok()?;
        let lines = headers.get_all(header::COOKIE).into_iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        lines.into_iter().find_map(|line| {
            let mut values = line.split(';').filter_map(|pair| pair.trim().strip_prefix(COOKIE)?.strip_prefix('='));
            values.find_map(|value| Self::holding(value, &token, state.store.now()))
        })
    }

    /// A form that posts to `action`.
    pub fn form(&self, action: &str, fields: Markup) -> Markup {
        html! { form method="post" action=(action) { input type="hidden" name="proof" value=(self.proof); (fields) } }
    }

    /// Bytes that nobody can guess, and that are the same whenever this operator sends a form with these `fields`.
    pub fn seed(&self, fields: &[&str]) -> [u8; 32] {
        mac(&self.seed_key, &serde_json::Value::from(fields).to_string())
    }

    fn holding(cookie: &str, token: &SecretString, now: Millis) -> Option<Self> {
        let (claim, signature) = cookie.rsplit_once('.')?;
        let expiry: Millis = claim.split_once('.')?.0.parse().ok()?;
        let is_valid = is_same(signature.as_bytes(), &sign(token, "cookie", claim)) && now < expiry;
        is_valid.then(|| Self { proof: sign(token, "form", claim), seed_key: sign(token, "seed", claim).into() })
    }
}

impl<S: Sync> FromRequestParts<S> for Operator {
    type Rejection = Redirect;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Redirect> {
        parts.extensions.get().cloned().ok_or_else(|| Redirect::to(HOME))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Posted<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct Proof {
            #[serde(default)]
            proof: String,
        }

        let operator = request.extensions().get::<Operator>().cloned();
        let body = read_body(request).await?;
        let Proof { proof } = read_form(&body)?;
        let foreign =
            "this form is from another site or an earlier sign-in, so nothing was changed; load the page again";
        let operator = operator.filter(|operator| is_same(proof.as_bytes(), &operator.proof));
        Ok(Self(operator.ok_or_else(|| Failure::new(StatusCode::FORBIDDEN, "forbidden", foreign))?, read_form(&body)?))
    }
}

pub async fn sign_in(app: App, request: Request) -> Result<Response, Failure> {
    // This port speaks plain HTTP, so only the browser knows whether a proxy puts TLS in front of it.
    let is_https = request.headers().get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let form: SignIn = read_form(&read_body(request).await?)?;
    let token = admin_token(&app)?;
    if !is_same(form.token.trim().as_bytes(), token.expose_secret()) {
        return Ok(sign_in_page(&form.next, Some("That is not the admin token.")));
    }
    let cookie = set_cookie(&issue(&token, app.store.now()), LIFETIME) + if is_https { "; Secure" } else { "" };
    let is_ours = form.next.starts_with(HOME) && form.next.bytes().all(|byte| byte.is_ascii_graphic());
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(if is_ours { &form.next } else { HOME })).into_response())
}

pub async fn sign_out(_: Posted<IgnoredAny>) -> impl IntoResponse {
    ([(header::SET_COOKIE, set_cookie("", Duration::ZERO))], Redirect::to(HOME))
}

/// Leads on to the path `next`.
pub fn sign_in_page(next: &str, complaint: Option<&str>) -> Response {
    let page = layout::bare(
        "Sign in",
        html! {
            @if let Some(complaint) = complaint { (widgets::complaint(complaint)) }
            section.card {
                form method="post" action="/console/sign-in" {
                    input type="hidden" name="next" value=(next);
                    // Password managers file a password under a user's name.
                    input hidden autocomplete="username" value="admin";
                    label {
                        "Admin token"
                        input type="password" name="token" autocomplete="current-password" required autofocus;
                    }
                    button.primary { "Sign in" }
                    small { "It is " code { "admin.token" } " in the gateway's configuration." }
                }
            }
        },
    );
    (StatusCode::UNAUTHORIZED, page).into_response()
}

fn issue(token: &SecretString, now: Millis) -> String {
    let claim = format!("{}.{:032x}", now + time::millis(LIFETIME), rand::random::<u128>());
    format!("{claim}.{}", sign(token, "cookie", &claim))
}

fn sign(token: &SecretString, purpose: &str, claim: &str) -> String {
    hex::encode(mac(token, &format!("{purpose} {claim}")))
}

fn mac(key: &SecretString, text: &str) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key.expose_secret().as_bytes()).expect("HMAC takes a key of any length");
    mac.chain_update(text).finalize().into_bytes().into()
}

fn set_cookie(value: &str, lifetime: Duration) -> String {
    format!("{COOKIE}={value}; Path={HOME}; Max-Age={}; HttpOnly; SameSite=Strict", lifetime.as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_lasts_its_lifetime_and_cannot_be_extended() {
        let (token, end) = (SecretString::from("0123456789abcdef"), time::millis(LIFETIME));
        let cookie = issue(&token, 0);
        assert!(Operator::holding(&cookie, &token, end - 1).is_some());
        assert!(Operator::holding(&cookie, &token, end).is_none());
        assert!(Operator::holding(&format!("9{cookie}"), &token, end).is_none());
    }
}
