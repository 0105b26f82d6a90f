//! The routes that game servers call.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Request, State};
use musterlist_api::{DelistAnswer, ErrorBody, Heartbeat, HeartbeatAnswer};

use super::reply::Json;
use super::request::{self, Caller, Segments};
use crate::admission::Writer;
use crate::refusal::Refusal;
use crate::service::Service;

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
    let (writer, body) = receive(&service, &caller, request).await?;
    service.heartbeat(&writer, &body).await.map(Json)
}

/// Runs admission and one round of probes, and stores nothing.
#[utoipa::path(
    post, path = "/v1/heartbeat/check", tag = "hosting", security(("appToken" = [])),
    request_body = Heartbeat, responses(HeartbeatResponses),
)]
pub(super) async fn check(
    State(service): State<Arc<Service>>,
    caller: Caller,
    request: Request,
) -> Result<Json<HeartbeatAnswer>, Refusal> {
    let (writer, body) = receive(&service, &caller, request).await?;
    service.check(&writer, &body).await.map(Json)
}

/// The body is read only once the token has passed.
async fn receive(
    service: &Service,
    caller: &Caller,
    request: Request,
) -> Result<(Writer, Bytes), Refusal> {
    let (head, body) = request.into_parts();
    let writer = service.authorize(request::token(&head.headers), caller.source).await?;
    Ok((writer, request::read(body, Heartbeat::MAX_BYTES).await?))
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
    let writer = service.authorize(request::token(&head.headers), caller.source).await?;
    let removed = service.delist(&writer, &server_id).await?;
    Ok(Json(DelistAnswer { error: false, server_id, removed }))
}
