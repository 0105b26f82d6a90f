//! Starting and stopping.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;

use crate::clock::Clock;
use crate::http::{self, Connections, Origin};
use crate::metrics::Metrics;
use crate::probe::{self, Prober};
use crate::secret::TokenHash;
use crate::service::Service;
use crate::settings::Settings;
use crate::store::{self, Store};
use crate::tls::Https;
use crate::upkeep;

/// How long requests that have begun may take to finish at a stop. Docker kills after 10 s, and the
/// list has to be saved before that.
const DRAIN: Duration = Duration::from_secs(5);
const SHORTEST_ADMIN_TOKEN: usize = 32;
const LOW_PORT_CURE: &str = "ports below 1024 take root or CAP_NET_BIND_SERVICE: grant that, or ";

/// Why the service did not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// Listening on this address would send tokens in the clear.
    #[error(
        "{0} is not loopback, so tokens would cross the network in the clear: give --acme DOMAIN \
         or --tls-cert and --tls-key, or --trusted-proxy CIDR if a proxy in front does TLS, or \
         --plain-http on a network that you trust"
    )]
    PlainHttp(SocketAddr),
    /// The address could not be listened on.
    #[error(
        "cannot listen on {0}: {1}; {cure}stop what holds it, or choose another address (--listen)",
        cure = if .1.kind() == io::ErrorKind::PermissionDenied { LOW_PORT_CURE } else { "" }
    )]
    Listen(SocketAddr, io::Error),
    /// The certificate, its key or a root could not be used.
    #[error("{0}")]
    Tls(String),
    /// The admin token could be guessed.
    #[error(
        "the admin token (MUSTERLIST_ADMIN_TOKEN, or the data folder's admin-token file) must \
         have at least {SHORTEST_ADMIN_TOKEN} characters, all visible ASCII"
    )]
    WeakAdminToken,
    /// Nodes would each make an admin token of their own.
    #[error(
        "with --valkey, set MUSTERLIST_ADMIN_TOKEN to the same secret on every node, such as the \
         output of 'openssl rand -hex 24'"
    )]
    NoSharedAdminToken,
    /// Valkey's URL, which is not repeated since it may hold a password, cannot be read.
    #[error(
        "--valkey takes redis://[USER][:PASSWORD@]HOST[:PORT][/DB], or rediss:// for TLS; \
         percent-encode any @, /, ?, # or % in the password"
    )]
    ValkeyUrl,
    /// The Valkey at this address refused us, or would lose our data.
    #[error("cannot use the Valkey at {0}: {1}")]
    Valkey(String, String),
    /// Another process has the data folder.
    #[error("{} is in use by another musterlist: stop that one, or choose another --data", .0.display())]
    DataInUse(PathBuf),
    /// A later version wrote the data folder.
    #[error(
        "{} was written by a newer musterlist (storage format {}): upgrade, or choose another --data",
        .0.display(), .1
    )]
    DataTooNew(PathBuf, u32),
    /// The data folder could not be read or written.
    #[error("cannot use {}: {}", .0.display(), .1)]
    Data(PathBuf, String),
}

/// A running service.
pub struct Server {
    service: Arc<Service>,
    admin_address: SocketAddr,
    admin_token: String,
    connections: Arc<Connections>,
    tasks: JoinSet<()>,
}

impl Server {
    /// Opens the store and listens. The list loads in the background, and is 503 until then.
    pub async fn start(settings: Settings, clock: Clock) -> Result<Self, StartError> {
        settings.check()?;
        settings.admin_token.as_deref().map_or(Ok(()), check_admin_token)?;
        let (store, catalog) = Store::open(&settings, clock.clone()).await?;
        let admin_token = match &settings.admin_token {
            Some(token) => token.clone(),
            None => store::stored_admin_token(&settings.data)?,
        };
        check_admin_token(&admin_token)?;
        let https = settings.tls.as_ref().map(|tls| Https::new(tls, &settings.data)).transpose()?;
        let (https, renewal) = https.unzip();
        if settings.public_url.is_none() && https.as_ref().is_some_and(|h| h.host(false).is_none())
        {
            tracing::warn!("the certificate names no single host to print: give --public-url");
        }
        let (listener, address) = http::listen(settings.listen)?;
        let admin_listener = settings.admin_listen.map(http::listen).transpose()?;
        let admin_address = admin_listener.as_ref().map_or(address, |(_, address)| *address);

        let files = open_file_limit();
        let (prober, requests) = Prober::new();
        let connections = Connections::new(&settings, files - files / 3);
        let service = Arc::new(Service {
            origin: Origin::new(&settings, address, https.clone()),
            admin_token: TokenHash::of(admin_token.as_bytes()),
            settings,
            clock,
            store,
            prober,
            directory: Default::default(),
            guard: Default::default(),
            lane: Default::default(),
            metrics: Metrics::new(connections.clone()),
            loaded: Default::default(),
            editing: Default::default(),
        });
        service.adopt(catalog);

        let mut tasks = JoinSet::new();
        tasks.spawn(http::serve(&service, listener, https, admin_listener.is_none(), &connections));
        if let Some((listener, address)) = admin_listener {
            let https = service.origin.admin_https(address).cloned();
            tasks.spawn(http::serve(&service, listener, https, true, &connections.apart()));
        }
        if let Some(renewal) = renewal {
            tasks.spawn(renewal);
        }
        tasks.spawn(store::run(service.clone()));
        tasks.spawn(probe::run(service.clone(), requests, files / 4));
        tasks.spawn(upkeep::run(service.clone()));
        Ok(Self { service, admin_address, admin_token, connections, tasks })
    }

    /// The address that hosts and players connect to.
    pub fn address(&self) -> SocketAddr {
        self.service.origin.address
    }

    /// The URL that hosts and players use.
    pub fn url(&self) -> String {
        self.service.origin.url()
    }

    /// The URL at which this machine reaches the admin API and the console.
    pub fn admin_url(&self) -> String {
        self.service.origin.admin_url(self.admin_address)
    }

    /// The token that the admin API asks for.
    pub fn admin_token(&self) -> &str {
        &self.admin_token
    }

    /// Waits until the list has loaded.
    pub async fn loaded(&self) {
        self.service.loaded.wait().await;
    }

    /// How many apps there are.
    pub fn app_count(&self) -> usize {
        self.service.directory.load().apps.len()
    }

    /// Stops listening, lets requests finish, and saves the live list.
    pub async fn stop(mut self) {
        self.connections.drain(DRAIN).await;
        self.tasks.shutdown().await;
        store::close(&self.service).await;
    }
}

fn check_admin_token(token: &str) -> Result<(), StartError> {
    let fits = token.len() >= SHORTEST_ADMIN_TOKEN && token.bytes().all(|b| b.is_ascii_graphic());
    fits.then_some(()).ok_or(StartError::WeakAdminToken)
}

/// Raises the limit on open files as far as allowed. Connections may have two thirds and probes a
/// quarter, so that neither can starve the other or the store.
pub(crate) fn open_file_limit() -> usize {
    rlimit::increase_nofile_limit(1 << 20).map_or(1024, |limit| limit as usize)
}
