//! The thread that measures latency and fetches the list.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use musterlist_api::{Query, Row, SortField};

use super::rows::{self, with_latencies};
use super::{ListStatus, Server};
use crate::worker::{self, Mailbox, backoff, luck};
use crate::{Error, Service};

/// Between requests, so that typing into a search box does not use up the rate limit.
const SHORTEST_GAP: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const MEASUREMENTS_LAST: Duration = Duration::from_secs(300);
/// How many latencies a service counts, unless it is told otherwise.
const MOST_LATENCIES: usize = 32;
/// What a service can make a browser hold.
const MOST_ROWS: usize = 2_000_000;

/// Which list a [`Browser`](crate::Browser) reads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListSource {
    /// The service.
    pub service: Service,
    /// The app's public id.
    pub app: String,
    /// How often to fetch unasked: every 15 s by default. `Duration::MAX` is never.
    pub refresh_every: Duration,
    /// Whether to fetch every match, instead of the query's page.
    pub all: bool,
}

impl ListSource {
    /// The defaults.
    pub fn new(service: &Service, app: &str) -> Self {
        let (service, app) = (service.clone(), app.to_owned());
        Self { service, app, refresh_every: Duration::from_secs(15), all: false }
    }
}

#[derive(Debug, Default)]
struct Mail {
    asked: Option<Query>,
    stop: bool,
    news: Option<(ListStatus, Option<Vec<Server>>)>,
}

impl Mail {
    fn interrupts(&self) -> bool {
        self.stop || self.asked.is_some()
    }
}

/// The game's end of the thread.
#[derive(Debug)]
pub(super) struct Fetcher(Arc<Mailbox<Mail>>);

impl Fetcher {
    pub(super) fn start(source: ListSource) -> Result<Self, Error> {
        let mailbox = Arc::new(Mailbox::default());
        let status = ListStatus::default();
        let worker = Worker { source, mailbox: mailbox.clone(), status, measured_at: None };
        worker::spawn("list", move || worker.run())?;
        Ok(Self(mailbox))
    }

    /// Rows that were fetched for another query, and not yet taken, are dropped.
    pub(super) fn ask(&self, query: Query, is_another: bool) {
        self.0.post(|mail| {
            mail.asked = Some(query);
            if let Some((status, listed)) = &mut mail.news {
                status.loading = true;
                listed.take_if(|_| is_another);
            }
        });
    }

    pub(super) fn news(&self) -> Option<(ListStatus, Option<Vec<Server>>)> {
        self.0.lock().news.take()
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        self.0.post(|mail| mail.stop = true);
    }
}

struct Worker {
    source: ListSource,
    mailbox: Arc<Mailbox<Mail>>,
    status: ListStatus,
    measured_at: Option<Instant>,
}

impl Worker {
    fn run(mut self) {
        let (mut query, mut failures) = (Query::new(), 0_u32);
        let (mut hold, mut idle) = (Duration::ZERO, Duration::MAX);
        loop {
            drop(self.mailbox.wait(hold, |mail| mail.stop));
            let mut mail = self.mailbox.wait(idle.saturating_sub(hold), Mail::interrupts);
            if mail.stop {
                return;
            }
            self.status.loading = mail.asked.take().map(|asked| query = asked).is_some();
            drop(mail);

            let outcome = self.fetch(&query);
            failures = if outcome.is_ok() { 0 } else { failures.saturating_add(1) };
            (hold, idle) = match &outcome {
                Ok(_) => (SHORTEST_GAP, self.source.refresh_every),
                Err(error) => (
                    error.retry_after().unwrap_or_default().max(SHORTEST_GAP),
                    backoff(failures, LONGEST_BACKOFF, error, luck()),
                ),
            };
            (self.status.loading, self.status.progress) = (false, None);
            self.status.stale = outcome.as_ref().err().cloned();
            self.tell(&query, outcome.ok());
        }
    }

    /// A refresh does not void an answer, or a game that asks faster than the service answers would
    /// never get one. Another query does.
    fn tell(&self, query: &Query, listed: Option<Vec<Server>>) {
        self.mailbox.post(|mail| {
            let is_current = mail.asked.as_ref().is_none_or(|asked| asked == query);
            let loading = self.status.loading || mail.asked.is_some();
            let untaken = mail.news.take().and_then(|(_, listed)| listed);
            let listed = listed.filter(|_| is_current).or(untaken);
            mail.news = Some((ListStatus { loading, ..self.status.clone() }, listed));
        });
    }

    fn fetch(&mut self, asked: &Query) -> Result<Vec<Server>, Error> {
        let by_latency = asked.sort.field == SortField::Latency || asked.max_latency_ms.is_some();
        let is_fresh = self.measured_at.is_some_and(|at| at.elapsed() < MEASUREMENTS_LAST);
        if by_latency && asked.latencies.is_empty() && !is_fresh {
            self.measure()?;
        }
        let query = with_latencies(asked, &self.status.latencies);
        let listed = |rows: Vec<Row>| rows.into_iter().map(|row| Server::from_list(row, &query));
        if self.source.all {
            let mut servers: Vec<Server> = listed(self.fetch_all(asked, &query)?).collect();
            rows::sort(&mut servers, &query);
            self.status.total = servers.len() as u32;
            return Ok(servers);
        }
        let page = self.source.service.page(&self.source.app, &query)?;
        (self.status.total, self.status.ignored) = (page.total_servers, page.ignored);
        Ok(listed(page.servers).collect())
    }

    fn fetch_all(&mut self, asked: &Query, query: &Query) -> Result<Vec<Row>, Error> {
        let ListSource { service, app, .. } = self.source.clone();
        let mut rows = Vec::new();
        // Only the service can order by this, so we page by offset and drop the repeats.
        if query.order().field == SortField::UpdatedAt {
            let (mut seen, mut page) =
                (HashSet::new(), query.clone().limit(Query::MAX_LIMIT).offset(0));
            loop {
                let answer = service.page_patiently(&app, &page)?;
                page.offset += answer.servers.len() as u32;
                let is_last = answer.servers.is_empty() || page.offset >= answer.total_servers;
                rows.extend(
                    answer.servers.into_iter().filter(|row| seen.insert(row.server_id.clone())),
                );
                if is_last
                    || !self.goes_on(asked, page.offset as usize, answer.total_servers as usize)?
                {
                    return Ok(rows);
                }
            }
        }
        let mut crawl = service.crawl(&app, query);
        while let Some(row) = crawl.next() {
            rows.push(row?);
            let at_end_of_page = rows.len().is_multiple_of(Query::MAX_LIMIT as usize);
            if at_end_of_page && !self.goes_on(asked, rows.len(), rows.len() + crawl.remaining())? {
                break;
            }
        }
        Ok(rows)
    }

    /// Reports progress, and tells whether the rest is still wanted.
    fn goes_on(&mut self, query: &Query, done: usize, expected: usize) -> Result<bool, Error> {
        if done > MOST_ROWS {
            return Err(self.source.service.unexpected("its list has no end"));
        }
        self.status.progress = Some((done, expected));
        self.tell(query, None);
        let mail = self.mailbox.lock();
        Ok(!mail.stop && mail.asked.as_ref().is_none_or(|asked| asked == query))
    }

    fn measure(&mut self) -> Result<(), Error> {
        let service = &self.source.service;
        let mut nearest = Vec::from_iter(service.measure(&service.locations()?, |_, _| {}));
        nearest.sort_by_key(|&(_, ms)| ms);
        nearest.truncate(MOST_LATENCIES);
        self.measured_at = (!nearest.is_empty()).then(Instant::now);
        self.status.latencies = BTreeMap::from_iter(nearest);
        Ok(())
    }
}
