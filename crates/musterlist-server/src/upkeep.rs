//! What has to happen though nobody asks: expiry, pruning and the chart's samples.

use std::sync::Arc;
use std::time::Duration;

use musterlist_api::admin::Sample;

use crate::clock;
use crate::directory::AppState;
use crate::service::Service;

const TICK: Duration = Duration::from_millis(250);
const TICKS_BETWEEN_CHORES: u64 = 4;
/// Entries removed under one hold of the lock, so that a mass expiry does not stall readers.
const EXPIRY_BATCH: usize = 64;

pub(crate) async fn run(service: Arc<Service>) {
    service.loaded.wait().await;
    for tick in 0.. {
        let directory = service.directory.load_full();
        for app in directory.apps.values() {
            expire(&service, &app.state).await;
        }
        if tick % TICKS_BETWEEN_CHORES == 0 {
            let (now, at) = (service.clock.now(), clock::date());
            service.guard.prune(now);
            for app in directory.apps.values() {
                app.state.writes.prune(now);
                let counts = app.state.fleet.read().index().counts();
                let sample = Sample { at, servers: counts.listed, players: counts.players };
                app.state.history.lock().record(sample);
            }
        }
        drop(directory);
        tokio::time::sleep(TICK).await;
    }
}

async fn expire(service: &Service, app: &AppState) {
    let now = service.clock.now();
    let overdue = app.fleet.read().overdue(now);
    for batch in overdue.chunks(EXPIRY_BATCH) {
        app.fleet.write().expire(batch, now);
        tokio::task::yield_now().await;
    }
}
