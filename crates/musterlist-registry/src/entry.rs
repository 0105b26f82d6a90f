//! What is kept of a live server beside its row.

use std::net::IpAddr;
use std::num::NonZeroU16;

use xxhash_rust::xxh3::xxh3_64;

use crate::address;
use crate::moment::Moment;
use crate::probe::{ProbeTarget, Probing};

/// A live server, but for its row, which is in the index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) owner: Owner,
    pub(crate) endpoint: Endpoint,
    /// The digest of the last heartbeat.
    pub(crate) digest: u64,
    pub(crate) heard_at: Moment,
    pub(crate) is_full: bool,
    /// A number that no other entry has, and that grows with time. It is new whenever probing
    /// starts afresh. It breaks ties, which a row id cannot do, since those differ between nodes.
    pub(crate) serial: u32,
    /// The revision of the rules that the entry was last brought in line with.
    pub(crate) revision: u32,
}

/// Who may change an entry in an open app.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Owner {
    /// The address that the last heartbeat came from.
    pub(crate) source: IpAddr,
}

impl Owner {
    /// Whether a request from `source` is the owner's.
    pub(crate) fn is(self, source: IpAddr) -> bool {
        address::sender(self.source) == address::sender(source)
    }
}

/// An address of a server, which has its own probes and its own life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub(crate) target: ProbeTarget,
    pub(crate) probing: Probing,
    pub(crate) expires_at: Moment,
}

impl Entry {
    /// Whether players see the server. Nothing else decides that.
    pub(crate) fn is_listed(&self) -> bool {
        self.endpoint.probing.reachability.is_reachable()
    }

    /// Whether a heartbeat with this source and digest says nothing new. The source is compared
    /// in full, so that a forged digest cannot get past ownership.
    pub(crate) fn is_unchanged_by(&self, source: IpAddr, digest: u64) -> bool {
        self.owner.source == source && self.digest == digest
    }

    /// A hash that is the same on any machine. The digest stands for the row and both addresses.
    pub(crate) fn hash(&self) -> u64 {
        let Endpoint { target, probing, expires_at } = self.endpoint;
        let query_port = target.query_port.map_or(0, NonZeroU16::get);
        let [probing, probe_at] = probing.to_words();
        let words = [
            self.digest,
            self.heard_at.0,
            expires_at.0,
            probing,
            probe_at,
            u64::from(self.serial) << 32 | u64::from(self.revision),
            u64::from(target.port) << 32 | u64::from(query_port) << 1 | u64::from(self.is_full),
        ];
        xxh3_64(words.map(u64::to_le_bytes).as_flattened())
    }
}
