//! Joins, filters and orders rows from the list and from the LAN.

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};

use musterlist_api::{Heartbeat, IdentityKey, Query, Row, SortField, SortKey, clean_name};
use musterlist_lan::{self as lan, KnownHosts, Version};

/// One server, from the list, the LAN or both.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Server {
    /// The listed row, which no beacon changes. For a server that is only on the LAN, what its
    /// beacon claims: the id is `ip:port`, the version `major.minor`, and there is no meta.
    pub row: Row,
    /// Whether the service lists it.
    pub listed: bool,
    /// What was heard on the LAN.
    pub lan: Option<Box<lan::Server>>,
    /// The round trip to its location, if that was measured; 0 if it is only on the LAN.
    pub latency_ms: Option<u32>,
    /// The known_hosts entry whose key it claims. Only the game's handshake can prove the claim.
    pub known_host: Option<String>,
    /// Whether its beacon is heard, and it is listed at the player's own outside address.
    is_at_home: bool,
}

impl Server {
    /// Where to connect, in the order to try: the LAN's addresses, and the listed ones of both
    /// families. Their ports can differ.
    ///
    /// A beacon can be forged to match a listed server, so its addresses go first in only two cases.
    /// The row has a key, with which the game's handshake can tell. Or it is listed at the player's
    /// own outside address, which many routers cannot reach from within.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        let heard = self.lan.iter().flat_map(|lan| lan.addresses.iter().copied()).collect();
        let listed = if self.listed { self.row.all_addresses().collect() } else { Vec::new() };
        let is_lan_first = self.row.identity_key.is_some() || self.is_at_home;
        let (mut first, mut rest) = if is_lan_first { (heard, listed) } else { (listed, heard) };
        rest.retain(|address| !first.contains(address));
        first.append(&mut rest);
        first
    }

    #[cfg(any(test, feature = "list"))]
    pub(super) fn from_list(row: Row, query: &Query) -> Self {
        let latency_ms = query.latency_of(&row);
        Self { row, listed: true, lan: None, latency_ms, known_host: None, is_at_home: false }
    }

    /// A listed row as a browser would show it, after hearing these beacons.
    #[cfg(feature = "list")]
    pub(crate) fn merged<'a>(
        row: Row,
        own_ip: Option<IpAddr>,
        heard: impl Iterator<Item = &'a lan::Server>,
    ) -> Self {
        let mut rows = MergedRows::new(Query::new(), KnownHosts::default(), false);
        rows.set_listed(vec![Self::from_list(row, &rows.query)]);
        rows.set_own_ip(own_ip);
        rows.set_lan(heard, &BTreeMap::new());
        rows.shown.swap_remove(0)
    }

    /// Whether it is a housemate's, with a beacon that has not been heard.
    #[cfg(feature = "list")]
    pub(crate) fn lacks_beacon_from_home(&self, own_ip: Option<IpAddr>) -> bool {
        self.lan.is_none() && self.identity().is_some() && self.is_listed_at(own_ip)
    }

    fn is_listed_at(&self, ip: Option<IpAddr>) -> bool {
        self.row.all_addresses().any(|address| Some(address.ip()) == ip)
    }

    fn from_lan(heard: &lan::Server, known_hosts: &KnownHosts) -> Self {
        let info = &heard.info;
        let address = heard.addresses[0];
        let name = Some(clean_name(&info.name)).filter(|name| !name.is_empty());
        let claim = Heartbeat {
            server_id: Some(address.to_string()),
            name: name.unwrap_or_else(|| address.to_string()),
            port: info.port,
            players: info.players.into(),
            max_players: info.capacity.into(),
            unlimited: info.capacity == 0,
            version: Some(major_minor(info.version)),
            identity_key: info.key.map(IdentityKey),
            instance: Some(info.instance).filter(|&instance| instance != 0),
            ..Heartbeat::default()
        };
        let mut row = claim.into_row(address.ip());
        if let Some(other) =
            heard.addresses.iter().find(|other| other.is_ipv4() != address.is_ipv4())
        {
            row.addresses = vec![row.address(), *other];
        }
        let known_host = known_host(&row, known_hosts);
        let lan = Some(Box::new(heard.clone()));
        Self { row, listed: false, lan, latency_ms: Some(0), known_host, is_at_home: false }
    }

    /// Rows do not say when they last reported, so a beacon counts as the more recent.
    fn sort_key(&self, query: &Query) -> SortKey {
        query.sort_key(&self.row, self.latency_ms, u64::from(!self.listed))
    }

    /// What a beacon and a listed row must agree on to be one server.
    fn identity(&self) -> Option<(u32, u16, Option<IdentityKey>)> {
        let game_port = self.row.local_port.unwrap_or(self.row.port);
        Some((self.row.instance?, game_port, self.row.identity_key))
    }
}

/// Orders listed servers. By `updatedAt` only the service can.
pub(super) fn sort(servers: &mut [Server], query: &Query) {
    if query.order().field != SortField::UpdatedAt {
        servers.sort_by_cached_key(|server| server.sort_key(query));
    }
}

/// `query`, with the browser's own measurements unless it brings some.
pub(super) fn with_latencies(query: &Query, measured: &BTreeMap<String, u32>) -> Query {
    let mut query = query.clone();
    if query.latencies.is_empty() {
        query.latencies = measured.clone();
    }
    query
}

/// A server from the LAN, while it is matched against the listed ones.
struct LanRow {
    server: Server,
    /// Whether a listed row stands for it, so that it needs no row of its own.
    is_joined: bool,
}

/// The listed rows and those from the LAN as one list, in the query's order.
#[derive(Debug)]
pub(super) struct MergedRows {
    query: Query,
    known_hosts: KnownHosts,
    /// Whether a server that is only on the LAN gets a row.
    shows_lan: bool,
    /// The player's address as the service sees it, once that is known.
    own_ip: Option<IpAddr>,
    shown: Vec<Server>,
    /// Listed rows that a later query does not match, in case the next one does and the service
    /// is down by then.
    filtered_out: Vec<Server>,
}

impl MergedRows {
    pub(super) fn new(query: Query, known_hosts: KnownHosts, shows_lan: bool) -> Self {
        Self {
            query,
            known_hosts,
            shows_lan,
            own_ip: None,
            shown: Vec::new(),
            filtered_out: Vec::new(),
        }
    }

    /// Whether the order of some row's addresses depends on the player's own.
    #[cfg(any(test, feature = "list"))]
    pub(super) fn needs_own_ip(&self) -> bool {
        let depends = |s: &Server| s.listed && s.lan.is_some() && s.row.identity_key.is_none();
        self.shown.iter().any(depends)
    }

    /// Tells whether that is news, after which [`set_lan`](Self::set_lan) must follow.
    #[cfg(any(test, feature = "list"))]
    pub(super) fn set_own_ip(&mut self, ip: Option<IpAddr>) -> bool {
        std::mem::replace(&mut self.own_ip, ip) != ip
    }

    pub(super) fn query(&self) -> &Query {
        &self.query
    }

    pub(super) fn shown(&self) -> &[Server] {
        &self.shown
    }

    /// Takes the service's answer, in its order. [`set_lan`](Self::set_lan) must follow.
    #[cfg(any(test, feature = "list"))]
    pub(super) fn set_listed(&mut self, mut listed: Vec<Server>) {
        for server in &mut listed {
            server.known_host = known_host(&server.row, &self.known_hosts);
        }
        self.shown = listed;
        self.filtered_out = Vec::new();
    }

    /// Filters and orders the listed rows at hand anew. [`set_lan`](Self::set_lan) must follow.
    pub(super) fn set_query(&mut self, query: Query, measured: &BTreeMap<String, u32>) {
        let in_force = with_latencies(&query, measured);
        let listed = self.shown.drain(..).chain(self.filtered_out.drain(..)).filter(|s| s.listed);
        let listed = listed.map(|s| Server { latency_ms: in_force.latency_of(&s.row), ..s });
        (self.shown, self.filtered_out) = listed.partition(|server| in_force.matches(&server.row));
        sort(&mut self.shown, &in_force);
        self.query = query;
    }

    /// Replaces all that came from the LAN. Listed rows are neither copied nor sorted again.
    pub(super) fn set_lan<'a>(
        &mut self,
        heard: impl Iterator<Item = &'a lan::Server>,
        measured: &BTreeMap<String, u32>,
    ) {
        let mut heard: Vec<LanRow> = heard
            .map(|heard| Server::from_lan(heard, &self.known_hosts))
            .map(|server| LanRow { server, is_joined: false })
            .collect();
        // Of beacons that claim one identity the oldest is joined, and the others stay rows.
        let positions: HashMap<_, usize> = (heard.iter().enumerate().rev())
            .filter_map(|(position, row)| Some((row.server.identity()?, position)))
            .collect();
        self.shown.retain(|server| server.listed);
        for server in &mut self.shown {
            server.lan = server.identity().and_then(|identity| {
                let same = &mut heard[*positions.get(&identity)?];
                same.is_joined = true;
                same.server.lan.clone()
            });
            server.is_at_home = server.lan.is_some() && server.is_listed_at(self.own_ip);
        }

        let query = with_latencies(&self.query, measured);
        if query.offset > 0 || !self.shows_lan {
            // Servers that are only on the LAN are shown on the first page alone.
            return;
        }
        let filter = lan_filter(&query);
        let mut extra: Vec<(SortKey, Server)> = (heard.into_iter())
            .filter(|LanRow { server, is_joined }| !is_joined && filter.matches(&server.row))
            .map(|LanRow { server, .. }| (server.sort_key(&query), server))
            .collect();
        if extra.is_empty() {
            return;
        }
        extra.sort_by(|(ours, _), (theirs, _)| ours.cmp(theirs));
        let merged = Vec::with_capacity(self.shown.len() + extra.len());
        let mut listed = std::mem::replace(&mut self.shown, merged).into_iter();
        for (key, server) in extra {
            let before = listed.as_slice().partition_point(|other| other.sort_key(&query) < key);
            self.shown.extend(listed.by_ref().take(before));
            self.shown.push(server);
        }
        self.shown.extend(listed);
    }
}

/// The part of `query` that a beacon can answer.
fn lan_filter(query: &Query) -> Query {
    let mut filter = query.clone();
    filter.meta.clear();
    filter.max_latency_ms = None;
    if let Some(version) = query.version.as_ref().and_then(|text| Version::parse(0, text)) {
        filter.version = Some(major_minor(version));
    }
    filter
}

fn major_minor(version: Version) -> String {
    format!("{}.{}", version.major, version.minor)
}

fn known_host(row: &Row, known_hosts: &KnownHosts) -> Option<String> {
    known_hosts.host_of(&row.identity_key?.0).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use musterlist_api::{Family, Meta, Operator};
    use musterlist_lan::ServerInfo;

    use super::*;

    const KEY: [u8; 32] = [7; 32];

    fn listed(name: &str, players: u32, instance: Option<u32>, key: Option<[u8; 32]>) -> Row {
        let meta = Some(Meta::default().with("location", "ams").with("wave", players));
        let (server_id, version) = (Some(name.to_owned()), Some("1.4.2".into()));
        let (name, identity_key) = (name.to_owned(), key.map(IdentityKey));
        Heartbeat {
            name,
            port: 7777,
            players,
            instance,
            identity_key,
            meta,
            server_id,
            version,
            ..Default::default()
        }
        .into_row([203, 0, 113, 9].into())
    }

    fn heard(name: &str, players: u16, instance: u32, key: Option<[u8; 32]>) -> lan::Server {
        let (name, version) = (name.to_owned(), Version { wire: 1, major: 1, minor: 4 });
        let info =
            ServerInfo { name, players, instance, key, version, port: 7777, ..Default::default() };
        let addresses = vec![([192, 0, 2, instance as u8], 7777).into()];
        lan::Server { id: instance.into(), info, addresses, playable: None, known_host: None }
    }

    fn join(query: Query, listed: &[Row], heard: &[lan::Server]) -> MergedRows {
        let mut listed: Vec<_> =
            listed.iter().map(|row| Server::from_list(row.clone(), &query)).collect();
        sort(&mut listed, &query);
        let mut rows =
            MergedRows::new(query, format!("attic {}", IdentityKey(KEY)).parse().unwrap(), true);
        rows.set_listed(listed);
        rows.set_lan(heard.iter(), &BTreeMap::new());
        rows
    }

    fn names(rows: &MergedRows) -> Vec<&str> {
        rows.shown().iter().map(|server| server.row.name.as_str()).collect()
    }

    #[test]
    fn a_host_that_cannot_reach_its_public_address_is_one_row_with_both() {
        let (public, local) =
            ("203.0.113.9:7777".parse().unwrap(), "192.0.2.5:7777".parse().unwrap());
        for (key, addresses) in [(Some(KEY), [local, public]), (None, [public, local])] {
            let row = listed("true", 1, Some(5), key);
            let mut rows =
                join(Query::new(), std::slice::from_ref(&row), &[heard("forged", 9, 5, key)]);
            let [server] = rows.shown() else { panic!("{rows:?}") };
            assert_eq!((&server.row, server.addresses()), (&row, addresses.to_vec()));
            assert_eq!(server.known_host.as_deref(), key.map(|_| "attic"));

            rows.set_lan([].iter(), &BTreeMap::new());
            assert_eq!(rows.shown()[0].addresses(), [public]);
        }
    }

    #[test]
    fn a_beacon_that_differs_in_instance_port_or_key_is_its_own_row() {
        let mut other_port = heard("lan", 0, 5, Some(KEY));
        other_port.info.port = 1;
        for beacon in [
            heard("lan", 0, 6, Some(KEY)),
            heard("lan", 0, 5, None),
            heard("lan", 0, 5, Some([8; 32])),
            other_port,
        ] {
            let rows = join(Query::new(), &[listed("list", 1, Some(5), Some(KEY))], &[beacon]);
            assert_eq!(names(&rows), ["list", "lan"]);
            assert_eq!(rows.shown()[0].addresses().len(), 1);
        }
        let rows =
            join(Query::new(), &[listed("list", 1, None, None)], &[heard("lan", 0, 0, None)]);
        assert_eq!(names(&rows), ["list", "lan"], "no instance is not a shared instance");
    }

    fn texts(server: &Server) -> Vec<String> {
        server.addresses().iter().map(SocketAddr::to_string).collect()
    }

    #[test]
    fn a_housemate_tries_the_games_own_port_first_and_others_the_listed_addresses() {
        let mut row = listed("list", 1, Some(5), None);
        row.port = 30_000;
        row.local_port = Some(7777);
        row.addresses = vec![row.address(), "[2001:db8::9]:30000".parse().unwrap()];
        assert!(!join(Query::new(), std::slice::from_ref(&row), &[]).needs_own_ip());

        let beacon = [heard("lan", 0, 5, None)];
        let mut rows = join(Query::new(), &[row], &beacon);
        assert!(rows.needs_own_ip());
        let lan_last = ["203.0.113.9:30000", "[2001:db8::9]:30000", "192.0.2.5:7777"];
        let lan_first = ["192.0.2.5:7777", "203.0.113.9:30000", "[2001:db8::9]:30000"];
        for (own_ip, expected) in [([203, 0, 113, 9], lan_first), ([203, 0, 113, 8], lan_last)] {
            assert!(rows.set_own_ip(Some(own_ip.into())));
            rows.set_lan(beacon.iter(), &BTreeMap::new());
            let [server] = rows.shown() else { panic!("{rows:?}") };
            assert_eq!(texts(server), expected);
        }
    }

    #[test]
    fn a_beacons_name_is_cleaned_and_one_that_draws_nothing_is_its_address() {
        let lan = [heard("\x1b[31mCafe\u{301}\t1 ", 2, 1, None), heard("\u{200b}", 1, 2, None)];
        assert_eq!(names(&join(Query::new(), &[], &lan)), ["Café 1", "192.0.2.2:7777"]);
        assert_eq!(names(&join(Query::new().q("1 CAFE"), &[], &lan)), ["Café 1"]);
    }

    #[test]
    fn a_beacon_has_room_without_a_capacity_and_the_families_that_it_was_heard_by() {
        let mut full = heard("full", 2, 1, None);
        full.info.capacity = 2;
        full.addresses.push("[2001:db8::1]:7777".parse().unwrap());
        let lan = [full, heard("open", 9, 2, None)];
        for (query, expected) in [
            (Query::new().has_slots(true), &["open"][..]),
            (Query::new().min_free_slots(100), &["open"]),
            (Query::new().family(Family::V6), &["full"]),
            (Query::new().tag("official"), &[]),
        ] {
            assert_eq!(names(&join(query.clone(), &[], &lan)), expected, "{query}");
        }
    }

    #[test]
    fn one_query_filters_and_orders_both_kinds() {
        let list = [listed("a", 1, None, None), listed("c", 9, None, None)];
        let lan = [heard("b", 5, 1, None)];
        let sorted = |sort: &str| Query::new().latency("ams", 20).sort(sort.parse().unwrap());
        let mut rows = join(Query::new(), &list, &lan);
        assert_eq!(names(&rows), ["c", "b", "a"]);
        for (query, expected) in [
            (sorted("name"), &["a", "b", "c"][..]),
            (sorted("latency"), &["b", "c", "a"]),
            (sorted("-updatedAt"), &["b", "c", "a"]),
            (sorted("meta.wave"), &["a", "c", "b"]),
            (sorted("name").max_latency_ms(10), &["b"]),
            (sorted("name").meta("wave", Operator::Ge, 5), &["b", "c"]),
            (sorted("name").version("1.4.9"), &["b"]),
            (sorted("name").version("1.5"), &[]),
            (sorted("name").search("C"), &["c"]),
            (sorted("name").offset(2), &["a", "c"]),
        ] {
            rows.set_query(query.clone(), &BTreeMap::new());
            rows.set_lan(lan.iter(), &BTreeMap::new());
            assert_eq!(names(&rows), expected, "{query}");
        }
    }
}
