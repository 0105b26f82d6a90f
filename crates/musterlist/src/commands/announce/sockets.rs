//! The sockets that programs on this machine listen on.
//!
//! They come from the system's own table. Trying to bind a port would tell the same, but for that
//! moment the port would be ours, and a game that was just starting would fail.

use std::io;
use std::net::{Ipv6Addr, SocketAddr};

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

/// Whether the game on `port` listens on both families, or `None` if nothing listens there.
///
/// The table does not say whether a socket on `::` takes IPv4, so that is assumed, as it is for a
/// game that cannot be seen at all. A console on TCP says nothing for a game on UDP, so each
/// protocol on the port must have such a socket.
pub(super) fn is_dual_stack(listeners: &[Listener], port: u16) -> Option<bool> {
    let on_port = || listeners.iter().filter(|listener| listener.address.port() == port);
    let has_wildcard = |is_udp| {
        on_port().any(|other| other.is_udp == is_udp && other.address.ip() == Ipv6Addr::UNSPECIFIED)
    };
    on_port().next()?;
    Some(on_port().all(|listener| has_wildcard(listener.is_udp)))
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

#[test]
fn a_game_has_both_families_only_if_each_of_its_protocols_is_on_the_wildcard() {
    for (sockets, expected) in [
        ("udp [::]:7", Some(true)),
        ("udp 0.0.0.0:7, udp [::]:7, tcp [::]:7, udp 0.0.0.0:8", Some(true)),
        ("udp 0.0.0.0:7, udp [::]:8", Some(false)),
        ("udp 0.0.0.0:7, tcp [::]:7", Some(false)),
        ("udp [::ffff:127.0.0.1]:7", Some(false)),
        ("udp [::]:8", None),
    ] {
        let listener = |text: &str| Listener {
            address: text[4..].parse().unwrap(),
            is_udp: text.starts_with("udp"),
        };
        let listeners = Vec::from_iter(sockets.split(", ").map(listener));
        assert_eq!(is_dual_stack(&listeners, 7), expected, "{sockets}");
    }
}
