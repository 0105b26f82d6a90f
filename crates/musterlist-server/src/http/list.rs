//! The list: a parsed query, the index, bytes.

use std::io::Write;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::response::Response;
use musterlist_api::{ErrorBody, LatencyRules, Page, ParsedQuery, Query};
use musterlist_index::{Index, RenderedRow, Scope, Selection, prefetch};

use super::compression::{Coding, EncodedEnd};
use super::entity_tag::EntityTag;
use super::public;
use super::recent_rows::RowsTag;
use super::reply::{json_response, to_json};
use super::request::{Caller, Segments};
use super::service::Service;
use super::slow_query::select;
use crate::catalog::Catalog;
use crate::refusal::Refusal;

/// From this size on, compressing a page takes half a millisecond or more.
const LARGE_PAGE: usize = 256 * 1024;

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
        ("notEmpty" = Option<bool>, Query, description = "With `true`, somebody is playing"),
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
        (status = 304, description = "The page is the one whose `ETag` is in `If-None-Match`"),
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
        let coding = Coding::best_for(&request.headers);
        let found = select(&caller, app, &parsed.query, Scope::Listed, |registry, selection| {
            let start = page_start(&selection, &parsed, service.store.stale_seconds());
            let rows = Rows::of(registry.index(), &selection);
            let RowsTag { tag: rows_tag, is_repeated } = service.recent_rows.tag(rows.hashes());
            let tag = rows_tag.with_prefix(&start);
            let content = if tag.is_held_by(&request.headers) {
                Content::Ready(None)
            } else if coding == Coding::Identity && !is_repeated {
                // Keeping plain rows costs one more copy, which pays only if they are asked for again.
                Content::Ready(Some(rows.append_to(start)))
            } else if let Some(end) = service.recent_rows.end(rows_tag, coding) {
                Content::Ready(Some(end.with_prefix(&start)))
            } else {
                Content::ToEncode { start, rows: rows.append_to(Vec::new()), rows_tag }
            };
            (tag, content)
        });
        let (tag, content) = found.await?;
        let body = match content {
            Content::Ready(body) => body,
            Content::ToEncode { start, rows, rows_tag } => {
                let end = Arc::new(encode(rows, coding, &caller).await?);
                service.recent_rows.keep_end(rows_tag, coding, end.clone());
                Some(end.with_prefix(&start))
            }
        };
        Ok(respond(body, tag, coding, service.list_caching.clone()))
    };
    public::limited(&service, &caller, public::Read::List, route).await
}

/// What is taken from the index. Compressing waits until the app's lock is free again.
enum Content {
    /// The answer's body, or `None` if the caller has it.
    Ready(Option<Vec<u8>>),
    ToEncode {
        start: Vec<u8>,
        rows: Vec<u8>,
        rows_tag: EntityTag,
    },
}

async fn encode(rows: Vec<u8>, coding: Coding, caller: &Caller) -> Result<EncodedEnd, Refusal> {
    if rows.len() < LARGE_PAGE || coding == Coding::Identity {
        return Ok(EncodedEnd::new(coding, rows));
    }
    let _held = caller.hold(rows.len())?;
    Ok(Box::pin(caller.meter.off_workers(move || EncodedEnd::new(coding, rows))).await)
}

/// With no `body`, the answer is that nothing has changed.
fn respond(
    body: Option<Vec<u8>>,
    tag: EntityTag,
    coding: Coding,
    caching: HeaderValue,
) -> Response {
    let is_unchanged = body.is_none();
    let mut response = json_response(body.unwrap_or_default(), caching);
    let headers = response.headers_mut();
    headers.insert(header::ETAG, tag.header());
    headers.insert(header::VARY, const { HeaderValue::from_static("Accept-Encoding") });
    if is_unchanged {
        *response.status_mut() = StatusCode::NOT_MODIFIED;
    } else if coding != Coding::Identity {
        headers.insert(header::CONTENT_ENCODING, coding.header());
    }
    response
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

/// A [`Page`] as JSON, up to its rows. They come last, so that pages that differ only before them can
/// share their compression.
fn page_start(
    selection: &Selection,
    ParsedQuery { query, ignored }: &ParsedQuery,
    stale_seconds: Option<u32>,
) -> Vec<u8> {
    let (total, returned) = (selection.total, selection.row_ids.len());
    let Query { limit, offset, .. } = query;
    let mut start = Vec::with_capacity(128);
    _ = write!(
        start,
        r#"{{"error":false,"totalServers":{total},"returned":{returned},"limit":{limit},"offset":{offset}"#
    );
    if !ignored.is_empty() {
        start.extend_from_slice(br#","ignored":"#);
        start.extend(to_json(ignored));
    }
    if let Some(seconds) = stale_seconds {
        _ = write!(start, r#","staleSeconds":{seconds}"#);
    }
    start.extend_from_slice(br#","servers":["#);
    start
}

/// The rest of a page, from rows that are already rendered.
struct Rows<'a>(Vec<&'a RenderedRow>);

impl<'a> Rows<'a> {
    const END: &'static [u8] = b"]}";

    fn of(index: &'a Index, selection: &Selection) -> Self {
        Self(selection.row_ids.iter().map(|&row_id| index.rendered(row_id)).collect())
    }

    /// These stand for the rows, and getting them reads no JSON.
    fn hashes(&self) -> Vec<u8> {
        Vec::from_iter(self.0.iter().map(|row| row.content_hash)).into_flattened()
    }

    /// `page`, with the rows and its end added.
    fn append_to(&self, mut page: Vec<u8>) -> Vec<u8> {
        let rows = self.0.iter().map(|row| row.json.get().as_bytes());
        page.reserve_exact(rows.clone().map(|row| row.len() + 1).sum::<usize>() + Self::END.len());
        // Rows lie all over memory. Asking for all of them first lets them arrive together.
        rows.clone().for_each(prefetch);
        for row in rows {
            page.extend_from_slice(row);
            page.push(b',');
        }
        page.pop_if(|last| *last == b',');
        page.extend_from_slice(Self::END);
        page
    }
}
