//! The console: pages rendered here, with plain forms and no scripts.

mod account;
mod accounts;
mod actions;
mod backends;
mod chart;
mod digest;
mod forms;
mod health;
mod layout;
mod ledger;
mod limits;
mod lookup;
mod overview;
mod periods;
mod refusals;
mod resubmit;
mod search;
mod session;
mod spending;
mod tokens;
mod traffic;
mod webhooks;
mod widgets;

use std::sync::Arc;

use axum::extract::Request;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, get, post};
use axum::{Extension, Router};
use http::{Method, StatusCode, header};
use maud::html;

use self::digest::Digests;
use self::session::Operator;
use super::failure::Failure;
use super::input::read_body;
use super::{App, State};

const HOME: &str = "/console";
const FIND: &str = "/console/find";
const ACCOUNTS: &str = "/console/accounts";
const BACKENDS: &str = "/console/backends";
const END_JOB: &str = "/console/jobs/end";

pub fn router(state: &State) -> Router<State> {
    let asset = |kind, text| get(([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=300")], text));
    Router::new()
        .route(HOME, get(overview::show).layer(Extension(Arc::<Digests>::default())))
        .route(ACCOUNTS, get(accounts::list).post(accounts::create))
        .route("/console/accounts/{name}", get(account::show).post(actions::perform))
        .route(BACKENDS, get(backends::show))
        .route(END_JOB, post(backends::end_job))
        .route("/console/accounts/{name}/spending.csv", get(spending::download))
        .route("/console/accounts/{name}/statements.csv", get(periods::download))
        .route("/console/accounts/{name}/ledger", get(ledger::show))
        .route(FIND, get(search::by_link).post(search::by_form))
        .route("/console/requests/{id}", get(lookup::request))
        .route("/console/sign-out", post(session::sign_out))
        .route("/console/{*rest}", any(async || Failure::not_found("there is no such page")))
        .layer(from_fn_with_state(state.clone(), for_operators))
        .route("/console/sign-in", get(Redirect::to(HOME)).post(session::sign_in))
        .route("/console/style.css", asset("text/css; charset=utf-8", include_str!("style.css")))
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("icon.svg")))
        .route("/console/", get(Redirect::to(HOME)))
        .route("/", get(Redirect::to(HOME)))
}

/// Asks anyone else to sign in, and shows failures as pages.
async fn for_operators(app: App, request: Request, next: Next) -> Result<Response, Failure> {
    let Some(operator) = Operator::of(&app, request.headers()) else {
        let wanted = request.uri().path_and_query().map_or(HOME, |target| target.as_str());
        let wanted = if wanted == "/console/sign-out" { HOME } else { wanted };
        let lost = (request.method() == Method::POST).then_some("You were signed out, so nothing was changed.");
        return Ok(session::sign_in_page(wanted, lost));
    };
    let (mut head, body) = request.into_parts();
    head.extensions.insert(operator.clone());
    let (is_form, path) = (head.method == Method::POST, head.uri.path().to_owned());
    let body = read_body(Request::from_parts(head.clone(), body)).await?;
    let mut response = next.run(Request::from_parts(head, body.clone().into())).await;
    let Some(failure) = response.extensions_mut().remove::<Failure>() else { return Ok(response) };
    let title = failure.status.canonical_reason().unwrap_or_default();
    let content = html! {
        div.heading { h1 { (title) } }
        @if is_form && failure.status == StatusCode::SERVICE_UNAVAILABLE {
            (resubmit::notice(&failure))
            (resubmit::form(&path, &body))
        } @else {
            (widgets::complaint(&failure.message))
        }
    };
    Ok((failure.status, layout::page(&operator, "", title, content)).into_response())
}
