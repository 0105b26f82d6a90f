//! A registry in the form in which it is stored, in a saved list and in a cluster's snapshots.

use std::net::IpAddr;
use std::num::NonZeroU16;

use musterlist_api::{Row, VerificationMode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::entry::{Endpoint, Entry, Owner};
use crate::moment::Moment;
use crate::probe::{ProbeTarget, Probing};

/// All that a registry knows beside its rules and its entries.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RegistryState {
    /// The time of the last command.
    pub(crate) now: Moment,
    /// Nothing expires before this.
    pub(crate) grace_until: Moment,
    pub(crate) last_serial: u32,
    /// Counts the changes of the rules that outdate entries: of the mode, and of being open.
    pub(crate) revision: u32,
    pub(crate) mode: VerificationMode,
    /// The revision that brought the mode. An entry from before it has been probed another way.
    pub(crate) mode_since: u32,
    /// The revision that made the app open. An entry from before it is not yet among the owners.
    pub(crate) open_since: Option<u32>,
    /// While a sweep runs, the last server id that it has passed.
    pub(crate) swept_to: Option<String>,
}

impl RegistryState {
    /// The state at `now` of a closed app whose servers are probed by `mode`.
    pub fn new(mode: VerificationMode, now: Moment) -> Self {
        Self {
            now,
            grace_until: now,
            last_serial: 0,
            revision: 0,
            mode,
            mode_since: 0,
            open_since: None,
            swept_to: None,
        }
    }

    /// A hash that is the same on any machine.
    pub(crate) fn hash(&self, seed: u64) -> u64 {
        let words = [
            self.now.0,
            self.grace_until.0,
            u64::from(self.last_serial) << 32 | u64::from(self.revision),
            u64::from(self.mode_since) << 32 | self.mode as u64,
            self.open_since.map_or(u64::MAX, u64::from),
            self.swept_to.as_ref().map_or(0, |id| xxh3_64_with_seed(id.as_bytes(), 0)),
        ];
        xxh3_64_with_seed(words.map(u64::to_le_bytes).as_flattened(), seed)
    }
}

/// One live server, whole. It is written with its row as the index has it, and read with a [`Row`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedEntry<R = Row> {
    row: R,
    source: IpAddr,
    query_port: Option<NonZeroU16>,
    digest: u64,
    heard_at: Moment,
    expires_at: Moment,
    probing: Probing,
    serial: u32,
    revision: u32,
}

impl SavedEntry<Box<RawValue>> {
    pub(crate) fn new(row: &[u8], entry: &Entry) -> Self {
        Self {
            row: serde_json::from_slice(row).expect("the index holds JSON"),
            source: entry.owner.source,
            query_port: entry.endpoint.target.query_port,
            digest: entry.digest,
            heard_at: entry.heard_at,
            expires_at: entry.endpoint.expires_at,
            probing: entry.endpoint.probing,
            serial: entry.serial,
            revision: entry.revision,
        }
    }
}

impl SavedEntry {
    pub(crate) fn into_parts(self) -> (Row, Entry) {
        let row = self.row;
        let target = ProbeTarget { ip: row.ip, port: row.port, query_port: self.query_port };
        let entry = Entry {
            owner: Owner { source: self.source },
            endpoint: Endpoint { target, probing: self.probing, expires_at: self.expires_at },
            digest: self.digest,
            heard_at: self.heard_at,
            is_full: !row.has_slots(),
            serial: self.serial,
            revision: self.revision,
        };
        (row, entry)
    }
}
