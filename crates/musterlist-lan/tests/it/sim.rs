//! A simulated network with virtual time and seeded loss. Hosts that share a subnet share a link.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use musterlist_lan::beacon::{MAX_PACKET, Packet};
use musterlist_lan::*;

pub(crate) const GAME: u32 = 7;

pub(crate) fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

pub(crate) fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) fn info(name: &str, port: u16) -> ServerInfo {
    ServerInfo { game: GAME, port, name: name.into(), ..ServerInfo::default() }
}

pub(crate) fn build(packet: Packet<'_>) -> Vec<u8> {
    let mut buffer = [0; MAX_PACKET];
    let length = packet.build(&mut buffer).unwrap();
    buffer[..length].to_vec()
}

/// One interface for each string of addresses, with indices from 2.
pub(crate) fn cards(cards: &[&str]) -> Vec<Interface> {
    let card = |(index, addresses): (u32, &&str)| Interface {
        index,
        name: format!("eth{index}"),
        addresses: addresses.split(' ').map(|address| address.parse().unwrap()).collect(),
    };
    (2..).zip(cards).map(card).collect()
}

/// An arrival on the first card.
pub(crate) fn from(source: &str) -> Arrival {
    Arrival { interface: Some(2), ..Arrival::from_source(source.parse().unwrap()) }
}

pub(crate) fn addresses(server: &Server) -> Vec<String> {
    server.addresses.iter().map(SocketAddr::to_string).collect()
}

#[derive(Default)]
pub(crate) struct Host {
    interfaces: Vec<Interface>,
    pub(crate) announcers: Vec<Announcer>,
    pub(crate) browsers: Vec<(Browser, Vec<(Duration, BrowserEvent)>)>,
    pub(crate) hears_no_broadcasts: bool,
    /// A card on which nothing can be sent.
    pub(crate) broken_card: Option<u32>,
}

#[derive(Default)]
pub(crate) struct Sim {
    pub(crate) now: Duration,
    pub(crate) hosts: Vec<Host>,
    pub(crate) loss_percent: u64,
    random: u64,
}

struct Flight {
    host: usize,
    port: u16,
    to: SocketAddr,
    bytes: Vec<u8>,
}

/// Browser `n` of a host probes from this port plus `n`.
const OWN_PORTS: u16 = 40_000;

impl Sim {
    pub(crate) fn seeded(seed: u64) -> Self {
        Self { random: seed, ..Self::default() }
    }

    pub(crate) fn host(&mut self, addresses: &[&str]) -> usize {
        self.hosts.push(Host { interfaces: cards(addresses), ..Host::default() });
        self.hosts.len() - 1
    }

    pub(crate) fn serve(&mut self, host: usize, info: ServerInfo) {
        let mut announcer = Announcer::new(info, Config::default(), self.random()).unwrap();
        announcer.set_interfaces(self.now, self.hosts[host].interfaces.clone());
        self.hosts[host].announcers.push(announcer);
    }

    pub(crate) fn browse(&mut self, host: usize) {
        let mut browser = Browser::new(BrowserConfig::for_game(GAME));
        browser.set_interfaces(self.now, self.hosts[host].interfaces.clone());
        self.hosts[host].browsers.push((browser, Vec::new()));
    }

    pub(crate) fn rewire(&mut self, host: usize, addresses: &[&str]) {
        let (host, now) = (&mut self.hosts[host], self.now);
        host.interfaces = cards(addresses);
        host.announcers.iter_mut().for_each(|a| a.set_interfaces(now, cards(addresses)));
        host.browsers.iter_mut().for_each(|(b, _)| b.set_interfaces(now, cards(addresses)));
    }

    /// The rows of the host's first browser.
    pub(crate) fn rows(&self, host: usize) -> Vec<&Server> {
        self.hosts[host].browsers[0].0.servers().collect()
    }

    /// What the host's first browser has told, but for updates.
    pub(crate) fn story(&self, host: usize) -> Vec<Change> {
        let changes = self.hosts[host].browsers[0].1.iter().map(|(_, event)| event.change);
        changes.filter(|&change| change != Change::Updated).collect()
    }

    /// Jumps from deadline to deadline, so a deadline that comes too late fails a test.
    pub(crate) fn run(&mut self, time: Duration) {
        let end = self.now + time;
        while self.now < end {
            let flights = self.step();
            let deadlines = self.hosts.iter().flat_map(|host| {
                let browsers = host.browsers.iter().filter_map(|(browser, _)| browser.deadline());
                host.announcers.iter().map(Announcer::deadline).chain(browsers)
            });
            let next = deadlines.fold(end, Duration::min);
            assert!(next > self.now, "a deadline that stays in the past would spin a game's loop");
            self.now = if flights.is_empty() { next } else { self.now + ms(1) };
            flights.iter().for_each(|flight| self.deliver(flight));
        }
    }

    fn step(&mut self) -> Vec<Flight> {
        let mut flights = Vec::new();
        for (at, host) in self.hosts.iter_mut().enumerate() {
            let mut send = |port, transmit: Transmit<'_>| {
                flights.push(Flight {
                    host: at,
                    port,
                    to: transmit.to,
                    bytes: transmit.bytes.into(),
                });
            };
            for announcer in &mut host.announcers {
                announcer.handle_timeout(self.now);
                while let Some(transmit) = announcer.poll_transmit() {
                    send(DEFAULT_PORT, transmit);
                }
            }
            for (port, (browser, events)) in (OWN_PORTS..).zip(&mut host.browsers) {
                browser.handle_timeout(self.now);
                while let Some(transmit) = browser.poll_transmit() {
                    send(port, transmit);
                }
                events.extend(std::iter::from_fn(|| Some((self.now, browser.poll_event()?))));
            }
        }
        flights
    }

    fn deliver(&mut self, flight: &Flight) {
        let to = flight.to.ip();
        let sender = &self.hosts[flight.host];
        let is_way = |card: &Interface, net: &IpNet| match flight.to {
            SocketAddr::V4(_) => net.contains(&to),
            SocketAddr::V6(v6) => v6.scope_id() == card.index && net.addr().is_ipv6(),
        };
        let Some((card, net)) = subnets(&sender.interfaces).find(|(card, net)| is_way(card, net))
        else {
            return;
        };
        if sender.broken_card == Some(card.index) {
            return;
        }
        let is_broadcast = to == net.broadcast() || to == IpAddr::V6(IPV6_GROUP);
        let source = SocketAddr::new(net.addr(), flight.port);

        for at in 0..self.hosts.len() {
            let is_lost = self.random() % 100 < self.loss_percent;
            let host = &mut self.hosts[at];
            let card = subnets(&host.interfaces).find(|(_, theirs)| {
                theirs.contains(&source.ip())
                    && if is_broadcast { !host.hears_no_broadcasts } else { theirs.addr() == to }
            });
            let (Some((card, _)), false) = (card, is_lost) else { continue };
            let mut arrival =
                Arrival { source, destination: Some(to), interface: Some(card.index) };
            if let SocketAddr::V6(v6) = &mut arrival.source {
                v6.set_scope_id(card.index);
            }
            for announcer in host.announcers.iter_mut().filter(|_| flight.to.port() == DEFAULT_PORT)
            {
                announcer.handle_datagram(self.now, arrival, &flight.bytes);
            }
            for (port, (browser, _)) in (OWN_PORTS..).zip(&mut host.browsers) {
                if [port, DEFAULT_PORT].contains(&flight.to.port()) {
                    browser.handle_datagram(self.now, arrival, &flight.bytes);
                }
            }
        }
    }

    fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.random >> 33
    }
}

fn subnets(interfaces: &[Interface]) -> impl Iterator<Item = (&Interface, &IpNet)> {
    interfaces.iter().flat_map(|card| card.addresses.iter().map(move |net| (card, net)))
}
