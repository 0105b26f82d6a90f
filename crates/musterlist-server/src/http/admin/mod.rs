//! The admin API. Every route needs the admin token, and APP is a public id or a name.

mod apps;
mod bans;
mod input;
mod locations;
mod metrics;
mod player_keys;
mod tokens;
mod transfer;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use input::Admin;
use utoipa_axum::router::UtoipaMethodRouter;
use utoipa_axum::routes;

use super::request::{self, Caller};
use super::routes::{Readers, Routes};
use super::service::Service;
use crate::refusal::Refusal;
use crate::secret::TokenHash;

pub(super) fn add_routes(table: &mut Routes, service: &Arc<Service>) {
    let mut add = |label, (schemas, paths, handlers): UtoipaMethodRouter<Arc<Service>>| {
        let guarded = handlers.route_layer(from_fn_with_state(service.clone(), authenticate));
        table.api(label, Readers::OurPages, (schemas, paths, guarded));
    };
    add("admin", routes!(apps::list_apps, apps::create_app));
    add("admin", routes!(apps::show_app, apps::change_app, apps::delete_app));
    add("admin", routes!(apps::live_servers));
    add("admin", routes!(apps::history));
    add("admin", routes!(tokens::list_tokens, tokens::create_token));
    add("admin", routes!(tokens::revoke_token));
    add("admin", routes!(player_keys::list_player_keys, player_keys::add_player_key));
    add("admin", routes!(player_keys::remove_player_key));
    add("admin", routes!(bans::list_bans, bans::add_ban, bans::remove_ban));
    add("admin", routes!(locations::list_locations));
    add("admin", routes!(locations::put_location, locations::remove_location));
    add("admin", routes!(transfer::export));
    add("admin", routes!(transfer::import));
    add("status", routes!(metrics::metrics));
}

async fn authenticate(
    State(service): Admin,
    caller: Caller,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    if TokenHash::of(request::token(request.headers())) != service.admin_token {
        return Err(service.rate_limits.failed_login(caller.source, service.clock.now()));
    }
    caller.meter.trust();
    service.store.until_loaded().await?;
    // One command's requests may reach different nodes. In an outage, reading must still work.
    _ = service.store.catch_up().await;
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}
