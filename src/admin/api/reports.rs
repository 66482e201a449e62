//! What accounts have used.

use axum::Json;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{ApiResult, Paging};
use crate::admin::App;
use crate::admin::input::{Named, Query};
use crate::manage::accounts;
use crate::manage::filter::HistoryQuery;
use crate::manage::reports::{self, FoundRequest, LedgerPage, RequestPage, Usage};
use crate::manage::statements::{self, Statements};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Days {
    /// The first day, in UTC. By default there are 30.
    #[param(format = Date)]
    from: Option<String>,
    /// The last day; today by default.
    #[param(format = Date)]
    to: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Month {
    /// Only the periods whose last moment is in this month, in UTC.
    #[param(example = "2030-01")]
    month: Option<String>,
}

/// List an account's statements, newest first
#[utoipa::path(
    get, path = "/v1/accounts/{name}/statements", params(("name" = String, Path, example = "acme"), Month),
    responses((status = 200, body = Statements))
)]
pub async fn list_statements(app: App, Named(name): Named, Query(query): Query<Month>) -> ApiResult<Statements> {
    let wanted = statements::of_month(query.month.as_deref())?;
    let statements = statements::of_account(&app.store, &app.config.load_full(), &name, &wanted).await?;
    Ok(Json(Statements { statements }))
}

/// Show an account's usage by day and route
#[utoipa::path(
    get, path = "/v1/accounts/{name}/usage", params(("name" = String, Path, example = "acme"), Days),
    responses((status = 200, body = Usage))
)]
pub async fn show_usage(app: App, Named(name): Named, Query(days): Query<Days>) -> ApiResult<Usage> {
    let account = accounts::find(&app.store, &name).await?.account.id;
    Ok(Json(reports::usage(&app.store, account, days.from.as_deref(), days.to.as_deref()).await?))
}

/// List an account's requests on routes with a cost, newest first
#[utoipa::path(
    get, path = "/v1/accounts/{name}/requests", params(("name" = String, Path, example = "acme"), HistoryQuery, Paging),
    responses((status = 200, body = RequestPage))
)]
pub async fn list_requests(app: App, Named(name): Named, Query(query): Query<HistoryQuery>) -> ApiResult<RequestPage> {
    let account = accounts::find(&app.store, &name).await?.account.id;
    Ok(Json(reports::requests_matching(&app.store, account, &query).await?))
}

/// List the ledger entries that moved an account's credits, newest first
#[utoipa::path(
    get, path = "/v1/accounts/{name}/ledger", params(("name" = String, Path, example = "acme"), HistoryQuery, Paging),
    responses((status = 200, body = LedgerPage))
)]
pub async fn list_entries(app: App, Named(name): Named, Query(query): Query<HistoryQuery>) -> ApiResult<LedgerPage> {
    let account = accounts::find(&app.store, &name).await?.account.id;
    Ok(Json(reports::ledger_matching(&app.store, account, &query).await?))
}

/// Look a request up by its `X-Request-Id`
#[utoipa::path(
    get, path = "/v1/requests/{id}", params(("id" = String, Path)),
    responses((status = 200, body = FoundRequest))
)]
pub async fn show_request(app: App, Named(id): Named) -> ApiResult<FoundRequest> {
    Ok(Json(reports::request(&app.store, &id).await?))
}
