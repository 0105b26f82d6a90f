//! Counters that the service keeps of itself. Every label comes from our own tables, so strangers
//! cannot grow them.

use std::sync::Arc;
use std::time::Duration;

use musterlist_registry::ProbeFailure;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

const STATUSES: [&str; 14] = [
    "200", "101", "201", "204", "304", "400", "401", "403", "404", "405", "409", "429", "500",
    "503",
];
const BUCKET_SECONDS: [f64; 9] = [25e-6, 100e-6, 500e-6, 0.0025, 0.01, 0.05, 0.25, 1.0, 10.0];

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone)]
pub(crate) struct Metrics {
    requests: Family<Labels<2>, Counter>,
    durations: Family<Labels<1>, Histogram, fn() -> Histogram>,
    rounds: Family<Labels<1>, Counter>,
}

impl Default for Metrics {
    fn default() -> Self {
        let metrics = Self {
            requests: Family::default(),
            durations: Family::new_with_constructor(|| Histogram::new(BUCKET_SECONDS)),
            rounds: Family::default(),
        };
        for outcome in ["passed", "failed", "not-sent"] {
            metrics.rounds.get_or_create_owned(&[("outcome", outcome)]);
        }
        metrics
    }
}

impl Metrics {
    /// The counters of the routes with this label.
    pub(crate) fn route(self: &Arc<Self>, label: &'static str) -> RouteMetrics {
        RouteMetrics {
            metrics: self.clone(),
            label,
            successes: self.requests.get_or_create_owned(&[("route", label), ("status", "200")]),
            durations: self.durations.get_or_create_owned(&[("route", label)]),
        }
    }

    pub(crate) fn count_round(&self, failure: Option<ProbeFailure>) {
        let outcome = match failure {
            None => "passed",
            Some(ProbeFailure::NotSent) => "not-sent",
            Some(_) => "failed",
        };
        self.rounds.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        let Self { requests, durations, rounds } = self.clone();
        registry.register("requests", "Requests answered", requests);
        let help = "From a request's head to its answer";
        registry.register("request_duration_seconds", help, durations);
        registry.register("probe_rounds", "Rounds of reachability probes", rounds);
    }
}

/// A route keeps its commonest series at hand, so that counting a success takes no look-up.
pub(crate) struct RouteMetrics {
    metrics: Arc<Metrics>,
    label: &'static str,
    successes: Counter,
    durations: Histogram,
}

impl RouteMetrics {
    pub(crate) fn count(&self, status: &str, took: Duration) {
        self.durations.observe(took.as_secs_f64());
        if status == "200" {
            self.successes.inc();
            return;
        }
        let status = STATUSES.into_iter().find(|&known| known == status).unwrap_or("other");
        self.metrics.requests.get_or_create(&[("route", self.label), ("status", status)]).inc();
    }
}
