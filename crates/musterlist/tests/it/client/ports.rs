//! `announce` and `doctor` beside a game that opens and closes its ports.

use std::net::{TcpListener, UdpSocket};

use super::{World, game_socket};
use crate::service::{Process, failure, output};

/// The port that `announce` says it took, on a line that starts with `label`.
pub(super) fn echo_port(host: &Process, label: &str) -> u16 {
    let line = host.line_with(&format!("{label}the echo takes UDP port "));
    line.split(';').next().unwrap().rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_game_that_starts_late_gets_both_its_ports() {
    // These are below the range that the system hands out, so no other test can draw them.
    const PORTS: [u16; 2] = [24_100, 24_101];
    let world = World::new("udp-echo");
    let host = world.announce(&format!("--name Attic --port {}", PORTS[0]));
    host.line_with("the listing waits");

    let _game = PORTS.map(|port| UdpSocket::bind(("0.0.0.0", port)).unwrap());
    assert_eq!(echo_port(&host, ""), 24_102);
    world.row_with("port", PORTS[0]);
    assert!(!host.text().contains("unverified"), "{}", host.text());

    let report = output(&mut world.command(&format!("doctor --name Attic --port {}", PORTS[0])));
    assert!(report.contains("the echo came back from 127.0.0.1:24102"), "{report}");
}

#[test]
fn a_game_that_is_never_seen_is_listed_all_the_same() {
    let world = World::new("udp-echo");
    let host = world.announce("--name Attic --port 24110");
    assert_eq!(echo_port(&host, ""), 24_111);
    world.row_with("port", 24_110);
}

#[test]
fn the_row_goes_when_the_game_does_and_returns_with_it() {
    let world = World::new("udp-echo");
    let game = TcpListener::bind("127.0.0.1:24120").unwrap();
    let host = world.announce("--name Attic --port 24120");
    world.row_with("name", "Attic");

    drop(game);
    host.line_with("the game has closed port 24120");
    host.line_with("delisted");
    assert!(world.rows().is_empty());
    UdpSocket::bind("127.0.0.1:24121").expect("the echo has gone too");

    let _game = TcpListener::bind("127.0.0.1:24120").unwrap();
    world.row_with("name", "Attic");
}

#[test]
fn doctor_says_that_nothing_listens_although_its_own_echo_passes() {
    let (world, (game, port)) = (World::new("udp-echo"), game_socket());
    let doctor = || world.command(&format!("doctor --name Attic --port {port}"));
    assert!(output(&mut doctor()).contains(&format!("a program listens on port {port}")));

    drop(game);
    let report = failure(&mut doctor());
    assert!(report.contains(&format!("FAILED game    nothing listens on port {port}")), "{report}");
    assert!(report.contains("the echo came back"), "{report}");
}
