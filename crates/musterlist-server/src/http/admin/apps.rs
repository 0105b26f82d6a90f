//! Apps, and what is live in them.

use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use musterlist_api::Invalid;
use musterlist_api::admin::{AppChange, AppStatus, CreatedApp, LiveServers, Sample};
use musterlist_index::Scope;

use super::{Admin, Input, tokens};
use crate::directory::LiveApp;
use crate::http::list;
use crate::http::reply::Json;
use crate::http::request::{self, Caller, Segments};
use crate::refusal::Refusal;
use crate::service::Service;
use crate::{clock, secret};

/// The service's public URL, as the caller would reach it.
pub(super) struct ServiceUrl(String);

impl FromRequestParts<Arc<Service>> for ServiceUrl {
    type Rejection = Refusal;

    async fn from_request_parts(
        parts: &mut Parts,
        service: &Arc<Service>,
    ) -> Result<Self, Refusal> {
        let caller = Caller::from_request_parts(parts, service).await?;
        Ok(Self(service.origin.url_for(parts, &caller)))
    }
}

fn live_app(service: &Service, id_or_name: &str) -> Result<LiveApp, Refusal> {
    let directory = service.directory.load();
    Ok(directory.apps[&directory.catalog.app(id_or_name)?.app.public_id].clone())
}

fn status(live: &LiveApp, ServiceUrl(url): &ServiceUrl) -> AppStatus {
    let (app, counts) = (live.rules.app.clone(), live.state.fleet.read().index().counts());
    AppStatus {
        list_url: format!("{url}/v1/apps/{}/servers", app.public_id),
        service_url: url.clone(),
        app,
        listed_servers: counts.listed,
        hidden_servers: counts.hidden,
        players: counts.players,
    }
}

/// Every app, by name.
#[utoipa::path(
    get, path = "/admin/v1/apps", tag = "admin", security(("adminToken" = [])),
    responses((status = 200, body = Vec<AppStatus>)),
)]
pub(super) async fn list_apps(State(service): Admin, url: ServiceUrl) -> Json<Vec<AppStatus>> {
    let mut apps: Vec<_> =
        service.directory.load().apps.values().map(|a| status(a, &url)).collect();
    apps.sort_by_cached_key(|status| status.app.name.to_lowercase());
    Json(apps)
}

/// Creates an app and its first token.
#[utoipa::path(
    post, path = "/admin/v1/apps", tag = "admin", security(("adminToken" = [])),
    request_body = AppChange, responses((status = 201, body = CreatedApp)),
)]
pub(super) async fn create_app(
    State(service): Admin,
    url: ServiceUrl,
    Input(settings): Input<AppChange>,
) -> Result<(StatusCode, Json<CreatedApp>), Refusal> {
    let (fresh_id, issued, date) = (secret::random("dscp_", 32), tokens::issue(), clock::date());
    let token = issued.clone();
    let edit = service.edit(move |catalog| {
        let id = catalog.create_app(settings.clone(), &fresh_id, date)?;
        catalog.add_token(&id, &token, None, date).map(|()| id)
    });
    let status = status(&live_app(&service, &edit.await?)?, &url);
    Ok((StatusCode::CREATED, Json(CreatedApp { status, issued })))
}

/// One app.
#[utoipa::path(
    get, path = "/admin/v1/apps/{app}", tag = "admin", security(("adminToken" = [])),
    params(("app" = String, Path)), responses((status = 200, body = AppStatus)),
)]
pub(super) async fn show_app(
    State(service): Admin,
    url: ServiceUrl,
    Segments(app): Segments<String>,
) -> Result<Json<AppStatus>, Refusal> {
    Ok(Json(status(&live_app(&service, &app)?, &url)))
}

/// Changes an app's settings. Live servers that they forbid are removed at once.
#[utoipa::path(
    patch, path = "/admin/v1/apps/{app}", tag = "admin", security(("adminToken" = [])),
    params(("app" = String, Path)), request_body = Option<AppChange>,
    responses((status = 200, body = AppStatus)),
)]
pub(super) async fn change_app(
    State(service): Admin,
    url: ServiceUrl,
    Segments(app): Segments<String>,
    Input(change): Input<AppChange>,
) -> Result<Json<AppStatus>, Refusal> {
    let edit = service.edit(move |catalog| {
        let changed = catalog.app(&app)?.app.clone().changed(change.clone())?;
        Ok(catalog.put_app(changed)?.app.public_id.clone())
    });
    Ok(Json(status(&live_app(&service, &edit.await?)?, &url)))
}

/// Deletes an app with its tokens, bans and servers.
#[utoipa::path(
    delete, path = "/admin/v1/apps/{app}", tag = "admin", security(("adminToken" = [])),
    params(("app" = String, Path)),
    responses((status = 200, description = "The app as it was", body = AppStatus)),
)]
pub(super) async fn delete_app(
    State(service): Admin,
    url: ServiceUrl,
    Segments(app): Segments<String>,
) -> Result<Json<AppStatus>, Refusal> {
    let status = status(&live_app(&service, &app)?, &url);
    let id = status.app.public_id.clone();
    service.edit(move |catalog| Ok(catalog.apps.remove(&id))).await?;
    Ok(Json(status))
}

/// An app's live servers, hidden ones too. Takes every parameter of the public list.
#[utoipa::path(
    get, path = "/admin/v1/apps/{app}/servers", tag = "admin", security(("adminToken" = [])),
    params(
        ("app" = String, Path),
        ("show" = Option<String>, Query, pattern = "^(all|listed|hidden)$"),
    ),
    responses((status = 200, body = LiveServers)),
)]
pub(super) async fn live_servers(
    State(service): Admin,
    Segments(app): Segments<String>,
    uri: Uri,
) -> Result<Json<LiveServers>, Refusal> {
    let scope = match request::parameter(&uri, "show").as_deref() {
        None | Some("all") => Scope::All,
        Some("listed") => Scope::Listed,
        Some("hidden") => Scope::Hidden,
        Some(_) => return Err(Invalid::new("show", "must be all, listed or hidden").into()),
    };
    let (app, query) = (live_app(&service, &app)?, list::parse(&service, &uri)?.query);
    let (fleet, now) = (app.state.fleet.read(), service.clock.now());
    let selection = fleet.index().select(&query, scope);
    let servers = selection.slots.iter().filter_map(|&slot| fleet.describe(slot, now)).collect();
    Ok(Json(LiveServers { servers, total_servers: selection.total }))
}

/// An app's totals for each minute of the last day, oldest first.
#[utoipa::path(
    get, path = "/admin/v1/apps/{app}/history", tag = "admin", security(("adminToken" = [])),
    params(("app" = String, Path)), responses((status = 200, body = Vec<Sample>)),
)]
pub(super) async fn history(
    State(service): Admin,
    Segments(app): Segments<String>,
) -> Result<Json<Vec<Sample>>, Refusal> {
    Ok(Json(live_app(&service, &app)?.state.history.lock().samples()))
}
