//! What each node does to its own copy of the list. None of it changes what a registry decides.

use std::time::Duration;

use musterlist_api::admin::Sample;
use tokio::time::sleep;

use super::live::Published;
use crate::clock::{self, Clock};

const COMPACTION_INTERVAL: Duration = Duration::from_millis(50);
/// A row takes about 10 µs, so this holds an app's lock for a third of a millisecond.
const ROWS_A_COMPACTION: usize = 32;
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn run(published: &Published, clock: &Clock) {
    published.loaded.wait().await;
    tokio::join!(keep_compacting(published), keep_sampling(published, clock));
}

async fn keep_compacting(published: &Published) {
    loop {
        let live = published.current();
        let apps: Vec<_> = live.apps().filter(|app| app.needs_compaction()).cloned().collect();
        drop(live);
        if apps.is_empty() {
            sleep(COMPACTION_INTERVAL).await;
        }
        for app in apps {
            _ = app.write().await.change(|registry| registry.compact(ROWS_A_COMPACTION));
            tokio::task::yield_now().await;
        }
    }
}

/// Keeps the console's chart, and forgets the senders whose allowance of writes is whole again.
async fn keep_sampling(published: &Published, clock: &Clock) {
    loop {
        let (live, at) = (published.current(), clock::date());
        for app in live.apps() {
            app.local.writes.prune(clock.now());
            let counts = app.read().await.index().counts();
            let sample = Sample { at, servers: counts.listed, players: counts.players };
            app.local.history.lock().record(sample);
        }
        drop(live);
        sleep(SAMPLE_INTERVAL).await;
    }
}
