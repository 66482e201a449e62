//! The audit log.

use axum::Json;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{ApiResult, Paging};
use crate::admin::App;
use crate::manage::audit::{self, AuditPage};
use crate::web::input::Query;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Only this account's.
    account: Option<String>,
    #[param(ignore)]
    limit: Option<String>,
    #[param(ignore)]
    cursor: Option<String>,
}

/// List who changed what, newest first
#[utoipa::path(get, path = "/v1/audit", params(Filter, Paging), responses((status = 200, body = AuditPage)))]
pub async fn list_audit(app: App, Query(Filter { account, limit, cursor }): Query<Filter>) -> ApiResult<AuditPage> {
    Ok(Json(audit::list(&app.store, account.as_deref(), limit.as_deref(), cursor.as_deref()).await?))
}
