//! Runs the announcer on a socket that the game owns. It serves this machine alone: to reach the
//! network, also hand it the interfaces with `set_interfaces`. And it keeps the beacon port to
//! itself, because the standard library cannot set `SO_REUSEADDR`; a game should set that.

use std::hash::{BuildHasher, RandomState};
use std::net::{Ipv4Addr, UdpSocket};
use std::time::{Duration, Instant};

use musterlist_lan::beacon::{MAX_PACKET, game_id};
use musterlist_lan::{Announcer, Arrival, Config, DEFAULT_PORT, ServerInfo};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, DEFAULT_PORT))?;
    socket.set_broadcast(true)?;

    let game = game_id("my-game")?;
    let info = ServerInfo { game, port: 7777, name: "Shed".into(), ..ServerInfo::default() };
    let mut announcer = Announcer::new(info, Config::default(), RandomState::new().hash_one(0))?;

    let start = Instant::now();
    let mut buffer = [0; MAX_PACKET + 1];
    loop {
        announcer.handle_timeout(start.elapsed());
        while let Some(transmit) = announcer.poll_transmit() {
            if let Err(error) = socket.send_to(transmit.bytes, transmit.to) {
                eprintln!("cannot send to {}: {error}", transmit.to);
            }
        }
        while let Some(event) = announcer.poll_event() {
            eprintln!("{event}");
        }

        let idle = announcer.deadline().saturating_sub(start.elapsed());
        socket.set_read_timeout(Some(idle.max(Duration::from_millis(1))))?;
        if let Ok((length, source)) = socket.recv_from(&mut buffer) {
            announcer.handle_datagram(
                start.elapsed(),
                Arrival::from_source(source),
                &buffer[..length],
            );
        }
    }
}
