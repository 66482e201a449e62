//! The shared widgets, and links to the console's own pages.

use maud::{Markup, html};

use super::ACCOUNTS;
use crate::domain::form;
pub use crate::web::widgets::*;

pub fn account_path(name: &str) -> String {
    format!("{ACCOUNTS}/{}", form::encode(name))
}

/// The account's page, with this token first and marked.
pub fn token_path(account: &str, token: &str) -> String {
    format!("{}?token={token}&found=true#tokens", account_path(account))
}

pub fn account_link(name: &str) -> Markup {
    html! { a href=(account_path(name)) { bdi { (name) } } }
}

pub fn request_path(id: &str) -> String {
    format!("/console/requests/{}", form::encode(id))
}

pub fn request_link(id: &str) -> Markup {
    html! { a href=(request_path(id)) { code { (id) } } }
}
