//! The thread that sends one server's heartbeats, and delists it in the end.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use musterlist_api::{HeartbeatAnswer, Verdict};

use super::echo_port::EchoPort;
use super::schedule::Schedule;
use super::{Listing, ListingConfig, ListingState};
use crate::worker::{self, Mailbox, random_fraction};
use crate::{Description, Error, Service};

const DELIST_GAP: Duration = Duration::from_millis(400);
const DELIST_TIMEOUT: Duration = Duration::from_secs(3);

/// Threads that are still delisting, by game port. A game that hosts there again at once must not
/// have its new entry removed by the old request.
static DELISTING: Mutex<Vec<(u16, JoinHandle<()>)>> = Mutex::new(Vec::new());

/// What the game and the thread leave for each other.
#[derive(Debug, Default)]
struct ReportMail {
    /// The game's latest description, until the thread takes it.
    server: Option<Description>,
    stop: bool,
    /// The latest change of the listing, until the game takes it.
    update: Option<Listing>,
    delisted: Option<Result<(), Error>>,
}

/// The game's end of the thread.
#[derive(Debug)]
pub(super) struct Reporter {
    mailbox: Arc<Mailbox<ReportMail>>,
    thread: Option<(u16, JoinHandle<()>)>,
    url: String,
}

impl Reporter {
    pub(super) fn start(config: ListingConfig, server: Description) -> Result<Self, Error> {
        let mailbox = Arc::new(Mailbox::default());
        let port = server.port;
        let url = config.service.url().to_owned();
        let worker = ReportWorker {
            service: config.bound_service()?,
            config,
            mailbox: mailbox.clone(),
            server,
            accepted: None,
            echo: None,
            listing: Listing::default(),
            schedule: Schedule::new(),
            started: Instant::now(),
        };
        let mut delisting = DELISTING.lock().unwrap_or_else(PoisonError::into_inner);
        let predecessors: Vec<_> = delisting.extract_if(.., |(old, _)| *old == port).collect();
        let thread = worker::spawn("host", move || {
            for (_, predecessor) in predecessors {
                let _ = predecessor.join();
            }
            worker.run();
        })?;
        Ok(Self { mailbox, thread: Some((port, thread)), url })
    }

    pub(super) fn update(&self, server: Description) {
        self.mailbox.post(|mail| mail.server = Some(server));
    }

    pub(super) fn take_update(&self) -> Option<Listing> {
        self.mailbox.lock().update.take()
    }

    pub(super) fn shutdown(self, limit: Duration) -> Result<(), Error> {
        self.mailbox.post(|mail| mail.stop = true);
        let delisted = self.mailbox.wait(limit, |mail| mail.delisted.is_some()).delisted.take();
        delisted.unwrap_or_else(|| {
            Err(Error::Unreachable { url: self.url.clone(), cause: "no answer in time".into() })
        })
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.mailbox.post(|mail| mail.stop = true);
        let mut delisting = DELISTING.lock().unwrap_or_else(PoisonError::into_inner);
        delisting.retain(|(_, thread)| !thread.is_finished());
        delisting.extend(self.thread.take());
    }
}

struct ReportWorker {
    config: ListingConfig,
    service: Service,
    mailbox: Arc<Mailbox<ReportMail>>,
    server: Description,
    /// The last description that the service accepted, and its answer.
    accepted: Option<(Description, HeartbeatAnswer)>,
    echo: Option<EchoPort>,
    listing: Listing,
    schedule: Schedule,
    started: Instant,
}

impl ReportWorker {
    fn run(mut self) {
        while self.wait_until_due() {
            self.send_heartbeat();
        }
        let delisted = self.delist_with_retries();
        self.echo = None;
        self.mailbox.post(|mail| mail.delisted = Some(delisted));
    }

    /// Takes in changes meanwhile. Gives `false` when it is time to stop instead.
    fn wait_until_due(&mut self) -> bool {
        loop {
            let due = self.schedule.deadline().unwrap_or(Duration::MAX);
            let pause = due.saturating_sub(self.started.elapsed());
            let mut mail = self.mailbox.wait(pause, |mail| mail.stop || mail.server.is_some());
            if let Some(server) = mail.server.take() {
                self.server = server;
                self.schedule.handle_change();
            }
            if mail.stop || due <= self.started.elapsed() {
                return !mail.stop;
            }
        }
    }

    fn send_heartbeat(&mut self) {
        let place = |server: &Description| (server.server_id.clone(), server.ip, server.port);
        let has_moved =
            self.accepted.as_ref().is_some_and(|(old, _)| place(old) != place(&self.server));
        let last = self.accepted.as_ref().map(|(_, answer)| answer);
        let given_id = last.filter(|_| !has_moved).map(|answer| answer.server_id.clone());
        let query_port = self.config.query_port(&self.server, self.listing.verification);
        let server_id = given_id.or(self.server.server_id.clone());
        let heartbeat = Description { query_port, server_id, ..self.server.clone() };

        let listing = match self.service.heartbeat(&self.config.token, &heartbeat) {
            Ok(answer) => {
                if has_moved && last.is_some_and(|last| last.server_id != answer.server_id) {
                    // Should this fail, the old entry expires by itself.
                    let _ = self.delist();
                }
                self.accept(answer, query_port)
            }
            Err(error) => Listing {
                state: self.schedule.handle_failure(
                    self.started.elapsed(),
                    &error,
                    random_fraction(),
                ),
                reason: Some(error.to_string()),
                ..self.listing.clone()
            },
        };
        if listing != self.listing {
            self.listing = listing.clone();
            self.mailbox.post(|mail| mail.update = Some(listing));
        }
    }

    fn accept(&mut self, answer: HeartbeatAnswer, sent_query_port: Option<u16>) -> Listing {
        let mode = Some(answer.verification_mode);
        let echo_error = self.config.keep_echo_open(&mut self.echo, &self.server, &answer).err();
        self.schedule.handle_answer(self.started.elapsed(), &answer, random_fraction());
        let mut verdict = answer.verified;
        if verdict.is_some() && sent_query_port != self.config.query_port(&self.server, mode) {
            self.schedule.handle_correction();
            verdict = Some(Verdict::Pending);
        }
        let listing = Listing {
            state: match verdict {
                None | Some(Verdict::Verified) => ListingState::Listed,
                Some(Verdict::Unverified) => ListingState::Unverified,
                Some(_) => ListingState::Pending,
            },
            reason: echo_error.map(|error| error.to_string()).or(answer.last_probe_error.clone()),
            server_id: Some(answer.server_id.clone()),
            address: Some(SocketAddr::new(answer.ip, self.server.port)),
            verification: mode,
        };
        self.accepted = Some((self.server.clone(), answer));
        listing
    }

    /// The servers of one machine stop together, and so may meet the service's limits together.
    fn delist_with_retries(&self) -> Result<(), Error> {
        let start = Instant::now();
        loop {
            let Err(error) = self.delist() else { return Ok(()) };
            let pause = error.retry_after().unwrap_or(DELIST_GAP.mul_f64(0.2 + random_fraction()));
            let is_transient = matches!(error.status(), None | Some(429 | 500..));
            if !is_transient || start.elapsed() + pause > DELIST_TIMEOUT {
                return Err(error);
            }
            thread::sleep(pause);
        }
    }

    fn delist(&self) -> Result<(), Error> {
        let Some((_, answer)) = &self.accepted else { return Ok(()) };
        self.service.delist(&self.config.token, &answer.server_id).map(drop)
    }
}
