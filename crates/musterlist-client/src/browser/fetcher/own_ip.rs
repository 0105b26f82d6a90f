//! The player's own outside address, which tells whether a server is in the same home.

use std::net::IpAddr;
use std::time::Duration;

use super::Request;
use crate::driver::{Outbox, RequestId};
use crate::{Error, ReasonCode};

/// How long an answer is believed. A laptop moves, and a router gets new addresses.
const LIFE: Duration = Duration::from_secs(300);

/// Most players hear no listed server's beacon, so nothing is asked until one does. After that it
/// is asked again beside a fetch, and so needs no timer or backoff of its own.
#[derive(Debug, Default)]
pub(super) struct OwnIp {
    ip: Option<IpAddr>,
    /// When it is worth asking again, or `None` if nobody needs it.
    due: Option<Duration>,
    pending: Option<RequestId>,
    /// Whether it is needed, and the first request has not ended.
    is_awaited: bool,
}

impl OwnIp {
    pub(super) fn get(&self) -> Option<IpAddr> {
        self.ip
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.is_awaited
    }

    pub(super) fn owns(&self, id: RequestId) -> bool {
        self.pending == Some(id)
    }

    pub(super) fn want(&mut self, outbox: &mut Outbox<Request>) {
        self.is_awaited = true;
        self.due = Some(Duration::ZERO);
        self.ask_if_due(Duration::ZERO, outbox);
    }

    pub(super) fn ask_if_due(&mut self, now: Duration, outbox: &mut Outbox<Request>) {
        if self.pending.is_none() && self.due.is_some_and(|due| due <= now) {
            self.pending = Some(outbox.start(Request::WhoAmI));
        }
    }

    pub(super) fn handle_end(&mut self, now: Duration, result: Result<IpAddr, Error>) {
        self.pending = None;
        self.is_awaited = false;
        match result {
            Ok(ip) => self.ip = Some(ip),
            Err(error) if error.reason_code() == ReasonCode::ServiceTooOld => {}
            Err(_) => return,
        }
        self.due = Some(now + LIFE);
    }
}
