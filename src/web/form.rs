//! Tells a site's own forms from another site's.

use axum::extract::Request;
use http::HeaderMap;
use maud::{Markup, html};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::failure::Failure;
use super::input::{read_body, read_form};
use super::session::Session;
use crate::domain::secret;

impl Session {
    /// A form that posts to `action`. SameSite alone would trust every port and subdomain of this host.
    pub fn form(&self, action: &str, fields: Markup) -> Markup {
        html! { form method="post" action=(action) { input type="hidden" name="proof" value=(self.proof()); (fields) } }
    }

    /// The fields of a form that came from one of this session's own pages.
    pub async fn posted<T: DeserializeOwned>(&self, request: Request) -> Result<T, Failure> {
        #[derive(Deserialize)]
        struct Proof {
            #[serde(default)]
            proof: String,
        }

        let body = read_body(request).await?;
        let Proof { proof } = read_form(&body)?;
        if !secret::is_same(proof.as_bytes(), &self.proof()) {
            return Err(Failure::forbidden(
                "this form is from another site or an earlier sign-in, so nothing was changed; load the page again",
            ));
        }
        read_form(&body)
    }
}

/// For the forms that sign in and out, which must work without a session's proof: it asks the browser.
pub fn refuse_other_sites(headers: &HeaderMap) -> Result<(), Failure> {
    match headers.get("sec-fetch-site").map(|site| site.as_bytes()) {
        Some(b"cross-site" | b"same-site") => Err(Failure::forbidden("this form is from another site")),
        _ => Ok(()),
    }
}
