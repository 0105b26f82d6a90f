use musterlist_api::minecraft::{self, Status};
use proptest::prelude::*;
use serde_json::json;

/// With every length padded to three bytes, as some proxies write them.
fn packet(json: &str) -> Vec<u8> {
    let length = |n: usize| [n as u8 | 0x80, (n >> 7) as u8 | 0x80, (n >> 14) as u8];
    [&length(json.len() + 4)[..], &[0], &length(json.len()), json.as_bytes()].concat()
}

#[test]
fn the_request_is_a_handshake_and_an_empty_packet() {
    let expected = b"\x0c\x00\xff\xff\xff\xff\x0f\x02mc\x63\xdd\x01\x01\x00";
    assert_eq!(minecraft::request("mc", 25565), expected);
}

#[test]
fn formatting_and_hidden_counts_become_plain_values() {
    let json = json!({
        "description": {"text": "  §6§lAt", "extra": ["tic\n", {"text": "", "extra": [{"text": "SMP§"}]}]},
        "players": {"online": -1, "max": 2_147_483_647},
        "version": {"name": "§cPaper 1.21.4", "protocol": 769},
    });
    let (description, version) = ("Attic SMP".into(), "Paper 1.21.4".into());
    let expected = Status { description, version, players: 0, max_players: 1_000_000 };
    assert_eq!(Status::parse(&packet(&json.to_string())), Ok(Some(expected)));
}

#[test]
fn an_odd_part_costs_only_itself() {
    let deep = format!(r#"{}"lost"{}"#, "[".repeat(5000), "]".repeat(5000));
    for (message, description) in [
        (r#"{"translate":"x","fallback":"Valley"}"#, "Valley"),
        (r#"{"translate":"Valley","extra":[" SMP"]}"#, "Valley SMP"),
        (r#""Val\ud83dley \ud83c\udfae""#, "Valley 🎮"),
        (r#"[{"text":"\ud83c"},{"text":"\udfae"},"Valley"]"#, "Valley"),
        ("null", ""),
        (&deep, ""),
    ] {
        let json = format!(
            r#"{{"description":{message},"version":7,"ping":1e999,
                "players":{{"online":3,"max":"20","sample":[{{"name":"\udc00"}}]}}}}"#
        );
        let expected = Status {
            description: description.into(),
            players: 3,
            max_players: 20,
            ..Status::default()
        };
        assert_eq!(Status::parse(&packet(&json)), Ok(Some(expected)));
    }
}

#[test]
fn other_protocols_and_endless_answers_are_refused_at_once() {
    let deep = packet(&format!(r#"{{"description":{}}}"#, "[".repeat(100_000)));
    for bytes in [
        &b"HTTP/1.1 400"[..],
        b"\xff\xff\x7f",
        &[0xff; 5],
        b"\0",
        b"\x02\0\x09",
        &packet("[]"),
        &deep,
    ] {
        assert!(Status::parse(bytes).is_err(), "{}", bytes.escape_ascii());
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_status_is_read_when_its_last_byte_arrives(text in "[a-zé🎮]{0,200}", online in 0..1000_u32) {
        let bytes = packet(&json!({"description": text, "players": {"online": online}}).to_string());
        for length in 0..bytes.len() {
            prop_assert_eq!(Status::parse(&bytes[..length]), Ok(None));
        }
        let status = Status::parse(&bytes).unwrap().unwrap();
        prop_assert_eq!((status.description, status.players), (text, online));
    }

    #[test]
    fn damage_never_panics_or_breaks_a_limit(at in 0..40_usize, damage: Vec<u8>) {
        let mut bytes = packet(r#"{"description":"§aAttic","players":{"online":3}}"#);
        bytes.splice(at..at + 1, damage);
        if let Ok(Some(status)) = Status::parse(&bytes) {
            prop_assert!(status.players <= 1_000_000 && !status.description.contains('§'));
        }
    }
}
