//! The locations, which all apps share.

use axum::extract::State;
use musterlist_api::Location;
use musterlist_api::admin::NewLocation;

use super::input::{Admin, Input};
use crate::http::reply::Json;
use crate::http::request::Segments;
use crate::refusal::Refusal;

/// Every location, past any cache and the rate limit.
#[utoipa::path(
    get, path = "/admin/v1/locations", tag = "admin", security(("adminToken" = [])),
    responses((status = 200, body = Vec<Location>)),
)]
pub(super) async fn list_locations(State(service): Admin) -> Json<Vec<Location>> {
    Json(service.store.current().catalog.locations().cloned().collect())
}

/// Adds or replaces a location.
#[utoipa::path(
    put, path = "/admin/v1/locations/{id}", tag = "admin", security(("adminToken" = [])),
    params(("id" = String, Path, pattern = "^[A-Za-z0-9_-]{1,30}$")),
    request_body = Option<NewLocation>, responses((status = 200, body = Location)),
)]
pub(super) async fn put_location(
    State(service): Admin,
    Segments(id): Segments<String>,
    Input(NewLocation { name, ping_url, enabled }): Input<NewLocation>,
) -> Result<Json<Location>, Refusal> {
    let name = name.unwrap_or_else(|| id.clone());
    let location = Location { id, name, ping_url, enabled: enabled.unwrap_or(true) };
    location.check()?;
    let edit = service.store.edit(move |draft| {
        draft.put_location(location.clone());
        Ok(location.clone())
    });
    edit.await.map(Json)
}

/// Removes a location. Servers that name it are unmeasured from then on.
#[utoipa::path(
    delete, path = "/admin/v1/locations/{id}", tag = "admin", security(("adminToken" = [])),
    params(("id" = String, Path)),
    responses((status = 200, description = "The location as it was", body = Location)),
)]
pub(super) async fn remove_location(
    State(service): Admin,
    Segments(id): Segments<String>,
) -> Result<Json<Location>, Refusal> {
    service.store.edit(move |draft| draft.remove_location(&id)).await.map(Json)
}
