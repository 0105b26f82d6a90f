//! The admin API. Every route needs the admin token, and APP is a public id or a name.

mod apps;
mod bans;
mod locations;
mod metrics;
mod tokens;
mod transfer;

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequest, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use musterlist_api::Invalid;
use serde::de::DeserializeOwned;
use utoipa_axum::routes;

use super::Routes;
use super::request::{self, Caller};
use crate::refusal::Refusal;
use crate::secret::TokenHash;
use crate::service::Service;

/// Enough for an export with some hundred thousand bans.
const MAX_BODY_BYTES: usize = 64 << 20;

type Admin = State<Arc<Service>>;

pub(super) fn routes(service: &Arc<Service>) -> Routes {
    Routes::new()
        .routes(routes!(apps::list_apps, apps::create_app))
        .routes(routes!(apps::show_app, apps::change_app, apps::delete_app))
        .routes(routes!(apps::live_servers))
        .routes(routes!(apps::history))
        .routes(routes!(tokens::list_tokens, tokens::create_token))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(bans::list_bans, bans::add_ban, bans::remove_ban))
        .routes(routes!(locations::list_locations))
        .routes(routes!(locations::put_location, locations::remove_location))
        .routes(routes!(transfer::export))
        .routes(routes!(transfer::import))
        .routes(routes!(metrics::metrics))
        .route_layer(from_fn_with_state(service.clone(), authenticate))
}

async fn authenticate(
    State(service): Admin,
    caller: Caller,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    if TokenHash::of(request::token(request.headers())) != service.admin_token {
        return Err(service.guard.failed_login(caller.source, service.clock.now()));
    }
    service.until_loaded().await?;
    // One command's requests may reach different nodes. In an outage, reading must still work.
    _ = service.store.catch_up().await;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

/// A JSON body, whatever its `Content-Type`. No body is an empty object.
struct Input<T>(T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Input<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request<Body>, _: &S) -> Result<Self, Refusal> {
        let body = request::read(request.into_body(), MAX_BODY_BYTES).await?;
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii();
        if !json.is_empty() && !json.starts_with(b"{") {
            return Err(Invalid::new("the body", "must be JSON in UTF-8, starting with {").into());
        }
        let json = if json.is_empty() { b"{}" } else { json };
        let wrong = |error: &dyn std::fmt::Display| {
            Refusal::from(Invalid::new("the body", format_args!("is wrong: {error}")))
        };
        let mut reader = serde_json::Deserializer::from_slice(json);
        let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| wrong(&error))?;
        reader.end().map_err(|error| wrong(&error))?;
        Ok(Self(value))
    }
}
