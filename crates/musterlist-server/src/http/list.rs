//! The list: a parsed query, the index, bytes.

use std::hint::black_box;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, Uri, header};
use axum::response::Response;
use musterlist_api::{ErrorBody, Invalid, LatencyRules, Page, ParsedQuery, Query};
use musterlist_index::{Index, Scope, Selection, SlowQuery};

use super::compression::{accepts_gzip, gzip};
use super::connections::{Held, Purpose};
use super::public;
use super::reply::{json_response, to_json};
use super::request::{Caller, Segments};
use super::service::Service;
use super::slow_query::select_in_steps;

use crate::catalog::Catalog;
use crate::refusal::Refusal;
use crate::store::LiveApp;

/// From this size on, compressing a page takes half a millisecond or more.
const LARGE_PAGE: usize = 256 * 1024;
/// By the index's estimate, which counts the bytes that a query has to read.
const LONGEST_QUERY: Duration = Duration::from_millis(250);

/// A filtered, sorted page of an app's listed servers.
///
/// Besides these parameters there are `meta.KEY=VALUE`, `meta.KEY[OP]=VALUE` (OP is one of eq, ne,
/// gt, ge, lt, le, contains, in) and `latency.LOCATION=MS`. What is not understood is ignored and
/// named in `ignored`.
#[utoipa::path(
    get, path = "/v1/apps/{publicId}/servers", tag = "list",
    params(
        ("publicId" = String, Path),
        ("limit" = Option<i64>, Query, description = "Page size: 100, clamped to 1..500"),
        ("offset" = Option<i64>, Query, description = "Rows to skip"),
        ("search" = Option<String>, Query, description = "The name contains this, in any case"),
        ("q" = Option<String>, Query,
            description = "The name has every word, whatever the order, case and accents; or this is the id or address"),
        ("version" = Option<String>, Query, description = "The version is exactly this"),
        ("hasSlots" = Option<bool>, Query, description = "Whether one more player fits"),
        ("minFreeSlots" = Option<i64>, Query, description = "At least this many more players fit"),
        ("tag" = Option<String>, Query, description = "The operator has given it this tag, such as official"),
        ("family" = Option<String>, Query, description = "4 or 6: it can be reached by this version of IP"),
        ("maxLatencyMs" = Option<i64>, Query, description = "Only servers measured at or below"),
        ("sort" = Option<String>, Query, example = "-players",
            description = "players, name, updatedAt, latency, serverId or meta.KEY; - descends"),
        ("ids" = Option<String>, Query, description = "Up to 100 comma-separated server ids"),
        ("after" = Option<String>, Query, description = "With sort=serverId: only greater ids"),
    ),
    responses(
        (status = 200, body = Page),
        (status = 400, description = "Over 8 KiB, 32 meta conditions or 100 ids, or too costly", body = ErrorBody),
        (status = 404, description = "Unknown or disabled app", body = ErrorBody),
    ),
)]
pub(super) async fn servers(
    State(service): State<Arc<Service>>,
    caller: Caller,
    Segments(public_id): Segments<String>,
    request: Request,
) -> Response {
    let (request, _) = request.into_parts();
    let route = async {
        let live = service.store.current();
        let app = public::app(&live, &public_id)?;
        let parsed = parse(&service, &live.catalog, &request.uri)?;
        let page = page(&service, &caller, app, &parsed).await?;
        let zipped = accepts_gzip(&request.headers);
        let body = match page.len() {
            _ if !zipped => page,
            ..LARGE_PAGE => gzip(&page),
            _ => {
                let _held = hold(&caller, page.len())?;
                Box::pin(caller.meter.off_workers(move || gzip(&page))).await
            }
        };
        let mut response = json_response(body, public::list_caching(&service));
        let headers = response.headers_mut();
        headers.insert(header::VARY, const { HeaderValue::from_static("Accept-Encoding") });
        if zipped {
            headers.insert(header::CONTENT_ENCODING, const { HeaderValue::from_static("gzip") });
        }
        Ok(response)
    };
    public::limited(&service, &caller, public::Read::List, route).await
}

pub(super) fn parse(
    service: &Service,
    catalog: &Catalog,
    uri: &Uri,
) -> Result<ParsedQuery, Refusal> {
    let is_known = |id: &str| catalog.location(id).is_some();
    let rules = LatencyRules { is_known: &is_known, most: service.settings.max_latency_entries };
    Ok(Query::parse(uri.query().unwrap_or_default(), rules)?)
}

async fn page(
    service: &Service,
    caller: &Caller,
    app: &LiveApp,
    parsed: &ParsedQuery,
) -> Result<Vec<u8>, Refusal> {
    let query = &parsed.query;
    let render = |index: &Index, selection: Selection| {
        render(index, &selection, parsed, service.store.stale_seconds())
    };
    let registry = app.read().await;
    let index = registry.index();
    let cost = index.cost(query);
    if cost <= SlowQuery::STEP {
        return Ok(render(index, index.select(query, Scope::Listed)));
    }
    if cost > LONGEST_QUERY {
        let rule = format_args!(
            "would take about {} ms, and the limit is {}: use fewer `contains` conditions, or \
             other operators",
            cost.as_millis(),
            LONGEST_QUERY.as_millis()
        );
        return Err(Invalid::new("the query", rule).into());
    }
    let _held = hold(caller, SlowQuery::most_bytes(index))?;
    drop(registry);
    let slow = select_in_steps(app, query, Scope::Listed, |all, found| render(all.index(), found));
    // Boxed, to keep the future of every cheap query small.
    Ok(Box::pin(caller.meter.slowly(slow)).await)
}

/// Counts what a request keeps while it waits for its turn, or refuses it.
fn hold(caller: &Caller, bytes: usize) -> Result<Held, Refusal> {
    let mut held = caller.connection.hold(&caller.meter, Purpose::Other, bytes);
    held.refusal.take().map_or(Ok(held), Err)
}

/// A [`Page`] as JSON, put together from rows that are already rendered.
fn render(
    index: &Index,
    selection: &Selection,
    ParsedQuery { query, ignored }: &ParsedQuery,
    stale_seconds: Option<u32>,
) -> Vec<u8> {
    let rows = || selection.row_ids.iter().map(|&row_id| index.json(row_id));
    // A byte of each cache line first, so that rows from all over memory arrive together.
    black_box(rows().flat_map(|row| row.iter().step_by(64)).fold(0, |all, byte| all ^ byte));
    let mut page = Vec::with_capacity(rows().map(|row| row.len() + 1).sum::<usize>() + 128);
    page.extend_from_slice(br#"{"error":false,"servers":["#);
    for (position, row) in rows().enumerate() {
        page.extend((position > 0).then_some(b','));
        page.extend_from_slice(row);
    }
    let (total, returned) = (selection.total, selection.row_ids.len());
    let Query { limit, offset, .. } = query;
    _ = write!(
        page,
        r#"],"totalServers":{total},"returned":{returned},"limit":{limit},"offset":{offset}"#
    );
    if !ignored.is_empty() {
        page.extend_from_slice(br#","ignored":"#);
        page.extend(to_json(ignored));
    }
    if let Some(seconds) = stale_seconds {
        _ = write!(page, r#","staleSeconds":{seconds}"#);
    }
    page.push(b'}');
    page
}
