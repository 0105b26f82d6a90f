use musterlist_api::a2s::{self, Answer, Info, Reassembler};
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

fn info(datagram: &[u8]) -> Info {
    let Ok(Answer::Info(info)) = Answer::parse(datagram) else {
        panic!("{}", datagram.escape_ascii())
    };
    info
}

#[test]
fn counts_beyond_a_byte_come_from_the_keywords() {
    for (extra, counts) in [
        (&b"\x20mp400,cp210\0"[..], (210, 400)),
        (b"\xf1PPSTEAM_IDppSourceTV\0born17,cp300,ptrak,mp400,qp0\0GAME_ID_", (300, 400)),
        (b"\x20mp5,cp,alltalk\0", (5, 16)),
        (b"\x20mp4000000000,cp210\0", (5, 16)),
        (b"\x20mp400,cp21", (5, 16)),
    ] {
        let info = info(&[SOURCE, extra].concat());
        assert_eq!((info.players, info.max_players), counts, "{}", extra.escape_ascii());
    }
}

#[test]
fn a_gold_source_answer_may_lack_its_last_fields() {
    let start =
        b"\xff\xff\xff\xffm192.0.2.1:27015\0Attic\0de_dust\0cstrike\0CS\0\x05\x10\x2fDL\x01";
    for (end, bots) in [(&b""[..], 0), (b"\0\x01", 0), (b"\x01\x01\x02", 2), (b"\x01site\0", 0)] {
        let info = info(&[start, end].concat());
        assert_eq!((info.name.as_str(), info.players, info.bots), ("Attic", 5, bots));
    }
}

/// `SOURCE` in three fragments, each with the header that `header` gives for its number.
fn fragments(id: u8, header: fn(u8) -> Vec<u8>) -> Vec<Vec<u8>> {
    let start = [0xfe, 0xff, 0xff, 0xff, id, 0, 0, 0];
    let pieces = (0..).zip(SOURCE.chunks(SOURCE.len().div_ceil(3)));
    pieces.map(|(number, piece)| [&start[..], &header(number), piece].concat()).collect()
}

#[test]
fn fragments_are_joined_in_any_order_and_layout_despite_strays() {
    let layouts: [fn(u8) -> Vec<u8>; 3] =
        [|n| vec![3, n, 0xe0, 0x04], |n| vec![3, n], |n| vec![n << 4 | 3]];
    for layout in layouts {
        for [first, second, last] in [[0, 1, 2], [2, 1, 0], [1, 0, 2]] {
            let (old, new) = (fragments(1, layout), fragments(2, layout));
            let mut reassembler = Reassembler::default();
            for datagram in [&old[last], &new[first], &new[first], &new[second]] {
                assert_eq!(reassembler.push(datagram), Ok(None));
            }
            assert!(reassembler.push(b"stray").is_err());
            assert_eq!(reassembler.push(&new[last]), Ok(Some(attic("1.0.0.22"))));
        }
    }
}

#[test]
fn endless_fragments_are_refused() {
    for (size, refused_at) in [(1, 8), (1400, 2)] {
        let mut reassembler = Reassembler::default();
        let fragment = |n| [&b"\xfe\xff\xff\xffID__\xff"[..], &vec![n; size]].concat();
        assert_eq!(
            (1..=255).position(|n| reassembler.push(&fragment(n)).is_err()),
            Some(refused_at)
        );
    }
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
