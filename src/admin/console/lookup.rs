//! The page that settles a dispute about one request.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use maud::{Markup, html};

use super::session::Operator;
use super::widgets::{self, account_link, badge, card, counted, moment, table};
use super::{account, layout, search};
use crate::admin::App;
use crate::admin::failure::Failure;
use crate::admin::input::Named;
use crate::domain::job_record::JobState;
use crate::domain::time;
use crate::manage::Error;
use crate::manage::reports::{self, FoundRequest};
use crate::manage::request_view::RequestView;

pub async fn request(app: App, operator: Operator, Named(id): Named) -> Result<Response, Failure> {
    let FoundRequest { account, request } = match (reports::request(&app.store, &id).await, id.parse()) {
        (Err(Error::NotFound(_)), Ok(id)) => {
            return Ok((StatusCode::NOT_FOUND, search::unrecorded_request(&operator, id)).into_response());
        }
        (found, _) => found?,
    };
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
            dd { a href=(widgets::token_path(&account, &request.token)) { code { (request.token) } } }
            dt { "Time" } dd { (moment(request.at)) " UTC" }
            dt { "Route" } dd { (request.route) }
            dt { "Status" } dd { (badge(tone, &request.status.to_string())) }
            @if let Some(job) = &request.job {
                dt { "Job" } dd { (job_badge(job.state)) " " (job.kind) " " code { (job.id) } }
            }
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
        (card("How it was priced", "", pricing(&request)))
        (card("Its ledger entries", "", table(headings, rows, "")))
    };
    Ok(layout::page(&operator, "", &request.id, content).into_response())
}

fn pricing(request: &RequestView) -> Markup {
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

fn job_badge(state: JobState) -> Markup {
    match state {
        JobState::Open => badge("warn", "Running"),
        JobState::Done => badge("good", "Done"),
        JobState::Failed => badge("bad", "Failed"),
        JobState::Expired => badge("bad", "Expired"),
    }
}
