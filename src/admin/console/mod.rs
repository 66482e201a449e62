//! The console: the pages on which staff do their work.

mod account;
mod accounts;
mod actions;
mod audit;
mod backends;
mod digest;
mod forms;
mod gate;
mod health;
mod layout;
mod ledger;
mod limits;
mod lookup;
mod outcome;
mod overview;
mod periods;
mod refusals;
mod search;
mod session;
mod sign_in;
mod spending;
mod stripe;
mod tokens;
mod traffic;
mod webhooks;
mod widgets;

use std::sync::Arc;

use axum::middleware::from_fn_with_state;
use axum::response::Redirect;
use axum::routing::{any, get, post};
use axum::{Extension, Router};

use self::digest::Digests;
use self::session::Seen;
use super::State;
use crate::web::failure::Failure;
use crate::web::frame::Frame;
use crate::web::{chart, resubmit};

const HOME: &str = "/console";
const FIND: &str = "/console/find";
const ACCOUNTS: &str = "/console/accounts";
const BACKENDS: &str = "/console/backends";
const END_JOB: &str = "/console/jobs/end";
const AUDIT: &str = "/console/audit";
const SIGN_IN: &str = "/console/sign-in";
const SIGN_OUT: &str = "/console/sign-out";
/// These work while the database is down, since that is when they are needed.
const STATUS_PAGES: &[&str] = &[HOME, BACKENDS];

const FRAME: Frame = Frame { name: "metergate", base: HOME };

pub fn router(state: &State) -> Router<State> {
    Router::new()
        .route(HOME, get(overview::show).layer(Extension(Arc::<Digests>::default())))
        .route(ACCOUNTS, get(accounts::list).post(accounts::create))
        .route("/console/accounts/{name}", get(account::show).post(outcome::perform))
        .route(BACKENDS, get(backends::show))
        .route(END_JOB, post(backends::end_job))
        .route(stripe::DISMISS, post(stripe::dismiss))
        .route("/console/accounts/{name}/spending.csv", get(spending::download))
        .route("/console/accounts/{name}/statements.csv", get(periods::download))
        .route("/console/accounts/{name}/ledger", get(ledger::show))
        .route(FIND, get(search::by_link).post(search::by_form))
        .route(AUDIT, get(audit::show))
        .route("/console/requests/{id}", get(lookup::request).post(lookup::refund))
        .route("/console/{*rest}", any(async || Failure::not_found("there is no such page")))
        .layer(from_fn_with_state(state.clone(), gate::for_operators))
        .route(SIGN_IN, get(Redirect::to(HOME)).post(sign_in::sign_in))
        .route(SIGN_OUT, get(Redirect::to(HOME)).post(sign_in::sign_out))
        .layer(Extension(Arc::<Seen>::default()))
        .merge(FRAME.assets())
        .route("/console/", get(Redirect::to(HOME)))
        .route("/", get(Redirect::to(HOME)))
}
