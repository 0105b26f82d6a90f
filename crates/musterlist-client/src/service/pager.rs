//! Which page of a list to ask for next, and when to give up. It does no I/O.

use std::collections::HashSet;
use std::time::Duration;

use musterlist_api::{Page, Query, Row, Sort, SortField};

use crate::{Cause, Error, ReasonCode};

/// The most that a service can make us read for one list, in bytes of JSON and in rows. A row takes
/// a few hundred bytes of memory however short its JSON is, so neither bound implies the other.
const LARGEST_LIST: usize = 256 << 20;
const MOST_ROWS: usize = 1_000_000;
/// How often, and for how long each time, we wait out the rate limit for one page.
const MOST_WAITS: u32 = 10;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

/// A walk through every page of one query's matches.
#[derive(Debug)]
pub(crate) struct Pager {
    url: String,
    next: Option<Query>,
    /// In a walk by offset, the ids so far, since a server that moves down the order comes twice.
    seen: Option<HashSet<String>>,
    bytes: usize,
    rows: usize,
    unread: usize,
    waits: u32,
    stale_seconds: Option<u32>,
}

impl Pager {
    /// Walks in the order of ids, and so meets each lasting server exactly once.
    pub(crate) fn by_id(url: &str, query: &Query) -> Self {
        Self::new(url, query.clone().sort(Sort::ascending(SortField::ServerId)), None)
    }

    /// Walks in the query's own order, and may miss a server that moves up meanwhile.
    pub(crate) fn by_offset(url: &str, query: &Query) -> Self {
        Self::new(url, query.clone(), Some(HashSet::new()))
    }

    fn new(url: &str, query: Query, seen: Option<HashSet<String>>) -> Self {
        Self {
            url: url.to_owned(),
            next: Some(query.limit(Query::MAX_LIMIT).offset(0)),
            seen,
            bytes: 0,
            rows: 0,
            unread: 0,
            waits: 0,
            stale_seconds: None,
        }
    }

    /// The page to ask for, or `None` once the walk has ended or failed.
    pub(crate) fn next_query(&self) -> Option<&Query> {
        self.next.as_ref()
    }

    /// How many servers are on the pages to come, as of the last one.
    pub(crate) fn unread(&self) -> usize {
        self.unread
    }

    /// The greatest [`Page::stale_seconds`] so far.
    pub(crate) fn stale_seconds(&self) -> Option<u32> {
        self.stale_seconds
    }

    /// Takes the page that was asked for, which came as `bytes` of JSON, and gives its new rows.
    pub(crate) fn handle_page(&mut self, page: Page, bytes: usize) -> Result<Vec<Row>, Error> {
        let Some(query) = self.next.take() else { return Ok(Vec::new()) };
        let mut rows = page.servers;
        self.bytes += bytes;
        self.rows += rows.len();
        if self.bytes > LARGEST_LIST || self.rows > MOST_ROWS {
            let text = format!("a list of over {} MiB or {MOST_ROWS} rows", LARGEST_LIST >> 20);
            return Err(self.unexpected(ReasonCode::AnswerTooLarge, &text));
        }
        self.waits = 0;
        // Behind a load balancer each page may come from another node. `None` is the least.
        self.stale_seconds = self.stale_seconds.max(page.stale_seconds);

        let total = page.total_servers as usize;
        if let Some(seen) = &mut self.seen {
            self.unread = total.saturating_sub(self.rows);
            if self.unread > 0 && !rows.is_empty() {
                self.next = Some(query.offset(self.rows as u32));
            }
            rows.retain(|row| seen.insert(row.server_id.clone()));
            return Ok(rows);
        }

        // The total counts only the servers after the cursor.
        self.unread = total.saturating_sub(rows.len());
        let ids = rows.iter().map(|row| row.server_id.as_str());
        let is_only_page = self.unread == 0 && query.cursor().is_none();
        // Otherwise a service that ignores `after` would give the same page for ever.
        if !is_only_page && !query.cursor().into_iter().chain(ids).is_sorted_by(|a, b| a < b) {
            let text = "its pages do not follow each other by id";
            return Err(self.unexpected(ReasonCode::UnexpectedAnswer, text));
        }
        if let Some(last) = rows.last().filter(|_| self.unread > 0) {
            self.next = Some(query.after(&last.server_id));
        }
        Ok(rows)
    }

    /// Takes the failure of a request. It gives how long to wait before asking for the same page
    /// again, or gives the error back and ends the walk.
    pub(crate) fn handle_failure(&mut self, error: Error) -> Result<Duration, Error> {
        self.waits += 1;
        match error.retry_after() {
            Some(wait) if wait <= LONGEST_WAIT && self.waits <= MOST_WAITS => Ok(wait),
            _ => {
                self.next = None;
                Err(error)
            }
        }
    }

    fn unexpected(&self, code: ReasonCode, text: &str) -> Error {
        Error::Unexpected { url: self.url.clone(), cause: Cause::new(code, text) }
    }
}
