//! Links to the portal.

use axum::Json;
use http::StatusCode;

use crate::admin::App;
use crate::manage::Actor;
use crate::manage::portal_links::{self, PortalLink};
use crate::web::failure::Failure;
use crate::web::input::Named;

/// Make a link that signs in to the account's portal once, within 15 minutes
#[utoipa::path(
    post,
    path = "/v1/accounts/{name}/portal-links",
    params(("name" = String, Path, example = "acme")),
    responses((status = 201, body = PortalLink))
)]
pub async fn create_portal_link(
    app: App,
    actor: Actor,
    Named(name): Named,
) -> Result<(StatusCode, Json<PortalLink>), Failure> {
    Ok((StatusCode::CREATED, Json(portal_links::create(&app.store, &actor, &app.config.load_full(), &name).await?)))
}
