//! The browser's probes, its rule for what is one server, and its bounds.

use std::iter::from_fn;
use std::time::Duration;

use musterlist_lan::Change::{Found, Lost, Restarted, Updated};
use musterlist_lan::beacon::Packet;
use musterlist_lan::*;

use crate::sim::*;

const A: &str = "192.0.2.1:9901";
const B: &str = "192.0.2.3:9901";

fn open(config: BrowserConfig) -> Browser {
    let mut browser = Browser::new(config);
    browser.set_interfaces(secs(0), cards(&["192.0.2.2/24 2001:db8::2/64", "198.51.100.2/24"]));
    browser
}

fn browser() -> Browser {
    open(BrowserConfig::for_game(GAME))
}

fn attic(instance: u32) -> ServerInfo {
    ServerInfo { instance, ..info("Attic", 7777) }
}

fn changes(browser: &mut Browser) -> Vec<Change> {
    from_fn(|| browser.poll_event().map(|event| event.change)).collect()
}

fn deliver(browser: &mut Browser, now: Duration, source: &str, info: &ServerInfo) {
    browser.handle_datagram(now, from(source), &build(Packet::Announce(info.into())));
}

fn hear(browser: &mut Browser, source: &str, info: ServerInfo) -> Vec<Change> {
    deliver(browser, secs(0), source, &info);
    changes(browser)
}

fn probe_times(browser: &mut Browser, milliseconds: std::ops::Range<u64>) -> Vec<u64> {
    let probes = |&now: &u64| {
        browser.handle_timeout(ms(now));
        from_fn(|| browser.poll_transmit().map(drop)).count() > 0
    };
    milliseconds.step_by(50).filter(probes).collect()
}

#[test]
fn probes_go_out_on_opening_on_refresh_and_for_a_silent_row() {
    let mut browser = browser();
    hear(&mut browser, A, attic(1));
    assert_eq!(probe_times(&mut browser, 0..5000), [0, 250, 1100]);
    browser.refresh(secs(5));
    assert_eq!(probe_times(&mut browser, 5000..10_000), [5000, 5250, 6100]);
    deliver(&mut browser, secs(10), A, &attic(1));
    assert_eq!(probe_times(&mut browser, 10_000..55_000), [30_000, 35_000, 40_000, 45_000, 50_000]);
    assert_eq!(changes(&mut browser), []);
    browser.handle_timeout(secs(55));
    assert_eq!(changes(&mut browser), [Lost]);
}

#[test]
fn one_search_finds_a_server_that_answers_once_a_second_whenever_it_last_did() {
    const ROUND_TRIP: u64 = 150;
    let probes = probe_times(&mut browser(), 0..Browser::SEARCH_TIME.as_millis() as u64);
    // An earlier search's probe can be slow, and reach the server just after this search began.
    for silent_until in 0..=1050 {
        let answered = probes.iter().find(|&&sent| sent >= silent_until);
        assert!(answered.is_some_and(|sent| ms(sent + ROUND_TRIP) < Browser::SEARCH_TIME));
    }
}

#[test]
fn without_a_game_it_hears_every_game_and_never_probes() {
    let mut browser = open(BrowserConfig::default());
    assert_eq!(hear(&mut browser, A, attic(1)), [Found]);
    assert_eq!(hear(&mut browser, A, ServerInfo { game: 8, ..attic(1) }), [Found]);
    browser.refresh(secs(0));
    assert_eq!(probe_times(&mut browser, 0..60_000), [0; 0]);
}

#[test]
fn strangers_and_other_games_are_dropped() {
    let network = Config {
        targets: vec!["203.0.113.1:5".parse().unwrap()],
        allow: vec!["203.0.113.128/25".parse().unwrap()],
        ..Config::default()
    };
    let mut browser = open(BrowserConfig { network, ..BrowserConfig::for_game(GAME) });
    for source in ["203.0.113.2:9901", "198.51.100.1:9901", "192.0.2.255:9901", "0.0.0.0:9901"] {
        assert_eq!(hear(&mut browser, source, attic(0)), [], "{source}");
    }
    assert_eq!(hear(&mut browser, A, ServerInfo { game: 8, ..attic(0) }), []);
    assert_eq!(hear(&mut browser, A, info("No port", 0)), []);
    for source in ["203.0.113.1:9901", "203.0.113.129:9901", "127.0.0.1:9901", A] {
        assert_eq!(hear(&mut browser, source, attic(0)), [Found], "{source}");
    }
}

#[test]
fn what_counts_as_the_same_server() {
    let renamed = |instance| ServerInfo { name: "Shed".into(), ..attic(instance) };
    let keyed = ServerInfo { key: Some([1; 32]), ..attic(1) };
    for (first, source, second, expected) in [
        (1, "192.0.2.1:50000", attic(1), None),
        (1, A, renamed(1), Some(Updated)),
        (1, A, keyed.clone(), Some(Updated)),
        (1, B, attic(1), Some(Updated)),
        (1, B, renamed(1), Some(Found)),
        (1, B, keyed, Some(Found)),
        (1, B, attic(2), Some(Found)),
        (1, A, ServerInfo { port: 7778, ..attic(1) }, Some(Found)),
        (1, A, attic(2), Some(Restarted)),
        (0, A, renamed(0), Some(Updated)),
        (0, B, attic(0), Some(Found)),
    ] {
        let mut browser = browser();
        hear(&mut browser, A, attic(first));
        let case = format!("{source} {second:?}");
        assert_eq!(hear(&mut browser, source, second), Vec::from_iter(expected), "{case}");
        assert_eq!(browser.servers().len(), if expected == Some(Found) { 2 } else { 1 }, "{case}");
    }
}

#[test]
fn a_restart_that_is_first_heard_at_a_new_address_ends_as_one_row() {
    let mut browser = browser();
    hear(&mut browser, A, attic(1));
    assert_eq!(hear(&mut browser, B, attic(2)), [Found]);
    assert_eq!(hear(&mut browser, A, attic(2)), [Lost, Restarted]);
    let rows: Vec<_> =
        browser.servers().map(|server| (server.id, server.addresses.len())).collect();
    assert_eq!(rows, [(1, 2)]);
}

#[test]
fn twins_that_were_taken_for_one_server_part_when_one_restarts() {
    let mut browser = browser();
    hear(&mut browser, A, attic(1));
    hear(&mut browser, B, attic(1));
    assert_eq!(hear(&mut browser, A, attic(2)), [Restarted]);
    assert_eq!(hear(&mut browser, B, attic(1)), [Found]);
    assert_eq!(hear(&mut browser, A, attic(2)), []);
}

#[test]
fn a_silent_address_gives_way_and_then_goes() {
    let mut browser = browser();
    let mut order = |now, source| {
        browser.handle_timeout(secs(now));
        deliver(&mut browser, secs(now), source, &attic(1));
        browser.servers().flat_map(addresses).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(order(0, A), "192.0.2.1:7777");
    assert_eq!(order(10, B), "192.0.2.1:7777 192.0.2.3:7777");
    assert_eq!(order(35, B), "192.0.2.3:7777 192.0.2.1:7777");
    assert_eq!(order(45, B), "192.0.2.3:7777");
}

#[test]
fn a_flood_fills_the_list_but_pushes_nobody_out() {
    let mut browser = browser();
    hear(&mut browser, A, attic(1));
    (1..1000).for_each(|port| deliver(&mut browser, secs(1), B, &info("Flood", port)));
    assert_eq!(browser.servers().len(), 1 + 64);
    for n in 3..3000 {
        let source = format!("[2001:db8::{n:x}]:9901");
        deliver(&mut browser, secs(1), &source, &attic(if n < 100 { 1 } else { n }));
    }
    assert_eq!(browser.servers().len(), 1024);
    assert_eq!(changes(&mut browser).len(), 1024);

    assert_eq!(hear(&mut browser, A, ServerInfo { players: 1, ..attic(1) }), [Updated]);
    let known = addresses(browser.servers().next().unwrap());
    assert_eq!((known[0].as_str(), known.len()), ("192.0.2.1:7777", 16));
}

#[test]
fn events_that_nobody_collects_do_not_pile_up() {
    let mut browser = browser();
    hear(&mut browser, A, attic(1));
    for minute in 1..1000 {
        browser.handle_timeout(secs(60 * minute));
        deliver(&mut browser, secs(60 * minute), A, &attic(1));
        deliver(&mut browser, secs(60 * minute), A, &attic(2));
    }
    assert_eq!(changes(&mut browser), [Lost, Found]);
}

#[test]
fn a_row_says_whether_it_is_playable_and_whose_key_it_claims() {
    let version = Version { wire: 2, major: 1, minor: 4 };
    let mut browser = open(BrowserConfig {
        version: Some(version),
        known_hosts: format!("attic.example {}", "01".repeat(32)).parse().unwrap(),
        ..BrowserConfig::for_game(GAME)
    });
    let mut row = |version, key, flags| {
        hear(&mut browser, A, ServerInfo { version, key, flags, ..attic(1) });
        let Server { playable, known_host, info, .. } = browser.servers().next().unwrap().clone();
        (playable.unwrap(), known_host, info.needs_login(), info.allows_signup())
    };
    assert_eq!(row(version, Some([1; 32]), 1), (true, Some("attic.example".into()), true, false));
    assert_eq!(row(Version { wire: 3, ..version }, Some([2; 32]), 2), (false, None, false, true));
    assert_eq!(row(Version { major: 2, ..version }, None, 4), (false, None, false, false));
    assert_eq!(row(Version { minor: 5, ..version }, None, 3), (false, None, true, true));
}
