//! Makes a form safe to send again, after a double click or a database error.
//!
//! A form that creates something carries a nonce, from which its result is derived: a grant's reference, a token's
//! id and secret, or the record of a new account. So a repeat finds that result in the database, on any replica.

use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::failure::Failure;
use super::widgets;

/// Made with a page, and kept when the page comes back with an error.
#[derive(Deserialize)]
pub struct Nonce(pub String);

impl Default for Nonce {
    fn default() -> Self {
        Self(format!("console-{:016x}", rand::random::<u64>()))
    }
}

impl Nonce {
    pub fn field(&self) -> Markup {
        html! { input type="hidden" name="nonce" value=(self.0); }
    }
}

/// Says why a form failed. A commit whose reply was lost looks like any other database error.
pub fn notice(failure: &Failure) -> Markup {
    if failure.status != StatusCode::SERVICE_UNAVAILABLE {
        return widgets::complaint(&failure.message);
    }
    widgets::complaint(&format!(
        "This change is not confirmed, and may have been made ({}). Send the form again from this page: it counts once.",
        failure.message
    ))
}

/// Sends the same `body` again. It needs no database, unlike the form's own page.
pub fn form(action: &str, body: &[u8]) -> Markup {
    html! {
        form method="post" action=(action) {
            @for (name, value) in url::form_urlencoded::parse(body) { input type="hidden" name=(name) value=(value); }
            div { button.primary { "Send again" } }
        }
    }
}
