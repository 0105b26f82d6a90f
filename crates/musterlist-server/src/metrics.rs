//! Counters that the service keeps of itself. Every label comes from our own tables, so strangers
//! cannot grow them, and counting a request is three additions with no lock.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use musterlist_registry::ProbeFailure;
use parking_lot::Mutex;

/// Any other status counts under 0, which is printed as `other`.
pub(crate) const STATUSES: [u16; 15] =
    [200, 101, 201, 204, 304, 400, 401, 403, 404, 405, 409, 429, 500, 503, 0];
pub(crate) const BUCKET_MICROS: [u64; 9] =
    [25, 100, 500, 2_500, 10_000, 50_000, 250_000, 1_000_000, 10_000_000];
pub(crate) const ROUND_OUTCOMES: [&str; 3] = ["passed", "failed", "not-sent"];

#[derive(Default)]
pub(crate) struct Metrics {
    /// By the label of a kind of route.
    pub(crate) requests: Mutex<BTreeMap<&'static str, Arc<RequestCounters>>>,
    pub(crate) rounds: [AtomicU64; ROUND_OUTCOMES.len()],
}

impl Metrics {
    /// The counters of the routes with this label.
    pub(crate) fn route(&self, label: &'static str) -> Arc<RequestCounters> {
        self.requests.lock().entry(label).or_default().clone()
    }

    pub(crate) fn count_round(&self, failure: Option<ProbeFailure>) {
        let outcome = match failure {
            None => 0,
            Some(ProbeFailure::NotSent) => 2,
            Some(_) => 1,
        };
        self.rounds[outcome].fetch_add(1, Relaxed);
    }
}

#[derive(Default)]
pub(crate) struct RequestCounters {
    pub(crate) by_status: [AtomicU64; STATUSES.len()],
    pub(crate) by_duration: [AtomicU64; BUCKET_MICROS.len() + 1],
    pub(crate) nanos: AtomicU64,
}

impl RequestCounters {
    pub(crate) fn count(&self, status: u16, took: Duration) {
        let nanos = took.as_nanos() as u64;
        let status = STATUSES.iter().position(|&known| known == status);
        self.by_status[status.unwrap_or(STATUSES.len() - 1)].fetch_add(1, Relaxed);
        let bucket = BUCKET_MICROS.iter().take_while(|&&most| most * 1000 < nanos).count();
        self.by_duration[bucket].fetch_add(1, Relaxed);
        self.nanos.fetch_add(nanos, Relaxed);
    }
}
