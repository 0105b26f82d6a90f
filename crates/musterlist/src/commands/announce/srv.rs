//! DNS SRV records, by which a Minecraft server's name leads to another host or port.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use hickory_resolver::Resolver;
use hickory_resolver::proto::rr::RData;
use hickory_resolver::proto::rr::rdata::SRV;

const TIMEOUT: Duration = Duration::from_secs(2);
/// The pause after a lookup that gave no record, and so no time to live.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// The records of one name, kept for as long as DNS allows, and beyond that while it is down.
pub(super) struct SrvCache {
    name: String,
    targets: Vec<(String, u16)>,
    valid_until: Instant,
}

impl SrvCache {
    pub(super) fn minecraft(host: &str) -> Self {
        let name = format!("_minecraft._tcp.{}.", host.trim_end_matches('.'));
        Self { name, targets: Vec::new(), valid_until: Instant::now() }
    }

    /// The hosts and ports to try, best first. This may wait on the network.
    pub(super) fn targets(&mut self) -> &[(String, u16)] {
        if Instant::now() >= self.valid_until {
            match look_up(&self.name) {
                Ok((records, valid_until)) => {
                    self.targets = in_order(records);
                    self.valid_until = valid_until;
                }
                // Most names have no record, so the caller goes on with the name's own address.
                Err(_) => self.valid_until = Instant::now() + RETRY_INTERVAL,
            }
        }
        &self.targets
    }
}

/// The resolver lasts for one lookup, so that it follows the system's settings as they change, and
/// so that a thousand servers hold no sockets in between.
fn look_up(name: &str) -> anyhow::Result<(Vec<SRV>, Instant)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let resolver = Resolver::builder_tokio()?.build()?;
        let lookup = match tokio::time::timeout(TIMEOUT, resolver.srv_lookup(name)).await? {
            Err(error) if error.is_no_records_found() => {
                return Ok((Vec::new(), Instant::now() + RETRY_INTERVAL));
            }
            lookup => lookup?,
        };
        let records = lookup.answers().iter().filter_map(|record| match &record.data {
            RData::SRV(srv) => Some(srv.clone()),
            _ => None,
        });
        Ok((records.collect(), lookup.valid_until()))
    })
}

/// Players draw among equal priorities by weight. We take the heaviest, so that the listed address
/// does not wander.
fn in_order(mut records: Vec<SRV>) -> Vec<(String, u16)> {
    // A target of `.` says that there is no such service.
    records.retain(|srv| !srv.target.is_root() && srv.port != 0);
    records.sort_by_key(|srv| (srv.priority, Reverse(srv.weight), srv.target.clone(), srv.port));
    let host = |srv: &SRV| srv.target.to_ascii().trim_end_matches('.').to_owned();
    records.iter().map(|srv| (host(srv), srv.port)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_come_by_priority_and_then_by_weight() {
        let records =
            [(2, 90, "spare.test."), (1, 5, "light.test."), (0, 0, "."), (1, 60, "heavy.test.")];
        let records = records.map(|(priority, weight, target)| {
            SRV::new(priority, weight, 25570, target.parse().unwrap())
        });
        let expected = ["heavy.test", "light.test", "spare.test"].map(|host| (host.into(), 25570));
        assert_eq!(in_order(records.into()), expected);
    }
}
