//! How a server is listed, and which port the service is asked to probe.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use musterlist_api::{HeartbeatAnswer, VerificationMode};

use super::echo_port::EchoPort;
use crate::{Description, Error, Service};

/// Who answers the service's probe, in an app that verifies by `udp-echo`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EchoSocket {
    /// We do, on the description's `query_port`, or else on the game's port plus one.
    #[default]
    Own,
    /// The game does, with [`Host::echo`](crate::Host::echo), and so needs no second port.
    Game,
}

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
        let guess = self.query_port(server, None);
        let mut answer = ask(guess)?;
        let query_port = self.query_port(server, Some(answer.verification_mode));
        let mut echo = None;
        let echo_error = self.keep_echo_open(&mut echo, server, &answer).err();
        let port = match answer.verification_mode {
            VerificationMode::UdpEcho | VerificationMode::A2s => query_port.unwrap_or(server.port),
            _ => server.port,
        };
        let mistaken = query_port != guess && answer.verification_mode != VerificationMode::None;
        if mistaken || echo.is_some() {
            answer = ask(query_port)?;
        }
        Ok(Checkup { probed: SocketAddr::new(answer.ip, port), answer, echo_error })
    }

    pub(super) fn bound_service(&self) -> Result<Service, Error> {
        self.service.require_protection()?;
        crate::service::bearer(&self.token)?;
        let service = self.service.clone().closing_each_connection();
        Ok(match self.bind {
            Some(address) => service.leaving_from(address),
            None => service,
        })
    }

    /// The `queryPort` to send. Until the service has told its mode, we expect the default one.
    pub(super) fn query_port(
        &self,
        server: &Description,
        mode: Option<VerificationMode>,
    ) -> Option<u16> {
        server.query_port.or(match (mode.unwrap_or_default(), self.echo) {
            (VerificationMode::UdpEcho, EchoSocket::Own) => server.port.checked_add(1),
            (VerificationMode::A2s, _) => self.a2s_port,
            _ => None,
        })
    }

    /// Opens, moves or closes our echo port, as `answer` calls for.
    pub(super) fn keep_echo_open(
        &self,
        echo: &mut Option<EchoPort>,
        server: &Description,
        answer: &HeartbeatAnswer,
    ) -> Result<(), Error> {
        let mode = answer.verification_mode;
        if (mode, self.echo) != (VerificationMode::UdpEcho, EchoSocket::Own) {
            *echo = None;
            return Ok(());
        }
        let port = self.query_port(server, Some(mode)).ok_or_else(|| {
            Error::system("open the echo port", "none is above the game's, so give a query port")
        })?;
        let probed = SocketAddr::new(answer.ip, port);
        if echo.as_ref().is_none_or(|open| open.probed != probed) {
            // The old socket must close first, since the new one may need the same port.
            *echo = None;
            *echo = Some(EchoPort::open(probed, self.bind)?);
        }
        Ok(())
    }
}

impl fmt::Debug for ListingConfig {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("ListingConfig").field("url", &self.service.url()).finish_non_exhaustive()
    }
}
