//! Admission by ticket: the rules at the door, joined to the requests that they need.

mod door;
mod seats;
#[cfg(all(test, feature = "list"))]
mod tests;
mod verdict;
#[cfg(feature = "list")]
mod verifier;

use std::collections::BTreeMap;
use std::time::Duration;

#[cfg(feature = "list")]
use super::secrets::Secrets;
use crate::Description;
#[cfg(feature = "list")]
use crate::driver::Driver;
#[cfg(feature = "list")]
use crate::{Error, Service};
pub(super) use door::Arrival;
use door::Door;
pub use verdict::{Admission, AdmissionId, Denial};
#[cfg(feature = "list")]
use verifier::{Entry, Verifier, VerifierIo};

/// A host's part in admission.
#[derive(Debug)]
pub(super) struct Admissions {
    door: Door,
    #[cfg(feature = "list")]
    verifier: Option<(Driver<Verifier>, Secrets)>,
    /// What the heartbeats have been given.
    seated: BTreeMap<String, u32>,
    players: u32,
}

impl Admissions {
    /// For a host with no service, which admits only from the LAN.
    pub(super) fn on_lan(protocol_version: i32, server: &Description) -> Self {
        Self {
            door: Door::new(protocol_version, false, server),
            #[cfg(feature = "list")]
            verifier: None,
            seated: BTreeMap::new(),
            players: 0,
        }
    }

    pub(super) fn describe(&mut self, server: &Description) {
        self.door.describe(server);
    }

    #[cfg_attr(not(feature = "list"), expect(unused_variables))]
    pub(super) fn admit(
        &mut self,
        now: Duration,
        arrival: Arrival<'_>,
    ) -> Result<AdmissionId, Denial> {
        let (id, to_verify) = self.door.handle_arrival(now, arrival)?;
        #[cfg(feature = "list")]
        if let (Some(ticket), Some((verifier, _))) = (to_verify, &self.verifier) {
            verifier.update(|verifier| verifier.ask(id, ticket));
        }
        Ok(id)
    }

    pub(super) fn leave(&mut self, id: AdmissionId) {
        self.door.leave(id);
        #[cfg(feature = "list")]
        if let Some((verifier, _)) = &self.verifier {
            verifier.update(|verifier| verifier.forget(id));
        }
    }

    pub(super) fn has_pending(&self) -> bool {
        self.door.has_pending()
    }

    #[cfg_attr(not(feature = "list"), expect(unused_variables))]
    pub(super) fn poll(&mut self, now: Duration) -> Vec<Admission> {
        #[cfg(feature = "list")]
        for (id, result) in self.verifier.iter().flat_map(|(verifier, _)| verifier.poll_events()) {
            self.door.handle_verification(now, id, result);
        }
        self.door.take_decided()
    }

    /// Brings the counts for the heartbeats up to date, and tells whether they have changed.
    pub(super) fn recount(&mut self, now: Duration) -> bool {
        let changed = self.door.seats.seated(now).filter(|seated| *seated != self.seated);
        let players = self.door.seats.players() as u32;
        let before = std::mem::replace(&mut self.players, players);
        changed.map(|seated| self.seated = seated).is_some() || before != players
    }
}

#[cfg(feature = "list")]
impl Admissions {
    pub(super) fn with_service(
        protocol_version: i32,
        server: &Description,
        service: Service,
        token: String,
        secrets: Secrets,
    ) -> Result<Self, Error> {
        let verifier = Verifier::new(service.url().to_owned());
        Ok(Self {
            door: Door::new(protocol_version, true, server),
            verifier: Some((Driver::start(verifier, VerifierIo { service, token })?, secrets)),
            seated: BTreeMap::new(),
            players: 0,
        })
    }

    /// Takes the id under which the service has `server`.
    pub(super) fn set_entry(&self, server_id: Option<String>, server: &Description) {
        if let Some((verifier, secrets)) = &self.verifier {
            let entry = server_id.map(|server_id| Entry { server_id, secret: secrets.of(server) });
            verifier.update(|verifier| verifier.set_entry(entry));
        }
    }

    pub(super) fn add_counts(&self, heartbeat: &mut Description) {
        // A heartbeat can leave before the game has counted a player. If it called them seated and
        // left them out of `players`, the service would offer their seat to another.
        heartbeat.players = heartbeat.players.max(self.players);
        // A game that counts for itself may have used up the room in the body.
        if heartbeat.seated.is_empty() {
            heartbeat.seated = self.seated.clone();
        }
    }

    /// Cancels every request, and joins every thread within `limit`.
    pub(super) fn shutdown(self, limit: Duration) -> Result<(), Error> {
        self.verifier.map_or(Ok(()), |(mut verifier, _)| verifier.stop(limit, |_| ()))
    }
}
