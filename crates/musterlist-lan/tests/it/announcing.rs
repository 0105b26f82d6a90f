//! The announcer's timer, its on-link rule and its limits.

use std::iter::from_fn;
use std::time::Duration;

use musterlist_lan::beacon::{BuildError, Packet};
use musterlist_lan::*;

use crate::sim::*;

const CARDS: [&str; 2] = ["192.0.2.1/24 2001:db8:1::1/64 fe80::1/64", "198.51.100.1/24"];

/// An announcer that has just sent its first announce.
fn started(config: Config) -> Announcer {
    let mut announcer = Announcer::new(info("Attic", 7777), config, 1).unwrap();
    announcer.set_interfaces(secs(0), cards(&CARDS));
    assert!(broadcasts(&mut announcer, secs(0)));
    announcer
}

fn sent(announcer: &mut Announcer) -> Vec<String> {
    from_fn(|| announcer.poll_transmit().map(|transmit| transmit.to.to_string())).collect()
}

fn log(announcer: &mut Announcer) -> Vec<String> {
    from_fn(|| announcer.poll_event().map(|event| event.to_string())).collect()
}

fn broadcasts(announcer: &mut Announcer, now: Duration) -> bool {
    announcer.handle_timeout(now);
    !sent(announcer).is_empty()
}

fn answers(announcer: &mut Announcer, now: Duration, arrival: Arrival) -> bool {
    announcer.handle_datagram(now, arrival, &build(Packet::Probe { game: GAME }));
    let sent = sent(announcer);
    assert!(sent.is_empty() || sent == [arrival.source.to_string()]);
    !sent.is_empty()
}

#[test]
fn announces_go_to_every_subnet_loopback_and_the_targets() {
    let config = Config { targets: vec!["203.0.113.9:99".parse().unwrap()], ..Config::default() };
    let mut announcer = Announcer::new(info("Attic", 7777), config, 1).unwrap();
    let cards = cards(&[CARDS[0], "198.51.100.1/25 198.51.100.2/25", "203.0.113.1/32 ::1/128"]);
    announcer.set_interfaces(secs(0), cards);
    announcer.handle_timeout(secs(0));
    let expected = [
        "192.0.2.255:9901",
        "[ff12::4e43:4231%2]:9901",
        "198.51.100.127:9901",
        "127.255.255.255:9901",
        "203.0.113.9:99",
    ];
    assert_eq!(sent(&mut announcer), expected);
}

#[test]
fn the_interval_jitters_inside_five_to_fifteen_seconds() {
    for (interval, least, most) in [(None, 8, 12), (Some(0), 5, 6), (Some(u64::MAX), 12, 15)] {
        let mut announcer = started(Config::default());
        interval.inspect(|&seconds| announcer.set_interval(secs(seconds)));
        let tick = |_| {
            let due = announcer.deadline();
            assert!(!broadcasts(&mut announcer, due - ms(1)) && broadcasts(&mut announcer, due));
            announcer.deadline() - due
        };
        let mut gaps: Vec<_> = (0..500).map(tick).collect();
        gaps.sort();
        assert!((secs(least)..secs(least) + ms(200)).contains(&gaps[0]));
        assert!((secs(most) - ms(200)..=secs(most)).contains(&gaps[499]));
    }
}

#[test]
fn changes_go_out_early_but_once_a_second_at_most() {
    let mut announcer = started(Config::default());
    let instance = announcer.info().instance;
    let mut times = Vec::new();
    for frame in 1..=70 {
        announcer.update(ServerInfo { players: frame.min(25), ..info("Attic", 7777) }).unwrap();
        if broadcasts(&mut announcer, ms(100) * frame.into()) {
            times.push(frame);
        }
    }
    assert_eq!(times, [10, 20, 30]);
    assert_eq!(announcer.info().instance, instance);
}

#[test]
fn a_refused_update_keeps_the_old_state() {
    let mut announcer = started(Config::default());
    assert_eq!(announcer.update(info(&"n".repeat(65), 1)), Err(BuildError::NameTooLong));
    announcer.handle_timeout(secs(15));
    let expected = build(Packet::Announce(announcer.info().into()));
    assert_eq!(announcer.poll_transmit().unwrap().bytes, expected);
    assert_eq!(announcer.info().name, "Attic");
}

#[test]
fn each_start_has_another_instance() {
    let instance =
        |seed| Announcer::new(info("", 1), Config::default(), seed).unwrap().info().instance;
    let instances: std::collections::BTreeSet<_> = (0..1000).map(instance).collect();
    assert_eq!(instances.len(), 1000);
    assert!(!instances.contains(&0));
}

#[test]
fn only_local_hosts_are_answered() {
    let config = Config { allow: vec!["203.0.113.0/25".parse().unwrap()], ..Config::default() };
    let verdict = |source| {
        let mut announcer = started(config.clone());
        (answers(&mut announcer, secs(1), from(source)), log(&mut announcer))
    };
    let on_link = ["192.0.2.9:1", "[2001:db8:1::9]:1", "[fe80::9%2]:1", "[::ffff:192.0.2.9]:1"];
    let own_or_allowed = ["198.51.100.1:1", "127.0.0.1:1", "[::1]:1", "203.0.113.9:1"];
    for source in on_link.into_iter().chain(own_or_allowed) {
        assert_eq!(verdict(source), (true, vec![]), "{source}");
    }
    // The first is in a subnet of ours, but not of the card that it came in on.
    for source in ["198.51.100.9:1", "203.0.113.200:1", "[2001:db8:2::9]:1"] {
        let line = format!("probe refused from {}: off-link", from(source).source.ip());
        assert_eq!(verdict(source), (false, vec![line]));
    }
    let broadcast = ["192.0.2.255:1", "203.0.113.127:1", "255.255.255.255:1", "127.255.255.255:1"];
    let no_host = ["224.0.0.1:1", "[ff02::1]:1", "0.0.0.0:1", "[::]:1", "192.0.2.9:0"];
    for source in broadcast.into_iter().chain(no_host) {
        assert_eq!(verdict(source), (false, vec![]), "{source}");
    }
}

#[test]
fn other_packets_draw_neither_answers_nor_log_lines() {
    let mut announcer = started(Config::default());
    let announce = build(Packet::Announce(announcer.info().into()));
    for datagram in [build(Packet::Probe { game: GAME + 1 }), announce, b"NCB1".to_vec()] {
        announcer.handle_datagram(secs(1), from("192.0.2.9:1"), &datagram);
        announcer.handle_datagram(secs(1), from("203.0.113.9:1"), &datagram);
    }
    assert_eq!((sent(&mut announcer), log(&mut announcer)), (vec![], vec![]));
}

#[test]
fn an_answer_leaves_from_the_address_that_was_asked() {
    let mut announcer = started(Config::default());
    for (asked, is_source) in
        [("198.51.100.1", true), ("192.0.2.255", false), ("127.255.255.255", false)]
    {
        let arrival = Arrival { destination: asked.parse().ok(), ..from("192.0.2.9:1") };
        announcer.handle_datagram(secs(1), arrival, &build(Packet::Probe { game: GAME }));
        assert_eq!(
            announcer.poll_transmit().unwrap().from,
            arrival.destination.filter(|_| is_source)
        );
    }
}

#[test]
fn one_address_gets_eight_answers_then_two_a_second_whatever_its_port() {
    let mut announcer = started(Config::default());
    let mut burst = |now| {
        let arrivals = (1..100).map(|port| from(&format!("192.0.2.9:{port}")));
        arrivals.filter(|&arrival| answers(&mut announcer, now, arrival)).count()
    };
    assert_eq!([1000, 1499, 2000, 3000, 60_000].map(|now| burst(ms(now))), [8, 0, 2, 2, 8]);
    assert_eq!(log(&mut announcer), ["probe refused from 192.0.2.9: rate-limited"; 10]);
    assert!(answers(&mut announcer, secs(60), from("192.0.2.10:1")));
}

#[test]
fn a_flood_from_ever_new_addresses_lifts_no_limit_and_blames_nobody() {
    let mut announcer = started(Config::default());
    let (mut answered, mut repeater, mut broadcast) = (0, 0, 0);
    for n in 0..=300_000u64 {
        let now = Duration::from_micros(100 * n);
        // At the moments when the overall bucket gains a token, the same address always asks first.
        let repeats = n % 100 == 0;
        let host = if repeats { 2 } else { n + 2 };
        let source = format!("[2001:db8:1::{:x}:{:x}]:1", host >> 16, host & 0xffff);
        let got = answers(&mut announcer, now, from(&source));
        answered += u32::from(got);
        repeater += u32::from(got && repeats);
        broadcast += u32::from(broadcasts(&mut announcer, now));
    }
    assert_eq!((answered, repeater, broadcast), (200 + 100 * 30, 8 + 2 * 30, 30));
    let mut log = log(&mut announcer);
    log.retain(|line| line != "probe refused from 2001:db8:1::2: rate-limited");
    assert_eq!(log, [AnnouncerEvent::Overloaded.to_string()]);
}

#[test]
fn the_log_is_limited_too() {
    let mut announcer = started(Config::default());
    let mut lines = 0;
    for n in 0..=10_000 {
        answers(&mut announcer, ms(n), from(&format!("[2001:db8:2::{n:x}]:1")));
        lines += log(&mut announcer).len();
    }
    assert_eq!(lines, 20 + 10);
}
