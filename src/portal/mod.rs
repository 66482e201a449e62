//! The portal: the port on which customers serve themselves.
//!
//! It faces the internet. A page gets its account from the session alone, and an id of another account's is not found.

mod billing;
mod example;
mod gate;
mod keys;
mod oidc;
mod overview;
mod payments;
mod prices;
mod session;
mod sign_in;
mod site;
mod stripe_events;
mod subscription;
mod throttle;
mod usage;
mod webhooks;

use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::Router;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};

use self::throttle::Throttle;
use crate::admission::Admission;
use crate::config::Config;
use crate::manage::portal_links;
use crate::store::Store;
use crate::telemetry::Metrics;
use crate::web;
use crate::web::failure::Failure;
use crate::web::frame::Frame;

const HOME: &str = "/";
const KEYS: &str = "/keys";
const USAGE: &str = "/usage";
const BILLING: &str = "/billing";
const WEBHOOKS: &str = "/webhooks";
const PRICES: &str = "/prices";
const SIGN_OUT: &str = "/sign-out";

#[derive(Clone)]
pub struct State {
    config: Arc<ArcSwap<Config>>,
    store: Store,
    admission: Arc<Admission>,
    metrics: Arc<Metrics>,
    throttle: Arc<Throttle>,
}

/// The state, as a handler asks for it.
type App = axum::extract::State<State>;

impl State {
    pub fn new(config: Arc<ArcSwap<Config>>, store: Store, admission: Arc<Admission>, metrics: Arc<Metrics>) -> Self {
        Self { config, store, admission, metrics, throttle: Arc::default() }
    }
}

pub fn router(state: State) -> Router {
    let pages = Router::new()
        .route(HOME, get(overview::show))
        .route(KEYS, get(keys::show).post(keys::create))
        .route("/keys/{id}/name", post(keys::rename))
        .route("/keys/{id}/budget", post(keys::set_budget))
        .route("/keys/{id}/rotate", post(keys::rotate))
        .route("/keys/{id}/revoke", post(keys::revoke))
        .route(USAGE, get(usage::show))
        .route("/usage/request", get(usage::request))
        .route("/usage.csv", get(usage::download))
        .route("/statements.csv", get(usage::download_statements))
        .route(BILLING, get(billing::show))
        .route("/billing/credits", post(payments::buy))
        .route("/billing/plan", post(payments::choose_plan))
        .route("/billing/cancel", post(payments::cancel))
        .route("/billing/keep", post(payments::keep))
        .route("/billing/details", post(payments::details))
        .route(WEBHOOKS, get(webhooks::show).post(webhooks::add))
        .route("/webhooks/rotate", post(webhooks::rotate))
        .route("/webhooks/{id}/test", post(webhooks::send_test))
        .route("/webhooks/{id}/delete", post(webhooks::delete))
        .route("/deliveries/{id}/replay", post(webhooks::replay))
        .route(PRICES, get(prices::show))
        .route_layer(from_fn_with_state(state.clone(), gate::for_customers))
        .route(portal_links::PATH, get(sign_in::show_link).post(sign_in::use_link))
        .route(oidc::START, get(oidc::start))
        .route(oidc::CALLBACK, get(oidc::finish))
        .route(SIGN_OUT, post(sign_in::sign_out))
        .fallback(async || Failure::not_found("there is no such page"))
        .method_not_allowed_fallback(Failure::no_such_method)
        .layer(from_fn_with_state(state.clone(), gate::for_browsers))
        .route(stripe_events::PATH, stripe_events::route());
    web::protect(pages.merge(Frame { name: "", base: "" }.assets())).with_state(state)
}
