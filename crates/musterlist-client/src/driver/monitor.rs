//! A value that threads share, and whose changes they can wait for.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;

/// A mutex with its condition variable. It is never held across I/O.
///
/// A panic on one thread does not poison it for the others, which must still be able to stop.
#[derive(Debug, Default)]
pub(super) struct Monitor<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T> Monitor<T> {
    pub(super) fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changed: Condvar::new() }
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.value.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// Changes the value, and wakes all who wait.
    pub(super) fn update(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.lock());
        self.notify();
    }

    pub(super) fn notify(&self) {
        self.changed.notify_all();
    }

    /// Lets go of the value until it may have changed, and for `limit` at most.
    pub(super) fn wait<'a>(&self, guard: MutexGuard<'a, T>, limit: Duration) -> MutexGuard<'a, T> {
        self.changed.wait_timeout(guard, limit).unwrap_or_else(PoisonError::into_inner).0
    }

    /// The value, once it is `ready` or `limit` has passed.
    pub(super) fn wait_until(
        &self,
        limit: Duration,
        ready: impl Fn(&T) -> bool,
    ) -> MutexGuard<'_, T> {
        let waited = self.changed.wait_timeout_while(self.lock(), limit, |value| !ready(value));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
