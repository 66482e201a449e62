//! The calls to an OpenID provider. Sign-ins are rare, so nothing is cached, and new keys count at once.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{Request, header, request};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use url::Url;
use url::form_urlencoded::Serializer;

use super::id_token::{self, Expected, Identity, KeySet};
use crate::config::Oidc;
use crate::domain::form;
use crate::domain::time::Millis;
use crate::outbound::{self, Reach};

/// For each call. Someone is waiting at a blank page.
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
pub struct Provider {
    issuer: String,
    #[serde(deserialize_with = "endpoint")]
    pub authorization_endpoint: Url,
    #[serde(deserialize_with = "endpoint")]
    token_endpoint: Url,
    #[serde(deserialize_with = "endpoint")]
    jwks_uri: Url,
    userinfo_endpoint: Option<Endpoint>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

#[derive(Deserialize)]
struct Endpoint(#[serde(deserialize_with = "endpoint")] Url);

#[derive(Deserialize)]
pub struct Tokens {
    id_token: String,
    #[serde(default)]
    access_token: String,
}

impl Provider {
    pub async fn discover(oidc: &Oidc) -> Result<Self> {
        let request = Request::get(format!("{}/.well-known/openid-configuration", oidc.issuer));
        let provider: Self = call(request, String::new()).await.context("cannot read the provider's configuration")?;
        let issuer = &provider.issuer;
        ensure!(issuer.trim_end_matches('/') == oidc.issuer, "the provider calls itself {issuer:?}, unlike `issuer`");
        Ok(provider)
    }

    pub async fn exchange(&self, oidc: &Oidc, code: &str, redirect_uri: &str, verifier: &str) -> Result<Tokens> {
        let (id, secret) = (oidc.client_id.as_str(), oidc.client_secret.0.as_str());
        let mut fields = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", redirect_uri),
            ("code_verifier", verifier),
        ];
        let mut request = Request::post(self.token_endpoint.as_str())
            .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
        // A provider that names no method takes Basic.
        let methods = &self.token_endpoint_auth_methods_supported;
        if methods.is_empty() || methods.iter().any(|method| method == "client_secret_basic") {
            let credentials = STANDARD.encode(format!("{}:{}", form::encode(id), form::encode(secret)));
            request = request.header(header::AUTHORIZATION, format!("Basic {credentials}"));
        } else {
            fields.extend([("client_id", id), ("client_secret", secret)]);
        }
        let body = Serializer::new(String::new()).extend_pairs(fields).finish();
        call(request, body).await.context("cannot exchange the code")
    }

    pub async fn identify(&self, oidc: &Oidc, tokens: &Tokens, nonce: &str, now: Millis) -> Result<Identity> {
        let keys: KeySet = call(Request::get(self.jwks_uri.as_str()), String::new())
            .await
            .context("cannot read the provider's keys")?;
        let expected = Expected { issuer: &self.issuer, client_id: &oidc.client_id, nonce, now };
        let identity = id_token::verify(&tokens.id_token, &keys, &expected).context("the ID token is refused")?;
        // A provider may leave the email out of the token.
        let Some(Endpoint(url)) = self.userinfo_endpoint.as_ref().filter(|_| !identity.tells_of_email()) else {
            return Ok(identity);
        };
        let request =
            Request::get(url.as_str()).header(header::AUTHORIZATION, format!("Bearer {}", tokens.access_token));
        let details: Identity = call(request, String::new()).await.context("cannot read the user's details")?;
        ensure!(details.sub == identity.sub, "the user's details are of another user than the ID token");
        Ok(details)
    }
}

async fn call<T: DeserializeOwned>(request: request::Builder, body: String) -> Result<T> {
    let request = request.header(header::ACCEPT, "application/json").body(Bytes::from(body))?;
    let response = outbound::fetch(request, Reach::Anywhere, TIMEOUT).await?;
    let code = || serde_json::from_slice::<Value>(response.body()).unwrap_or_default()["error"].to_string();
    ensure!(response.status().is_success(), "the status is {}, and the error {:.100}", response.status(), code());
    Ok(serde_json::from_slice(response.body())?)
}

fn endpoint<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Url, D::Error> {
    let url = Url::parse(&String::deserialize(deserializer)?).ok().filter(Oidc::is_safe_endpoint);
    url.ok_or_else(|| D::Error::custom("an endpoint is not an HTTPS URL"))
}
