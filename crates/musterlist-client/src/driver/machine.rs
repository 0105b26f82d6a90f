//! What a state machine and its driver expect of each other.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Error;

/// A state machine that talks to a service, with no I/O, clock or randomness of its own.
///
/// Time is a [`Duration`] on a monotonic clock, from any start, and jitter comes from a seed.
///
/// # Calling contract
///
/// 1. After any call that takes `&mut self`, and whenever [`deadline`](Self::deadline) has come,
///    call [`handle_timeout`](Self::handle_timeout), and then drain
///    [`poll_transmit`](Self::poll_transmit). `now` never runs backwards.
/// 2. Give each request that was started exactly one [`handle_response`](Self::handle_response),
///    also if it was cancelled or could not be started. The machine sets no timeout on a request,
///    and so relies on that. Any [`handle_progress`](Self::handle_progress) comes before it.
/// 3. Take [`poll_event`](Self::poll_event) at any time, or never. Changes between two calls come
///    as one event, so nothing piles up while a game is busy.
/// 4. To end, call [`stop`](Self::stop) and go on as before until the machine
///    [`is_finished`](Self::is_finished). Then cancel whatever is still under way.
///
/// The game's thread makes some of these calls, so none may take long. What does is a request.
pub(crate) trait Machine: Send + 'static {
    /// Work that waits, on the network or on the processor.
    type Request: Send;
    /// What a request tells while it runs.
    type Progress;
    /// What a request gives when it succeeds.
    type Answer;
    /// What the game is told.
    type Event;

    /// Takes news of a request that is still under way.
    fn handle_progress(&mut self, now: Duration, id: RequestId, progress: Self::Progress);

    /// Takes the end of a request.
    fn handle_response(
        &mut self,
        now: Duration,
        id: RequestId,
        result: Result<Self::Answer, Error>,
    );

    /// Does what is due. Calling it early is harmless.
    fn handle_timeout(&mut self, now: Duration);

    /// When `handle_timeout` next has work, or `None` if only a response or the game can give it some.
    fn deadline(&self) -> Option<Duration>;

    /// The next request to start or to cancel.
    fn poll_transmit(&mut self) -> Option<Transmit<Self::Request>>;

    /// The next thing to tell the game.
    fn poll_event(&mut self) -> Option<Self::Event>;

    /// Whether `poll_event` has something.
    fn has_event(&self) -> bool;

    /// Starts to wind down. The machine is finished within `limit`, whatever the network does.
    fn stop(&mut self, now: Duration, limit: Duration);

    /// Whether it has wound down, and needs no more calls.
    fn is_finished(&self) -> bool;
}

/// Names one request of one machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RequestId(u64);

/// What a machine wants of its driver.
#[derive(Debug)]
pub(crate) enum Transmit<R> {
    /// Start this request, beside any others.
    Start(RequestId, R),
    /// End this request as soon as possible, unless it has ended.
    Cancel(RequestId),
}

/// The queue behind [`Machine::poll_transmit`].
#[derive(Debug)]
pub(crate) struct Outbox<R> {
    started: u64,
    transmits: VecDeque<Transmit<R>>,
}

impl<R> Outbox<R> {
    pub(crate) fn new() -> Self {
        Self { started: 0, transmits: VecDeque::new() }
    }

    pub(crate) fn start(&mut self, request: R) -> RequestId {
        self.started += 1;
        let id = RequestId(self.started);
        self.transmits.push_back(Transmit::Start(id, request));
        id
    }

    pub(crate) fn cancel(&mut self, id: RequestId) {
        self.transmits.push_back(Transmit::Cancel(id));
    }

    pub(crate) fn pop(&mut self) -> Option<Transmit<R>> {
        self.transmits.pop_front()
    }
}

/// The pause after `failures` in a row: doubling from a second up to `longest`, never shorter than
/// the service asked, and spread out by a `jitter` from 0 to 1, so that those who failed together
/// do not return together.
pub(crate) fn backoff(failures: u32, longest: Duration, error: &Error, jitter: f64) -> Duration {
    let doubled = Duration::from_secs(1 << failures.saturating_sub(1).min(16));
    let asked = error.retry_after().unwrap_or_default();
    doubled.min(longest).mul_f64(0.5 + jitter / 2.0).max(asked.mul_f64(1.0 + jitter / 4.0))
}
