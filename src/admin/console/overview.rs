//! The first page. It stays useful while a store is down, since that is when it is needed.

use std::sync::Arc;

use axum::Extension;
use axum::response::IntoResponse;
use http::header;
use maud::{Markup, html};

use super::digest::{Digest, Digests};
use super::session::Operator;
use super::traffic::Traffic;
use super::widgets::{self, account_link, badge, balance, bar, card, counted, figure, number, percent, table};
use super::{HOME, chart, layout};
use crate::admin::failure::Failure;
use crate::admin::{App, Running};
use crate::config::{Database, RedisNodes, Startup};
use crate::domain::time::{self, Millis};

/// With sums older than this, the page loads itself again to show the fresh ones.
const STALE: Millis = 60_000;

pub async fn show(
    app: App,
    running: Running,
    operator: Operator,
    Extension(digests): Extension<Arc<Digests>>,
) -> impl IntoResponse {
    let latest = digests.latest(&app.store).await.transpose();
    let digest = latest.as_ref().ok().and_then(Option::as_deref);
    let is_coming = latest.is_ok() && digest.is_none_or(|digest| app.store.now() - digest.at > STALE);
    let traffic = Traffic::read(&app.metrics.gather());
    let health = health(&running, app.store.is_up(), &traffic);
    let content = html! {
        div.heading {
            h1 { "Overview" }
            small {
                "Traffic is this replica's, since it started."
                @if let Some(digest) = digest {
                    " Credits are all replicas', at " (time::timestamp(digest.at).strftime("%H:%M:%S")) " UTC."
                }
            }
        }
        @if let Err(error) = &latest { (widgets::complaint(&Failure::from(error.clone()).message)) }
        (figures(&traffic, digest))
        div.columns {
            div.stack {
                @if let Some(digest) = digest {
                    (card("Credits charged", "Last 30 days", chart::daily(&digest.days, time::day_of(digest.at))))
                    (card("Top accounts", "Today", spenders(digest)))
                } @else if is_coming {
                    section.card { p.empty { "Adding up all accounts…" } }
                }
                (card("Routes", "This replica", routes(&traffic)))
            }
            div.stack {
                (card("Health", concat!("Version ", env!("CARGO_PKG_VERSION")), health))
                (card("Refusals", "This replica", refusals(&traffic)))
                @if !traffic.buckets.is_empty() { (card("Refusals by bucket", "This replica", buckets(&traffic))) }
            }
        }
    };
    (is_coming.then_some([(header::REFRESH, "2")]), layout::page(&operator, HOME, "Overview", content))
}

fn figures(Traffic { total, .. }: &Traffic, digest: Option<&Digest>) -> Markup {
    html! {
        dl.figures {
            (figure("Requests", number(total.requests), format!("{} failed at the backend", number(total.failed))))
            (figure("Refused", number(total.refused), percent(total.refused, total.requests) + " of requests"))
            @if let Some(Digest { days, balance_totals, .. }) = digest {
                @let today = days.last().copied().unwrap_or_default();
                (widgets::charged("Charged today", today))
                (figure("Credits held", number(balance_totals.credits), html! {
                    "by " (counted(balance_totals.accounts, "account"))
                    @if balance_totals.in_debt > 0 { ", " (number(balance_totals.in_debt)) " in debt" }
                }))
            }
        }
    }
}

fn spenders(Digest { spenders, .. }: &Digest) -> Markup {
    let most = spenders.first().map_or(0.0, |top| top.credits);
    let headings = html! {
        th { "Account" } th.wide { "Plan" } th.wide {}
        th.number { "Charged" } th.number.wide { "Requests" } th.number { "Balance" }
    };
    let rows = html! {
        @for spender in spenders {
            tr {
                td.name { (account_link(&spender.name)) }
                td.wide.soft { (spender.plan) }
                td.wide.share { (bar("good", spender.credits, most)) }
                td.number { (number(spender.credits)) }
                td.number.wide { (number(spender.requests)) }
                td.number { (balance(spender.balance)) }
            }
        }
    };
    table(headings, rows, "No account has called a route with a cost today.")
}

fn routes(traffic: &Traffic) -> Markup {
    let headings = html! {
        th { "Route" } th.number { "Requests" } th.number { "Refused" }
        th.number { "Failed" } th.number.wide { "Credits" }
    };
    let rows = html! {
        @for (route, tally) in &traffic.routes {
            tr {
                td.name { @if route.is_empty() { span.soft { "No route" } } @else { (route) } }
                td.number { (number(tally.requests)) }
                td.number.soft[tally.refused == 0.0] { (number(tally.refused)) }
                td.number.soft[tally.failed == 0.0].bad[tally.failed > 0.0] { (number(tally.failed)) }
                td.number.wide { (number(tally.credits)) }
            }
        }
    };
    table(headings, rows, "No requests yet.")
}

fn health(running: &Startup, database_is_up: bool, traffic: &Traffic) -> Markup {
    let status = |is_up| if is_up { badge("good", "Up") } else { badge("bad", "Down") };
    html! {
        dl.facts {
            dt {
                @match running.database {
                    Database::Sqlite(_) => "SQLite", Database::Postgres(_) => "PostgreSQL"
                }
            }
            dd { (status(database_is_up)) }
            @let nodes = running.redis.as_ref().map(|redis| &redis.nodes);
            dt {
                @match nodes {
                    Some(RedisNodes::Cluster(_)) => "Redis Cluster",
                    Some(RedisNodes::Sentinel { .. }) => "Redis Sentinel",
                    _ => "Redis",
                }
            }
            dd { @if nodes.is_some() { (status(traffic.redis_is_up)) } @else { (badge("soft", "Not used")) } }
            dt { "Requests in flight" } dd { (number(traffic.in_flight)) }
            dt { "Open jobs" } dd { (number(traffic.open_jobs)) }
        }
    }
}

fn refusals(traffic: &Traffic) -> Markup {
    let rows = html! {
        @for (reason, count) in &traffic.refusals {
            tr {
                td { (reason) }
                td.share { (bar("warn", *count, traffic.total.refused)) }
                td.number { (number(count)) }
            }
        }
    };
    table(html! { th { "Reason" } th {} th.number { "Requests" } }, rows, "Nothing has been refused.")
}

fn buckets(traffic: &Traffic) -> Markup {
    let rows = html! {
        @for ((bucket, is_shadow), count) in &traffic.buckets {
            tr {
                td { (bucket) @if *is_shadow { " " (badge("soft", "Shadow")) } }
                td.number { (number(count)) }
            }
        }
    };
    table(html! { th { "Bucket" } th.number { "Requests" } }, rows, "")
}
