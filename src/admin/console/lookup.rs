//! The search box, and the page that settles a dispute about one request.

use axum::response::Redirect;
use maud::{Markup, html};
use serde::Deserialize;

use super::session::Operator;
use super::widgets::{self, account_link, account_path, badge, card, counted, moment, table};
use super::{ACCOUNTS, account, layout};
use crate::admin::App;
use crate::admin::failure::Failure;
use crate::admin::input::{Named, Query};
use crate::domain::form;
use crate::domain::time;
use crate::manage::reports::{self, FoundRequest};

#[derive(Deserialize)]
pub struct Search {
    q: String,
}

pub async fn find(app: App, Query(Search { q }): Query<Search>) -> Result<Redirect, Failure> {
    let (text, mut db) = (q.trim(), app.store.session().await?);
    let path = if db.account_named(text).await?.is_some() {
        account_path(text)
    } else if text.starts_with("req_") {
        format!("/console/requests/{}", form::encode(text))
    } else if let Ok(id) = text.parse() {
        let token = db.token(id).await?.ok_or_else(|| Failure::not_found(format!("there is no token {id}")))?;
        format!("{}?token={id}#tokens", account_path(&db.account_name(token.account).await?))
    } else {
        format!("{ACCOUNTS}?q={}", form::encode(text))
    };
    Ok(Redirect::to(&path))
}

pub async fn request(app: App, operator: Operator, Named(id): Named) -> Result<Markup, Failure> {
    let FoundRequest { account, request } = reports::request(&app.store, &id).await?;
    let entries = app.store.session().await?.entries_of_request(&request.id).await?;
    let tone = match request.status {
        ..400 => "good",
        400..500 => "warn",
        _ => "bad",
    };
    let facts = html! {
        dl.facts {
            dt { "Account" } dd { (account_link(&account)) }
            dt { "Token" }
            dd { a href={ (account_path(&account)) "?token=" (request.token) "#tokens" } { code { (request.token) } } }
            dt { "Time" } dd { (moment(request.at)) " UTC" }
            dt { "Route" } dd { (request.route) }
            dt { "Status" } dd { (badge(tone, &request.status.to_string())) }
            dt { "Charged in the end" } dd { strong { (counted(request.credits, "credit")) } }
        }
    };
    let headings = html! { th { "Time" } th { "Entry" } th.number { "Credits" } };
    let rows = html! {
        @for (at, kind, credits) in entries {
            tr {
                td.soft { (moment(time::timestamp(at))) }
                td { (account::kind(kind, credits)) }
                td.number { (widgets::movement(credits)) }
            }
        }
    };
    let content = html! {
        div.heading { h1 { "Request" } code.soft { (request.id) } }
        (card("What happened", "", facts))
        (card("Its ledger entries", "", table(headings, rows, "")))
    };
    Ok(layout::page(&operator, "", &request.id, content))
}
