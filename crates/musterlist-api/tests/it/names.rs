//! Clean names, their loose form and their order.

use musterlist_api::{Heartbeat, Query, Row, clean_name, loose_form};
use proptest::prelude::*;

fn row(name: &str) -> Row {
    let heartbeat = Heartbeat { name: name.into(), port: 7777, ..Heartbeat::default() };
    heartbeat.checked().unwrap().into_row([203, 0, 113, 7].into())
}

#[test]
fn a_name_is_cleaned() {
    let scotland = "\u{1f3f4}\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}";
    for (sent, listed) in [
        ("\u{1b}[1;32mGreen\u{1b}[0m", "Green"),
        ("a\u{1b}]0;title\u{7}b\u{1b}]8;;http://x\u{1b}\\c", "abc"),
        ("\u{9b}31mRed", "Red"),
        ("one\ttwo\r\nthree\u{2028}four", "one two three four"),
        ("a  \u{1b}[0m  b\u{a0}c", "a b\u{a0}c"),
        ("Cafe\u{301}", "Café"),
        ("\u{200b} \u{2800}\u{3164}Top\u{feff}\u{3000}", "Top"),
        ("a\u{202e}b\u{0}c", "abc"),
        ("Har\u{200b}bour", "Har\u{200b}bour"),
        ("Love \u{2764}\u{fe0f} ", "Love \u{2764}\u{fe0f}"),
        ("👨\u{200d}👩\u{200d}👧\u{200d}", "👨\u{200d}👩\u{200d}👧"),
        ("1\u{fe0f}\u{20e3}", "1\u{fe0f}\u{20e3}"),
        (&format!("{scotland}\u{200b}"), scotland),
        ("a\u{fe0f}", "a"),
    ] {
        assert_eq!(row(sent).name, listed, "{sent:?}");
    }
}

#[test]
fn a_name_that_draws_nothing_is_refused() {
    for name in ["\u{200b}", " \u{2800}\u{3164}\u{fe0f}", "\u{1b}[2J", "\t\n"] {
        let heartbeat = Heartbeat { name: name.into(), port: 1, ..Heartbeat::default() };
        assert_eq!(heartbeat.checked().unwrap_err().field, "name", "{name:?}");
    }
}

#[test]
fn q_is_loose_where_search_is_exact() {
    for (typed, name) in [
        ("sao bento", "São Bento"),
        ("izmir", "İzmir Liman"),
        ("KIRMIZI", "kırmızı"),
        ("hard lantern ", "Lantern EU #3 - Hard"),
        ("harbour", "Har\u{200b}bour"),
        ("cafe", "Café"),
        ("tokyo", "ＴＯＫＹＯ"),
        ("eu\u{3000}west", "EU West"),
        ("203.0.113.7", "Attic"),
        ("203.0.113.7:7777", "Attic"),
    ] {
        assert!(Query::new().q(typed).matches(&row(name)), "{typed} in {name}");
        assert!(!Query::new().search(typed).matches(&row(name)), "{typed} in {name}");
    }
    for typed in ["hard dune", "203.0.113.70", "203.0.113.7:7778", "203.0.113"] {
        assert!(!Query::new().q(typed).matches(&row("Lantern EU #3 - Hard")), "{typed}");
    }
    assert!(Query::new().search("cafe\u{301}").matches(&row("CAFÉ")));
    assert_eq!(Query::new().q(" \u{200b} "), Query::new());
}

#[test]
fn names_are_ordered_as_people_would() {
    let sorted = [
        "7 Seas",
        "0010 Hills",
        "Dune",
        "Étoile",
        "Quarry #2",
        "quarry #10",
        "!!! Zinc",
        "深夜",
        "***",
    ];
    let query = Query::new().sort("name".parse().unwrap());
    let mut rows: Vec<Row> = sorted.into_iter().rev().map(row).collect();
    rows.sort_by_key(|row| query.sort_key(row, None, 0));
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row.name)), sorted);
}

#[test]
fn the_loose_form_of_a_name_is_bounded() {
    assert!(loose_form(&"\u{fdfa}".repeat(100)).len() < 1030);
    assert_eq!(loose_form(&"값".repeat(100)).len(), 900);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_clean_name_stays_as_it_is_and_finds_itself(
        name in r"(\PC|[\x00-\x20\x7f-\x9f\[;m\u{301}\u{200b}\u{fe0f}\u{202e}\u{2000}e]){0,30}",
    ) {
        let clean = clean_name(&name);
        prop_assert_eq!(&clean_name(&clean), &clean);
        prop_assert!(!clean.contains(char::is_control) && !clean.contains("  "));
        if !clean.is_empty() {
            prop_assert!(Query::new().q(&clean).matches(&row(&clean)));
        }
    }
}
