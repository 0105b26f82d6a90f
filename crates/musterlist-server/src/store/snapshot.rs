//! Every app's live servers as lines of JSON. A node's saved list and a cluster's snapshots both
//! consist of these lines, between a first and a last one of their own.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use musterlist_registry::{
    Command, Moment, Registry, RegistryState, Reservation, Restorer, SavedEntry,
};
use serde::{Deserialize, Serialize};

use super::live::{LiveApp, LiveCatalog, Published};
use crate::background::off_workers;
use crate::catalog::{Catalog, CatalogVersion};

/// A list that nobody has kept up for this long is dropped at a start.
pub(super) const TOO_OLD: Duration = Duration::from_secs(600);
/// Servers that are copied under one hold of a lock.
const SERVERS_A_CHUNK: usize = 512;
/// Finishing a registry with more servers than this would hold up a worker.
const MOST_FINISHED_IN_PLACE: usize = 1000;

/// The time that every server gets to report again, after hosts have had no way to.
pub(super) fn grace(life: Duration) -> Duration {
    life.min(Duration::from_secs(40))
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum RegistryLine<R = musterlist_api::Row> {
    /// Opens the servers of one app.
    App {
        public_id: String,
        state: RegistryState,
    },
    Server(SavedEntry<R>),
    /// An app's reservations follow its servers.
    Reservation(Reservation),
}

/// Adds `value` to `lines` as one more.
pub(super) fn push_line(lines: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(&mut *lines, value).expect("a line has only string keys");
    lines.push(b'\n');
}

/// A registry was cleared while its snapshot was being read.
#[derive(Debug, thiserror::Error)]
#[error("an app's servers were dropped while they were being saved")]
pub(super) struct SnapshotLost;

/// Turns registries into lines while they go on changing.
pub(super) struct SnapshotWriter {
    /// The apps that are left, each with its state until that has been written.
    apps: VecDeque<(Arc<LiveApp>, Option<RegistryState>)>,
    /// How many servers and reservations there are.
    lines: usize,
}

impl SnapshotWriter {
    /// If no command is applied meanwhile, the snapshot shows all apps at one point.
    pub(super) async fn begin(apps: Vec<Arc<LiveApp>>) -> Self {
        let mut writer = Self { apps: VecDeque::new(), lines: 0 };
        for app in apps {
            let mut guard = app.write().await;
            writer.lines += guard.registry().snapshot_len();
            let state = guard.change(Registry::begin_snapshot).ok();
            writer.apps.push_back((app.clone(), state));
        }
        writer
    }

    /// About how many chunks there are in all.
    pub(super) fn chunk_count(&self) -> usize {
        (self.lines + self.apps.len()).div_ceil(SERVERS_A_CHUNK)
    }

    /// The next lines, or `None` after the last.
    pub(super) async fn next_chunk(&mut self) -> Result<Option<Vec<u8>>, SnapshotLost> {
        let mut lines = Vec::new();
        let mut room = SERVERS_A_CHUNK;
        while let Some((app, state)) = self.apps.front_mut().filter(|_| room > 0) {
            if let Some(state) = state.take() {
                let public_id = app.public_id.clone();
                push_line(&mut lines, &RegistryLine::<()>::App { public_id, state });
                room -= 1;
                continue;
            }
            let read = app.write().await.change(|registry| registry.read_snapshot(room));
            let entries = read.ok().flatten().ok_or(SnapshotLost)?;
            let mut read: Vec<_> = entries.into_iter().map(RegistryLine::Server).collect();
            if read.is_empty() {
                let held =
                    app.write().await.change(|registry| registry.read_snapshot_reservations(room));
                read.extend(
                    held.ok()
                        .flatten()
                        .ok_or(SnapshotLost)?
                        .into_iter()
                        .map(RegistryLine::Reservation),
                );
            }
            if read.is_empty() {
                _ = app.write().await.change(Registry::end_snapshot);
                self.apps.pop_front();
            }
            room -= read.len();
            for line in read {
                push_line(&mut lines, &line);
            }
        }
        Ok((!lines.is_empty()).then_some(lines))
    }

    /// Frees what the registries keep for a snapshot that will not be read to its end.
    pub(super) async fn abandon(self) {
        for (app, _) in self.apps {
            _ = app.write().await.change(Registry::end_snapshot);
        }
    }
}

/// Turns lines back into registries.
#[derive(Default)]
pub(super) struct SnapshotReader {
    /// The apps whose servers have been read, by public id.
    closed: BTreeMap<String, Restorer>,
    /// The app whose servers are being read, unless the catalog no longer has it.
    current: Option<(String, Restorer)>,
}

impl SnapshotReader {
    pub(super) fn read(&mut self, line: RegistryLine, catalog: &Catalog) {
        match line {
            RegistryLine::App { public_id, state } => self.open_app(&public_id, state, catalog),
            RegistryLine::Server(entry) => {
                if let Some(restorer) = self.current_app() {
                    restorer.add(entry);
                }
            }
            RegistryLine::Reservation(reservation) => {
                if let Some(restorer) = self.current_app() {
                    restorer.add_reservation(reservation);
                }
            }
        }
    }

    pub(super) fn open_app(&mut self, public_id: &str, state: RegistryState, catalog: &Catalog) {
        self.closed.extend(self.current.take());
        let rules = catalog.app(public_id).map(|record| record.rules.clone());
        self.current = rules.map(|rules| (public_id.to_owned(), Restorer::new(rules, state)));
    }

    /// The app that was opened last.
    pub(super) fn current_app(&mut self) -> Option<&mut Restorer> {
        self.current.as_mut().map(|(_, restorer)| restorer)
    }

    /// The registries just as they were. An app that had no lines is empty.
    pub(super) async fn finish(
        mut self,
        catalog: Catalog,
        version: CatalogVersion,
        published: &Published,
    ) -> LiveCatalog {
        self.closed.extend(self.current.take());
        let mut apps = Vec::new();
        for record in catalog.apps() {
            let registry = match self.closed.remove(record.public_id()) {
                None => Registry::new(record.rules.clone()),
                Some(small) if small.added() <= MOST_FINISHED_IN_PLACE => small.finish(),
                Some(large) => off_workers(|| large.finish()).await,
            };
            apps.push(published.new_app(registry));
            tokio::task::coop::consume_budget().await;
        }
        LiveCatalog::new(catalog, version, apps)
    }
}

/// Readies registries that have been out of service. Their rules may be newer than their servers,
/// and those servers have had no way to report.
pub(super) async fn resume(live: &LiveCatalog, now: Moment, life: Duration) {
    for app in live.apps() {
        let mut guard = app.write().await;
        let rules = guard.registry().rules().clone();
        _ = guard.apply(now, &Command::Resume { grace: grace(life) });
        _ = guard.apply(now, &Command::SetRules(rules));
        drop(guard);
        while app.read().await.is_sweeping() {
            _ = app.write().await.apply(now, &Command::Tick);
            tokio::task::yield_now().await;
        }
    }
}
