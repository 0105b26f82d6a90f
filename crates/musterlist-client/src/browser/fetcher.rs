//! The thread that measures latency and fetches the list.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use musterlist_api::{Query, SortField};

use super::rows::{self, with_latencies};
use super::{ListStatus, Server};
use crate::worker::{self, Mailbox, backoff, random_fraction};
use crate::{Error, Service};

/// The least time between requests, so that typing a search does not use up the rate limit.
const SHORTEST_GAP: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
const LATENCY_TTL: Duration = Duration::from_secs(300);
/// How many latencies a service counts, unless it is told otherwise.
const MOST_LATENCIES: usize = 32;
/// The most rows that a service can make a browser hold.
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
    /// The list of `app` on `service`, fetched a page at a time and every 15 s.
    pub fn new(service: &Service, app: &str) -> Self {
        Self {
            service: service.clone(),
            app: app.to_owned(),
            refresh_every: Duration::from_secs(15),
            all: false,
        }
    }
}

/// The rows of one fetch. Their age travels with them, so that it always describes the rows that
/// are shown, even when a later fetch fails or its answer is dropped.
#[derive(Debug)]
pub(super) struct Fetched {
    pub(super) servers: Vec<Server>,
    /// The greatest `staleSeconds` of the pages that they came on.
    pub(super) stale_seconds: Option<u32>,
}

/// What the thread has to tell the game.
#[derive(Debug)]
pub(super) struct ListUpdate {
    pub(super) status: ListStatus,
    /// The new rows, or `None` if the old ones stay.
    pub(super) listed: Option<Fetched>,
}

/// What the game and the thread leave for each other.
#[derive(Debug, Default)]
struct FetchMail {
    /// The query that the game wants fetched, until the thread takes it.
    asked: Option<Query>,
    stop: bool,
    update: Option<ListUpdate>,
}

impl FetchMail {
    fn interrupts(&self) -> bool {
        self.stop || self.asked.is_some()
    }
}

/// The game's end of the thread.
#[derive(Debug)]
pub(super) struct Fetcher(Arc<Mailbox<FetchMail>>);

impl Fetcher {
    pub(super) fn start(source: ListSource) -> Result<Self, Error> {
        let mailbox = Arc::new(Mailbox::default());
        let status = ListStatus::default();
        let worker = FetchWorker { source, mailbox: mailbox.clone(), status, measured_at: None };
        worker::spawn("list", move || worker.run())?;
        Ok(Self(mailbox))
    }

    /// Asks for a fetch. If the query `is_another`, rows that were not yet taken are dropped.
    pub(super) fn ask(&self, query: Query, is_another: bool) {
        self.0.post(|mail| {
            mail.asked = Some(query);
            if let Some(update) = &mut mail.update {
                update.status.loading = true;
                if is_another {
                    update.listed = None;
                }
            }
        });
    }

    pub(super) fn take_update(&self) -> Option<ListUpdate> {
        self.0.lock().update.take()
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        self.0.post(|mail| mail.stop = true);
    }
}

struct FetchWorker {
    source: ListSource,
    mailbox: Arc<Mailbox<FetchMail>>,
    status: ListStatus,
    measured_at: Option<Instant>,
}

impl FetchWorker {
    fn run(mut self) {
        let mut query = Query::new();
        let mut failures = 0_u32;
        // The next fetch comes after `shortest_pause` even if the game asks sooner, and after
        // `longest_pause` even if it does not ask.
        let mut shortest_pause = Duration::ZERO;
        let mut longest_pause = Duration::MAX;
        loop {
            drop(self.mailbox.wait(shortest_pause, |mail| mail.stop));
            let rest = longest_pause.saturating_sub(shortest_pause);
            let mut mail = self.mailbox.wait(rest, FetchMail::interrupts);
            if mail.stop {
                return;
            }
            // A fetch that the game did not ask for shows no spinner.
            self.status.loading = mail.asked.is_some();
            if let Some(asked) = mail.asked.take() {
                query = asked;
            }
            drop(mail);

            let outcome = self.fetch(&query);
            match &outcome {
                Ok(_) => {
                    failures = 0;
                    shortest_pause = SHORTEST_GAP;
                    longest_pause = self.source.refresh_every;
                }
                Err(error) => {
                    failures = failures.saturating_add(1);
                    shortest_pause = error.retry_after().unwrap_or_default().max(SHORTEST_GAP);
                    longest_pause = backoff(failures, LONGEST_BACKOFF, error, random_fraction());
                }
            }
            self.status.loading = false;
            self.status.progress = None;
            self.status.stale = outcome.as_ref().err().cloned();
            self.publish(&query, outcome.ok());
        }
    }

    /// Hands the status, and any rows that were fetched for `query`, to the game.
    ///
    /// A refresh does not void an answer, or a game that asks faster than the service answers would
    /// never get one. Another query does.
    fn publish(&self, query: &Query, listed: Option<Fetched>) {
        self.mailbox.post(|mail| {
            let is_current = mail.asked.as_ref().is_none_or(|asked| asked == query);
            let loading = self.status.loading || mail.asked.is_some();
            let untaken = mail.update.take().and_then(|update| update.listed);
            let listed = listed.filter(|_| is_current).or(untaken);
            let status = ListStatus { loading, ..self.status.clone() };
            mail.update = Some(ListUpdate { status, listed });
        });
    }

    fn fetch(&mut self, asked: &Query) -> Result<Fetched, Error> {
        let by_latency = asked.sort.field == SortField::Latency || asked.max_latency_ms.is_some();
        let is_fresh = self.measured_at.is_some_and(|at| at.elapsed() < LATENCY_TTL);
        if by_latency && asked.latencies.is_empty() && !is_fresh {
            self.measure()?;
        }
        let query = with_latencies(asked, &self.status.latencies);
        if self.source.all {
            let mut fetched = self.fetch_all(asked, &query)?;
            rows::sort(&mut fetched.servers, &query);
            self.status.total = fetched.servers.len() as u32;
            return Ok(fetched);
        }
        let page = self.source.service.page(&self.source.app, &query)?;
        self.status.total = page.total_servers;
        self.status.ignored = page.ignored;
        let servers = page.servers.into_iter().map(|row| Server::from_list(row, &query)).collect();
        Ok(Fetched { servers, stale_seconds: page.stale_seconds })
    }

    fn fetch_all(&mut self, asked: &Query, query: &Query) -> Result<Fetched, Error> {
        let ListSource { service, app, .. } = self.source.clone();
        let mut rows = Vec::new();
        // Only the service can order by this, so we page by offset and drop the repeats.
        if query.order().field == SortField::UpdatedAt {
            let mut seen = HashSet::new();
            let mut stale_seconds = None;
            let mut page = query.clone().limit(Query::MAX_LIMIT).offset(0);
            loop {
                let answer = service.page_with_retries(&app, &page)?;
                page.offset += answer.servers.len() as u32;
                let is_last = answer.servers.is_empty() || page.offset >= answer.total_servers;
                stale_seconds = stale_seconds.max(answer.stale_seconds);
                for row in answer.servers {
                    if seen.insert(row.server_id.clone()) {
                        rows.push(Server::from_list(row, query));
                    }
                }
                if is_last
                    || !self.report_progress(
                        asked,
                        page.offset as usize,
                        answer.total_servers as usize,
                    )?
                {
                    return Ok(Fetched { servers: rows, stale_seconds });
                }
            }
        }
        let mut crawl = service.crawl(&app, query);
        while let Some(row) = crawl.next() {
            rows.push(Server::from_list(row?, query));
            let at_end_of_page = rows.len().is_multiple_of(Query::MAX_LIMIT as usize);
            if at_end_of_page
                && !self.report_progress(asked, rows.len(), rows.len() + crawl.remaining())?
            {
                break;
            }
        }
        Ok(Fetched { servers: rows, stale_seconds: crawl.stale_seconds() })
    }

    /// Reports progress, and tells whether the rest is still wanted.
    fn report_progress(
        &mut self,
        query: &Query,
        done: usize,
        expected: usize,
    ) -> Result<bool, Error> {
        if done > MOST_ROWS {
            return Err(self.source.service.unexpected("its list has no end"));
        }
        self.status.progress = Some((done, expected));
        self.publish(query, None);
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
