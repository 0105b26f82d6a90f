use musterlist_api::a2s::{self, Answer, Info};
use proptest::prelude::*;

const SOURCE: &[u8] = b"\xff\xff\xff\xffI\x11Attic\0de_dust\0cstrike\0Counter-Strike\0\xf0\0\
                        \x05\x10\x02dl\x01\x001.0.0.22\0";

fn attic(version: &str) -> Answer {
    let (name, map, version) = ("Attic".into(), "de_dust".into(), version.into());
    Answer::Info(Info { name, map, players: 5, max_players: 16, bots: 2, password: true, version })
}

#[test]
fn the_request_is_valves() {
    assert_eq!(a2s::request(None), b"\xff\xff\xff\xffTSource Engine Query\0");
    assert_eq!(a2s::request(Some(*b"abcd")), b"\xff\xff\xff\xffTSource Engine Query\0abcd");
}

#[test]
fn each_form_of_answer_is_read() {
    assert_eq!(Answer::parse(SOURCE), Ok(attic("1.0.0.22")));
    assert_eq!(Answer::parse(&[SOURCE, b"\x80\x87\x69"].concat()), Ok(attic("1.0.0.22")));
    let ship = b"\xff\xff\xff\xffI\x07Attic\0de_dust\0ship\0The Ship\0\x60\x09\
                 \x05\x10\x02dl\x01\0\x01\x03\x031.0\0";
    assert_eq!(Answer::parse(ship), Ok(attic("1.0")));
    let old = b"\xff\xff\xff\xffm192.0.2.1:27015\0Attic\0de_dust\0cstrike\0CS\0\x05\x10\x2fDL\x01";
    assert_eq!(Answer::parse(&[old, &b"\0\x01\x02"[..]].concat()), Ok(attic("")));
    let modded = b"\x01site\0\0\0\x01\0\0\0\x09\0\0\0\0\x01\x01\x02";
    assert_eq!(Answer::parse(&[old, &modded[..]].concat()), Ok(attic("")));
}

#[test]
fn what_is_not_a_whole_answer_is_refused() {
    for length in 0..SOURCE.len() {
        assert!(Answer::parse(&SOURCE[..length]).is_err(), "{length} bytes");
    }
    assert!(Answer::parse(&a2s::request(None)).is_err(), "an echo of the request");
    assert!(Answer::parse(&[SOURCE, &[0; a2s::MAX_BYTES]].concat()).is_err());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn damage_never_panics_or_invents_text(at in 0..SOURCE.len(), damage: Vec<u8>) {
        let datagram = [&SOURCE[..at], &damage, &SOURCE[at..]].concat();
        if let Ok(Answer::Info(info)) = Answer::parse(&datagram) {
            let text = [info.name, info.map, info.version].concat();
            prop_assert!(!text.contains('\0') && text.chars().count() < datagram.len());
        }
    }
}
