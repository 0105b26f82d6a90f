//! The route that Prometheus scrapes.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use super::Admin;

/// Counters and gauges, in Prometheus's text format.
#[utoipa::path(
    get, path = "/metrics", tag = "admin", security(("adminToken" = [])),
    responses((status = 200, body = String, content_type = "text/plain")),
)]
pub(super) async fn metrics(State(service): Admin) -> impl IntoResponse {
    let headers = [
        (header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, crate::metrics::render(&service))
}
