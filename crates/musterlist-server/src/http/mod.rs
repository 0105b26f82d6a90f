//! HTTP: the routes, and what every request passes on its way to one and back.

mod admin;
mod connections;
mod hosting;
mod list;
mod listener;
mod origin;
mod pages;
mod ping;
mod public;
mod reply;
mod request;
mod status;

use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{self, HeaderValue};
use axum::http::{Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use connections::Connection;
pub(crate) use connections::Connections;
use hyper::body::Incoming;
pub(crate) use listener::listen;
pub(crate) use origin::Origin;
pub use ping::serve_latency_beacon;
use reply::Offence;
use request::{Caller, Segments};
use tokio::net::TcpListener;
use tower_service::Service as _;
use utoipa::OpenApi;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::metrics::Route;
use crate::refusal::Refusal;
use crate::service::Service;
use crate::tls::Https;

const NO_ROUTE: &str =
    "no such route: a base URL ends before /v1, and /openapi.json lists them all";
const NO_ADMIN: &str =
    "no such route here: the admin API and the console are at the service's --admin-listen address";

type Routes = OpenApiRouter<Arc<Service>>;

/// Serves `listener` until `connections` are drained; the admin routes only if `with_admin`.
pub(crate) fn serve(
    service: &Arc<Service>,
    listener: TcpListener,
    https: Option<Https>,
    with_admin: bool,
    connections: &Arc<Connections>,
) -> impl Future<Output = ()> + use<> {
    let site = Site { service: service.clone(), router: router(service, with_admin) };
    listener::accept(listener, https, connections.clone(), site)
}

/// The OpenAPI document comes from the same list as the routes, so neither can lack one.
fn router(service: &Arc<Service>, with_admin: bool) -> Router {
    let (public, mut document) = Routes::with_openapi(status::Document::openapi())
        .routes(routes!(list::servers))
        .routes(routes!(public::summary))
        .routes(routes!(public::locations))
        .routes(routes!(hosting::heartbeat))
        .routes(routes!(hosting::check))
        .routes(routes!(hosting::delist))
        .routes(routes!(ping::upgrade))
        .routes(routes!(status::health))
        .routes(routes!(status::ready))
        .split_for_parts();
    let (admin, admin_document) = admin::routes(service).split_for_parts();
    document.merge(admin_document);
    let elsewhere = any(async || Refusal::NotFound(NO_ADMIN.into()));
    let router = match with_admin {
        true => public.merge(admin),
        false => public.route("/admin", elsewhere.clone()).route("/admin/{*rest}", elsewhere),
    };
    router
        .merge(pages::routes(with_admin))
        .route("/ws", get(ping::upgrade))
        .route("/openapi.json", status::openapi(document))
        .fallback(async || Refusal::NotFound(NO_ROUTE.into()))
        .method_not_allowed_fallback(async || Refusal::WrongMethod)
        .with_state(service.clone())
}

struct Site {
    service: Arc<Service>,
    router: Router,
}

impl Site {
    /// Nearly all requests are for two routes, whose handlers are called without the router's
    /// boxing and lookups. Any unusual spelling of them still goes through it.
    async fn route(&self, mut request: Request<Body>, caller: Caller) -> Response {
        let (path, state) = (request.uri().path(), || State(self.service.clone()));
        if request.method() == Method::POST && path == "/v1/heartbeat" {
            return hosting::heartbeat(state(), caller, request).await.into_response();
        }
        let app = path.strip_prefix("/v1/apps/").and_then(|rest| rest.strip_suffix("/servers"));
        if let Some(id) =
            app.filter(|id| request.method() == Method::GET && !id.contains(['%', '/']))
        {
            return list::servers(state(), caller, Segments(id.to_owned()), request).await;
        }
        request.extensions_mut().insert(caller);
        self.router.clone().call(request).await.into_response()
    }
}

impl listener::Answer for Site {
    async fn answer(&self, request: Request<Incoming>, connection: Arc<Connection>) -> Response {
        let service = &self.service;
        let (route, start) = (Route::of(request.uri().path()), Instant::now());
        let for_any_origin = is_for_any_origin(request.uri().path());
        let mut response = if for_any_origin && request.method() == Method::OPTIONS {
            preflight()
        } else {
            let caller = Caller::new(connection, request.headers(), &service.settings);
            let source = caller.source;
            let response = self.route(request.map(Body::new), caller).await;
            if let Some(Offence(offence)) = response.extensions().get() {
                service.guard.log(source, offence, service.clock.now());
            }
            response
        };
        if for_any_origin {
            const EXPOSED: &str =
                "Retry-After, RateLimit-Limit, RateLimit-Remaining, RateLimit-Reset";
            let headers = response.headers_mut();
            headers.insert(
                header::ACCESS_CONTROL_ALLOW_ORIGIN,
                const { HeaderValue::from_static("*") },
            );
            let exposed = const { HeaderValue::from_static(EXPOSED) };
            headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
        }
        service.metrics.count_request(route, response.status().as_u16(), start.elapsed());
        response
    }
}

/// Whether scripts of other sites may read `path`. Nothing that takes a token is for them.
fn is_for_any_origin(path: &str) -> bool {
    ["/v1/apps/", "/v1/locations", "/health", "/ready", "/openapi.json"]
        .iter()
        .any(|prefix| path.starts_with(prefix))
}

fn preflight() -> Response {
    let headers = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, HEAD, OPTIONS"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "*, Authorization"),
        (header::ACCESS_CONTROL_MAX_AGE, "86400"),
    ];
    (StatusCode::NO_CONTENT, headers).into_response()
}
