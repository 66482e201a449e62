//! Where an account and its tokens stand in each bucket.

use futures_util::future::try_join_all;
use maud::{Markup, html};

use super::widgets::{badge, bar, number, table};
use crate::admin::State;
use crate::admission::Position;
use crate::config::Config;
use crate::domain::account::{Account, Token};
use crate::domain::bucket::{Counts, Kind, Origin, Scope};

/// From this share of a limit on, its bar warns.
const NEARLY_FULL: f64 = 0.8;

pub async fn positions(
    state: &State,
    config: &Config,
    account: &Account,
    tokens: impl Iterator<Item = &Token>,
) -> Markup {
    let holders: Vec<_> = [None].into_iter().chain(tokens.map(Some)).collect();
    let readings = try_join_all(holders.iter().map(|token| state.admission.positions(config, account, *token, None)));
    // Without Redis, a replica knows only its own share of each limit, and the rest would look used.
    let Some(readings) = readings.await.ok().filter(|_| state.admission.limiter.redis_is_up() != Some(false)) else {
        return html! { p.empty { "The counters cannot be read while Redis is down." } };
    };
    let now = state.store.now().unsigned_abs() / 1000;
    let headings =
        html! { th { "Bucket" } th { "Limit" } th.wide {} th.number { "Used" } th.number.wide { "Resets in" } };
    let rows = html! {
        @for (token, positions) in holders.into_iter().zip(&readings) {
            @for position in positions.iter().filter(|position| (position.scope == Scope::Token) == token.is_some()) {
                (row(position, token, now))
            }
        }
    };
    table(headings, rows, "No bucket limits this account.")
}

fn row(position: &Position, token: Option<&Token>, now: u64) -> Markup {
    let size = position.limit.count().unwrap_or(0);
    let used = size.saturating_sub(position.remaining);
    let tone = match used {
        _ if position.shadow => "soft",
        _ if position.remaining == 0 => "bad",
        used if used as f64 >= NEARLY_FULL * size as f64 => "warn",
        _ => "good",
    };
    html! {
        tr {
            td.name {
                (position.bucket)
                @if position.shadow { " " (badge("soft", "Shadow")) }
                small {
                    @match token {
                        None => "Whole account",
                        Some(token) if token.name.is_empty() => code { (token.id) },
                        Some(token) => { "Token " bdi { (token.name) } }
                    }
                }
            }
            td {
                (position.limit)
                @if position.limit.period().is_none() && size > 0 { " at once" }
                @if position.counts != Counts::Requests { " in " (position.counts.name()) }
                @if position.kind == Kind::SlidingWindow { ", sliding" }
                small {
                    @if let Some(by) = &position.by { "For each " (by) ". Shown for requests without it. " }
                    @match position.origin {
                        Origin::Token => "Token's own",
                        Origin::Account => "Account's own",
                        Origin::Plan => "From the plan",
                        Origin::Bucket => "Default",
                    }
                }
            }
            td.wide.share { (bar(tone, used as f64, size as f64)) }
            td.number { (number(used)) small { (number(position.remaining)) " left" } }
            td.number.wide.soft {
                @if let Some(reset) = position.reset.filter(|_| used > 0) { (roughly(reset.saturating_sub(now))) }
            }
        }
    }
}

fn roughly(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", seconds / 86_400),
    }
}
