//! When the next heartbeat is due. Times are from any start, and `jitter` is random from 0 to 1.

use std::time::Duration;

use musterlist_api::{HeartbeatAnswer, Verdict};

use super::ListingState;
use crate::Error;
use crate::worker::backoff;

const INTERVAL: Duration = Duration::from_secs(30);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(300);
const CHANGE_GAP: Duration = Duration::from_secs(5);
/// Seconds between heartbeats while the server is hidden, since only their answers tell when that
/// ends. The first few follow a round of probes, and the last is the pace of later rounds.
const WHILE_HIDDEN: [f64; 9] = [0.7, 1.0, 2.0, 2.0, 5.0, 5.0, 5.0, 5.0, 10.0];

#[derive(Debug)]
pub(super) struct Schedule {
    next: Option<Duration>,
    last: Duration,
    interval: Duration,
    failures: u32,
    verdict: Option<Verdict>,
    hidden_heartbeats: usize,
    /// A change does not shorten a pause that the service needs or asked for.
    backing_off: bool,
}

impl Schedule {
    pub(super) fn new() -> Self {
        Self {
            next: Some(Duration::ZERO),
            last: Duration::ZERO,
            interval: INTERVAL,
            failures: 0,
            verdict: None,
            hidden_heartbeats: 0,
            backing_off: false,
        }
    }

    /// When to send, which may be in the past; `None` is never.
    pub(super) fn deadline(&self) -> Option<Duration> {
        self.next
    }

    /// The server's state is no longer what was last sent.
    pub(super) fn handle_change(&mut self) {
        if !self.backing_off {
            self.next = self.next.map(|next| next.min(self.last + CHANGE_GAP));
        }
    }

    /// The last heartbeat named the wrong port to probe.
    pub(super) fn handle_correction(&mut self) {
        self.next = Some(self.last);
        self.hidden_heartbeats = 0;
    }

    pub(super) fn handle_answer(&mut self, now: Duration, answer: &HeartbeatAnswer, jitter: f64) {
        // Two heartbeats in a row may get lost before the entry expires.
        let third_of_ttl = Duration::from_secs(answer.expires_in.into()) / 3;
        self.interval = third_of_ttl.clamp(SHORTEST_INTERVAL, INTERVAL);
        let new_round =
            answer.verified == Some(Verdict::Pending) && self.verdict != answer.verified;
        if answer.is_listed() || new_round {
            self.hidden_heartbeats = 0;
        }
        let mut pause = self.usual_pause(jitter);
        if !answer.is_listed() {
            let seconds = WHILE_HIDDEN[self.hidden_heartbeats.min(WHILE_HIDDEN.len() - 1)];
            pause = pause.min(Duration::from_secs_f64(seconds * (1.0 + 0.2 * jitter)));
            self.hidden_heartbeats += 1;
        }
        self.verdict = answer.verified;
        self.failures = 0;
        self.backing_off = false;
        self.last = now;
        self.next = Some(now + pause);
    }

    pub(super) fn handle_failure(
        &mut self,
        now: Duration,
        error: &Error,
        jitter: f64,
    ) -> ListingState {
        self.failures = self.failures.saturating_add(1);
        let (state, pause) = match error.status() {
            Some(409) => (ListingState::Capped, None),
            Some(300..=407) => (ListingState::Refused, Some(self.usual_pause(jitter))),
            _ => {
                (ListingState::Retrying, Some(backoff(self.failures, self.interval, error, jitter)))
            }
        };
        // A new description may be the cure for a 400, and for nothing else.
        self.backing_off = error.status() != Some(400);
        self.last = now;
        self.next = pause.map(|pause| now + pause);
        state
    }

    fn usual_pause(&self, jitter: f64) -> Duration {
        self.interval.mul_f64(0.85 + 0.15 * jitter)
    }
}

#[cfg(test)]
mod tests {
    use musterlist_api::{ErrorBody, VerificationMode};

    use super::*;

    const NOW: Duration = Duration::from_secs(1000);

    fn answer(expires_in: u32, verified: Option<Verdict>) -> HeartbeatAnswer {
        HeartbeatAnswer {
            error: false,
            server_id: "a".into(),
            ip: [192, 0, 2, 1].into(),
            expires_in,
            verification_mode: VerificationMode::UdpEcho,
            verified,
            last_probe_error: None,
            previous_address: None,
        }
    }

    fn refusal(status: u16, retry_after: Option<u64>) -> Error {
        let body = ErrorBody { error: true, message: "no".into(), reason: None, limit: None };
        let retry_after = retry_after.map(Duration::from_secs);
        Error::Refused { status, body: Box::new(body), retry_after }
    }

    fn pause(schedule: &Schedule) -> f64 {
        (schedule.deadline().unwrap() - NOW).as_secs_f64()
    }

    #[test]
    fn a_listed_server_beats_every_30_seconds_or_as_its_life_demands() {
        for (ttl, jitter, expected) in
            [(90, 1.0, 30.0), (90, 0.0, 25.5), (900, 1.0, 30.0), (6, 1.0, 2.0), (0, 1.0, 0.3)]
        {
            let mut schedule = Schedule::new();
            schedule.handle_answer(NOW, &answer(ttl, None), jitter);
            assert!((pause(&schedule) - expected).abs() < 0.001, "ttl {ttl}, jitter {jitter}");
        }
    }

    #[test]
    fn changes_go_early_but_five_seconds_apart() {
        let mut schedule = Schedule::new();
        schedule.handle_answer(NOW, &answer(90, Some(Verdict::Verified)), 0.5);
        schedule.handle_change();
        schedule.handle_change();
        assert_eq!(pause(&schedule), 5.0);
    }

    #[test]
    fn a_hidden_server_asks_quickly_at_first_and_for_ever_after() {
        let mut schedule = Schedule::new();
        let mut after = |verdict| {
            schedule.handle_answer(NOW, &answer(90, Some(verdict)), 0.0);
            pause(&schedule)
        };
        assert_eq!([after(Verdict::Pending), after(Verdict::Pending)], [0.7, 1.0]);
        assert_eq!((0..100).map(|_| after(Verdict::Unverified)).last(), Some(10.0));
        assert_eq!(after(Verdict::Pending), 0.7, "a changed port starts a new round");
    }

    #[test]
    fn after_any_outage_hosts_return_within_one_interval_and_not_together() {
        let pauses = [0.0, 0.5, 1.0].map(|jitter| {
            let mut schedule = Schedule::new();
            for _ in 0..10_000 {
                let state = schedule.handle_failure(NOW, &refusal(503, None), jitter);
                assert_eq!(state, ListingState::Retrying);
            }
            pause(&schedule)
        });
        assert_eq!(pauses, [15.0, 22.5, 30.0]);
    }

    #[test]
    fn retry_after_holds_even_through_a_change() {
        let mut schedule = Schedule::new();
        schedule.handle_failure(NOW, &refusal(429, Some(120)), 0.0);
        schedule.handle_change();
        assert_eq!(pause(&schedule), 120.0);
    }

    #[test]
    fn only_a_cap_ends_the_heartbeats() {
        let mut schedule = Schedule::new();
        assert_eq!(schedule.handle_failure(NOW, &refusal(401, None), 1.0), ListingState::Refused);
        assert_eq!(pause(&schedule), 30.0);
        schedule.handle_failure(NOW, &refusal(400, None), 1.0);
        schedule.handle_change();
        assert_eq!(pause(&schedule), 5.0);
        assert_eq!(schedule.handle_failure(NOW, &refusal(409, None), 1.0), ListingState::Capped);
        schedule.handle_change();
        assert_eq!(schedule.deadline(), None);
    }
}
