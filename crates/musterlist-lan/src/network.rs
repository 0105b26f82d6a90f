//! The machine's place on the network: where beacons go, and whose are believed to be local.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use ipnet::IpNet;
use musterlist_beacon::{BuildError, MAX_PACKET, Packet};

/// The UDP port of beacons, which all servers and browsers on a machine share.
pub const DEFAULT_PORT: u16 = 9901;
/// The link-local multicast group of beacons. Its last four bytes spell `NCB1`.
pub const IPV6_GROUP: Ipv6Addr = Ipv6Addr::new(0xff12, 0, 0, 0, 0, 0, 0x4e43, 0x4231);

pub(crate) const LOOPBACK_BROADCAST: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 255);

/// Settings of announcers and browsers alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// The beacon port, which is not the game's own.
    pub port: u16,
    /// Addresses that get every broadcast by unicast too, for networks that drop broadcasts. A
    /// browser accepts their announces wherever they are.
    pub targets: Vec<SocketAddr>,
    /// Networks that count as local although they are not on the link: another VLAN, a VPN.
    pub allow: Vec<IpNet>,
    /// For an announcer: the address that the game's socket is bound to. Browsers connect to where
    /// a beacon came from, so beacons then leave from no other. `0.0.0.0` is any IPv4 address.
    pub bind: Option<IpAddr>,
}

impl Default for Config {
    fn default() -> Self {
        Self { port: DEFAULT_PORT, targets: Vec::new(), allow: Vec::new(), bind: None }
    }
}

impl Config {
    /// Where a datagram for `to` leaves from, in place of `usual`. `None` if it must not be sent,
    /// because the game does not listen on that kind of address.
    fn source(&self, to: IpAddr, usual: Option<IpAddr>) -> Option<Option<IpAddr>> {
        match self.bind.map(|bind| bind.to_canonical()) {
            None | Some(IpAddr::V6(Ipv6Addr::UNSPECIFIED)) => Some(usual),
            Some(bind) if bind.is_ipv4() != to.is_ipv4() => None,
            Some(bind) if bind.is_unspecified() => Some(usual),
            Some(bind) => (!bind.is_loopback() || to.is_loopback()).then_some(Some(bind)),
        }
    }
}

/// A network interface that is up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    /// The system's index, which is also the scope of its link-local addresses.
    pub index: u32,
    /// A name for messages.
    pub name: String,
    /// This machine's addresses there, each with its prefix length, as in `192.0.2.7/24`.
    pub addresses: Vec<IpNet>,
}

/// How a datagram reached us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// The sender, with its scope if it is link-local.
    pub source: SocketAddr,
    /// The address that it was sent to, if known, so that an answer can leave from the same one.
    pub destination: Option<IpAddr>,
    /// The index of the interface that it came in on. If unknown, any interface's subnets count as
    /// on-link.
    pub interface: Option<u32>,
}

impl Arrival {
    /// An arrival of which only the sender is known, as after a plain `recv_from`.
    pub fn from_source(source: SocketAddr) -> Self {
        Self { source, destination: None, interface: None }
    }

    /// The sender's address, in IPv4 form even if a dual-stack socket received it.
    pub(crate) fn ip(&self) -> IpAddr {
        self.source.ip().to_canonical()
    }

    /// Another port of the sender.
    pub(crate) fn source_at(&self, port: u16) -> SocketAddr {
        match (self.ip(), self.source) {
            (IpAddr::V6(ip), SocketAddr::V6(source)) if ip.is_unicast_link_local() => {
                let given = Some(source.scope_id()).filter(|&scope| scope != 0);
                SocketAddrV6::new(ip, port, 0, given.or(self.interface).unwrap_or(0)).into()
            }
            (ip, _) => SocketAddr::new(ip, port),
        }
    }
}

/// A datagram to send. If sending fails, go on with the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transmit<'a> {
    /// Where to. The scope of an IPv6 address picks the interface.
    pub to: SocketAddr,
    /// The local address to send from, if the socket lets you choose.
    pub from: Option<IpAddr>,
    /// Whether this answers a probe, and so must leave from the beacon port to pass firewalls and
    /// port mappings. Probes must leave from another port, or their answers may reach a neighbour.
    pub is_answer: bool,
    /// The payload.
    pub bytes: &'a [u8],
}

/// One of the places that every probe and every unasked announce goes to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    /// A broadcast, multicast or target address.
    pub to: SocketAddr,
    /// The interface's name; `None` for a target.
    pub interface: Option<String>,
    from: Option<IpAddr>,
}

/// The interfaces and settings, and what follows from them.
#[derive(Debug)]
pub(crate) struct Network {
    config: Config,
    interfaces: Vec<Interface>,
    destinations: Vec<Destination>,
}

impl Network {
    pub(crate) fn new(mut config: Config) -> Self {
        for target in &mut config.targets {
            target.set_ip(target.ip().to_canonical());
        }
        let destinations = destinations(&config, &[]);
        Self { config, interfaces: Vec::new(), destinations }
    }

    /// Returns whether anything changed.
    pub(crate) fn set_interfaces(&mut self, interfaces: Vec<Interface>) -> bool {
        let changed = self.interfaces != interfaces;
        self.destinations = destinations(&self.config, &interfaces);
        self.interfaces = interfaces;
        changed
    }

    pub(crate) fn destinations(&self) -> &[Destination] {
        &self.destinations
    }

    pub(crate) fn targets(&self) -> &[SocketAddr] {
        &self.config.targets
    }

    pub(crate) fn has_interface(&self, index: u32) -> bool {
        self.interfaces.iter().any(|interface| interface.index == index)
    }

    pub(crate) fn is_own(&self, ip: IpAddr) -> bool {
        ip.is_loopback() || self.subnets(None).any(|subnet| subnet.addr() == ip)
    }

    /// Whether `ip` can name a single host. An answer to any other would reach many, or none.
    pub(crate) fn is_host(&self, ip: IpAddr) -> bool {
        let is_broadcast = |v4: Ipv4Addr| {
            let mut subnets = self.subnets(None).chain(&self.config.allow);
            [Ipv4Addr::BROADCAST, LOOPBACK_BROADCAST].contains(&v4)
                || subnets.any(|subnet| broadcast(subnet) == Some(v4))
        };
        !ip.is_unspecified()
            && !ip.is_multicast()
            && !matches!(ip, IpAddr::V4(v4) if is_broadcast(v4))
    }

    /// Whether the sender is on the link that it was heard on, is this machine, or is allowed.
    pub(crate) fn is_local(&self, arrival: &Arrival) -> bool {
        let ip = arrival.ip();
        let mut subnets = self.subnets(arrival.interface).chain(&self.config.allow);
        matches!(ip, IpAddr::V6(v6) if v6.is_unicast_link_local())
            || subnets.any(|subnet| subnet.contains(&ip))
            || self.is_own(ip)
    }

    /// Where a datagram for `to` leaves from, or `None` if it must not; see [`Config::source`].
    pub(crate) fn source(&self, to: IpAddr, usual: Option<IpAddr>) -> Option<Option<IpAddr>> {
        self.config.source(to, usual)
    }

    /// The subnets of one interface, or of all.
    fn subnets(&self, index: Option<u32>) -> impl Iterator<Item = &IpNet> {
        let wanted = move |interface: &&Interface| index.is_none_or(|i| i == interface.index);
        self.interfaces.iter().filter(wanted).flat_map(|interface| &interface.addresses)
    }
}

fn destinations(config: &Config, interfaces: &[Interface]) -> Vec<Destination> {
    let mut all = Vec::<Destination>::new();
    let mut add = |to: SocketAddr, from: Option<IpAddr>, interface: Option<&str>| {
        if let Some(from) = config.source(to.ip(), from)
            && all.iter().all(|known| known.to != to)
        {
            all.push(Destination { to, from, interface: interface.map(str::to_owned) });
        }
    };
    // On another link, a beacon from the game's address would be dropped as off-link.
    let is_the_games = |subnet: &&IpNet| {
        config.source(subnet.addr(), Some(subnet.addr())) == Some(Some(subnet.addr()))
    };
    for Interface { index, name, addresses } in interfaces {
        for subnet in addresses.iter().filter(is_the_games) {
            if let Some(broadcast) = broadcast(subnet) {
                add((broadcast, config.port).into(), Some(subnet.addr()), Some(name));
            } else if subnet.addr().is_ipv6() && !subnet.addr().is_loopback() {
                add(SocketAddrV6::new(IPV6_GROUP, config.port, 0, *index).into(), None, Some(name));
            }
        }
    }
    add((LOOPBACK_BROADCAST, config.port).into(), None, Some("loopback"));
    for &target in &config.targets {
        add(target, None, None);
    }
    all
}

/// A /31 or /32 has hosts only.
fn broadcast(subnet: &IpNet) -> Option<Ipv4Addr> {
    match subnet {
        IpNet::V4(v4) if v4.prefix_len() < 31 => Some(v4.broadcast()),
        _ => None,
    }
}

/// The one packet that a state machine sends, and where it still has to go.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    packet: Vec<u8>,
    queue: VecDeque<Transmit<'static>>,
}

impl Outbox {
    /// Only a caller that never sends gets this far behind.
    const CAPACITY: usize = 4096;

    /// Returns whether the bytes changed. After an error the old packet stays.
    pub(crate) fn set_packet(&mut self, packet: Packet<'_>) -> Result<bool, BuildError> {
        let mut buffer = [0; MAX_PACKET];
        let length = packet.build(&mut buffer)?;
        let changed = self.packet != buffer[..length];
        buffer[..length].clone_into(&mut self.packet);
        Ok(changed)
    }

    pub(crate) fn broadcast(&mut self, network: &Network) {
        for &Destination { to, from, .. } in network.destinations() {
            self.push(Transmit { to, from, is_answer: false, bytes: &[] });
        }
    }

    pub(crate) fn answer(&mut self, to: SocketAddr, from: Option<IpAddr>) {
        self.push(Transmit { to, from, is_answer: true, bytes: &[] });
    }

    pub(crate) fn pop(&mut self) -> Option<Transmit<'_>> {
        self.queue.pop_front().map(|transmit| Transmit { bytes: &self.packet, ..transmit })
    }

    fn push(&mut self, transmit: Transmit<'static>) {
        if self.queue.len() < Self::CAPACITY {
            self.queue.push_back(transmit);
        }
    }
}
