//! Who changed what: a page of its own, and a card on each account's.

use maud::{Markup, html};
use serde::Deserialize;

use super::session::Operator;
use super::widgets::{self, account_link, card, moment, table};
use super::{AUDIT, layout};
use crate::admin::{App, State};
use crate::domain::form;
use crate::manage::audit::{self, AuditEntry};
use crate::web::failure::Failure;
use crate::web::input::Query;

const PAGE_SIZE: &str = "50";
const SHOWN_FOR_AN_ACCOUNT: &str = "5";

#[derive(Deserialize)]
pub struct View {
    #[serde(default)]
    account: String,
    cursor: Option<String>,
}

pub async fn show(app: App, operator: Operator, Query(view): Query<View>) -> Result<Markup, Failure> {
    let page = audit::list(&app.store, Some(&view.account), Some(PAGE_SIZE), view.cursor.as_deref()).await?;
    let first = path(&view.account);
    let next = page.next_cursor.map(|cursor| format!("{first}&cursor={cursor}"));
    let content = html! {
        div.heading {
            h1 { "Audit log" @if !view.account.is_empty() { " of " (account_link(&view.account)) } }
            small { "All times are UTC." }
        }
        (card("Changes", "Newest first", html! {
            (entries(&page.entries, view.account.is_empty()))
            (widgets::pager(view.cursor.is_some().then_some(first), next))
        }))
    };
    Ok(layout::page(&operator, AUDIT, "Audit log", content))
}

pub async fn of_account(state: &State, name: &str) -> Result<Markup, Failure> {
    let page = audit::list(&state.store, Some(name), Some(SHOWN_FOR_AN_ACCOUNT), None).await?;
    let content = html! {
        (entries(&page.entries, false))
        @if page.next_cursor.is_some() { footer { a href=(path(name)) { "All changes to this account" } } }
    };
    Ok(card("Audit log", "Newest first", content))
}

fn path(account: &str) -> String {
    format!("{AUDIT}?account={}", form::encode(account))
}

fn entries(entries: &[AuditEntry], name_accounts: bool) -> Markup {
    let headings = html! { th { "Who and when" } th { "Action" } th { "Changes" } };
    let rows = html! {
        @for entry in entries {
            tr {
                td.name { bdi { (entry.actor) } small { (moment(entry.at)) } }
                td.text {
                    (entry.action)
                    @if let Some(account) = entry.account.as_ref().filter(|_| name_accounts) {
                        " " (account_link(account))
                    }
                    @if let Some(target) = &entry.target { small { code { bdi { (target) } } } }
                }
                td.text {
                    @for (field, change) in &entry.changes.0 { div { span.soft { (field) } " " bdi { (change) } } }
                }
            }
        }
    };
    html! { div.stacking { (table(headings, rows, "Nothing has been changed yet.")) } }
}
