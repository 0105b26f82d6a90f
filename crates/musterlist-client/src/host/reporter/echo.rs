//! Opens, moves and closes our own echo port, as the service's answers call for.

use std::net::SocketAddr;

use super::Request;
use crate::Error;
use crate::driver::{Outbox, RequestId};

/// What we know of our echo port. It is open for as long as its request runs.
#[derive(Debug, Default)]
pub(super) struct OwnEcho {
    running: Option<(RequestId, SocketAddr)>,
    /// Where to open it once the running request has ended, which may hold the same port.
    next: Option<SocketAddr>,
    error: Option<Error>,
}

impl OwnEcho {
    /// Why the port that is needed is not open.
    pub(super) fn error(&self) -> Option<&Error> {
        self.error.as_ref()
    }

    pub(super) fn owns(&self, id: RequestId) -> bool {
        self.running.is_some_and(|(running, _)| running == id)
    }

    /// Takes where the port is needed, if anywhere. One that did not open is tried again.
    pub(super) fn set(
        &mut self,
        needed: Result<Option<SocketAddr>, Error>,
        outbox: &mut Outbox<Request>,
    ) {
        let needed = match needed {
            Ok(Some(probed)) => Some(probed),
            other => {
                self.error = other.err();
                None
            }
        };
        self.next = needed;
        match self.running {
            Some((_, probed)) if Some(probed) == needed => {}
            Some((id, _)) => outbox.cancel(id),
            None => self.open_next(outbox),
        }
    }

    pub(super) fn handle_opened(&mut self) {
        self.error = None;
    }

    /// Takes the end of the running request, with its error if the port did not open.
    pub(super) fn handle_ended(&mut self, error: Option<Error>, outbox: &mut Outbox<Request>) {
        let ended = self.running.take().map(|(_, probed)| probed);
        if error.is_some() && (self.next.is_none() || self.next == ended) {
            self.next = None;
            self.error = error;
        }
        self.open_next(outbox);
    }

    fn open_next(&mut self, outbox: &mut Outbox<Request>) {
        if let Some(probed) = self.next.take() {
            self.running = Some((outbox.start(Request::Echo(probed)), probed));
        }
    }
}
