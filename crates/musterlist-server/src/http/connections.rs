//! Counts open connections against their limits.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use musterlist_registry::address::SenderCounts;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::settings::Settings;

const MAX_ADMIN_CONNECTIONS: usize = 64;

pub(crate) struct Connections {
    limit: usize,
    limit_per_address: u32,
    proxies: Vec<IpNet>,
    counts: Mutex<Counts>,
    pub(super) stopping: CancellationToken,
    pub(super) tasks: TaskTracker,
}

#[derive(Default)]
struct Counts {
    all: usize,
    by_sender: SenderCounts,
    refused: u64,
}

pub(crate) struct Usage {
    pub(crate) open: usize,
    pub(crate) limit: usize,
    pub(crate) refused: u64,
}

/// An open connection, which counts until it is dropped.
pub(crate) struct Connection {
    pub(super) peer: IpAddr,
    pub(super) is_proxy: bool,
    pool: Arc<Connections>,
}

impl Connections {
    /// Room for what `settings` allow, within `files` descriptors.
    pub(crate) fn new(settings: &Settings, files: usize) -> Arc<Self> {
        Arc::new(Self {
            limit: files.min(settings.max_connections as usize),
            limit_per_address: settings.max_connections_per_address,
            proxies: settings.trusted_proxies.clone(),
            counts: Mutex::default(),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    /// A few places that a flood of the public listener cannot take. They drain with the others.
    pub(crate) fn for_admin(&self) -> Arc<Self> {
        Arc::new(Self {
            limit: MAX_ADMIN_CONNECTIONS,
            limit_per_address: u32::MAX,
            proxies: self.proxies.clone(),
            counts: Mutex::default(),
            stopping: self.stopping.clone(),
            tasks: self.tasks.clone(),
        })
    }

    pub(super) fn admit(self: &Arc<Self>, peer: IpAddr) -> Option<Arc<Connection>> {
        let is_proxy = self.proxies.iter().any(|network| network.contains(&peer));
        let mut counts = self.counts.lock();
        let has_too_many = counts.by_sender.reached(peer, self.limit_per_address).is_some();
        if counts.all >= self.limit || has_too_many && !is_proxy {
            counts.refused += 1;
            return None;
        }
        counts.all += 1;
        counts.by_sender.add(peer);
        Some(Arc::new(Connection { peer, is_proxy, pool: self.clone() }))
    }

    pub(crate) fn usage(&self) -> Usage {
        let counts = self.counts.lock();
        Usage { open: counts.all, limit: self.limit, refused: counts.refused }
    }

    /// Stops accepting, and waits up to `timeout` for requests that have begun.
    pub(crate) async fn drain(&self, timeout: Duration) {
        self.stopping.cancel();
        self.tasks.close();
        _ = tokio::time::timeout(timeout, self.tasks.wait()).await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut counts = self.pool.counts.lock();
        counts.all -= 1;
        counts.by_sender.remove(self.peer);
    }
}
