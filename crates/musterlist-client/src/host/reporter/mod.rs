//! The list's half of hosting: a state machine that keeps one server listed, and delists it.

mod echo;
mod schedule;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use fastrand::Rng;
use musterlist_api::{HeartbeatAnswer, Verdict};

use super::probe_port::ProbePorts;
use crate::driver::{Machine, Outbox, RequestId, Transmit};
use crate::{Cause, Description, Error, HostEvent, Listing, ListingState, ReasonCode};
use echo::OwnEcho;
use schedule::Schedule;

/// How long we try to delist an entry that the server has moved away from. By then it has usually
/// expired, and its id may be another server's.
const OLD_ENTRY_TTL: Duration = Duration::from_secs(90);
/// How long a stop waits for a heartbeat that is under way, which a delist could otherwise overtake.
const HEARTBEAT_GRACE: Duration = Duration::from_secs(1);
/// For how long a stop tries a delist again, and about how often.
const DELIST_RETRIES_END: Duration = Duration::from_secs(3);
const DELIST_GAP: Duration = Duration::from_millis(400);
const DUPLICATE_WARNING_GAP: Duration = Duration::from_secs(300);

#[derive(Debug)]
pub(super) enum Request {
    Heartbeat(Description),
    /// Delist the server with this id.
    Delist(String),
    /// Answer the probes for this address until cancelled.
    Echo(SocketAddr),
}

#[derive(Debug)]
pub(super) enum Answer {
    Accepted(HeartbeatAnswer),
    /// The end of a delist, or of an echo port.
    Done,
}

/// The progress of a [`Request::Echo`].
#[derive(Debug)]
pub(super) struct EchoOpened;

/// Sends one server's heartbeats, by the contract of [`Machine`].
///
/// It has at most one request to the service under way, so that they arrive in order. No failure
/// is final: every refusal can be lifted, so heartbeats go on until it is stopped.
#[derive(Debug)]
pub(super) struct Reporter {
    url: String,
    ports: ProbePorts,
    server: Description,
    /// The entry that our heartbeats keep alive, once one of them may have arrived.
    entry: Option<Entry>,
    /// The entries to delist, each with the time at which we leave it to expire.
    old_entries: VecDeque<(Entry, Duration)>,
    /// Old entries go first, as they may fill a cap. But if that fails, a heartbeat has its turn.
    is_heartbeats_turn: bool,
    pending: Option<(RequestId, Purpose)>,
    schedule: Schedule,
    echo: OwnEcho,
    stopping: Option<Stopping>,
    outcome: Option<Result<(), Error>>,
    /// Where the service has the server, without any trouble of the echo port.
    listing: Listing,
    /// The listing that the game has, or gets with the next event.
    published: Listing,
    has_new_listing: bool,
    duplicate_warning: Option<HostEvent>,
    next_duplicate_warning: Duration,
    outbox: Outbox<Request>,
    random: Rng,
}

/// An entry that the service holds, or may hold.
#[derive(Debug)]
struct Entry {
    /// The game's description, as of the last heartbeat that may have arrived.
    server: Description,
    /// `None` if the service makes the id, and every answer that told it was lost.
    id: Option<String>,
    /// Where that heartbeat put the entry, or `None` if its answer was lost.
    address: Option<SocketAddr>,
}

/// What the request under way is for.
#[derive(Debug)]
enum Purpose {
    /// To list this description.
    Heartbeat(Box<Description>),
    /// To delist the first of the old entries, or to learn its id.
    Removal,
}

#[derive(Debug)]
struct Stopping {
    /// When to cancel a heartbeat that is still under way; `None` once that is done.
    grace_ends: Option<Duration>,
    next_attempt: Duration,
    retries_end: Duration,
    deadline: Duration,
    /// Why an entry could not be delisted.
    error: Option<Error>,
}

impl Reporter {
    /// A reporter for the service at `url`, whose first heartbeat is due at once.
    pub(super) fn new(
        now: Duration,
        url: &str,
        ports: ProbePorts,
        server: Description,
        seed: u64,
    ) -> Self {
        let listing = Listing { state: ListingState::Starting, ..Listing::default() };
        Self {
            url: url.to_owned(),
            ports,
            server,
            entry: None,
            old_entries: VecDeque::new(),
            is_heartbeats_turn: false,
            pending: None,
            schedule: Schedule::new(now),
            echo: OwnEcho::default(),
            stopping: None,
            outcome: None,
            published: listing.clone(),
            listing,
            has_new_listing: false,
            duplicate_warning: None,
            next_duplicate_warning: Duration::ZERO,
            outbox: Outbox::new(),
            random: Rng::with_seed(seed),
        }
    }

    /// Replaces the description, which must be valid.
    pub(super) fn update(&mut self, server: Description) {
        self.server = server;
        self.schedule.handle_change();
    }

    /// Once it is finished: `Ok` if the service is known to hold no entry of ours.
    pub(super) fn outcome(&self) -> Result<(), Error> {
        self.outcome.clone().unwrap_or_else(|| Err(self.out_of_time()))
    }

    fn send_what_is_due(&mut self, now: Duration) {
        if let Some(entry) = self.entry.take_if(|entry| !entry.is_for(&self.server)) {
            self.old_entries.push_back((entry, now + OLD_ENTRY_TTL));
            self.listing.server_id = None;
            self.listing.address = None;
        }
        self.old_entries.retain(|&(_, expiry)| now < expiry);
        if self.old_entries.is_empty() || self.is_heartbeats_turn {
            self.is_heartbeats_turn = false;
            self.send_heartbeat();
        } else {
            self.send_removal();
        }
    }

    fn send_heartbeat(&mut self) {
        let given_id = self.entry.as_ref().and_then(|entry| entry.id.clone());
        let heartbeat = Description {
            server_id: given_id.or(self.server.server_id.clone()),
            query_port: self.ports.query_port(&self.server, self.listing.verification),
            ..self.server.clone()
        };
        let id = self.outbox.start(Request::Heartbeat(heartbeat));
        self.pending = Some((id, Purpose::Heartbeat(Box::new(self.server.clone()))));
    }

    fn send_removal(&mut self) {
        let Some((entry, _)) = self.old_entries.front() else { return };
        let request = match &entry.id {
            Some(id) => Request::Delist(id.clone()),
            // The id is made from our address as the service sees it, which only an answer tells.
            // The same heartbeat again finds the same entry.
            None => Request::Heartbeat(entry.server.clone()),
        };
        self.pending = Some((self.outbox.start(request), Purpose::Removal));
    }

    fn handle_accepted(&mut self, now: Duration, sent: Description, answer: HeartbeatAnswer) {
        let address = SocketAddr::new(answer.ip, sent.port);
        self.look_for_duplicate(now, &answer);
        // A move can end at an id that we had meant to delist.
        self.old_entries.retain(|(old, _)| old.id.as_ref() != Some(&answer.server_id));

        self.schedule.handle_answer(now, &answer, self.random.f64());
        let mode = Some(answer.verification_mode);
        let probed_port = self.ports.query_port(&sent, self.listing.verification);
        let mut verdict = answer.verified;
        if verdict.is_some() && probed_port != self.ports.query_port(&sent, mode) {
            self.schedule.handle_correction();
            verdict = Some(Verdict::Pending);
        }
        if self.stopping.is_none() {
            self.echo.set(self.ports.own_echo(&sent, &answer), &mut self.outbox);
        }

        self.listing = Listing {
            state: match verdict {
                None | Some(Verdict::Verified) => ListingState::Listed,
                Some(Verdict::Unverified) => ListingState::Unverified,
                // A verdict that we do not know says neither that players see the server nor that
                // it cannot be reached.
                Some(_) => ListingState::Pending,
            },
            error: answer.last_probe_error.map(|message| Error::ProbeFailed { message }),
            reason: None,
            server_id: Some(answer.server_id.clone()),
            address: Some(address),
            verification: mode,
        };
        self.entry =
            Some(Entry { server: sent, id: Some(answer.server_id), address: Some(address) });
    }

    /// Another server has our id if the entry was not where our last heartbeat put it. Without that
    /// heartbeat's answer we cannot tell: the other address may be one that we had ourselves, before
    /// a restart or for a moment.
    fn look_for_duplicate(&mut self, now: Duration, answer: &HeartbeatAnswer) {
        if let Some(Entry { id: Some(id), address: Some(ours), .. }) = &self.entry
            && let Some(other) = answer.previous_address
            && *id == answer.server_id
            && other != *ours
            && now >= self.next_duplicate_warning
        {
            self.duplicate_warning = Some(HostEvent::DuplicateId { server_id: id.clone(), other });
            self.next_duplicate_warning = now + DUPLICATE_WARNING_GAP;
        }
    }

    fn handle_heartbeat_failure(&mut self, now: Duration, sent: Description, error: Error) {
        if may_have_arrived(&error) {
            let given_id = self.entry.take().and_then(|entry| entry.id);
            let id = given_id.or(chosen_id(&sent).map(str::to_owned));
            self.entry = Some(Entry { server: sent, id, address: None });
        }
        self.back_off(now, error);
        if self.listing.state == ListingState::Capped && !self.old_entries.is_empty() {
            self.schedule.handle_change();
        }
    }

    fn back_off(&mut self, now: Duration, error: Error) {
        self.listing.state = self.schedule.handle_failure(now, &error, self.random.f64());
        self.listing.error = Some(error);
    }

    fn handle_removal(&mut self, now: Duration, result: Result<Answer, Error>) {
        let Some((entry, _)) = self.old_entries.front_mut() else { return };
        let error = match result {
            Ok(Answer::Accepted(answer)) => return entry.id = Some(answer.server_id),
            Ok(Answer::Done) => return drop(self.old_entries.pop_front()),
            Err(error) => error,
        };
        // A service that refuses this heartbeat has refused the one whose answer was lost.
        if entry.id.is_none() && error.status().is_some() && !is_transient(&error) {
            return drop(self.old_entries.pop_front());
        }

        let may_retry = match &mut self.stopping {
            Some(stopping) => {
                // The servers of one machine stop together, and so may meet the service's limits
                // together.
                let pause = DELIST_GAP.mul_f64(0.2 + self.random.f64());
                let retry_at = now + error.retry_after().unwrap_or(pause);
                let may_retry = is_transient(&error) && retry_at < stopping.retries_end;
                if may_retry {
                    stopping.next_attempt = retry_at;
                } else {
                    stopping.error.get_or_insert(error);
                }
                may_retry
            }
            None => {
                self.is_heartbeats_turn = true;
                let may_retry = is_transient(&error);
                if error.retry_after().is_some() {
                    self.back_off(now, error);
                    self.publish();
                }
                may_retry
            }
        };
        if !may_retry {
            self.old_entries.pop_front();
        }
    }

    fn wind_down(&mut self, now: Duration) {
        let Some(stopping) = &mut self.stopping else { return };
        if stopping.grace_ends.take_if(|end| *end <= now).is_some()
            && let Some((id, Purpose::Heartbeat(_))) = self.pending
        {
            self.outbox.cancel(id);
        }
        if self.pending.is_none() {
            self.old_entries.extend(self.entry.take().map(|entry| (entry, Duration::MAX)));
        }
        if self.pending.is_none() && self.old_entries.is_empty() {
            self.outcome = Some(stopping.error.clone().map_or(Ok(()), Err));
        } else if now >= stopping.deadline {
            self.outcome = Some(Err(self.out_of_time()));
        } else if self.pending.is_none() && now >= stopping.next_attempt {
            self.send_removal();
        }
    }

    fn out_of_time(&self) -> Error {
        let cause = Cause::new(ReasonCode::NoAnswer, "no answer in time");
        Error::Unreachable { url: self.url.clone(), cause }
    }

    /// Makes an event of the listing, unless the game has it already.
    fn publish(&mut self) {
        let mut listing = self.listing.clone();
        // Our closed port is why a probe fails, and so says more than the service can.
        if matches!(listing.error, None | Some(Error::ProbeFailed { .. })) {
            listing.error = self.echo.error().cloned().or(listing.error);
        }
        listing.reason = listing.error.as_ref().map(Error::to_string);
        if listing != self.published {
            self.published = listing;
            self.has_new_listing = true;
        }
    }
}

impl Machine for Reporter {
    type Request = Request;
    type Progress = EchoOpened;
    type Answer = Answer;
    type Event = HostEvent;

    fn handle_progress(&mut self, _: Duration, _: RequestId, _: EchoOpened) {
        if self.echo.error().is_some() {
            self.echo.handle_opened();
            self.publish();
        }
    }

    fn handle_response(&mut self, now: Duration, id: RequestId, result: Result<Answer, Error>) {
        if self.echo.owns(id) {
            self.echo.handle_ended(result.err(), &mut self.outbox);
            return self.publish();
        }
        match self.pending.take_if(|(pending, _)| *pending == id) {
            Some((_, Purpose::Heartbeat(sent))) => {
                let has_changed_since = *sent != self.server;
                match result {
                    Ok(Answer::Accepted(answer)) => self.handle_accepted(now, *sent, answer),
                    Ok(Answer::Done) => unreachable!("a heartbeat is accepted, or fails"),
                    Err(error) => self.handle_heartbeat_failure(now, *sent, error),
                }
                if has_changed_since {
                    self.schedule.handle_change();
                }
                self.publish();
            }
            Some((_, Purpose::Removal)) => self.handle_removal(now, result),
            None => {}
        }
    }

    fn handle_timeout(&mut self, now: Duration) {
        if self.is_finished() {
            return;
        }
        if self.stopping.is_some() {
            self.wind_down(now);
        } else if self.pending.is_none() && now >= self.schedule.deadline() {
            self.send_what_is_due(now);
        }
    }

    fn deadline(&self) -> Option<Duration> {
        let is_idle = self.pending.is_none();
        let Some(stopping) = &self.stopping else {
            return is_idle.then(|| self.schedule.deadline());
        };
        let next_attempt = is_idle.then_some(stopping.next_attempt);
        [stopping.grace_ends, next_attempt, Some(stopping.deadline)].into_iter().flatten().min()
    }

    fn poll_transmit(&mut self) -> Option<Transmit<Request>> {
        self.outbox.pop()
    }

    fn poll_event(&mut self) -> Option<HostEvent> {
        if std::mem::take(&mut self.has_new_listing) {
            return Some(HostEvent::Listing(self.published.clone()));
        }
        self.duplicate_warning.take()
    }

    fn has_event(&self) -> bool {
        self.has_new_listing || self.duplicate_warning.is_some()
    }

    fn stop(&mut self, now: Duration, limit: Duration) {
        // The next host may need the port at once.
        self.echo.set(Ok(None), &mut self.outbox);
        self.stopping = Some(Stopping {
            grace_ends: Some(now + HEARTBEAT_GRACE.min(limit / 2)),
            next_attempt: now,
            retries_end: now + DELIST_RETRIES_END.min(limit),
            deadline: now.saturating_add(limit),
            error: None,
        });
    }

    fn is_finished(&self) -> bool {
        self.outcome.is_some()
    }
}

impl Entry {
    /// Whether a heartbeat for `server` replaces this entry, and makes no second one.
    fn is_for(&self, server: &Description) -> bool {
        let old = &self.server;
        let has_stayed = old.ip == server.ip && old.port == server.port;
        old.server_id == server.server_id && (has_stayed || chosen_id(server).is_some())
    }
}

/// The description's own id, unless it is one of the form `ip:port`, which an open app replaces.
fn chosen_id(server: &Description) -> Option<&str> {
    server.server_id.as_deref().filter(|id| id.parse::<SocketAddr>().is_err())
}

/// Whether the service may have acted on a request that failed. A proxy that gives up on it, or a
/// node that gives up on its store, answers with a 5xx whatever became of the request.
fn may_have_arrived(error: &Error) -> bool {
    use ReasonCode::{NoAnswer, Unavailable, UnexpectedAnswer};
    matches!(error.reason_code(), NoAnswer | Unavailable | UnexpectedAnswer)
}

/// Whether the same request may well succeed a moment later.
fn is_transient(error: &Error) -> bool {
    use ReasonCode::{NameNotResolved, NoAnswer, RateLimited, Unavailable, Unreachable};
    matches!(
        error.reason_code(),
        NameNotResolved | Unreachable | NoAnswer | RateLimited | Unavailable
    )
}
