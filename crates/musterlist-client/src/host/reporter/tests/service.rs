//! A service that keeps entries as the real one does in an open app.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use musterlist_api::{
    Family, HeartbeatAnswer, JoinCode, ServerSecret, Verdict, VerificationMode, reason,
};

use crate::driver::sim::{refusal, secs};
use crate::{Description, Error};

#[derive(Debug)]
pub(super) struct FakeEntry {
    pub(super) secret: ServerSecret,
    /// Each family's address, and when it expires.
    pub(super) addresses: BTreeMap<Family, (SocketAddr, Duration)>,
    pub(super) is_public: bool,
    pub(super) code: Option<JoinCode>,
}

pub(super) struct FakeService {
    pub(super) entries: BTreeMap<String, FakeEntry>,
    /// The id of every entry that there has ever been, in order.
    pub(super) history: Vec<String>,
    /// An old one has no `/v1/whoami`, and skips the fields and the header that it does not know.
    pub(super) is_old: bool,
    pub(super) ttl: u32,
    pub(super) cap: usize,
    pub(super) mode: VerificationMode,
    pub(super) verdict: Option<Verdict>,
    /// A family whose probes fail, whatever `verdict` is.
    pub(super) closed_family: Option<Family>,
}

impl FakeService {
    pub(super) fn new() -> Self {
        Self {
            entries: BTreeMap::new(),
            history: Vec::new(),
            is_old: false,
            ttl: 90,
            cap: usize::MAX,
            mode: VerificationMode::None,
            verdict: None,
            closed_family: None,
        }
    }

    pub(super) fn expire(&mut self, now: Duration) {
        for entry in self.entries.values_mut() {
            entry.addresses.retain(|_, (_, expiry)| *expiry > now);
        }
        self.entries.retain(|_, entry| !entry.addresses.is_empty());
    }

    pub(super) fn heartbeat(
        &mut self,
        now: Duration,
        source: IpAddr,
        secret: ServerSecret,
        sent: Description,
    ) -> Result<HeartbeatAnswer, Error> {
        let ttl = sent.ttl.map_or(self.ttl, |asked| asked.min(self.ttl));
        let is_public = sent.visibility.is_public() || self.is_old;
        let row = sent.into_row(source);
        self.require_owner(&row.server_id, &secret)?;
        if !self.entries.contains_key(&row.server_id) {
            if self.entries.len() >= self.cap {
                return Err(refusal(409, Some(reason::ADDRESS_CAP), None));
            }
            self.history.push(row.server_id.clone());
        }
        let blank = FakeEntry { secret, addresses: BTreeMap::new(), is_public, code: None };
        let entry = self.entries.entry(row.server_id.clone()).or_insert(blank);
        entry.is_public = is_public;
        if !is_public {
            entry.code.get_or_insert(JoinCode::from_bits(self.history.len() as u64));
        }
        let family = Family::of(row.ip);
        let previous = entry.addresses.insert(family, (row.address(), now + secs(ttl.into())));

        let mut answer = HeartbeatAnswer::new(row.server_id.clone(), row.ip, ttl, self.mode);
        let is_closed = self.closed_family == Some(family);
        answer.verified = if is_closed { Some(Verdict::Unverified) } else { self.verdict };
        answer.last_probe_error =
            (answer.verified == Some(Verdict::Unverified)).then(|| "silence".into());
        answer.previous_address = previous.map(|(at, _)| at).filter(|&at| at != row.address());
        answer.join_code = entry.code.filter(|_| !self.is_old);
        Ok(answer)
    }

    pub(super) fn delist(&mut self, id: &str, secret: &ServerSecret) -> Result<(), Error> {
        self.require_owner(id, secret)?;
        self.entries.remove(id);
        Ok(())
    }

    fn require_owner(&self, id: &str, secret: &ServerSecret) -> Result<(), Error> {
        if !self.is_old && self.entries.get(id).is_some_and(|entry| entry.secret != *secret) {
            return Err(refusal(403, Some(reason::NOT_OWNER), None));
        }
        Ok(())
    }
}
