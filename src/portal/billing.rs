//! The Billing page: the plan, what credits cost, and a quote.

use maud::{Markup, html};
use serde::Deserialize;

use super::session::Customer;
use super::{App, BILLING, site};
use crate::domain::plan::Cap;
use crate::domain::price::{Prices, Quote};
use crate::domain::wallet::Wallet;
use crate::manage::accounts::{self, AccountView};
use crate::web::failure::Failure;
use crate::web::input::Query;
use crate::web::widgets::{self, card, counted, moment, number, table};

#[derive(Deserialize)]
pub struct View {
    credits: Option<String>,
}

pub async fn show(app: App, customer: Customer, Query(View { credits }): Query<View>) -> Result<Markup, Failure> {
    let config = &customer.site.config;
    let (stored, wallet) = accounts::current(&app.store, config, &customer.account.name).await?;
    let account = AccountView::new(&app.store, config, stored, wallet.as_ref());
    let content = html! {
        div.columns {
            div.stack {
                (card("Credits", "", purchase(&customer, credits.as_deref())))
                @if account.price_per_1000.is_none() && !config.prices.tiers.is_empty() {
                    (card("Rates", "A purchase takes one rate as a whole", rates(&config.prices)))
                }
            }
            div.stack { (card("Your plan", "", plan(&account, wallet.as_ref()))) }
        }
    };
    Ok(customer.page(BILLING, "Billing", content))
}

fn purchase(customer: &Customer, credits: Option<&str>) -> Markup {
    let prices = &customer.site.config.prices;
    html! {
        @if customer.account.price.is_some() || !prices.tiers.is_empty() {
            form.row action=(BILLING) {
                input type="number" name="credits" min=(prices.minimum) value=[credits] placeholder="Number of credits"
                    aria-label="Number of credits" required;
                button { "Get a quote" }
            }
        }
        div.prose {
            @match credits.map(|credits| quote(customer, credits)) {
                Some(Ok(Quote { credits, currency, per_1000, total })) => p.notice.good role="status" {
                    (counted(credits, "credit")) " for " strong { (total) " " (currency) } ", at " (per_1000) " per 1,000."
                },
                Some(Err(failure)) => (site::problem(&failure)),
                None => {},
            }
            p.soft { "Payments are not taken here. To buy credits or change your plan, contact " (customer.site.portal.name) "." }
        }
    }
}

fn quote(Customer { account, site, .. }: &Customer, credits: &str) -> Result<Quote, Failure> {
    let credits = credits.trim().parse().map_err(|_| Failure::invalid("`credits` must be a whole number"))?;
    site.config.prices.quote(credits, account.price).map_err(Failure::invalid)
}

fn rates(prices: &Prices) -> Markup {
    let rows = html! {
        @for tier in &prices.tiers {
            tr {
                td { @if let Some(most) = tier.up_to { "Up to " (number(most)) } @else if prices.tiers.len() > 1 { "More" } @else { "Any number" } }
                td.number { (tier.price) " " (prices.currency) }
            }
        }
    };
    table(html! { th { "Credits" } th.number { "Per 1,000" } }, rows, "")
}

fn plan(account: &AccountView, wallet: Option<&Wallet>) -> Markup {
    let terms = wallet.map(Wallet::terms);
    html! {
        dl.facts {
            dt { "Plan" } dd { (account.plan) }
            @if let Some(next) = &account.next_plan { dt { "Next plan" } dd { (next) } }
            dt { "Balance" } dd { (widgets::balance(account.credits)) }
            @if let Some(allowance) = terms.and_then(|terms| terms.allowance()) {
                dt { "Allowance" } dd { (number(allowance.credits)) "/" (allowance.period) }
            }
            dt { "Period ends" } dd { (moment(account.period_end)) }
            @if let Some((terms, price)) = terms.filter(|terms| terms.overage() > 0).and_then(|terms| Some((terms, terms.plan.overage_price?))) {
                dt { "Overage" }
                dd {
                    @if terms.overage() == Cap::Unlimited.credits() { "Unlimited" } @else { "Up to " (number(terms.overage())) }
                    br; small { (price) " " (terms.plan.currency) " per 1,000" }
                }
            }
        }
    }
}
