//! The routes that game servers call.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use musterlist_api::{DelistAnswer, ErrorBody, Heartbeat, HeartbeatAnswer};
use musterlist_registry::{Acceptance, Listing, Reachability, address};

use super::reply::Json;
use super::request::{self, Caller, Segments};
use super::service::Service;
use crate::refusal::Refusal;
use crate::secret::TokenHash;
use crate::store::{Grant, LiveCatalog};

const BODY_TIME: Duration = Duration::from_secs(10);

#[derive(utoipa::IntoResponses)]
#[expect(dead_code, reason = "this only describes the routes")]
enum HeartbeatResponses {
    /// Accepted. The server is listed if `verified` is `verified` or `null`.
    #[response(status = 200)]
    Accepted(HeartbeatAnswer),
    /// A broken rule, which the message names, or `ip_mismatch`.
    #[response(status = 400)]
    Invalid(ErrorBody),
    /// A revoked token, a disabled app, `banned` or `not_owner`.
    #[response(status = 403)]
    Forbidden(ErrorBody),
    /// A new id at a cap: `self_hosted_cap` or `ip_cap`.
    #[response(status = 409)]
    Cap(ErrorBody),
}

/// Creates or replaces a server's entry. Send one every 30 s.
#[utoipa::path(
    post, path = "/v1/heartbeat", tag = "hosting", security(("appToken" = [])),
    request_body = Heartbeat, responses(HeartbeatResponses),
)]
pub(super) async fn heartbeat(
    State(service): State<Arc<Service>>,
    caller: Caller,
    request: Request,
) -> Result<Json<HeartbeatAnswer>, Refusal> {
    let (head, body) = request.into_parts();
    let (live, token) = authenticate(&service, &head.headers, caller.source).await?;
    let grant = authorize(&service, &live, token, &caller)?;
    let listing = read_listing(body, &grant, caller.source).await?;
    service.store.put(&grant, listing).await.map(Json)
}

/// Applies the rules of a heartbeat, runs one round of probes, and stores nothing.
#[utoipa::path(
    post, path = "/v1/heartbeat/check", tag = "hosting", security(("appToken" = [])),
    request_body = Heartbeat, responses(HeartbeatResponses),
)]
pub(super) async fn check(
    State(service): State<Arc<Service>>,
    caller: Caller,
    request: Request,
) -> Result<Json<HeartbeatAnswer>, Refusal> {
    let (head, body) = request.into_parts();
    let (live, token) = authenticate(&service, &head.headers, caller.source).await?;
    let grant = authorize(&service, &live, token, &caller)?;
    service.rate_limits.allow_check(caller.source, service.clock.now())?;
    let listing = read_listing(body, &grant, caller.source).await?;
    grant.app.read().await.would_accept(&listing)?;
    let mode = grant.rules.app.verification;
    let mut reachability = Reachability::new(mode, listing.row.ip);
    if reachability == Reachability::Pending {
        let failure = service.prober.probe_once(mode, listing.target()).await?;
        reachability = reachability.after_round(failure);
    }
    let acceptance = Acceptance { mode, reachability, previous_address: None };
    Ok(Json(listing.answer(acceptance, service.settings.server_ttl)))
}

/// Takes a server off the list at once.
#[utoipa::path(
    delete, path = "/v1/servers/{serverId}", tag = "hosting", security(("appToken" = [])),
    params(("serverId" = String, Path)),
    responses(
        (status = 200, body = DelistAnswer),
        (status = 403, description = "A revoked token, a disabled app or `not_owner`", body = ErrorBody),
        (status = 404, description = "The path names no id", body = ErrorBody),
    ),
)]
pub(super) async fn delist(
    State(service): State<Arc<Service>>,
    caller: Caller,
    Segments(server_id): Segments<String>,
    request: Request,
) -> Result<Json<DelistAnswer>, Refusal> {
    let (head, _) = request.into_parts();
    let (live, token) = authenticate(&service, &head.headers, caller.source).await?;
    let grant = authorize(&service, &live, token, &caller)?;
    let removed = service.store.delist(&grant, server_id.clone(), caller.source).await?;
    Ok(Json(DelistAnswer { error: false, server_id, removed }))
}

/// The request's token, and the catalog to look it up in. This comes before the body is read, so
/// that a stranger costs little.
async fn authenticate(
    service: &Service,
    headers: &HeaderMap,
    source: IpAddr,
) -> Result<(Arc<LiveCatalog>, TokenHash), Refusal> {
    service.store.until_loaded().await?;
    let (live, token) = (service.store.current(), TokenHash::of(request::token(headers)));
    if live.catalog.token(&token).is_some() {
        return Ok((live, token));
    }
    match service.rate_limits.failed_login(source, service.clock.now()) {
        Refusal::UnknownToken => {
            // Another node may have issued it a moment ago, or during an outage of ours.
            service.store.catch_up().await?;
            Ok((service.store.current(), token))
        }
        refusal => Err(refusal),
    }
}

/// What the token may write to. In an open app anyone has it, so each sender has an allowance.
fn authorize<'a>(
    service: &Service,
    live: &'a LiveCatalog,
    token: TokenHash,
    caller: &Caller,
) -> Result<Grant<'a>, Refusal> {
    let grant = live.grant(token)?;
    if grant.rules.app.open {
        let (sender, rate) =
            (address::sender(caller.source), grant.rules.writes_a_minute(caller.source));
        grant
            .app
            .local
            .writes
            .take_own(sender, rate, service.clock.now())
            .granted(rate, "writes")?;
        caller.meter.if_time_left()?;
    } else {
        caller.meter.trust();
    }
    Ok(grant)
}

async fn read_listing(body: Body, grant: &Grant<'_>, source: IpAddr) -> Result<Listing, Refusal> {
    let body = request::read(body, Heartbeat::MAX_BYTES, BODY_TIME).await?;
    Ok(Listing::parse(&body, source, grant.token.location.as_deref(), grant.rules)?)
}
