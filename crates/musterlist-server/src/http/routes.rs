//! A table in which each route is declared once, with all that is known of it.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::MethodRouter;
use utoipa::openapi::OpenApi;
use utoipa_axum::router::{OpenApiRouter, UtoipaMethodRouter};

use super::service::Service;
use crate::metrics::RouteMetrics;

/// Whose scripts a browser lets read a route's answers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Readers {
    OurPages,
    /// Never for a route that takes the token of a server or of an operator.
    AnyOrigin,
}

/// What applies to every request for a route, whatever its method and its answer.
pub(super) struct RouteInfo {
    pub(super) label: &'static str,
    pub(super) counters: RouteMetrics,
    pub(super) readers: Readers,
}

/// The router, the OpenAPI document, the CORS headers and the metrics all come from this, so none
/// can lack a route that another has. A `label` is the route's name in the metrics.
pub(super) struct Routes {
    service: Arc<Service>,
    router: OpenApiRouter<Arc<Service>>,
    info: matchit::Router<RouteInfo>,
}

impl Routes {
    pub(super) fn new(service: Arc<Service>, document: OpenApi) -> Self {
        Self { service, router: OpenApiRouter::with_openapi(document), info: Default::default() }
    }

    /// Adds the handlers of one path, which the OpenAPI document describes.
    pub(super) fn api(
        &mut self,
        label: &'static str,
        readers: Readers,
        (schemas, paths, handlers): UtoipaMethodRouter<Arc<Service>>,
    ) {
        let path = paths.paths.keys().next().expect("a handler has a path").clone();
        let handlers = self.declare(label, readers, &path, handlers);
        self.router = std::mem::take(&mut self.router).routes((schemas, paths, handlers));
    }

    /// Adds a path that the document leaves out.
    pub(super) fn undocumented(
        &mut self,
        label: &'static str,
        readers: Readers,
        path: &str,
        handlers: MethodRouter<Arc<Service>>,
    ) {
        let handlers = self.declare(label, readers, path, handlers);
        self.router = std::mem::take(&mut self.router).route(path, handlers);
    }

    fn declare(
        &mut self,
        label: &'static str,
        readers: Readers,
        path: &str,
        handlers: MethodRouter<Arc<Service>>,
    ) -> MethodRouter<Arc<Service>> {
        let info = RouteInfo { label, counters: self.service.metrics.route(label), readers };
        self.info.insert(path, info).expect("each path is declared once");
        if readers == Readers::AnyOrigin { handlers.options(preflight) } else { handlers }
    }

    /// The document of the routes so far.
    pub(super) fn document(&self) -> OpenApi {
        self.router.get_openapi().clone()
    }

    pub(super) fn finish(self) -> (Router<Arc<Service>>, matchit::Router<RouteInfo>) {
        (self.router.into(), self.info)
    }
}

async fn preflight() -> impl IntoResponse {
    let headers = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, "GET, HEAD, POST, DELETE, OPTIONS"),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, "*, Authorization"),
        (header::ACCESS_CONTROL_MAX_AGE, "86400"),
    ];
    (StatusCode::NO_CONTENT, headers)
}
