//! The first page. It stays useful while a store is down, since that is when it is needed.

use std::sync::Arc;

use axum::Extension;
use axum::response::IntoResponse;
use http::header;
use maud::{Markup, html};

use super::digest::{Digest, Digests};
use super::session::Operator;
use super::traffic::{self, Traffic};
use super::widgets::{self, account_link, balance, bar, card, counted, figure, number, percent, table};
use super::{ACCOUNTS, HOME, chart, health, layout, refusals, stripe};
use crate::admin::{App, Running};
use crate::config::Startup;
use crate::domain::time::{self, Millis};
use crate::web::failure::Failure;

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
    let shadows = traffic::shadow_refusals(&app.metrics.gather());
    let stripe_problems = stripe::problems(&app, &operator).await;
    let content = html! {
        div.heading {
            h1 { "Overview" }
            @if let Some(digest) = digest {
                small { "Today on all replicas, up to " (time::timestamp(digest.at).strftime("%H:%M:%S")) " UTC." }
            }
        }
        (health::outage(&app))
        (stripe_problems)
        @if let Err(error) = &latest && app.store.is_up() { (widgets::complaint(&Failure::from(error.clone()).message)) }
        @if let Some(digest) = digest.filter(|digest| digest.balance_totals.accounts > 0) { (figures(digest)) }
        div.columns {
            div.stack {
                @match digest {
                    Some(digest) if digest.balance_totals.accounts == 0 => (first_steps(&running)),
                    Some(digest) => {
                        (card("Credits charged", "Last 30 days", chart::daily(&digest.days, time::day_of(digest.at))))
                        (card("Top accounts", "Today", spenders(digest)))
                        (card("Who is being refused", "Today", refusals::by_account(&digest.refused)))
                        (card("Routes", "Today; credits are less refunds", routes(&digest.traffic)))
                    }
                    None => @if is_coming { section.card { p.empty { "Adding up all accounts…" } } },
                }
            }
            div.stack {
                (card("Health", concat!("Version ", env!("CARGO_PKG_VERSION")), health::stores(&app, &running)))
                @if let Some(Digest { replicas, traffic, .. }) = digest {
                    (card("Replicas", &counted(replicas.len().max(1), "replica"), health::replicas(replicas)))
                    (card("Refusals", "Today", refusals::by_reason(&traffic.refusals, traffic.total.refused)))
                }
                @if !shadows.is_empty() { (card("Shadow buckets", "This replica, since it started", buckets(&shadows))) }
            }
        }
    };
    (is_coming.then_some([(header::REFRESH, "2")]), layout::page(&operator, HOME, "Overview", content))
}

fn first_steps(running: &Startup) -> Markup {
    let scheme = if running.tls.is_some() { "https" } else { "http" };
    let steps = html! {
        ol.steps {
            li { a href=(ACCOUNTS) { "Create an account" } " for your first customer, or for yourself." }
            li { "On its page, create a token. If your routes have a cost, grant it some credits too." }
            li {
                "Call one of your routes with the token's secret: "
                code { "curl -H 'Authorization: Bearer SECRET' " (scheme) "://localhost:" (running.listen.port()) "/PATH" }
            }
        }
    };
    card("Get started", "There are no accounts yet", steps)
}

fn figures(Digest { traffic: Traffic { total, .. }, days, balance_totals: balances, .. }: &Digest) -> Markup {
    html! {
        dl.figures {
            (figure("Requests", number(total.requests), format!("{} failed at the backend", number(total.failed))))
            (figure("Refused", number(total.refused), percent(total.refused, total.requests) + " of requests"))
            (widgets::charged("Charged today", days.last().copied().unwrap_or_default()))
            (figure("Left to spend", number(balances.spendable), html! {
                "credits, in " (counted(balances.accounts - balances.in_debt, "account"))
                @if balances.in_debt > 0 { "; " (number(balances.in_debt)) " in debt by " (number(balances.owed)) }
            }))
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
    table(headings, rows, "No requests yet today.")
}

fn buckets(shadows: &[(String, f64)]) -> Markup {
    let rows = html! { @for (bucket, count) in shadows { tr { td { (bucket) } td.number { (number(count)) } } } };
    table(html! { th { "Bucket" } th.number { "Would have refused" } }, rows, "")
}
