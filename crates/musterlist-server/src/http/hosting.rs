//! The routes that game servers call.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName};
use musterlist_api::{DelistAnswer, ErrorBody, Heartbeat, HeartbeatAnswer, ServerSecret};
use musterlist_registry::{Acceptance, Listing, Reachability, Sender, address};

use super::reply::Json;
use super::request::{self, Caller, Segments};
use super::service::Service;
use crate::refusal::Refusal;
use crate::secret::{self, TokenHash};
use crate::store::{Grant, LiveCatalog};

const BODY_TIME: Duration = Duration::from_secs(10);

#[derive(serde::Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "this only describes the routes")]
struct SecretHeader {
    /// 16 to 128 printable ASCII characters that the host chooses. In an open app they make the
    /// entry its own, and in any app they let it add an address of the other family.
    #[serde(rename = "Server-Secret")]
    #[param(pattern = "^[!-~][ -~]{14,126}[!-~]$", nullable = false)]
    secret: Option<String>,
}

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
    params(SecretHeader), request_body = Heartbeat, responses(HeartbeatResponses),
)]
pub(super) async fn heartbeat(
    State(service): State<Arc<Service>>,
    caller: Caller,
    request: Request,
) -> Result<Json<HeartbeatAnswer>, Refusal> {
    let (head, body) = request.into_parts();
    let (live, token) = authenticate(&service, &head.headers, caller.source).await?;
    let grant = authorize(&service, &live, token, &caller)?;
    let listing = read_listing(body, &grant, sender(&head.headers, &grant, &caller)?).await?;
    service.store.put(&grant, listing).await.map(Json)
}

/// Applies the rules of a heartbeat, runs one round of probes, and stores nothing.
#[utoipa::path(
    post, path = "/v1/heartbeat/check", tag = "hosting", security(("appToken" = [])),
    params(SecretHeader), request_body = Heartbeat, responses(HeartbeatResponses),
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
    let listing = read_listing(body, &grant, sender(&head.headers, &grant, &caller)?).await?;
    let mode = grant.app.read().await.would_accept(&listing)?;
    let mut reachability = Reachability::new(mode, listing.row.ip);
    if reachability == Reachability::Pending {
        let failure = service.prober.probe_once(listing.probe(mode)).await?;
        reachability = reachability.after_round(failure);
    }
    let acceptance = Acceptance { mode, reachability, previous_address: None, join_code: None };
    let life = listing.life(service.settings.server_ttl);
    Ok(Json(listing.answer(acceptance, life)))
}

/// Takes a server off the list at once.
#[utoipa::path(
    delete, path = "/v1/servers/{serverId}", tag = "hosting", security(("appToken" = [])),
    params(("serverId" = String, Path), SecretHeader),
    responses(
        (status = 200, body = DelistAnswer),
        (status = 400, description = "A malformed secret", body = ErrorBody),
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
    let sender = sender(&head.headers, &grant, &caller)?;
    let removed = service.store.delist(&grant, server_id.clone(), sender).await?;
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

/// What the token may write to. If anyone may have it, each sender has an allowance.
fn authorize<'a>(
    service: &Service,
    live: &'a LiveCatalog,
    token: TokenHash,
    caller: &Caller,
) -> Result<Grant<'a>, Refusal> {
    let grant = live.grant(token)?;
    if grant.rules.distrusts(grant.token.trusted) {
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

fn sender(headers: &HeaderMap, grant: &Grant<'_>, caller: &Caller) -> Result<Sender, Refusal> {
    let header = headers.get(const { HeaderName::from_static("server-secret") });
    let secret =
        header.map(|value| String::from_utf8_lossy(value.as_bytes()).parse::<ServerSecret>());
    let secret = secret.transpose()?.as_ref().map(secret::hash_of);
    Ok(Sender { source: caller.source, secret, is_trusted: grant.token.trusted })
}

async fn read_listing(body: Body, grant: &Grant<'_>, sender: Sender) -> Result<Listing, Refusal> {
    let body = request::read(body, Heartbeat::MAX_BYTES, BODY_TIME).await?;
    Ok(Listing::parse(&body, sender, Some(grant.token), grant.rules)?)
}
