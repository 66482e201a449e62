//! An account's tokens, a few at a time.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::forms::Forms;
use super::widgets::{self, badge, moment, table};
use crate::domain::account::Token;
use crate::domain::time::{self, Millis};

/// Each one shown is also looked up in its buckets.
const TOKENS_SHOWN: usize = 10;

pub struct TokenList {
    pub count: usize,
    pub working_count: usize,
    shown: Vec<Token>,
    is_first_page: bool,
    next: Option<Token>,
    now: Millis,
}

impl TokenList {
    /// Working tokens come first, the newest at the top. The page begins at the id `first`.
    pub fn new(mut tokens: Vec<Token>, first: Option<&str>, now: Millis) -> Self {
        tokens.sort_by_key(|token| Reverse((token.is_live(now), token.created_at)));
        let (count, working_count) = (tokens.len(), tokens.iter().filter(|token| token.is_live(now)).count());
        let first = first.and_then(|id| id.parse().ok());
        let skipped = tokens.iter().position(|token| Some(token.id) == first).unwrap_or(0);
        let mut rest = tokens.into_iter().skip(skipped);
        let shown = rest.by_ref().take(TOKENS_SHOWN).collect();
        Self { count, working_count, shown, is_first_page: skipped == 0, next: rest.next(), now }
    }

    pub fn working(&self) -> impl Iterator<Item = &Token> {
        self.shown.iter().filter(|token| token.is_live(self.now))
    }

    pub fn render(&self, forms: &Forms, found: Option<&str>) -> Markup {
        let headings = html! { th { "Token" } th { "May call" } th.wide { "Expires" } th {} };
        let rows = html! {
            @for token in &self.shown {
                @let is_found = found.is_some_and(|id| id.parse() == Ok(token.id));
                tr.found[is_found] {
                    td.name {
                        @if token.name.is_empty() { span.soft { "Unnamed" } } @else { bdi { (token.name) } }
                        @if is_found { " " (badge("good", "Found")) }
                        small.id { code { (token.id) } }
                    }
                    td {
                        @if token.routes.is_empty() { "All routes" } @else { (token.routes.join(", ")) }
                        @for network in &token.ips { small { "From " (network) } }
                        @for (bucket, limit) in &token.limits { small { (bucket) ": " (limit) } }
                    }
                    td.wide.soft {
                        @match token.expires_at { Some(end) => (moment(time::timestamp(end))), None => "Never" }
                    }
                    td.number {
                        @if token.revoked {
                            (badge("bad", "Revoked"))
                        } @else if !token.is_live(self.now) {
                            (badge("warn", "Expired"))
                        } @else {
                            (forms.revoke(token.id))
                        }
                    }
                }
            }
        };
        let first = (!self.is_first_page).then(|| format!("{}#tokens", forms.path));
        let next = self.next.as_ref().map(|token| format!("{}?token={}#tokens", forms.path, token.id));
        html! { (table(headings, rows, "There are no tokens yet.")) (widgets::pager(first, next)) }
    }
}
