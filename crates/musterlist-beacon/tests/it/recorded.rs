//! Packets with the verdict of netchan 0.9.1's C parser.

use musterlist_beacon::Packet;
use serde_json::{Value, json};

fn unhex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn verdict(datagram: &[u8]) -> Value {
    match Packet::parse(datagram) {
        Err(_) => json!({"kind": "rejected"}),
        Ok(Packet::Probe { game }) => json!({"kind": "probe", "game": game}),
        Ok(Packet::Announce(a)) => json!({
            "kind": "announce", "game": a.game, "wire": a.wire, "major": a.major, "minor": a.minor,
            "port": a.port, "players": a.players, "capacity": a.capacity, "modes": a.modes,
            "flags": a.flags, "instance": a.instance, "name": a.name.to_string(),
            "contact": a.contact.to_string(),
            "key": a.key.map(|key| key.map(|byte| format!("{byte:02x}")).concat()),
        }),
    }
}

#[test]
fn every_packet_gets_netchans_verdict() {
    let lines: Vec<_> = include_str!("beacon-packets.jsonl").lines().collect();
    assert_eq!(lines.len(), 43);
    for line in lines {
        let mut expected: Value = serde_json::from_str(line).unwrap();
        let [case, hex, canonical] = ["case", "hex", "canonical"]
            .map(|key| expected.as_object_mut().unwrap().remove(key).unwrap());
        let datagram = unhex(hex.as_str().unwrap());
        assert_eq!(verdict(&datagram), expected, "{case}");
        if canonical == true {
            assert_eq!(crate::build(Packet::parse(&datagram).unwrap()), Ok(datagram), "{case}");
        }
    }
}
