//! Where expensive queries run: one at a time, and off the threads that answer everyone else.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Mutex, Semaphore, oneshot};

use crate::refusal::Refusal;

/// How many may be running or waiting.
const PLACES: usize = 256;

pub(crate) struct Lane {
    places: Semaphore,
    turn: Arc<Mutex<()>>,
}

impl Default for Lane {
    fn default() -> Self {
        Self { places: Semaphore::new(PLACES), turn: Arc::default() }
    }
}

impl Lane {
    /// Runs `work` in its turn, or not at all if the caller has left by then.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let busy = || Refusal::Unavailable("too many slow queries are waiting".to_owned());
        let _place = self.places.try_acquire().map_err(|_| busy())?;
        let turn = self.turn.clone().lock_owned().await;
        let (sender, result) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let start = Instant::now();
            _ = sender.send(work());
            // Heartbeats wait while a query reads their app, so they get time to catch up.
            std::thread::sleep(start.elapsed() / 2);
            drop(turn);
        });
        result.await.map_err(|_| Refusal::Unavailable("the query failed".to_owned()))
    }
}

#[tokio::test]
async fn a_full_lane_refuses_at_once_and_the_rest_run_in_turn() {
    let (lane, done) = (Arc::new(Lane::default()), Arc::new(parking_lot::Mutex::new(Vec::new())));
    let held = lane.turn.lock().await;
    let mut waiting = tokio::task::JoinSet::new();
    for number in 0..PLACES {
        let (lane, done) = (lane.clone(), done.clone());
        waiting.spawn(async move { lane.run(move || done.lock().push(number)).await.is_ok() });
        tokio::task::yield_now().await;
    }
    assert!(lane.run(|| ()).await.is_err());
    assert!(done.lock().is_empty());
    drop(held);
    assert_eq!(waiting.join_all().await, [true; PLACES]);
    assert_eq!(*done.lock(), Vec::from_iter(0..PLACES));
}
