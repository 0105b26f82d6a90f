//! A heartbeat, turned into what the registry stores, and its answer.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU16;
use std::time::Duration;

use musterlist_api::{Heartbeat, HeartbeatAnswer, Invalid, Meta, Row, VerificationMode};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::address;
use crate::probe::{ProbeTarget, Reachability};
use crate::rules::Rules;

/// A valid heartbeat, and who sent it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// What players will see.
    #[serde(with = "row_as_json")]
    pub row: Row,
    /// The address that the heartbeat came from.
    pub source: IpAddr,
    /// Where probes go, if not to the row's port.
    pub query_port: Option<NonZeroU16>,
    /// A hash of all that the rest was made from, by which an unchanged heartbeat is known.
    pub digest: u64,
    /// Where the host was listed before it took a new address in its own IPv6 /64.
    pub moved_from: Option<SocketAddr>,
}

/// What a host needs to know of its accepted heartbeat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Acceptance {
    /// How the app's servers are probed.
    pub mode: VerificationMode,
    /// What probes have shown of this one.
    pub reachability: Reachability,
    /// Where the entry was until now, if that was elsewhere. Two servers that share an id learn of
    /// each other by this.
    pub previous_address: Option<SocketAddr>,
}

impl Listing {
    /// Reads the body of a heartbeat from `source`, whose token may be bound to a `location`.
    pub fn parse(
        body: &[u8],
        source: IpAddr,
        location: Option<&str>,
        rules: &Rules,
    ) -> Result<Self, Invalid> {
        let mut heartbeat = Heartbeat::parse(body)?;
        let mut moved_from = None;
        // In an open app an id of the form `ip:port` could be used to squat on another host's
        // default id, so it is always replaced by the sender's own.
        if rules.app.open
            && let Some(Ok(claimed)) = heartbeat.server_id.as_deref().map(str::parse::<SocketAddr>)
        {
            heartbeat.server_id = None;
            let has_moved = claimed.port() == heartbeat.port
                && claimed.ip() != source
                && address::sender(claimed.ip()) == address::sender(source);
            moved_from = has_moved.then_some(claimed);
        }
        if let Some(location) = location {
            let meta = heartbeat.meta.take().unwrap_or_default();
            heartbeat.meta = Some(meta.with(Meta::LOCATION, location));
        }
        let query_port = heartbeat.query_port.and_then(NonZeroU16::new);
        let digest = digest(body, source, location);
        Ok(Self { row: heartbeat.into_row(source), source, query_port, digest, moved_from })
    }

    /// Where this server is probed.
    pub fn target(&self) -> ProbeTarget {
        ProbeTarget { ip: self.row.ip, port: self.row.port, query_port: self.query_port }
    }

    /// What the host is told, once it has been given `life`.
    pub fn answer(self, acceptance: Acceptance, life: Duration) -> HeartbeatAnswer {
        let Acceptance { mode, reachability, previous_address } = acceptance;
        HeartbeatAnswer {
            error: false,
            ip: self.row.ip,
            expires_in: life.as_secs().try_into().unwrap_or(u32::MAX),
            verification_mode: mode,
            verified: reachability.verdict(),
            last_probe_error: reachability.error(mode, self.target()),
            server_id: self.row.server_id,
            previous_address,
        }
    }
}

/// The hash has no secret seed, so that every node computes the same.
fn digest(body: &[u8], source: IpAddr, location: Option<&str>) -> u64 {
    let parts = [&address::octets(source), location.unwrap_or_default().as_bytes(), body];
    parts.into_iter().fold(0, |seed, part| xxh3_64_with_seed(part, seed))
}

/// A row's `meta` is raw JSON, which only a JSON reader can read back. So the row travels as a
/// string of JSON, and a command can be put in any other format.
mod row_as_json {
    use musterlist_api::Row;
    use serde::{Deserialize, Deserializer, Serializer, de, ser};

    pub(super) fn serialize<S: Serializer>(row: &Row, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(&serde_json::to_string(row).map_err(ser::Error::custom)?)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Row, D::Error> {
        serde_json::from_str(&String::deserialize(input)?).map_err(de::Error::custom)
    }
}
