//! How a server is listed, and a trial of that.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use musterlist_api::{HeartbeatAnswer, VerificationMode};

use super::echo_port::EchoPort;
use super::probe_port::{EchoSocket, ProbePorts};
use super::reporter::Reporter;
use super::requests::ReporterIo;
use crate::driver::{CancelToken, Driver, named_thread, no_thread, random_seed};
use crate::{Description, Error, Service};

/// How a [`Host`](crate::Host) gets its server listed.
#[derive(Clone)]
#[non_exhaustive]
pub struct ListingConfig {
    /// The service.
    pub service: Service,
    /// One of the app's tokens.
    pub token: String,
    /// The address that the game's socket is bound to, so that the server is listed where it
    /// listens; see [`Service::leaving_from`].
    pub bind: Option<IpAddr>,
    /// Who answers the echo.
    pub echo: EchoSocket,
    /// The game's Source query port, which stands in for `query_port` if the app verifies by `a2s`.
    pub a2s_port: Option<u16>,
}

/// What [`ListingConfig::check`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checkup {
    /// The service's answer, with the verdict of one round of probes.
    pub answer: HeartbeatAnswer,
    /// Where those probes went.
    pub probed: SocketAddr,
    /// Why we could not answer the echo ourselves. A host that is running holds the port, and
    /// answers in our place.
    pub echo_error: Option<Error>,
}

impl ListingConfig {
    /// Lists on `service` with `token`, from any address and with an echo port of our own.
    pub fn new(service: &Service, token: &str) -> Self {
        Self {
            service: service.clone(),
            token: token.to_owned(),
            bind: None,
            echo: EchoSocket::Own,
            a2s_port: None,
        }
    }

    /// Finds out whether `server` would be listed, and leaves the list as it is. This waits on the
    /// network, for up to two rounds of probes.
    pub fn check(&self, server: &Description) -> Result<Checkup, Error> {
        let service = self.bound_service()?;
        let ask = |query_port| {
            service.check(&self.token, &Description { query_port, ..server.checked()? })
        };
        // Only the answer tells the mode, and with it the port. So the first round goes where a
        // running host has its echo, and is repeated if that was wrong or nobody was there.
        let ports = self.probe_ports();
        let guess = ports.query_port(server, None);
        let mut answer = ask(guess)?;
        let query_port = ports.query_port(server, Some(answer.verification_mode));
        let port = match answer.verification_mode {
            VerificationMode::UdpEcho | VerificationMode::A2s => query_port.unwrap_or(server.port),
            _ => server.port,
        };
        let was_wrong = query_port != guess && answer.verification_mode != VerificationMode::None;

        let token = CancelToken::default();
        let echo = ports.own_echo(server, &answer).and_then(|probed| {
            probed.map(|probed| EchoPort::open(probed, self.bind, &token)).transpose()
        });
        let echo_error = echo.as_ref().err().cloned();
        if let Ok(Some(echo)) = echo {
            let thread = named_thread("echo").spawn(|| echo.serve()).map_err(no_thread)?;
            let second_answer = ask(query_port);
            token.cancel();
            let _ = thread.join();
            answer = second_answer?;
        } else if was_wrong {
            answer = ask(query_port)?;
        }
        Ok(Checkup { probed: SocketAddr::new(answer.ip, port), answer, echo_error })
    }

    /// Starts to send heartbeats for `server`, which must be valid.
    pub(super) fn start(self, server: Description) -> Result<Driver<Reporter>, Error> {
        let service = self.bound_service()?;
        let ports = self.probe_ports();
        let reporter = Reporter::new(Duration::ZERO, service.url(), ports, server, random_seed());
        Driver::start(reporter, ReporterIo { service, token: self.token, bind: self.bind })
    }

    fn bound_service(&self) -> Result<Service, Error> {
        self.service.require_protection()?;
        crate::service::bearer(&self.token)?;
        let service = self.service.clone().closing_each_connection();
        Ok(match self.bind {
            Some(address) => service.leaving_from(address),
            None => service,
        })
    }

    fn probe_ports(&self) -> ProbePorts {
        ProbePorts { echo: self.echo, a2s_port: self.a2s_port }
    }
}

impl fmt::Debug for ListingConfig {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ListingConfig").field("url", &self.service.url()).finish_non_exhaustive()
    }
}
