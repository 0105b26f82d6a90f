//! The service's routes, typed.

use std::thread;
use std::time::Duration;

use musterlist_api::{
    DelistAnswer, Heartbeat, HeartbeatAnswer, Location, Locations, Page, Query, Row, Sort,
    SortField, Summary,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, PercentEncode, utf8_percent_encode};

use super::Service;
use crate::Error;

/// How often, and for how long each time, a crawl waits out the rate limit for one page.
const MOST_WAITS: u32 = 10;
const LONGEST_WAIT: Duration = Duration::from_secs(60);

impl Service {
    /// Sends one heartbeat. [`Host`](crate::Host) sends them on schedule.
    pub fn heartbeat(&self, token: &str, server: &Heartbeat) -> Result<HeartbeatAnswer, Error> {
        self.request("POST", "/v1/heartbeat", Some(token), Some(&server.to_json()))
    }

    /// Asks what a heartbeat and its probe would come to. The list stays as it is.
    pub fn check(&self, token: &str, server: &Heartbeat) -> Result<HeartbeatAnswer, Error> {
        self.request("POST", "/v1/heartbeat/check", Some(token), Some(&server.to_json()))
    }

    /// Takes a server off the list, and tells whether it was there.
    pub fn delist(&self, token: &str, server_id: &str) -> Result<bool, Error> {
        let path = format!("/v1/servers/{}", segment(server_id));
        self.request("DELETE", &path, Some(token), None).map(|answer: DelistAnswer| answer.removed)
    }

    /// One page of the list of the app whose public id is `app`.
    pub fn page(&self, app: &str, query: &Query) -> Result<Page, Error> {
        self.request("GET", &format!("/v1/apps/{}/servers?{query}", segment(app)), None, None)
    }

    /// Every server that passes the filters of `query`, by id. Each one that stays listed comes
    /// exactly once, however the list changes meanwhile. It waits when it meets the rate limit.
    pub fn crawl<'a>(&'a self, app: &'a str, query: &Query) -> Crawl<'a> {
        let by_id = Sort::ascending(SortField::ServerId);
        let query = query.clone().limit(Query::MAX_LIMIT).offset(0).sort(by_id);
        Crawl {
            service: self,
            app,
            next: Some(query),
            rows: Vec::new().into_iter(),
            unread: 0,
            stale_seconds: None,
        }
    }

    /// An app's totals, and its commonest versions and meta values.
    pub fn summary(&self, app: &str) -> Result<Summary, Error> {
        self.request("GET", &format!("/v1/apps/{}/summary", segment(app)), None, None)
    }

    /// The zones to which latency can be measured.
    pub fn locations(&self) -> Result<Vec<Location>, Error> {
        self.request("GET", "/v1/locations", None, None).map(|all: Locations| all.locations)
    }

    /// One page of a long job: if the service asks for a wait, this waits and asks again.
    pub(crate) fn page_with_retries(&self, app: &str, query: &Query) -> Result<Page, Error> {
        for _ in 0..MOST_WAITS {
            let outcome = self.page(app, query);
            match outcome.as_ref().err().and_then(Error::retry_after) {
                Some(wait) if wait <= LONGEST_WAIT => thread::sleep(wait),
                _ => return outcome,
            }
        }
        self.page(app, query)
    }
}

/// The iterator of [`Service::crawl`]. It ends after its first error.
#[derive(Debug)]
pub struct Crawl<'a> {
    service: &'a Service,
    app: &'a str,
    next: Option<Query>,
    rows: std::vec::IntoIter<Row>,
    unread: usize,
    stale_seconds: Option<u32>,
}

impl Crawl<'_> {
    /// How many servers are still to come, as of the last page.
    pub fn remaining(&self) -> usize {
        self.rows.len() + self.unread
    }

    /// The greatest [`Page::stale_seconds`] of the pages so far, or `None` if all were current.
    pub fn stale_seconds(&self) -> Option<u32> {
        self.stale_seconds
    }

    fn fetch(&mut self, query: Query) -> Result<(), Error> {
        let page = self.service.page_with_retries(self.app, &query)?;
        // Behind a load balancer each page may come from another node. `None` is the least.
        self.stale_seconds = self.stale_seconds.max(page.stale_seconds);
        self.unread = (page.total_servers as usize).saturating_sub(page.servers.len());
        let ids = page.servers.iter().map(|row| row.server_id.as_str());
        let is_only_page = self.unread == 0 && query.cursor().is_none();
        // Otherwise a service that ignores `after` would give the same page for ever.
        if !is_only_page && !query.cursor().into_iter().chain(ids).is_sorted_by(|a, b| a < b) {
            return Err(self.service.unexpected("its pages do not follow each other by id"));
        }
        let last = page.servers.last().filter(|_| self.unread > 0);
        self.next = last.map(|row| query.after(&row.server_id));
        self.rows = page.servers.into_iter();
        Ok(())
    }
}

impl Iterator for Crawl<'_> {
    type Item = Result<Row, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.rows.len() == 0 {
            let query = self.next.take()?;
            if let Err(error) = self.fetch(query) {
                return Some(Err(error));
            }
        }
        self.rows.next().map(Ok)
    }
}

/// `text` as one segment of a path.
fn segment(text: &str) -> PercentEncode<'_> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
    utf8_percent_encode(text.trim(), ESCAPED)
}
