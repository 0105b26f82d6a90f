//! A driver for tests, with virtual time and a network that the test plays.

use std::time::Duration;

use musterlist_api::ErrorBody;

use super::{Machine, RequestId, Transmit};
use crate::{Cause, Error, ReasonCode};

/// How long a request takes that gets an answer.
pub(crate) const ROUND_TRIP: Duration = ms(50);
/// How long a request takes that gets none.
pub(crate) const TIMEOUT: Duration = secs(15);

pub(crate) const fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn refusal(status: u16, reason: Option<&str>, retry_after: Option<Duration>) -> Error {
    let reason = reason.map(str::to_owned);
    let mut body = ErrorBody::new("no".into());
    body.reason = reason;
    Error::Refused { status, body: Box::new(body), retry_after }
}

pub(crate) fn unreachable(code: ReasonCode) -> Error {
    Error::Unreachable { url: "https://list.test".into(), cause: Cause::new(code, "silence") }
}

/// Decides what becomes of each request, at the moment at which it starts.
pub(crate) trait Network<M: Machine> {
    fn handle(&mut self, now: Duration, request: M::Request) -> Fate<M>;
}

/// What becomes of one request. Times count from its start.
pub(crate) struct Fate<M: Machine> {
    pub(crate) progress: Vec<(Duration, M::Progress)>,
    pub(crate) ends_after: Duration,
    pub(crate) result: Result<M::Answer, Error>,
    pub(crate) if_cancelled: Result<M::Answer, Error>,
}

impl<M: Machine> Fate<M> {
    pub(crate) fn after(ends_after: Duration, result: Result<M::Answer, Error>) -> Self {
        let if_cancelled = Err(unreachable(ReasonCode::NoAnswer));
        Self { progress: Vec::new(), ends_after, result, if_cancelled }
    }
}

struct Flight<M: Machine> {
    id: RequestId,
    started: Duration,
    fate: Fate<M>,
}

impl<M: Machine> Flight<M> {
    fn next_step(&self) -> Duration {
        let after = self.fate.progress.first().map_or(self.fate.ends_after, |(after, _)| *after);
        self.started.saturating_add(after)
    }
}

/// Keeps the calling contract of [`Machine`], and checks the machine's side of it.
pub(crate) struct Sim<M: Machine, N> {
    pub(crate) now: Duration,
    pub(crate) machine: M,
    pub(crate) network: N,
    /// Every event so far, with its time.
    pub(crate) events: Vec<(Duration, M::Event)>,
    flights: Vec<Flight<M>>,
}

impl<M: Machine, N: Network<M>> Sim<M, N> {
    pub(crate) fn new(machine: M, network: N) -> Self {
        Self { now: Duration::ZERO, machine, network, events: Vec::new(), flights: Vec::new() }
    }

    /// How many requests are under way.
    pub(crate) fn in_flight(&self) -> usize {
        self.flights.len()
    }

    /// Jumps from deadline to deadline, so a deadline that comes too late fails a test. It ends
    /// early if the machine finishes.
    pub(crate) fn run(&mut self, time: Duration) {
        let end = self.now + time;
        loop {
            self.serve_machine();
            if self.machine.is_finished() {
                return;
            }
            if let Some(at) = self.flights.iter().position(|flight| flight.next_step() <= self.now)
            {
                self.deliver(at);
                continue;
            }
            let deadline = self.machine.deadline();
            assert!(deadline.is_none_or(|at| at > self.now), "a driver would spin on {deadline:?}");
            if self.now == end {
                return;
            }
            self.now =
                self.flights.iter().map(Flight::next_step).chain(deadline).fold(end, Ord::min);
        }
    }

    /// Stops the machine, and gives the time that it took to finish.
    pub(crate) fn stop(&mut self, limit: Duration) -> Duration {
        let start = self.now;
        self.machine.stop(start, limit);
        self.run(limit);
        assert!(self.machine.is_finished(), "it must finish within its limit");
        self.now - start
    }

    fn serve_machine(&mut self) {
        self.machine.handle_timeout(self.now);
        while let Some(transmit) = self.machine.poll_transmit() {
            match transmit {
                Transmit::Start(id, request) => {
                    let fate = self.network.handle(self.now, request);
                    self.flights.push(Flight { id, started: self.now, fate });
                }
                Transmit::Cancel(id) => self.cancel(id),
            }
        }
        while self.machine.has_event() {
            self.events.push((self.now, self.machine.poll_event().unwrap()));
        }
        assert!(self.machine.poll_event().is_none());
    }

    fn cancel(&mut self, id: RequestId) {
        if let Some(at) = self.flights.iter().position(|flight| flight.id == id) {
            let fate = Fate::after(Duration::ZERO, self.flights.remove(at).fate.if_cancelled);
            self.flights.push(Flight { id, started: self.now, fate });
        }
    }

    fn deliver(&mut self, at: usize) {
        let flight = &mut self.flights[at];
        if flight.fate.progress.is_empty() {
            let Flight { id, fate, .. } = self.flights.remove(at);
            self.machine.handle_response(self.now, id, fate.result);
        } else {
            let (_, progress) = flight.fate.progress.remove(0);
            self.machine.handle_progress(self.now, flight.id, progress);
        }
    }
}
