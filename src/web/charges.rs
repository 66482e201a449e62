//! How requests, statements and expiring credits are shown, to staff and to customers alike.

use maud::{Markup, html};

use super::widgets::{self, badge, counted, moment, number, table};
use crate::domain::job_record::JobState;
use crate::manage::accounts::AccountView;
use crate::manage::request_view::RequestView;
use crate::manage::statements::{Selection, StatementView};

/// A year of months. The CSV has all.
pub const STATEMENTS_SHOWN: Selection = Selection { newest: 12, ..Selection::ALL };
pub const EXPIRIES_SHOWN: usize = 10;

pub fn status(status: u16) -> Markup {
    let tone = match status {
        ..400 => "good",
        400..500 => "warn",
        _ => "bad",
    };
    badge(tone, &status.to_string())
}

pub fn pricing(request: &RequestView) -> Markup {
    let is_running = request.job.as_ref().is_some_and(|job| job.state == JobState::Open);
    html! {
        dl.facts {
            @if let Some(price) = &request.price { dt { "Price" } dd { (price) } }
            @if let Some(outcome) = &request.outcome { dt { "Outcome" } dd { (outcome) } }
            @if let Some(reserved) = request.reserved { dt { "Reserved" } dd { (counted(reserved, "credit")) } }
            @if let Some(reason) = &request.refund_reason { dt { "Refunded because" } dd { (reason) } }
            dt { @if is_running { "Held until the job ends" } @else { "Charged in the end" } }
            dd {
                strong { (counted(request.credits, "credit")) }
                @if let Some(units) = request.units { " for " (counted(units, "unit")) }
            }
        }
    }
}

pub fn job_badge(state: JobState) -> Markup {
    match state {
        JobState::Open => badge("warn", "Running"),
        JobState::Done => badge("good", "Done"),
        JobState::Failed => badge("bad", "Failed"),
        JobState::Expired => badge("bad", "Expired"),
    }
}

pub fn statements(statements: &[StatementView]) -> Markup {
    let headings = html! {
        th { "Period" } th.number.wide { "Opening" } th.number.wide { "Added" } th.number { "Used" }
        th.number.wide { "Expired" } th.number { "Overage" } th.number { "Closing" }
    };
    let rows = html! {
        @for statement in statements {
            tr {
                td {
                    time datetime=(statement.period_start) title={ (statement.period_start) " to " (statement.period_end) } {
                        (statement.period_start.strftime("%Y-%m-%d"))
                    }
                    small { (statement.plan) @if !statement.closed { ", open" } }
                }
                td.number.wide { (widgets::balance(statement.opening)) }
                td.number.wide { (number(statement.granted)) }
                td.number { (number(statement.used)) }
                td.number.wide { (number(statement.expired)) }
                td.number {
                    (number(statement.overage))
                    @if statement.overage != 0 { small { (statement.overage_total) " " (statement.currency) } }
                }
                td.number { (widgets::balance(statement.closing)) }
            }
        }
    };
    table(headings, rows, "There is no statement yet.")
}

pub fn expiring(account: &AccountView, if_empty: &str) -> Markup {
    let rows = html! {
        @for expiring in account.expiring.iter().take(EXPIRIES_SHOWN) {
            tr { td { (moment(expiring.at)) } td.number { (number(expiring.credits)) } }
        }
    };
    table(html! { th { "When" } th.number { "Credits" } }, rows, if_empty)
}
