//! The page that settles a dispute about one request.

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use maud::html;

use super::session::Operator;
use super::widgets::{self, account_link, card, moment, table};
use super::{account, layout, search};
use crate::admin::App;
use crate::domain::id::RequestId;
use crate::domain::time;
use crate::manage::Error;
use crate::manage::reports::{self, FoundRequest};
use crate::web::charges::{job_badge, pricing, status};
use crate::web::failure::Failure;
use crate::web::input::Named;

pub async fn request(app: App, operator: Operator, Named(id): Named) -> Result<Response, Failure> {
    let FoundRequest { account, request } = match (reports::request(&app.store, &id).await, id.parse::<RequestId>()) {
        (Err(Error::NotFound(_)), Ok(id)) => {
            let oldest_kept = app.config.load().retention.map(|kept| app.store.now() - time::millis(kept));
            if oldest_kept.is_some_and(|oldest| id.time() < oldest) {
                return Err(Failure::not_found("this request is older than `retention`; only its day's sum is kept"));
            }
            return Ok((StatusCode::NOT_FOUND, search::unrecorded_request(&operator, id)).into_response());
        }
        (found, _) => found?,
    };
    let entries = app.store.session().await?.entries_of_request(&request.id).await?;
    let facts = html! {
        dl.facts {
            dt { "Account" } dd { (account_link(&account)) }
            dt { "Token" }
            dd { a href=(widgets::token_path(&account, &request.token)) { code { (request.token) } } }
            dt { "Time" } dd { (moment(request.at)) " UTC" }
            dt { "Route" } dd { (request.route) }
            dt { "Status" } dd { (status(request.status)) }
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
