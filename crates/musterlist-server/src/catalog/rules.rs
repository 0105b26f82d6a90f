//! Which servers one app accepts, whatever else is listed.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;
use musterlist_api::Invalid;
use musterlist_api::admin::{App, BanTarget};

use super::AppRecord;
use crate::address::Reach;
use crate::refusal::Refusal;

/// An app's settings and bans, arranged for look-up. A ban maps to its reason.
#[derive(Debug, PartialEq)]
pub(crate) struct Rules {
    pub(crate) app: App,
    banned_ids: HashMap<String, Option<String>>,
    banned_networks: HashMap<IpNet, Option<String>>,
    banned_prefix_lengths: BTreeSet<u8>,
}

impl Rules {
    pub(crate) fn new(record: &AppRecord) -> Self {
        let (mut banned_ids, mut banned_networks) = (HashMap::new(), HashMap::new());
        for ban in record.bans.values() {
            match &ban.target {
                BanTarget::ServerId(id) => banned_ids.insert(id.clone(), ban.reason.clone()),
                BanTarget::Network(network) => banned_networks.insert(*network, ban.reason.clone()),
            };
        }
        let banned_prefix_lengths = banned_networks.keys().map(IpNet::prefix_len).collect();
        Self { app: record.app.clone(), banned_ids, banned_networks, banned_prefix_lengths }
    }

    /// Whether `source` may list the server `id` at `ip`.
    pub(crate) fn permit(&self, id: &str, ip: IpAddr, source: IpAddr) -> Result<(), Refusal> {
        let ban = self.banned_ids.get(id).or_else(|| self.ban_on(source).or(self.ban_on(ip)));
        if let Some(reason) = ban {
            return Err(Refusal::Banned(reason.clone()));
        }
        if self.app.open && ip != source {
            return Err(Refusal::IpMismatch(source));
        }
        let rule = match Reach::of(ip) {
            Reach::Unusable => "is link-local, multicast or reserved, so players cannot reach it",
            Reach::Private if !self.app.allow_private && ip == source => {
                "is the private address that this request came from. For a local test, allow \
                 private addresses in the app (app set --allow-private). If a proxy stands in \
                 front of the service, it is not trusted (serve --trusted-proxy) or sends no \
                 X-Forwarded-For"
            }
            Reach::Private if !self.app.allow_private => {
                "is private, so players cannot reach it: send the public address, or allow \
                 private addresses in the app (app set --allow-private)"
            }
            _ => return Ok(()),
        };
        Err(Invalid::new("ip", format_args!("{ip} {rule}")).into())
    }

    fn ban_on(&self, ip: IpAddr) -> Option<&Option<String>> {
        let networks = self.banned_prefix_lengths.iter().flat_map(|&length| IpNet::new(ip, length));
        networks.rev().find_map(|network| self.banned_networks.get(&network.trunc()))
    }

    /// How many servers `source` may host in an open app.
    pub(crate) fn address_cap(&self, source: IpAddr) -> u32 {
        let around = self.app.network_caps.iter().filter(|(network, _)| network.contains(&source));
        let narrowest = around.max_by_key(|(network, _)| network.prefix_len());
        narrowest.map_or(self.app.max_per_address, |(_, &cap)| cap)
    }

    /// How often `source` may write in an open app: every 5 s for each server that it may host.
    pub(crate) fn writes_a_minute(&self, source: IpAddr) -> u32 {
        self.address_cap(source).saturating_mul(12).max(120)
    }
}
