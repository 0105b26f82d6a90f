//! One round of probes, on real sockets.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use musterlist_api::VerificationMode;
use musterlist_registry::{ProbeFailure, ProbeTarget};
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpSocket, UdpSocket};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::exchange::{Echo, Exchange, Step};
use super::{a2s, enet};

pub(super) const LENGTH: Duration = Duration::from_secs(5);
/// When each try starts, and when the last ends. Tries go on after a refusal, since a host may open
/// its port only once it has the answer to its heartbeat.
const TRIES: [Duration; 4] =
    [Duration::ZERO, Duration::from_millis(400), Duration::from_secs(2), LENGTH];
/// Packets read in one try, so that a host cannot keep us busy.
const MAX_PACKETS: usize = 16;

/// The server's verdict, or an error of our own, which says nothing about it.
type RoundResult = io::Result<Result<(), ProbeFailure>>;

/// A fresh exchange for `mode`, if it probes over UDP.
pub(crate) fn exchange_for(mode: VerificationMode) -> Option<Box<dyn Exchange>> {
    match mode {
        VerificationMode::UdpEcho => Some(Box::<Echo>::default()),
        VerificationMode::Enet => Some(Box::<enet::Connect>::default()),
        VerificationMode::A2s => Some(Box::<a2s::Info>::default()),
        _ => None,
    }
}

/// Mode `none` has no rounds, and never comes here.
pub(super) async fn run(mode: VerificationMode, target: ProbeTarget) -> RoundResult {
    let (first, second) = target.addresses(mode);
    let Some(exchange) = exchange_for(mode) else { return tries(&mut Tcp(first, second)).await };
    match connect_udp(first) {
        Ok(socket) => tries(&mut Udp(socket, exchange)).await,
        Err(error) => failure_of(error).map(Err),
    }
}

trait Transport {
    fn try_until(&mut self, end: Instant) -> impl Future<Output = RoundResult> + Send;
}

async fn tries(transport: &mut impl Transport) -> RoundResult {
    let start = Instant::now();
    let mut failure = ProbeFailure::Silence;
    for window in TRIES.windows(2) {
        sleep_until(start + window[0]).await;
        match transport.try_until(start + window[1]).await.or_else(|e| failure_of(e).map(Err))? {
            Ok(()) => return Ok(Ok(())),
            Err(latest) => failure = failure.max(latest),
        }
    }
    Ok(Err(failure))
}

/// What `error` says about the server, if it is not our own trouble, such as a lack of sockets.
fn failure_of(error: io::Error) -> io::Result<ProbeFailure> {
    match error.kind() {
        ErrorKind::ConnectionRefused | ErrorKind::ConnectionReset => Ok(ProbeFailure::Refused),
        ErrorKind::TimedOut => Ok(ProbeFailure::Silence),
        ErrorKind::HostUnreachable
        | ErrorKind::NetworkUnreachable
        | ErrorKind::AddrNotAvailable
        | ErrorKind::PermissionDenied => Ok(ProbeFailure::Unreachable),
        _ => Err(error),
    }
}

/// A socket that drew the very port that it probes on this machine would answer itself.
fn not_ourselves(local: SocketAddr, peer: SocketAddr) -> io::Result<()> {
    if local == peer { Err(ErrorKind::AddrInUse.into()) } else { Ok(()) }
}

/// The game's port, and the query port to turn to.
struct Tcp(SocketAddr, Option<SocketAddr>);

impl Transport for Tcp {
    async fn try_until(&mut self, end: Instant) -> RoundResult {
        let Some(second) = self.1 else { return connect_tcp(self.0, end).await };
        let halfway = end - end.saturating_duration_since(Instant::now()) / 2;
        let Err(failure) = connect_tcp(self.0, halfway).await? else { return Ok(Ok(())) };
        Ok(connect_tcp(second, end).await?.map_err(|other| other.max(failure)))
    }
}

async fn connect_tcp(peer: SocketAddr, end: Instant) -> RoundResult {
    let socket = if peer.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    match timeout_at(end, socket.connect(peer)).await {
        Ok(Ok(stream)) => not_ourselves(stream.local_addr()?, peer).map(Ok),
        Ok(Err(error)) => failure_of(error).map(Err),
        Err(_) => Ok(Err(ProbeFailure::Silence)),
    }
}

/// Connected, so the system passes on only that peer's packets, and reports its refusals.
fn connect_udp(peer: SocketAddr) -> io::Result<UdpSocket> {
    let any: IpAddr =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = Socket::new(Domain::for_address(peer), Type::DGRAM, None)?;
    socket.set_nonblocking(true)?;
    socket.bind(&SocketAddr::new(any, 0).into())?;
    socket.connect(&peer.into())?;
    let socket = UdpSocket::from_std(socket.into())?;
    not_ourselves(socket.local_addr()?, peer).map(|()| socket)
}

struct Udp(UdpSocket, Box<dyn Exchange>);

impl Transport for Udp {
    async fn try_until(&mut self, end: Instant) -> RoundResult {
        let Self(socket, exchange) = self;
        socket.send(&exchange.open(rand::random())).await?;
        let (mut packet, mut failure) = ([0; 1500], ProbeFailure::Silence);
        for _ in 0..MAX_PACKETS {
            let Ok(length) = timeout_at(end, socket.recv(&mut packet)).await else { break };
            match exchange.receive(&packet[..length?]) {
                Step::Wrong => failure = ProbeFailure::WrongAnswer,
                Step::Continue(reply) => _ = socket.send(&reply).await?,
                Step::Passed(farewells) => {
                    for farewell in farewells {
                        _ = socket.send(&farewell).await;
                    }
                    return Ok(Ok(()));
                }
            }
        }
        Ok(Err(failure))
    }
}
