//! The sockets that programs on this machine listen on.
//!
//! They come from the system's own table. Trying to bind a port would tell the same, but for that
//! moment the port would be ours, and a game that was just starting would fail.

use std::io;
use std::net::SocketAddr;

/// A bound UDP socket or a listening TCP one.
#[derive(Clone, Copy, Debug)]
pub(super) struct Listener {
    pub(super) address: SocketAddr,
    pub(super) is_udp: bool,
}

/// Whether sockets at these two addresses would be in each other's way.
pub(super) fn overlap(a: SocketAddr, b: SocketAddr) -> bool {
    let (a_ip, b_ip) = (a.ip().to_canonical(), b.ip().to_canonical());
    a.port() == b.port() && (a_ip == b_ip || a_ip.is_unspecified() || b_ip.is_unspecified())
}

/// The `listeners` crate would leave out other users' sockets here, and games often have a user of
/// their own.
#[cfg(target_os = "linux")]
pub(super) fn listeners() -> io::Result<Vec<Listener>> {
    use procfs::net::{TcpState, tcp, tcp6, udp, udp6};

    // A kernel without IPv6 has no tables for it.
    let udp = udp().map_err(io::Error::other)?.into_iter().chain(udp6().unwrap_or_default());
    let tcp = tcp().map_err(io::Error::other)?.into_iter().chain(tcp6().unwrap_or_default());
    let udp = udp.map(|socket| Listener { address: socket.local_address, is_udp: true });
    let tcp = tcp.filter(|socket| socket.state == TcpState::Listen);
    let tcp = tcp.map(|socket| Listener { address: socket.local_address, is_udp: false });
    Ok(udp.chain(tcp).collect())
}

/// On macOS these are only the sockets of our own user.
#[cfg(not(target_os = "linux"))]
pub(super) fn listeners() -> io::Result<Vec<Listener>> {
    use listeners::{Protocol, SocketState};

    let all = listeners::get_all().map_err(|error| io::Error::other(error.to_string()))?;
    let listening = all.into_iter().filter_map(|socket| {
        let is_udp = socket.protocol == Protocol::UDP;
        let listener = Listener { address: socket.socket, is_udp };
        (is_udp || socket.state == SocketState::Listen).then_some(listener)
    });
    Ok(listening.collect())
}
