//! What became of an account's requests.

use axum::Json;
use serde::Deserialize;
use utoipa::IntoParams;

use super::ApiResult;
use crate::admin::App;
use crate::admin::input::{Named, Query};
use crate::manage::accounts;
use crate::manage::period::Period;
use crate::manage::traffic::{self, Traffic};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Hours {
    /// A UTC date or an RFC 3339 time. By default, 90 days ago.
    from: Option<String>,
    /// A UTC date, which is included, or an RFC 3339 time.
    to: Option<String>,
}

/// Count an account's forwarded and refused requests by hour, route and outcome
#[utoipa::path(
    get, path = "/v1/accounts/{name}/traffic", params(("name" = String, Path, example = "acme"), Hours),
    responses((status = 200, body = Traffic))
)]
pub async fn show_traffic(app: App, Named(name): Named, Query(hours): Query<Hours>) -> ApiResult<Traffic> {
    let account = accounts::find(&app.store, &name).await?.account.id;
    let period = Period::parse(hours.from.as_deref(), hours.to.as_deref())?;
    Ok(Json(traffic::list(&app.store, account, period).await?))
}
