//! What all requests and background tasks share.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::{Mutex, SetOnce};

use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::directory::Directory;
use crate::guard::Guard;
use crate::http::Origin;
use crate::lane::Lane;
use crate::metrics::Metrics;
use crate::probe::Prober;
use crate::refusal::Refusal;
use crate::secret::TokenHash;
use crate::settings::Settings;
use crate::store::Store;
use crate::tls::Https;

/// The Unity SDK never retries a failed first heartbeat, so a write waits this long for the list.
const HOLD_WHILE_LOADING: Duration = Duration::from_secs(8);

pub(crate) struct Service {
    pub(crate) settings: Settings,
    pub(crate) origin: Origin,
    pub(crate) admin_token: TokenHash,
    pub(crate) clock: Clock,
    pub(crate) directory: ArcSwap<Directory>,
    pub(crate) store: Store,
    pub(crate) prober: Prober,
    pub(crate) guard: Guard,
    pub(crate) lane: Lane,
    pub(crate) metrics: Metrics,
    /// Set once the directory holds the whole list.
    pub(crate) loaded: SetOnce<()>,
    /// Held through an edit of the catalog, so that none is lost.
    pub(crate) editing: Mutex<()>,
}

impl Service {
    pub(crate) fn if_loaded(&self) -> Result<(), Refusal> {
        self.loaded.get().copied().ok_or_else(Refusal::loading)
    }

    pub(crate) async fn until_loaded(&self) -> Result<(), Refusal> {
        if !self.loaded.initialized() {
            self.store.if_reachable()?;
            // Boxed, to keep the future of every other request small.
            _ = Box::pin(tokio::time::timeout(HOLD_WHILE_LOADING, self.loaded.wait())).await;
        }
        self.if_loaded()
    }

    /// The parts that are failing.
    pub(crate) fn degraded(&self) -> Vec<&'static str> {
        let loading = (!self.loaded.initialized()).then_some("loading");
        let certificate = self.origin.https.as_ref().and_then(Https::degraded);
        loading.into_iter().chain(self.store.degraded()).chain(certificate).collect()
    }

    /// Changes the catalog. When this succeeds the change is durable and in force; when it fails,
    /// nothing has changed, unless the refusal says that the outcome is unknown.
    pub(crate) async fn edit<T: Send + 'static>(
        self: &Arc<Self>,
        change: impl Fn(&mut Catalog) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        self.until_loaded().await?;
        let service = self.clone();
        // A task of its own: a caller who hangs up must not stop it between store and memory.
        let edit = tokio::spawn(async move {
            let _editing = service.editing.lock().await;
            service.store.edit(&service, change).await
        });
        edit.await.map_err(|error| Refusal::Unavailable(format!("the change failed: {error}")))?
    }

    /// Puts a stored catalog in force.
    pub(crate) fn adopt(&self, catalog: Catalog) {
        self.directory.store(Arc::new(self.directory.load().succeed(catalog, self.clock.now())));
    }
}
