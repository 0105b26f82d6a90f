//! Calls the busiest routes' handlers without the router, whose layers would add a fifth to their cost.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::response::{IntoResponse, Response};
use matchit::Params;

use super::request::{Caller, Segments};
use super::service::Service;
use super::{hosting, joining, list};

/// A request that the router would give to one of these handlers, with its app's public id.
pub(super) enum Shortcut {
    List(String),
    Heartbeat,
    QuickJoin(String),
}

impl Shortcut {
    /// The shortcut for a request to the route with this `label`, if it has one.
    pub(super) fn of(label: &str, method: &Method, path: &Params<'_, '_>) -> Option<Self> {
        // No public id needs an escape, so decoding one is left to the router.
        let public_id = || path.get("publicId").filter(|id| !id.contains('%')).map(str::to_owned);
        match (label, method) {
            ("list", &Method::GET) => public_id().map(Self::List),
            ("heartbeat", &Method::POST) => Some(Self::Heartbeat),
            ("quick-join", &Method::POST) => public_id().map(Self::QuickJoin),
            _ => None,
        }
    }

    /// Each handler is boxed, since an idle connection would otherwise keep room for the largest.
    pub(super) async fn call(
        self,
        service: &Arc<Service>,
        caller: Caller,
        request: Request,
    ) -> Response {
        let state = State(service.clone());
        match self {
            Self::List(id) => Box::pin(list::servers(state, caller, Segments(id), request)).await,
            Self::Heartbeat => {
                Box::pin(hosting::heartbeat(state, caller, request)).await.into_response()
            }
            Self::QuickJoin(id) => {
                Box::pin(joining::quick_join(state, caller, Segments(id), request))
                    .await
                    .into_response()
            }
        }
    }
}
