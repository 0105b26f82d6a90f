//! Where changes are committed. A store decides the conditions of a write (caps, ownership), keeps
//! what must outlive the process, and applies the result to the fleets.

mod cluster;
pub(crate) mod folder;
mod records;
pub(crate) mod saved_list;
mod single;
mod sqlite;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use cluster::Cluster;
pub(crate) use folder::stored_admin_token;
pub use folder::{admin_token_file, read_admin_token};
use single::Single;

use crate::StartError;
use crate::catalog::Catalog;
use crate::clock::Clock;
use crate::directory::LiveApp;
use crate::fleet::{Check, Listing, Ticket};
use crate::probe::Failure;
use crate::refusal::Refusal;
use crate::service::Service;
use crate::settings::Settings;

/// Hosts had no way to report while we were away, so each gets time for one more heartbeat.
const GRACE: Duration = Duration::from_secs(40);
/// A list that nobody has kept up for this long is dropped at a start.
const TOO_OLD: Duration = Duration::from_secs(600);

/// The cluster's futures are boxed, so that they do not enlarge one node's requests.
pub(crate) enum Store {
    Single(Arc<Single>),
    Cluster(Box<Cluster>),
}

/// The right to run a round that no other node runs.
pub(crate) struct Lease(i64);

impl Store {
    /// A cluster's catalog is empty here, and comes with its list.
    pub(crate) async fn open(
        settings: &Settings,
        clock: Clock,
    ) -> Result<(Self, Catalog), StartError> {
        if let Some(url) = &settings.valkey {
            let cluster = Cluster::open(url, settings, clock).await?;
            return Ok((Self::Cluster(Box::new(cluster)), Catalog::default()));
        }
        let (single, catalog) = Single::open(settings, clock)?;
        Ok((Self::Single(Arc::new(single)), catalog))
    }

    pub(crate) async fn put(
        &self,
        app: &LiveApp,
        listing: &Listing,
        life: Duration,
    ) -> Result<Check, Refusal> {
        match self {
            Self::Single(single) => single.put(app, listing, life),
            Self::Cluster(cluster) => Box::pin(cluster.put(app, listing)).await,
        }
    }

    pub(crate) async fn remove(
        &self,
        app: &LiveApp,
        id: &str,
        source: IpAddr,
    ) -> Result<bool, Refusal> {
        match self {
            Self::Single(_) => app.state.fleet.write().delist(id, source),
            Self::Cluster(cluster) => Box::pin(cluster.remove(app, id, source)).await,
        }
    }

    /// Whether this node is to run the round. If not, the ticket needs nothing more.
    pub(crate) async fn begin_round(&self, app: &LiveApp, ticket: &Ticket) -> Option<Lease> {
        match self {
            Self::Single(_) => app.state.fleet.read().holder(ticket).map(|_| Lease(0)),
            Self::Cluster(cluster) => Box::pin(cluster.begin_round(app, ticket)).await,
        }
    }

    pub(crate) async fn finish_round(
        &self,
        app: &LiveApp,
        ticket: &Ticket,
        lease: Lease,
        outcome: Result<(), Failure>,
    ) {
        match self {
            Self::Single(single) => single.finish_round(app, ticket, outcome),
            Self::Cluster(cluster) => {
                Box::pin(cluster.finish_round(app, ticket, lease, outcome)).await;
            }
        }
    }

    /// Returns once the changed catalog is durable and in force. `change` may run again.
    pub(crate) async fn edit<T>(
        &self,
        service: &Service,
        change: impl Fn(&mut Catalog) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        match self {
            Self::Single(single) => {
                let before = service.directory.load_full();
                let mut catalog = before.catalog.clone();
                let result = change(&mut catalog)?;
                single.save_catalog(&before.catalog, &catalog).await?;
                service.adopt(catalog);
                Ok(result)
            }
            Self::Cluster(cluster) => cluster.edit(service, change).await,
        }
    }

    /// Returns once all that other nodes have acknowledged is in force here.
    pub(crate) async fn catch_up(&self) -> Result<(), Refusal> {
        match self {
            Self::Single(_) => Ok(()),
            Self::Cluster(cluster) => Box::pin(cluster.catch_up()).await,
        }
    }

    /// Fails if the store is known to be out of reach, so that waiting for it is no use.
    pub(crate) fn if_reachable(&self) -> Result<(), Refusal> {
        match self {
            Self::Single(_) => Ok(()),
            Self::Cluster(cluster) => cluster.if_reachable(),
        }
    }

    pub(crate) fn degraded(&self) -> Option<&'static str> {
        match self {
            Self::Single(single) => single.degraded(),
            Self::Cluster(cluster) => cluster.degraded(),
        }
    }
}

/// Loads the list, and does the store's work until the service stops.
pub(crate) async fn run(service: Arc<Service>) {
    match &service.store {
        Store::Single(single) => single::run(&service, single).await,
        Store::Cluster(cluster) => cluster::run(&service, cluster).await,
    }
}

pub(crate) async fn close(service: &Arc<Service>) {
    if let Store::Single(single) = &service.store {
        single::close(service, single).await;
    }
}
