//! What holds for every packet.

use musterlist_beacon::{Announce, BuildError, Key, MAX_PACKET, Packet, Text};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::build;

const KNOWN_TAGS: [u8; 13] =
    [0x0a, 0x11, 0x19, 0x21, 0x29, 0x31, 0x39, 0x42, 0x4a, 0x52, 0x5c, 0x64, 0x6c];

#[derive(Debug)]
struct Fields([u32; 10], Vec<u8>, Vec<u8>, Option<Key>);

impl Fields {
    fn packet(&self) -> Packet<'_> {
        let [game, modes, flags, instance, short @ ..] = self.0;
        let [wire, major, minor, port, players, capacity] = short.map(|n| n as u16);
        Packet::Announce(Announce {
            game,
            wire,
            major,
            minor,
            port,
            players,
            capacity,
            modes,
            flags,
            instance,
            name: Text::new(&self.1),
            contact: Text::new(&self.2),
            key: self.3.as_ref(),
        })
    }
}

fn fields() -> impl Strategy<Value = Fields> {
    let numbers = proptest::array::uniform10(prop_oneof![Just(0), any::<u32>()]);
    let text = || vec(any::<u8>(), 0..=64);
    (numbers, text(), text(), any::<Option<Key>>()).prop_map(|(a, b, c, d)| Fields(a, b, c, d))
}

fn unknown_field() -> impl Strategy<Value = Vec<u8>> {
    (0..32u8, 0..5u8, vec(any::<u8>(), 8..30))
        .prop_map(|(number, kind, value)| match kind {
            4 => [&[number << 3 | kind, value.len() as u8, 0], &value[..]].concat(),
            _ => [&[number << 3 | kind], &value[..1 << kind]].concat(),
        })
        .prop_filter("a known field", |field| !KNOWN_TAGS.contains(&field[0]))
}

/// The header, then each field, of a well-formed datagram.
fn pieces(datagram: &[u8]) -> Vec<Vec<u8>> {
    let (mut pieces, mut rest) = (vec![datagram[..5].to_vec()], &datagram[5..]);
    while let Some(tag) = rest.first() {
        let length = if tag & 7 == 4 { 3 + rest[1] as usize } else { 1 + (1 << (tag & 7)) };
        pieces.push(rest.split_off(..length).unwrap().to_vec());
    }
    pieces
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn packets_survive_a_round_trip(fields in fields(), game: u32) {
        for packet in [fields.packet(), Packet::Probe { game }] {
            let datagram = build(packet).unwrap();
            prop_assert_eq!(Packet::parse(&datagram), Ok(packet));
        }
    }

    #[test]
    fn only_a_buffer_that_is_too_small_fails(fields in fields(), room in 0..250usize) {
        let length = build(fields.packet()).unwrap().len();
        let expected = if room < length { Err(BuildError::BufferTooSmall) } else { Ok(length) };
        prop_assert_eq!(fields.packet().build(&mut [0; MAX_PACKET][..room]), expected);
    }

    #[test]
    fn unknown_fields_change_nothing(
        fields in fields(),
        game: u32,
        unknown in vec((any::<Index>(), unknown_field()), 1..8),
    ) {
        for packet in [fields.packet(), Packet::Probe { game }] {
            let mut pieces = pieces(&build(packet).unwrap());
            for (at, field) in &unknown {
                pieces.insert(1 + at.index(pieces.len()), field.clone());
            }
            let datagram = pieces.concat();
            prop_assert_eq!(Packet::parse(&datagram), Ok(packet));
        }
    }

    #[test]
    fn damaged_packets_are_rejected_or_rebuildable(
        fields in fields(),
        damage in vec(any::<(Index, u8)>(), 0..4),
        noise in vec(any::<u8>(), 0..600),
    ) {
        let mut damaged = build(fields.packet()).unwrap();
        for (at, byte) in damage {
            *at.get_mut(&mut damaged) = byte;
        }
        let headed = [b"NCB1\x01", &noise[..]].concat();
        let cuts = (0..=damaged.len()).map(|end| &damaged[..end]);
        for packet in cuts.chain([&noise[..], &headed]).flat_map(Packet::parse) {
            let rebuilt = build(packet).unwrap();
            prop_assert_eq!(Packet::parse(&rebuilt), Ok(packet));
        }
    }
}
