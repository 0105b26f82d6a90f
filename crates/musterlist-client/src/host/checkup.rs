//! A trial of a listing, which leaves the list as it is.

use std::net::SocketAddr;
use std::path::PathBuf;

use musterlist_api::{Family, HeartbeatAnswer, VerificationMode};

use super::echo_port::EchoPort;
use super::families::{self, Support};
use crate::driver::{CancelToken, named_thread, no_thread};
use crate::{Description, Error, ListingConfig, Service};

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
    /// The file with the key from which the secret was made. It is `None` if the secret was given,
    /// or if no file can be kept, so that each run has a new one.
    pub key_file: Option<PathBuf>,
    /// For a game that listens on both families: what the other one came to, or why it is not used.
    pub other_family: Option<Box<Result<Checkup, Error>>>,
}

impl ListingConfig {
    /// Finds out whether `server` would be listed, and leaves the list as it is. This waits on the
    /// network, for up to two rounds of probes in each family.
    pub fn check(&self, server: &Description) -> Result<Checkup, Error> {
        let service = self.bound_service()?;
        let (secrets, key_file) = self.secrets()?;
        let service = service.with_secret(secrets.of(server));
        let check = |family, server: &Description| {
            let checkup = self.check_by(&service.only_by(family), server)?;
            Ok(Checkup { key_file: key_file.clone(), ..checkup })
        };
        let [mut first, mut second] = match families::candidates(self.bind, self.family)[..] {
            [first, second] => [first, second].map(|family| Trial::new(&service, family)),
            _ => return check(self.family, server),
        };

        // This is the choice that a host makes.
        let is_second_preferred = second.family == Some(families::preferred(server));
        if second.has_answer() && (is_second_preferred || !first.has_answer()) {
            std::mem::swap(&mut first, &mut second);
        }
        if !families::may_have_both(server) {
            return check(first.family, server);
        }
        if let Err(error) = second.whoami.and(first.whoami) {
            let other_family = Some(Box::new(Err(error)));
            return Ok(Checkup { other_family, ..check(first.family, server)? });
        }
        let mut server = server.clone();
        if families::chosen_id(&server).is_none() {
            server.server_id = Some(secrets.default_id(&server));
        }
        match (check(first.family, &server), check(second.family, &server)) {
            (Ok(main), other) | (other @ Err(_), Ok(main)) => {
                Ok(Checkup { other_family: Some(Box::new(other)), ..main })
            }
            (Err(error), Err(_)) => Err(error),
        }
    }

    fn check_by(&self, service: &Service, server: &Description) -> Result<Checkup, Error> {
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
            VerificationMode::WebSocket => websocket_port(server).unwrap_or(server.port),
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
        let probed = SocketAddr::new(answer.ip, port);
        Ok(Checkup { answer, probed, echo_error, key_file: None, other_family: None })
    }
}

/// What `/v1/whoami` came to by one family.
struct Trial {
    family: Option<Family>,
    whoami: Result<(), Error>,
}

impl Trial {
    fn new(service: &Service, family: Option<Family>) -> Self {
        Self { family, whoami: service.only_by(family).whoami().map(drop) }
    }

    fn has_answer(&self) -> bool {
        Support::of(&self.whoami) != Support::Unknown
    }
}

fn websocket_port(server: &Description) -> Option<u16> {
    Some(musterlist_api::WebSocketUrl::parse(server.url.as_deref()?).ok()?.port)
}
