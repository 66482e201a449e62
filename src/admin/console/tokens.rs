//! An account's tokens, a few at a time.

use std::fmt::Display;

use maud::{Markup, html};

use super::forms::Forms;
use super::widgets::{self, badge, moment, table};
use crate::domain::account::Token;
use crate::domain::id::{AccountId, TokenId};
use crate::domain::time::{self, Millis};
use crate::manage::tokens::IssuedToken;
use crate::store::{self, Store};

/// Each one shown is also looked up in its buckets.
const TOKENS_SHOWN: usize = 10;

pub struct TokenList {
    pub count: u64,
    pub working_count: u64,
    shown: Vec<Token>,
    is_first_page: bool,
    next: Option<Token>,
    now: Millis,
}

impl TokenList {
    /// The page begins at the id `first`.
    pub async fn read(store: &Store, account: AccountId, first: Option<&str>) -> store::Result<Self> {
        let (first, now, mut db) = (find(store, account, first).await?, store.now(), store.session().await?);
        let (count, working_count) = db.count_tokens(account, now).await?;
        let mut shown = db.token_page(account, first.as_ref(), TOKENS_SHOWN + 1, now).await?;
        let next = shown.split_off(TOKENS_SHOWN.min(shown.len())).pop();
        let is_first_page = first.is_none() || shown.len() as u64 == count;
        Ok(Self { count, working_count, shown, is_first_page, next, now })
    }

    pub fn working(&self) -> impl Iterator<Item = &Token> {
        self.shown.iter().filter(|token| token.is_live(self.now))
    }

    /// `found` is the id of one to mark.
    pub fn render(&self, forms: &Forms, found: Option<&str>) -> Markup {
        let headings = html! { th { "Token" } th { "May call" } th { "Dates" } th {} };
        let rows = html! {
            @for token in &self.shown { (self.row(token, forms, found.is_some_and(|id| id.parse() == Ok(token.id)))) }
        };
        let first = (!self.is_first_page).then(|| format!("{}#tokens", forms.path));
        let next = self.next.as_ref().map(|token| format!("{}?token={}#tokens", forms.path, token.id));
        html! { div.stacking { (table(headings, rows, "There are no tokens yet.")) } (widgets::pager(first, next)) }
    }

    fn row(&self, token: &Token, forms: &Forms, is_found: bool) -> Markup {
        let date = |label, at| html! { small { (label) " " (moment(time::timestamp(at))) } };
        html! {
            tr.found[is_found] {
                td.name {
                    @if token.name.is_empty() { span.soft { "Unnamed" } } @else { bdi { (token.name) } }
                    @if let Some(hint) = &token.hint { " " code.soft { (hint) "…" } }
                    @if is_found { " " (badge("good", "Found")) }
                    small.id { code { (token.id) } }
                }
                td.text {
                    @if token.routes.is_empty() { "All routes" } @else { (token.routes.join(", ")) }
                    @for network in &token.ips { small { "From " (network) } }
                    @for (bucket, limit) in &token.limits { small { (bucket) ": " (limit) } }
                }
                td {
                    (date("Created", token.created_at))
                    @match token.last_used_at { Some(at) => (date("Last used", at)), None => small { "No use recorded" } }
                    @if let Some(end) = token.expires_at { (date("Expires", end)) }
                    @if let Some((_, end)) = token.previous.as_deref().copied().filter(|(_, end)| token.is_live(self.now) && self.now < *end) {
                        (date("Old secret ends", end))
                    }
                }
                td.actions {
                    @if token.revoked {
                        (badge("bad", "Revoked"))
                    } @else if !token.is_live(self.now) {
                        (badge("warn", "Expired"))
                    } @else {
                        (forms.rotate(token.id)) (forms.revoke(token.id))
                    }
                }
            }
        }
    }
}

/// Reads the token, so that a link cannot claim what never happened.
pub async fn describe_revoked(store: &Store, account: AccountId, id: &str) -> store::Result<Option<Markup>> {
    let token = find(store, account, Some(id)).await?.filter(|token| token.revoked);
    Ok(token.map(|token| html! { (named(&token.name, token.id)) " is revoked." }))
}

/// `how` is `created` or `rotated`.
pub fn describe_issued(IssuedToken { token, secret }: &IssuedToken, how: &str) -> Markup {
    html! {
        (named(&token.name, &token.id)) " is " (how)
        @if let Some(end) = token.expires_at { ", and expires at " (moment(end)) " UTC" }
        ". Copy its secret now. It is not shown again."
        (widgets::copyable(secret))
    }
}

fn named(name: &str, id: impl Display) -> Markup {
    html! { "Token " @if !name.is_empty() { strong { bdi { (name) } } " " } code { (id) } }
}

async fn find(store: &Store, account: AccountId, id: Option<&str>) -> store::Result<Option<Token>> {
    let Some(id) = id.and_then(|id| id.parse::<TokenId>().ok()) else { return Ok(None) };
    Ok(store.session().await?.token(id).await?.filter(|token| token.account == account))
}
