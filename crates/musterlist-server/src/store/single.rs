//! One node's store: the catalog in SQLite, and the live list in memory, saved now and then.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use super::records::Changes;
use super::sqlite::Database;
use super::{folder, saved_list};
use crate::StartError;
use crate::catalog::Catalog;
use crate::clock::{self, Clock};
use crate::directory::LiveApp;
use crate::fleet::{Check, Listing, Ticket};
use crate::probe::Failure;
use crate::refusal::Refusal;
use crate::service::Service;
use crate::settings::Settings;

/// Leaves time for the save itself within the 30 s of changes that a kill may lose.
const SAVE_INTERVAL: Duration = Duration::from_secs(20);
/// A save pauses for this long in all, so that it never competes with requests for long.
const SAVE_PAUSES: Duration = Duration::from_secs(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(3);

pub(crate) struct Single {
    clock: Clock,
    /// `None` once closed, which frees the data folder for the next process.
    database: Arc<Mutex<Option<Database>>>,
    /// Locked through a save.
    saved_list: Mutex<PathBuf>,
    saving_fails: AtomicBool,
    is_closing: AtomicBool,
}

impl Single {
    pub(super) fn open(settings: &Settings, clock: Clock) -> Result<(Self, Catalog), StartError> {
        folder::create(&settings.data)?;
        let (database, catalog) = Database::open(&settings.data)?;
        let store = Self {
            clock,
            database: Arc::new(Mutex::new(Some(database))),
            saved_list: Mutex::new(settings.data.join("live-list.jsonl")),
            saving_fails: AtomicBool::new(false),
            is_closing: AtomicBool::new(false),
        };
        Ok((store, catalog))
    }

    pub(super) fn put(
        &self,
        app: &LiveApp,
        listing: &Listing,
        life: Duration,
    ) -> Result<Check, Refusal> {
        let mut fleet = app.state.fleet.write();
        let now = self.clock.now();
        fleet.commit(listing, now, now + life)
    }

    pub(super) fn finish_round(
        &self,
        app: &LiveApp,
        ticket: &Ticket,
        outcome: Result<(), Failure>,
    ) {
        app.state.fleet.write().finish_round(ticket, outcome, self.clock.now(), rand::random());
    }

    /// Returns once the difference is on the disk.
    pub(super) async fn save_catalog(
        &self,
        before: &Catalog,
        after: &Catalog,
    ) -> Result<(), Refusal> {
        let (database, changes) = (self.database.clone(), Changes::between(before, after));
        let write = move || match database.lock().as_mut() {
            Some(database) => database.write(&changes).map_err(|error| error.to_string()),
            None => Err("the service is stopping".to_owned()),
        };
        spawn_blocking(write).await.unwrap_or_else(|error| Err(error.to_string())).map_err(
            |cause| {
                tracing::error!(cause, "an admin change could not be stored");
                Refusal::Unavailable(format!(
                    "the change could not be stored and was not made: {cause}"
                ))
            },
        )
    }

    pub(super) fn degraded(&self) -> Option<&'static str> {
        self.saving_fails.load(Ordering::Relaxed).then_some("storage")
    }
}

/// Loads the live list, and then saves it until the service stops.
pub(super) async fn run(service: &Arc<Service>, store: &Arc<Single>) {
    let loading = (service.clone(), store.clone());
    _ = spawn_blocking(move || load(&loading.0, &loading.1)).await;
    let mut next_save = service.clock.now() + SAVE_INTERVAL;
    _ = service.loaded.set(());
    loop {
        while service.clock.now() < next_save {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        next_save = service.clock.now() + SAVE_INTERVAL;
        let saving = (service.clone(), store.clone());
        _ = spawn_blocking(move || save(&saving.0, &saving.1)).await;
    }
}

/// Saves the live list, unless that would replace a whole one by a part, and lets go of the folder.
pub(super) async fn close(service: &Arc<Service>, store: &Arc<Single>) {
    store.is_closing.store(true, Ordering::Relaxed);
    let (service, store) = (service.clone(), store.clone());
    let close = move || {
        if service.loaded.initialized() {
            save(&service, &store);
        }
        store.database.lock().take();
    };
    _ = spawn_blocking(close).await;
}

fn load(service: &Service, store: &Single) {
    let path = store.saved_list.lock();
    let (directory, life) = (service.directory.load(), service.settings.server_ttl);
    match saved_list::load(&path, &directory, life, &service.clock, clock::date()) {
        Ok(0) => {}
        Ok(servers) => tracing::info!(servers, "restored the saved list"),
        Err(error) => tracing::warn!(
            file = ?*path, cause = ?error.to_string(),
            "skipped the saved list; servers return with their next heartbeat"
        ),
    }
}

fn save(service: &Service, store: &Single) {
    let path = store.saved_list.lock();
    let pause = |share| {
        if !store.is_closing.load(Ordering::Relaxed) {
            std::thread::sleep(SAVE_PAUSES.mul_f64(share).min(LONGEST_PAUSE));
        }
    };
    let saved = saved_list::save(&path, &service.directory.load_full(), &service.clock, pause);
    let failed_before = store.saving_fails.swap(saved.is_err(), Ordering::Relaxed);
    match saved {
        Err(error) if !failed_before => {
            tracing::error!(file = ?*path, %error, "cannot save the list; a restart would lose it");
        }
        Ok(()) if failed_before => tracing::info!("the list is being saved again"),
        _ => {}
    }
}
