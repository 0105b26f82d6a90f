//! The route that Prometheus scrapes.

use std::fmt::{self, Display, Write};
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use musterlist_registry::Removal;

use super::input::Admin;
use crate::http::service::Service;
use crate::metrics::{BUCKET_MICROS, Metrics, ROUND_OUTCOMES, STATUSES};

/// These are there even while they are 0, so that an alert on them has a series.
const PARTS: [&str; 3] = ["loading", "storage", "certificate"];
const REMOVALS: [(Removal, &str); 4] = [
    (Removal::Delisted, "delisted"),
    (Removal::Expired, "expired"),
    (Removal::Displaced, "displaced"),
    (Removal::Forbidden, "forbidden"),
];

/// Counters and gauges, in Prometheus's text format.
#[utoipa::path(
    get, path = "/metrics", tag = "admin", security(("adminToken" = [])),
    responses((status = 200, body = String, content_type = "text/plain")),
)]
pub(super) async fn metrics(State(service): Admin) -> impl IntoResponse {
    let headers = [
        (header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    let mut out = Exposition::default();
    write_all(&service, &mut out).await.expect("a string takes any text");
    (headers, out.text)
}

async fn write_all(service: &Service, out: &mut Exposition) -> fmt::Result {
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

    let mut apps = Vec::new();
    for app in service.store.current().apps() {
        let registry = app.read().await;
        apps.push((registry.rules().app.clone(), registry.index().counts()));
    }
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
    out.family("servers_removed_total", "counter", "Servers that have left the list")?;
    for (cause, label) in REMOVALS {
        out.sample("", &[("cause", &label)], service.store.events().removals(cause))?;
    }
    out.family("probe_rounds_total", "counter", "Rounds of reachability probes")?;
    for (outcome, count) in ROUND_OUTCOMES.iter().zip(&metrics.rounds) {
        out.sample("", &[("outcome", outcome)], count.load(Relaxed))?;
    }

    let usage = service.connections.usage();
    out.family("connections", "gauge", "Open connections to the public listener")?;
    out.sample("", &[], usage.open)?;
    out.family("connections_limit", "gauge", "How many it takes")?;
    out.sample("", &[], usage.limit)?;
    out.family("connections_refused_total", "counter", "Connections closed at a limit")?;
    out.sample("", &[], usage.refused)?;
    write_requests(metrics, out)
}

fn write_requests(metrics: &Metrics, out: &mut Exposition) -> fmt::Result {
    let routes = metrics.requests.lock().clone();
    out.family("requests_total", "counter", "Requests answered")?;
    for (route, requests) in &routes {
        for (&status, count) in STATUSES.iter().zip(&requests.by_status) {
            let label: &dyn Display = if status == 0 { &"other" } else { &status };
            if let count @ 1.. = count.load(Relaxed) {
                out.sample("", &[("route", route), ("status", label)], count)?;
            }
        }
    }
    out.family("request_duration_seconds", "histogram", "From a request's head to its answer")?;
    for (route, requests) in &routes {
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
