//! Counters for Prometheus. Every label of a request comes from a fixed table, so strangers cannot
//! grow them, and counting is three additions with no lock.

use std::fmt::{self, Display, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::http::Connections;
use crate::service::Service;

const ROUTES: [&str; 11] = [
    "list",
    "heartbeat",
    "check",
    "delist",
    "summary",
    "locations",
    "ping",
    "status",
    "admin",
    "page",
    "other",
];
/// Any other status counts under 0, which is printed as `other`.
const STATUSES: [u16; 15] =
    [200, 101, 201, 204, 304, 400, 401, 403, 404, 405, 409, 429, 500, 503, 0];
const BUCKET_MICROS: [u64; 9] =
    [25, 100, 500, 2_500, 10_000, 50_000, 250_000, 1_000_000, 10_000_000];
const PARTS: [&str; 3] = ["loading", "storage", "certificate"];

/// A place in `ROUTES`.
#[derive(Clone, Copy)]
pub(crate) struct Route(usize);

impl Route {
    pub(crate) fn of(path: &str) -> Self {
        let name = match path {
            "/v1/heartbeat" => "heartbeat",
            _ if path.starts_with("/v1/apps/") && path.ends_with("/servers") => "list",
            _ if path.starts_with("/v1/apps/") && path.ends_with("/summary") => "summary",
            _ if path.starts_with("/v1/servers/") => "delist",
            "/v1/heartbeat/check" => "check",
            "/v1/locations" => "locations",
            "/ws" | "/ws/" => "ping",
            "/health" | "/ready" | "/metrics" | "/openapi.json" => "status",
            _ if path.starts_with("/admin") => "admin",
            _ if path.starts_with("/apps/") => "page",
            _ => "other",
        };
        Self(ROUTES.iter().position(|&route| route == name).expect("each name is in the table"))
    }
}

#[derive(Default)]
struct Requests {
    by_status: [AtomicU64; STATUSES.len()],
    by_duration: [AtomicU64; BUCKET_MICROS.len() + 1],
    nanos: AtomicU64,
}

pub(crate) struct Metrics {
    requests: [Requests; ROUTES.len()],
    /// Failed, and passed.
    rounds: [AtomicU64; 2],
    connections: Arc<Connections>,
}

impl Metrics {
    pub(crate) fn new(connections: Arc<Connections>) -> Self {
        Self { requests: Default::default(), rounds: Default::default(), connections }
    }

    pub(crate) fn count_request(&self, Route(route): Route, status: u16, took: Duration) {
        let (requests, nanos) = (&self.requests[route], took.as_nanos() as u64);
        let status = STATUSES.iter().position(|&known| known == status);
        requests.by_status[status.unwrap_or(STATUSES.len() - 1)].fetch_add(1, Relaxed);
        let bucket = BUCKET_MICROS.iter().take_while(|&&most| most * 1000 < nanos).count();
        requests.by_duration[bucket].fetch_add(1, Relaxed);
        requests.nanos.fetch_add(nanos, Relaxed);
    }

    pub(crate) fn count_round(&self, passed: bool) {
        self.rounds[usize::from(passed)].fetch_add(1, Relaxed);
    }

    fn write_requests(&self, out: &mut Exposition) -> fmt::Result {
        let routes = || ROUTES.iter().zip(&self.requests);
        out.family("requests_total", "counter", "Requests answered")?;
        for (route, requests) in routes() {
            for (&status, count) in STATUSES.iter().zip(&requests.by_status) {
                let label: &dyn Display = if status == 0 { &"other" } else { &status };
                if let count @ 1.. = count.load(Relaxed) {
                    out.sample("", &[("route", route), ("status", label)], count)?;
                }
            }
        }
        out.family("request_duration_seconds", "histogram", "From a request's head to its answer")?;
        for (route, requests) in routes() {
            let bounds = BUCKET_MICROS.iter().map(|&micros| (micros as f64 / 1e6).to_string());
            let mut count = 0;
            for (bound, bucket) in bounds.chain(["+Inf".into()]).zip(&requests.by_duration) {
                count += bucket.load(Relaxed);
                out.sample("_bucket", &[("route", route), ("le", &bound)], count)?;
            }
            out.sample("_sum", &[("route", route)], requests.nanos.load(Relaxed) as f64 / 1e9)?;
            out.sample("_count", &[("route", route)], count)?;
        }
        Ok(())
    }
}

/// Everything, in Prometheus's text format.
pub(crate) fn render(service: &Service) -> String {
    let mut out = Exposition::default();
    write_all(service, &mut out).expect("a string takes any text");
    out.text
}

fn write_all(service: &Service, out: &mut Exposition) -> fmt::Result {
    let metrics = &service.metrics;
    out.family("build_info", "gauge", "The version that is running")?;
    out.sample("", &[("version", &env!("CARGO_PKG_VERSION"))], 1)?;
    out.family("degraded", "gauge", "1 for each part that /health names")?;
    let failing = service.degraded();
    for part in PARTS.iter().chain(failing.iter().filter(|part| !PARTS.contains(part))) {
        out.sample("", &[("part", part)], u8::from(failing.contains(part)))?;
    }
    if let Some(https) = &service.origin.https {
        out.family("certificate_expiry_timestamp_seconds", "gauge", "0 while there is none")?;
        out.sample("", &[], https.expires_at())?;
    }

    let directory = service.directory.load_full();
    let apps = directory.apps.values();
    let apps = apps.map(|app| (&app.rules.app, app.state.fleet.read().index().counts()));
    let apps: Vec<_> = apps.collect();
    out.family("servers", "gauge", "Live servers")?;
    for (app, counts) in &apps {
        for (state, count) in [("listed", counts.listed), ("hidden", counts.hidden)] {
            out.sample("", &[("app", &app.name), ("state", &state)], count)?;
        }
    }
    out.family("players", "gauge", "Players that the listed servers claim")?;
    for (app, counts) in &apps {
        out.sample("", &[("app", &app.name)], counts.players)?;
    }
    out.family("probe_rounds_total", "counter", "Rounds of reachability probes")?;
    for (outcome, count) in ["failed", "passed"].iter().zip(&metrics.rounds) {
        out.sample("", &[("outcome", outcome)], count.load(Relaxed))?;
    }

    let usage = metrics.connections.usage();
    out.family("connections", "gauge", "Open connections to the public listener")?;
    out.sample("", &[], usage.open)?;
    out.family("connections_limit", "gauge", "How many it takes")?;
    out.sample("", &[], usage.limit)?;
    out.family("connections_refused_total", "counter", "Connections closed at a limit")?;
    out.sample("", &[], usage.refused)?;
    metrics.write_requests(out)
}

#[derive(Default)]
struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    fn family(&mut self, name: &'static str, kind: &str, help: &str) -> fmt::Result {
        self.family = name;
        writeln!(self.text, "# HELP musterlist_{name} {help}.\n# TYPE musterlist_{name} {kind}")
    }

    fn sample(
        &mut self,
        suffix: &str,
        labels: &[(&str, &dyn Display)],
        value: impl Display,
    ) -> fmt::Result {
        // App names have no control characters, so these two are all that needs escaping.
        let escaped = |text: String| text.replace('\\', r"\\").replace('"', r#"\""#);
        let pairs =
            labels.iter().map(|(key, text)| format!("{key}=\"{}\"", escaped(text.to_string())));
        let pairs = pairs.collect::<Vec<_>>().join(",");
        let labels = if pairs.is_empty() { pairs } else { format!("{{{pairs}}}") };
        writeln!(self.text, "musterlist_{}{suffix}{labels} {value}", self.family)
    }
}
