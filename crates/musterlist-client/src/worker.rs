//! What a thread that waits on the network shares with the game's loop.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::Error;

/// Held only to put or take a value, never across I/O.
#[derive(Debug, Default)]
pub(crate) struct Mailbox<T> {
    content: Mutex<T>,
    changed: Condvar,
}

impl<T> Mailbox<T> {
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.content.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the content, and wakes the other side.
    pub(crate) fn post(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    /// The content, once it is `ready` or `limit` has passed.
    pub(crate) fn wait(&self, limit: Duration, ready: impl Fn(&T) -> bool) -> MutexGuard<'_, T> {
        let waited = self.changed.wait_timeout_while(self.lock(), limit, |content| !ready(content));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}

pub(crate) fn spawn(
    job: &str,
    run: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, Error> {
    let builder = thread::Builder::new().name(format!("musterlist-{job}"));
    builder.spawn(run).map_err(|error| Error::system("start a thread", error))
}

/// A number from 0 to 1, good enough for jitter.
pub(crate) fn random_fraction() -> f64 {
    f64::from(RandomState::new().hash_one(0_u8) as u32) / f64::from(u32::MAX)
}

/// The pause after `failures` in a row: doubling from a second up to `longest`, never shorter than
/// the service asked, and spread out so that those who failed together do not return together.
pub(crate) fn backoff(failures: u32, longest: Duration, error: &Error, jitter: f64) -> Duration {
    let doubled = Duration::from_secs(1 << failures.saturating_sub(1).min(16));
    let asked = error.retry_after().unwrap_or_default();
    doubled.min(longest).mul_f64(0.5 + jitter / 2.0).max(asked.mul_f64(1.0 + jitter / 4.0))
}
