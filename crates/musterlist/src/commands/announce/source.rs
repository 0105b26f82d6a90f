//! Where a server's state comes from: a file, or the game's own answers.

use std::fmt;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use musterlist_api::{Heartbeat, a2s, minecraft};
use serde_json::Value;

use super::srv::SrvCache;
use super::status_file::{Status, StatusReader};
use crate::commands::lan;

const TIMEOUT: Duration = Duration::from_secs(2);
const MOST_ADDRESSES: usize = 4;
/// The most characters in a listed name, which is plenty for a version or a map too.
const LONGEST_TEXT: usize = 100;

/// A game's address as it was typed, to be resolved at each reading.
#[derive(Clone, Debug)]
pub(crate) struct GameAddress {
    pub(super) host: String,
    pub(super) port: u16,
    /// Whether the port was typed, or is only the usual one.
    has_port: bool,
}

impl GameAddress {
    pub(super) fn a2s(text: &str) -> Result<Self, &'static str> {
        Self::parse(text, 27015)
    }

    pub(super) fn minecraft(text: &str) -> Result<Self, &'static str> {
        Self::parse(text, 25565)
    }

    fn parse(text: &str, usual_port: u16) -> Result<Self, &'static str> {
        // No port can be typed as 0, so that stands for none.
        let (host, port) = lan::host_and_port(text.trim(), 0)?;
        if host.is_empty() || host.contains(['/', ' ']) || host.parse::<u16>().is_ok() {
            return Err("expected a host and perhaps a port, as in 127.0.0.1:27015");
        }
        let has_port = port != 0;
        Ok(Self { host: host.to_owned(), port: if has_port { port } else { usual_port }, has_port })
    }

    /// The host, if it is a name that others could look up too.
    fn dns_name(&self) -> Option<&str> {
        (self.host.contains('.') && self.host.parse::<IpAddr>().is_err()).then_some(&self.host)
    }
}

impl fmt::Display for GameAddress {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') {
            write!(out, "[{host}]:{port}")
        } else {
            write!(out, "{host}:{port}")
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    File(PathBuf),
    A2s(GameAddress),
    Minecraft(GameAddress),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reading {
    File(Status),
    Game(GameState),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GameState {
    pub(super) name: String,
    pub(super) players: u32,
    pub(super) max_players: u32,
    pub(super) version: Option<String>,
    pub(super) meta: Vec<(&'static str, Value)>,
    /// Where the answer came from, and the name that led there.
    pub(super) address: SocketAddr,
    pub(super) dns_name: Option<String>,
}

impl GameState {
    /// Cuts the game's texts to what can be listed, so that a long one does not hide the server.
    fn new(target: &GameAddress, address: SocketAddr, name: &str, version: &str) -> Self {
        Self {
            name: listable(name).unwrap_or_else(|| format!("Server on port {}", address.port())),
            players: 0,
            max_players: 0,
            version: listable(version),
            meta: Vec::new(),
            address,
            dns_name: target.dns_name().map(str::to_owned),
        }
    }
}

fn listable(text: &str) -> Option<String> {
    let name = text.trim().chars().take(LONGEST_TEXT).collect();
    Heartbeat { name, port: 1, ..Heartbeat::default() }.checked().ok().map(|clean| clean.name)
}

/// Reads one source, again and again.
pub(crate) struct Reader {
    source: Source,
    status: StatusReader,
    /// As in Minecraft itself, only a name that was typed with no port is looked up for SRV records.
    srv: Option<SrvCache>,
    /// What the name last resolved to, which serves while DNS is down.
    addresses: Vec<SocketAddr>,
}

impl Reader {
    pub(crate) fn new(source: &Source) -> Self {
        let srv = match source {
            Source::Minecraft(game) if !game.has_port => game.dns_name().map(SrvCache::minecraft),
            _ => None,
        };
        Self { source: source.clone(), status: StatusReader::default(), srv, addresses: Vec::new() }
    }

    /// Waits on the disk or the network.
    pub(crate) fn read(&mut self) -> anyhow::Result<Reading> {
        match self.source.clone() {
            Source::File(path) => self
                .status
                .read(&path)
                .map(Reading::File)
                .with_context(|| format!("cannot use the status file {}", path.display())),
            Source::A2s(target) => self
                .ask(&target, ask_a2s)
                .with_context(|| format!("no Source query (A2S_INFO) answer from {target}")),
            Source::Minecraft(target) => self
                .ask(&target, ask_minecraft)
                .with_context(|| format!("no Minecraft status from {target}")),
        }
    }

    fn ask(
        &mut self,
        target: &GameAddress,
        ask: fn(&GameAddress, SocketAddr) -> anyhow::Result<GameState>,
    ) -> anyhow::Result<Reading> {
        match self.resolve(target) {
            Ok(addresses) => self.addresses = addresses,
            Err(error) if self.addresses.is_empty() => return Err(error),
            Err(_) => {}
        }
        let mut first_failure = None;
        for &address in self.addresses.iter().take(MOST_ADDRESSES) {
            match ask(target, address) {
                Ok(state) => return Ok(Reading::Game(state)),
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        Err(first_failure.unwrap_or_else(|| anyhow!("the name has no address")))
    }

    fn resolve(&mut self, target: &GameAddress) -> anyhow::Result<Vec<SocketAddr>> {
        let records = self.srv.as_mut().map(SrvCache::targets).unwrap_or_default();
        let Some((best_host, _)) = records.first() else {
            return addresses_of(&target.host, target.port).context("the name does not resolve");
        };
        let records = records.iter().take(MOST_ADDRESSES);
        let found = records.filter_map(|(host, port)| addresses_of(host, *port).ok());
        let addresses: Vec<SocketAddr> = found.flatten().collect();
        ensure!(!addresses.is_empty(), "its SRV record names {best_host}, which does not resolve");
        Ok(addresses)
    }
}

/// IPv4 first, and in the same order each time, so that the listed address does not wander.
fn addresses_of(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    let mut addresses: Vec<SocketAddr> = (host, port).to_socket_addrs()?.collect();
    addresses.sort_unstable();
    Ok(addresses)
}

fn ask_a2s(target: &GameAddress, address: SocketAddr) -> anyhow::Result<GameState> {
    const MOST_REQUESTS: usize = 3;
    let any: IpAddr =
        if address.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect(address)?;
    let mut challenge = None;
    for _ in 0..MOST_REQUESTS {
        socket.send(&a2s::request(challenge)).map_err(explain)?;
        match receive_a2s(&socket)? {
            a2s::Answer::Challenge(bytes) => challenge = Some(bytes),
            a2s::Answer::Info(info) => {
                return Ok(GameState {
                    players: info.players,
                    max_players: info.max_players,
                    meta: vec![
                        ("map", listable(&info.map).unwrap_or_default().into()),
                        ("bots", info.bots.into()),
                        ("password", info.password.into()),
                    ],
                    ..GameState::new(target, address, &info.name, &info.version)
                });
            }
        }
    }
    bail!("it answers every challenge with another")
}

/// Waits for an answer, and passes over whatever else the game sends. That is blamed only if no
/// answer follows.
fn receive_a2s(socket: &UdpSocket) -> anyhow::Result<a2s::Answer> {
    let start = Instant::now();
    let mut reassembler = a2s::Reassembler::default();
    // Any datagram fits, since Windows fails on one that does not.
    let mut buffer = vec![0; 1 << 16];
    let mut fault = None;
    while let Some(left) = TIMEOUT.checked_sub(start.elapsed()).filter(|left| !left.is_zero()) {
        socket.set_read_timeout(Some(left))?;
        let length = match socket.recv(&mut buffer) {
            Ok(length) => length,
            Err(error) => return Err(fault.unwrap_or_else(|| explain(error))),
        };
        fault = Some(match reassembler.push(&buffer[..length]) {
            Ok(Some(answer)) => return Ok(answer),
            Ok(None) => anyhow!("its answer is split, and a fragment is lost or compressed"),
            Err(invalid) => invalid.into(),
        });
    }
    Err(fault.unwrap_or_else(|| explain(ErrorKind::TimedOut.into())))
}

fn ask_minecraft(target: &GameAddress, address: SocketAddr) -> anyhow::Result<GameState> {
    let mut stream = TcpStream::connect_timeout(&address, TIMEOUT).map_err(explain)?;
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(&minecraft::request(&target.host, target.port)).map_err(explain)?;
    let start = Instant::now();
    let mut received = Vec::new();
    let mut buffer = [0; 8192];
    while start.elapsed() < 2 * TIMEOUT {
        match stream.read(&mut buffer).map_err(explain)? {
            0 => bail!("it hung up; is enable-status=true in server.properties?"),
            length => received.extend_from_slice(&buffer[..length]),
        }
        if let Some(status) = minecraft::Status::parse(&received)? {
            return Ok(GameState {
                players: status.players,
                max_players: status.max_players,
                ..GameState::new(target, address, &status.description, &status.version)
            });
        }
    }
    bail!("its answer takes too long")
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            anyhow!("silence; check that the game runs, and that this is its query port")
        }
        ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => {
            anyhow!("nothing listens there; check that the game runs, and on which port")
        }
        _ => error.into(),
    }
}
