//! The service's time, which setting the date does not move.

use std::ops::{Add, Sub};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant, SystemTime};

/// Microseconds on a [`Clock`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) u64);

impl Moment {
    /// Where clocks start: late enough for what happened before a restart to have a moment too.
    pub(crate) const START: Self = Self(1 << 44);
    pub(crate) const NEVER: Self = Self(u64::MAX);

    /// The time since `earlier`, or zero if it is not earlier.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros(duration)))
    }
}

impl Sub<Duration> for Moment {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros(duration)))
    }
}

/// The monotonic clock by which entries expire and probes fall due. Clones share their time.
#[derive(Clone, Debug)]
pub struct Clock {
    origin: Instant,
    skipped: Arc<AtomicU64>,
}

impl Clock {
    /// A clock that runs with real time.
    pub fn new() -> Self {
        Self { origin: Instant::now(), skipped: Arc::default() }
    }

    /// Jumps ahead, so that a test need not wait.
    pub fn skip(&self, duration: Duration) {
        self.skipped.fetch_add(micros(duration), Ordering::Relaxed);
    }

    pub(crate) fn now(&self) -> Moment {
        Moment(Moment::START.0 + self.skipped.load(Ordering::Relaxed)) + self.origin.elapsed()
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::new()
    }
}

/// The date, in seconds since 1970. It labels things and dates the saved list, and times nothing.
pub(crate) fn date() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
