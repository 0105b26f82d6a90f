//! When to order a certificate, and when to ask the authority about renewing one.
//!
//! Nothing here reads a clock or draws a random number. Times are dates in seconds since 1970,
//! because certificates are dated and because a wait has to outlast the process. Each `random` is
//! a number from 0 to 1.

use std::ops::Range;

use serde::{Deserialize, Serialize};

const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// Let's Encrypt allows five failed validations an hour. With these waits, which double, the fifth
/// order comes 75 minutes after the first at the earliest.
const ORDER_BACKOFF: Backoff = Backoff { first: 5 * MINUTE, longest: 4 * HOUR };
/// A failure to reach the directory or the account uses up no quota, and is common at boot.
const CONNECT_BACKOFF: Backoff = Backoff { first: 2, longest: 10 * MINUTE };
/// Let's Encrypt's longest rate limits span a week, so a longer `Retry-After` is a mistake.
const LONGEST_WAIT: u64 = 7 * DAY;

/// What the driver has to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    /// Ask for the certificate's renewal window (ARI, RFC 9773).
    FetchWindow,
    /// Try to get a certificate.
    Order,
    /// Nothing is due for this many seconds.
    Sleep(u64),
}

/// The part of a schedule that is stored, so that a restart does not shorten a wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cooldown {
    /// The orders that were begun since the last certificate came.
    orders: u32,
    /// When the wait began.
    since: u64,
    /// No order is placed before this date.
    until: u64,
}

/// The timing of one name's certificates.
///
/// The driver calls [`poll`](Self::poll), does what it says, and reports the outcome:
///
/// - [`Action::FetchWindow`] ends in `window_received` or `window_unavailable`.
/// - [`Action::Order`] ends in `connect_failed`, or goes on to `order_begun`, which ends in
///   `order_failed` or `order_succeeded`.
///
/// After each report about an order, the driver stores [`cooldown`](Self::cooldown) before it sends
/// anything more. That is how an order counts even when the process is killed in the middle of it.
#[derive(Debug)]
pub(super) struct Schedule {
    renewal: Option<Renewal>,
    cooldown: Cooldown,
    /// Failures in a row to reach the directory or the account.
    connect_failures: u32,
    /// The wait after those is not stored, so that a mended flag shows its effect at once.
    connect_at: u64,
    /// The date of the last poll, by which a date that was set back is noticed.
    last_poll: u64,
}

/// The plan for the certificate in use.
#[derive(Debug)]
struct Renewal {
    validity: Range<u64>,
    renew_at: u64,
    fetch_window_at: u64,
    /// The authority's last window. A date in it is drawn only when it changes, because drawing
    /// at every check would favour its start.
    window: Option<Range<u64>>,
}

impl Renewal {
    fn new(validity: Range<u64>, now: u64) -> Self {
        let renew_at = validity.end - length(&validity) / 3;
        Self { validity, renew_at, fetch_window_at: now, window: None }
    }
}

impl Schedule {
    /// Starts from what is stored: the validity of a certificate, if any, and the cooldown.
    pub(super) fn new(now: u64, validity: Option<Range<u64>>, mut cooldown: Cooldown) -> Self {
        cooldown.until = cooldown.until.min(cooldown.since.saturating_add(LONGEST_WAIT));
        let mut schedule = Self {
            renewal: validity.map(|validity| Renewal::new(validity, now)),
            cooldown,
            connect_failures: 0,
            connect_at: now,
            last_poll: now,
        };
        schedule.follow_date(now);
        schedule
    }

    pub(super) fn cooldown(&self) -> Cooldown {
        self.cooldown
    }

    /// Whether a certificate is needed now, and the cooldown holds its order back.
    pub(super) fn is_held_back(&self, now: u64) -> bool {
        let is_due = self.renewal.as_ref().is_none_or(|renewal| renewal.renew_at <= now);
        is_due && now < self.cooldown.until
    }

    pub(super) fn poll(&mut self, now: u64) -> Action {
        self.follow_date(now);
        let mut wait = self.until_order(now);
        // RFC 9773 forbids asking about a certificate that has expired.
        if let Some(renewal) = self.renewal.as_ref().filter(|renewal| now < renewal.validity.end) {
            if renewal.fetch_window_at <= now {
                return Action::FetchWindow;
            }
            wait = wait.min(renewal.fetch_window_at - now);
        }
        if wait == 0 { Action::Order } else { Action::Sleep(wait) }
    }

    /// Keeps a date that was set back from making any wait longer by as much.
    fn follow_date(&mut self, now: u64) {
        if now < self.cooldown.since {
            self.cooldown.until = now + self.cooldown.until.saturating_sub(self.cooldown.since);
            self.cooldown.since = now;
        }
        let set_back = self.last_poll.saturating_sub(now);
        self.last_poll = now;
        self.connect_at = self.connect_at.saturating_sub(set_back);
        if let Some(renewal) = &mut self.renewal {
            renewal.fetch_window_at = renewal.fetch_window_at.saturating_sub(set_back);
        }
    }

    /// The seconds until the next attempt to get a certificate.
    pub(super) fn until_order(&self, now: u64) -> u64 {
        let renew_at = self.renewal.as_ref().map_or(now, |renewal| renewal.renew_at);
        renew_at.max(self.cooldown.until).max(self.connect_at).saturating_sub(now)
    }

    /// Takes the authority's window, and the seconds after which it wants to be asked again.
    /// Returns whether the date of the renewal was chosen anew.
    pub(super) fn window_received(
        &mut self,
        now: u64,
        window: Range<u64>,
        retry_after: u64,
        random: f64,
    ) -> bool {
        let Some(renewal) = &mut self.renewal else { return false };
        renewal.fetch_window_at = now + retry_after.clamp(MINUTE, DAY);
        if window.is_empty() || renewal.window.as_ref() == Some(&window) {
            return false;
        }
        // Whatever the authority says, some time is kept for failed attempts.
        let latest = renewal.validity.end - length(&renewal.validity) / 10;
        renewal.renew_at = window.start.saturating_add(share(length(&window), random)).min(latest);
        renewal.window = Some(window);
        true
    }

    /// The authority has no ARI, or did not answer. The date that was planned stands.
    pub(super) fn window_unavailable(&mut self, now: u64, retry_after: Option<u64>) {
        if let Some(renewal) = &mut self.renewal {
            renewal.fetch_window_at = now + retry_after.unwrap_or(6 * HOUR).clamp(MINUTE, DAY);
        }
    }

    /// An attempt failed before any order was placed.
    pub(super) fn connect_failed(&mut self, now: u64, retry_after: Option<u64>, random: f64) {
        self.connect_failures = self.connect_failures.saturating_add(1);
        self.connect_at = now + CONNECT_BACKOFF.wait(self.connect_failures, random);
        if let Some(seconds) = retry_after {
            self.cool_down(now, seconds);
        }
    }

    /// An order is about to be placed. It counts as failed until it is known to have succeeded.
    pub(super) fn order_begun(&mut self, now: u64) {
        self.connect_failures = 0;
        self.cooldown.orders = self.cooldown.orders.saturating_add(1);
        self.cool_down(now, ORDER_BACKOFF.wait(self.cooldown.orders, 0.0));
    }

    pub(super) fn order_failed(&mut self, now: u64, retry_after: Option<u64>, random: f64) {
        let backoff = ORDER_BACKOFF.wait(self.cooldown.orders, random);
        self.cool_down(now, backoff.max(retry_after.unwrap_or(0)));
    }

    pub(super) fn order_succeeded(&mut self, now: u64, validity: Range<u64>) {
        self.cooldown.orders = 0;
        // A wrong date, or a window that is always in the past, makes each new certificate due at
        // once. This wait keeps that from becoming a loop of orders.
        self.cool_down(now, (length(&validity) / 3).clamp(10, HOUR));
        self.renewal = Some(Renewal::new(validity, now));
    }

    fn cool_down(&mut self, now: u64, seconds: u64) {
        self.cooldown.since = now;
        self.cooldown.until = now + seconds.min(LONGEST_WAIT);
    }
}

/// Waits that double with each failure.
struct Backoff {
    first: u64,
    longest: u64,
}

impl Backoff {
    /// The jitter only ever adds, by up to a quarter, so the plain waits are a lower bound.
    fn wait(&self, failures: u32, random: f64) -> u64 {
        let factor = 2u64.saturating_pow(failures.saturating_sub(1));
        let wait = self.first.saturating_mul(factor).min(self.longest);
        wait + share(wait / 4, random)
    }
}

fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

fn share(seconds: u64, fraction: f64) -> u64 {
    (seconds as f64 * fraction) as u64
}

#[cfg(test)]
mod tests;
