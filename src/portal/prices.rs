//! The Prices page: the configuration's routes, as they apply to one account.

use maud::{Markup, html};

use super::PRICES;
use super::session::Customer;
use crate::config::Route;
use crate::domain::bucket::{Counts, Overrides, Scope};
use crate::domain::clamp::Rule;
use crate::domain::condition::Condition;
use crate::domain::cost::{Part, Reserve};
use crate::domain::limit::Limit;
use crate::domain::router::Matcher;
use crate::web::widgets::{card, counted, number, table};

pub async fn show(customer: Customer) -> Markup {
    let rows = html! {
        @for (route, matchers) in offered(&customer) {
            tr {
                td.name {
                    (route.name)
                    @for matcher in matchers { small { code { (matcher) } } }
                }
                td.text { (price(route, &customer.account.plan)) }
                td.text { (limits(route, &customer)) }
                td.text { (ceilings(route, &customer)) }
            }
        }
    };
    let headings = html! { th { "Endpoint" } th { "Price" } th { "Limits" } th { "Ceilings" } };
    let list = html! { div.stacking.listing { (table(headings, rows, "Your plan has no endpoints.")) } };
    let note = format!("At {}, on the plan {}", customer.site.portal.api_url, customer.account.plan);
    customer.page(PRICES, "Prices", card("Endpoints", &note, list))
}

/// The routes that the account's plan is not refused outright, each with its methods and paths.
pub fn offered(Customer { account, site, .. }: &Customer) -> impl Iterator<Item = (&Route, &[Matcher])> {
    let is_offered = |route: &&Route| !route.refusals.iter().any(|(when, _)| always_fits(when, &account.plan));
    let routes = site.config.routes.values().filter(is_offered);
    routes.filter_map(|route| Some((route, site.portal.endpoints.get(&route.name)?.as_slice())))
}

fn always_fits(when: &Condition, plan: &str) -> bool {
    when.allows_plan(plan) && when.alternatives.is_empty()
}

fn price(route: &Route, plan: &str) -> Markup {
    let parts: Vec<_> = route.cost.parts.iter().filter(|part| part.when.allows_plan(plan)).collect();
    if route.cost.is_free() || parts.is_empty() {
        return html! { "Free" };
    }
    html! { @for (index, part) in parts.into_iter().enumerate() { div { @if index > 0 { "Plus " } (part_price(route, part, plan)) } } }
}

fn part_price(route: &Route, part: &Part, plan: &str) -> Markup {
    let with =
        |when: &Condition| html! { @if !when.alternatives.is_empty() { " with " (when.describe(&route.tests)) } };
    // The first row that fits decides, so one that always fits this plan is its usual price, and hides the rest.
    let rows = || part.each.rows.iter().filter(|(when, _)| when.allows_plan(plan));
    let usual = rows().find(|(when, _)| always_fits(when, plan)).map_or(part.each.otherwise, |(_, credits)| *credits);
    let is_per_request =
        matches!(part.reserve, Reserve::Units(1)) && part.meter.as_ref().is_none_or(|meter| meter.count.is_none());
    html! {
        strong { (counted(usual, "credit")) }
        @if part.per > 1 { " per " (counted(part.per, "unit")) } @else if is_per_request { " a request" } @else { " a unit" }
        @if part.included > 0 { " after the first " (number(part.included)) }
        @if part.base > 0 { ", plus " (number(part.base)) " a request" }
        (with(&part.when))
        @for (when, credits) in rows().take_while(|(when, _)| !always_fits(when, plan)) { small { (number(credits)) (with(when)) } }
        @for (when, credits) in part.extras.iter().filter(|(when, _)| when.allows_plan(plan)) { small { "+" (number(credits)) (with(when)) } }
        @if let Some(field) = part.reserve.field() { small { "Units are reserved by " code { (field.name) } } }
    }
}

fn limits(route: &Route, Customer { account, site, .. }: &Customer) -> Markup {
    let overrides =
        Overrides { token: None, account: Some(&account.limits), plan: site.config.plans.get(account.plan.as_str()) };
    // The gateway's own capacity, and limits that are only being tried out, are the operator's business.
    let draws = route.buckets.iter().filter(|draw| {
        draw.when.allows_plan(&account.plan) && !draw.bucket.shadow && draw.bucket.scope != Scope::Gateway
    });
    html! {
        @for (draw, limit) in draws.map(|draw| (draw, draw.applied(overrides).limit)).filter(|(_, limit)| *limit != Limit::Unlimited) {
            div {
                (limit)
                @if matches!(limit, Limit::Count(1..)) { " at once" }
                @if draw.bucket.counts != Counts::Requests { " in " (draw.bucket.counts.name()) }
                span.soft {
                    @match draw.bucket.scope { Scope::Token => " per key", Scope::Ip => " per address", _ => " per account" }
                    @if let Some(by) = &draw.bucket.by { " and " (by) }
                    @if !draw.when.alternatives.is_empty() { " with " (draw.when.describe(&route.tests)) }
                }
            }
        }
    }
}

fn ceilings(route: &Route, Customer { account, .. }: &Customer) -> Markup {
    // A value that the gateway sets is for the backend, and may be private.
    let is_shown = |rule: &Rule| !matches!(rule, Rule::Leave | Rule::Set(_));
    html! {
        @for clamp in route.clamps.iter().filter(|clamp| is_shown(clamp.rule(account.entitlement()))) {
            div { code { (clamp.field.name) } ": " (clamp.describe(account.entitlement())) }
        }
        @for (when, _) in route.refusals.iter().filter(|(when, _)| when.allows_plan(&account.plan)) {
            div { "Refused with " (when.describe(&route.tests)) }
        }
    }
}
