//! Times the codec on a packet with every field, and on the largest one that it writes.

use std::hint::black_box;
use std::time::Instant;

use musterlist_beacon::{Announce, MAX_PACKET, Packet};

fn main() {
    let long = "n".repeat(64);
    for (name, contact) in [("Kitchen table", "ask in the hall"), (&long, &long)] {
        let announce = Announce {
            game: 0x0bad_cafe,
            wire: 2,
            major: 1,
            minor: 4,
            port: 7777,
            players: 5,
            capacity: 12,
            modes: 9,
            flags: 3,
            instance: 0x1234_abcd,
            name: name.into(),
            contact: contact.into(),
            key: Some(&[7; 32]),
        };
        let packet = Packet::Announce(announce);
        let mut buffer = [0; MAX_PACKET];
        let length = packet.build(&mut buffer).expect("the packet fits");
        assert_eq!(Packet::parse(&buffer[..length]), Ok(packet));

        let parse = best_nanoseconds(|| {
            black_box(&Packet::parse(black_box(&buffer[..length])));
        });
        let build = best_nanoseconds(|| {
            black_box(&black_box(&packet).build(black_box(&mut buffer[..])));
        });
        println!("{length} bytes: parse {parse:.1} ns, build {build:.1} ns");
    }
}

/// The time of one call in the best of many short rounds, which other processes disturb least.
fn best_nanoseconds(mut call: impl FnMut()) -> f64 {
    const CALLS: u32 = 20_000;
    let round = |_| {
        let start = Instant::now();
        (0..CALLS).for_each(|_| call());
        start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS)
    };
    (0..500).map(round).fold(f64::INFINITY, f64::min)
}
