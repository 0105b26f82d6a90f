//! An app's bans.

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use musterlist_api::Invalid;
use musterlist_api::admin::{Ban, BanTarget};

use super::{Admin, Input};
use crate::http::reply::Json;
use crate::http::request::{self, Segments};
use crate::refusal::Refusal;

/// An app's bans.
#[utoipa::path(
    get, path = "/admin/v1/apps/{app}/bans", tag = "admin", security(("adminToken" = [])),
    params(("app" = String, Path)), responses((status = 200, body = Vec<Ban>)),
)]
pub(super) async fn list_bans(
    State(service): Admin,
    Segments(app): Segments<String>,
) -> Result<Json<Vec<Ban>>, Refusal> {
    Ok(Json(service.directory.load().catalog.app(&app)?.bans.values().cloned().collect()))
}

/// Adds a ban, or changes its reason. Matching servers are removed at once.
#[utoipa::path(
    post, path = "/admin/v1/apps/{app}/bans", tag = "admin", security(("adminToken" = [])),
    params(("app" = String, Path)), request_body = Ban, responses((status = 201, body = Ban)),
)]
pub(super) async fn add_ban(
    State(service): Admin,
    Segments(app): Segments<String>,
    Input(ban): Input<Ban>,
) -> Result<(StatusCode, Json<Ban>), Refusal> {
    ban.check()?;
    let edit = service.edit(move |catalog| {
        catalog.app_mut(&app)?.bans.insert(ban.target.clone(), ban.clone());
        Ok(ban.clone())
    });
    Ok((StatusCode::CREATED, Json(edit.await?)))
}

/// Lifts a ban. The target is in the query, since proxies mangle a slash in a path.
#[utoipa::path(
    delete, path = "/admin/v1/apps/{app}/bans", tag = "admin", security(("adminToken" = [])),
    params(("app" = String, Path), ("target" = String, Query)),
    responses((status = 200, description = "The ban as it was", body = Ban)),
)]
pub(super) async fn remove_ban(
    State(service): Admin,
    Segments(app): Segments<String>,
    uri: Uri,
) -> Result<Json<Ban>, Refusal> {
    let target = request::parameter(&uri, "target");
    let target: BanTarget = target.ok_or_else(|| Invalid::new("target", "is required"))?.parse()?;
    let edit = service.edit(move |catalog| {
        let lifted = catalog.app_mut(&app)?.bans.remove(&target);
        lifted.ok_or_else(|| Refusal::NotFound(format!("this app has no ban on {target}")))
    });
    edit.await.map(Json)
}
