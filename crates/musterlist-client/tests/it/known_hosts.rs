use musterlist_client::api::IdentityKey;
use musterlist_client::known_hosts::refresh;
use musterlist_client::{Description, Row};
use proptest::prelude::*;

/// Servers at one address, by port and by the byte that fills their key.
fn rows(servers: &[(u16, u8)]) -> Vec<Row> {
    let row = |&(port, key): &(u16, u8)| {
        let identity_key = Some(IdentityKey([key; 32]));
        Description { port, identity_key, ..Default::default() }.into_row([192, 0, 2, 1].into())
    };
    servers.iter().map(row).collect()
}

/// Writes out `IP`, and the keys `<1>` to `<3>`.
fn spelled(text: &str) -> String {
    let key = |text: String, n| text.replace(&format!("<{n}>"), &IdentityKey([n; 32]).to_string());
    (1..=3).fold(text.replace("IP", "192.0.2.1"), key)
}

#[test]
fn new_keys_are_added_and_every_other_line_stays() {
    for (file, servers, added) in [
        ("", &[(1, 1), (2, 1)][..], "IP <1>\n"),
        ("", &[(1, 1), (2, 2)], "IP:1 <1>\nIP:2 <2>\n"),
        ("", &[(1, 1), (1, 2)], ""),
        ("\u{feff}# ours\r\nnot an entry\r\nattic <2>", &[(1, 1)], "\r\nIP <1>\r\n"),
        ("\u{feff}IP\t<1> # attic\r\n", &[(1, 1)], ""),
        ("IP <1>\n", &[(1, 1), (2, 2)], "IP:1 <1>\nIP:2 <2>\n"),
        ("IP:1 <1>\nIP:2 <2>\n", &[(1, 1)], ""),
    ] {
        let report = refresh(spelled(file).as_bytes(), &rows(servers), false);
        assert_eq!(String::from_utf8(report.content).unwrap(), spelled(&format!("{file}{added}")));
        assert_eq!(report.changed, [], "{file}");
    }
}

#[test]
fn a_changed_key_gets_in_by_no_spelling_of_its_host_until_accepted() {
    for (file, servers, accepted) in [
        ("IP <1> # attic\n", &[(1, 2)][..], "IP <2> # attic\n"),
        ("IP:1 <1>\n", &[(1, 2), (2, 2)], "IP:1 <2>\nIP <2>\n"),
        ("IP <1>\n", &[(1, 2), (2, 3)], "IP <1>\nIP:1 <2>\nIP:2 <3>\n"),
    ] {
        let (file, rows) = (spelled(file).into_bytes(), rows(servers));
        let refused = refresh(&file, &rows, false);
        assert!(refused.content == file && !refused.changed.is_empty(), "{refused:?}");
        assert_eq!(
            String::from_utf8(refresh(&file, &rows, true).content).unwrap(),
            spelled(accepted)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn nothing_is_lost_and_a_second_run_has_nothing_to_do(
        junk: Vec<u8>,
        entries in "(IP(:[1-3])? <[1-3]>\r?\n){0,3}",
        servers in prop::collection::vec((1..4_u16, 1..4_u8), 0..4),
    ) {
        let (file, rows) = ([spelled(&entries).into_bytes(), junk].concat(), rows(&servers));
        prop_assert!(refresh(&file, &rows, false).content.starts_with(&file));
        let once = refresh(&file, &rows, true).content;
        let twice = refresh(&once, &rows, false);
        prop_assert_eq!((twice.content, twice.changed), (once, vec![]));
    }
}
