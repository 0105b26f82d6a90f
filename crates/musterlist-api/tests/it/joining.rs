//! What leads a player to a server: join codes and WebSocket URLs.

use musterlist_api::{JoinCode, WebSocketUrl};
use proptest::prelude::*;

#[test]
fn a_code_forgives_what_people_mistype() {
    let code: JoinCode = "K7QM-2X01".parse().unwrap();
    for typed in ["k7qm2xoi", " K7 QM - 2X OL ", "K7QM\u{2013}2X0l"] {
        assert_eq!(typed.parse(), Ok(code), "{typed}");
    }
    for typed in ["", "K7QM-2X0", "K7QM-2X011", "K7QM-2X0U", "K7QM-2X0é", &"0".repeat(300)] {
        assert!(typed.parse::<JoinCode>().is_err(), "{typed}");
    }
}

#[test]
fn a_url_is_taken_only_if_every_reader_finds_the_same_host_in_it() {
    for (url, host, port) in [
        ("ws://play.example.com", "play.example.com", 80),
        ("wss://play.example.com/a/b?room=1@x", "play.example.com", 443),
        ("ws://192.0.2.1:81?x", "192.0.2.1", 81),
        ("wss://[2001:db8::1]:444/", "2001:db8::1", 444),
    ] {
        let parsed = WebSocketUrl::parse(url).unwrap();
        assert_eq!(
            (parsed.host, parsed.port, parsed.uses_tls),
            (host, port, url.starts_with("wss"))
        );
    }
    let too_long = format!("ws://a/{}", "b".repeat(194));
    for url in [
        "https://a/",
        "ws://",
        "ws:///a",
        "ws://a@b/",
        "ws://a:1@b/",
        r"ws://a\@b/",
        "ws://%61/",
        "ws://a:0/",
        "ws://a:/",
        "ws://a:+1/",
        "ws://a:65536/",
        "ws://[a]/",
        "ws://[::1]x/",
        "ws://a/#b",
        "ws://a/b c",
        "ws://a/\r\nHost: b",
        &too_long,
    ] {
        assert_eq!(WebSocketUrl::parse(url).unwrap_err().field, "url", "{url}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_code_reads_back_as_it_is_shown(bits: u64) {
        let code = JoinCode::from_bits(bits);
        let shown = code.to_string();
        prop_assert_eq!((shown.len(), shown.find('-')), (9, Some(4)));
        prop_assert_eq!(shown.parse(), Ok(code));
    }
}
