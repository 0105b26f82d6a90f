//! Moves the whole catalog out of a service and into another.

use axum::extract::State;
use musterlist_api::admin::Holdings;

use super::{Admin, Input};
use crate::catalog::Export;
use crate::http::reply::Json;
use crate::refusal::Refusal;

/// Every app, token, ban and location.
#[utoipa::path(
    get, path = "/admin/v1/export", tag = "admin", security(("adminToken" = [])),
    responses((status = 200, body = Export)),
)]
pub(super) async fn export(State(service): Admin) -> Json<Export> {
    Json(service.directory.load().catalog.export())
}

/// Adds all that an export holds, or nothing. Its settings win; nothing is removed or unrevoked.
#[utoipa::path(
    post, path = "/admin/v1/import", tag = "admin", security(("adminToken" = [])),
    request_body = Export,
    responses((status = 200, description = "What the service now holds", body = Holdings)),
)]
pub(super) async fn import(
    State(service): Admin,
    Input(export): Input<Export>,
) -> Result<Json<Holdings>, Refusal> {
    let edit = service.edit(move |catalog| {
        catalog.import(export.clone())?;
        Ok(Holdings {
            apps: catalog.apps.len(),
            tokens: catalog.apps.values().map(|record| record.tokens.len()).sum(),
            bans: catalog.apps.values().map(|record| record.bans.len()).sum(),
            locations: catalog.locations.len(),
        })
    });
    edit.await.map(Json)
}
