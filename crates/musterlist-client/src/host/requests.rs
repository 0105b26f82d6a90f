//! The I/O that a [`Reporter`] asks for.

use std::net::IpAddr;

use super::echo_port::EchoPort;
use super::reporter::{Answer, EchoOpened, Reporter, Request};
use crate::driver::{CancelToken, Perform};
use crate::{Error, Service};

/// Holds the app's token, which the state machine never sees.
pub(super) struct ReporterIo {
    pub(super) service: Service,
    pub(super) token: String,
    /// The address that the game's socket is bound to.
    pub(super) bind: Option<IpAddr>,
}

impl Perform<Reporter> for ReporterIo {
    fn perform(
        &self,
        request: Request,
        cancel: &CancelToken,
        report: &dyn Fn(EchoOpened),
    ) -> Result<Answer, Error> {
        let service = self.service.cancelled_by(cancel);
        match request {
            Request::WhoAmI { family } => service.only_by(family).whoami().map(|_| Answer::Done),
            Request::Heartbeat { family, secret, server } => {
                let service = service.only_by(family).with_secret(secret);
                service.heartbeat_unguarded(&self.token, &server).map(Answer::Accepted)
            }
            Request::Delist { family, secret, id } => {
                let service = service.only_by(family).with_secret(secret);
                service.delist(&self.token, &id).map(|_| Answer::Done)
            }
            Request::Echo(probed) => {
                let port = EchoPort::open(probed, self.bind, cancel)?;
                report(EchoOpened);
                port.serve();
                Ok(Answer::Done)
            }
        }
    }
}
