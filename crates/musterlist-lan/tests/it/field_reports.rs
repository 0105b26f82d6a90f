//! Situations that have broken other games' LAN lists, and whole networks over time.

use musterlist_lan::Change::{Found, Lost, Restarted};
use musterlist_lan::*;

use crate::sim::*;

/// A server that has been up for a while, and a host on its link.
fn one_link(seed: u64) -> (Sim, usize, usize) {
    let mut sim = Sim::seeded(seed);
    let server = sim.host(&["192.0.2.1/24 fe80::1/64"]);
    let client = sim.host(&["192.0.2.2/24 fe80::2/64"]);
    sim.serve(server, info("Attic", 7777));
    sim.run(secs(2));
    (sim, server, client)
}

#[test]
fn a_server_behind_the_second_card_is_found_although_the_first_fails() {
    let mut sim = Sim::default();
    let server = sim.host(&["198.51.100.1/24"]);
    let client = sim.host(&["192.0.2.2/24", "198.51.100.2/24"]);
    sim.hosts[client].broken_card = Some(2);
    sim.serve(server, info("Attic", 7777));
    sim.run(secs(2));
    sim.browse(client);
    sim.run(ms(10));
    assert_eq!(addresses(sim.rows(client)[0]), ["198.51.100.1:7777"]);
}

#[test]
fn two_browsers_see_three_servers_on_their_own_machine() {
    let mut sim = Sim::default();
    let desk = sim.host(&["192.0.2.1/24"]);
    (7777..7780).for_each(|port| sim.serve(desk, info("Same name", port)));
    sim.run(secs(2));
    sim.browse(desk);
    sim.browse(desk);
    sim.run(ms(10));
    assert_eq!([0, 1].map(|n| sim.hosts[desk].browsers[n].0.servers().len()), [3, 3]);
}

#[test]
fn a_server_heard_four_ways_is_one_row() {
    let mut sim = Sim::default();
    let server = sim.host(&["fe80::1/64 192.0.2.1/24", "fe80:0:0:1::1/64 198.51.100.1/24"]);
    let client = sim.host(&["fe80::2/64 192.0.2.2/24", "fe80:0:0:1::2/64 198.51.100.2/24"]);
    sim.serve(server, ServerInfo { players: 3, ..info("Attic", 7777) });
    sim.browse(client);
    sim.run(secs(120));
    let [row] = sim.rows(client)[..] else { panic!("not one row") };
    let all = ["192.0.2.1:7777", "198.51.100.1:7777", "[fe80::1%2]:7777", "[fe80:0:0:1::1%3]:7777"];
    assert_eq!(addresses(row), all);
    assert_eq!(row.info.players, 3);
    assert_eq!(sim.hosts[client].browsers[0].1.len(), 1, "repeats are no news");
}

#[test]
fn a_phone_that_hears_no_broadcasts_finds_a_server_and_keeps_it() {
    let (mut sim, _, phone) = one_link(0);
    sim.hosts[phone].hears_no_broadcasts = true;
    sim.browse(phone);
    sim.run(ms(10));
    assert_eq!(sim.story(phone), [Found]);
    sim.run(secs(3600));
    assert_eq!(sim.hosts[phone].browsers[0].1.len(), 1);
}

#[test]
fn such_a_phone_also_finds_a_server_that_starts_later() {
    let (mut sim, server, phone) = one_link(0);
    sim.hosts[server].announcers.clear();
    sim.hosts[phone].hears_no_broadcasts = true;
    sim.browse(phone);
    sim.run(secs(100));
    sim.serve(server, info("Late", 7777));
    sim.run(secs(21));
    assert_eq!(sim.story(phone), [Found]);
}

#[test]
fn a_client_whose_wifi_returns_with_another_address_loses_and_finds_once() {
    let (mut sim, _, client) = one_link(0);
    sim.browse(client);
    sim.run(secs(5));
    sim.rewire(client, &[]);
    sim.run(ms(10));
    assert_eq!(sim.story(client), [Found, Lost]);
    sim.rewire(client, &["192.0.2.77/24"]);
    sim.run(ms(10));
    assert_eq!(sim.story(client), [Found, Lost, Found]);
    sim.run(secs(120));
    assert_eq!(sim.story(client), [Found, Lost, Found]);
}

#[test]
fn a_server_whose_wifi_returns_with_another_address_ends_at_that_address() {
    for (outage, story) in [(60, &[Found, Lost, Found][..]), (5, &[Found])] {
        let (mut sim, server, client) = one_link(0);
        sim.browse(client);
        sim.run(secs(5));
        sim.rewire(server, &[]);
        sim.run(secs(outage));
        sim.rewire(server, &["192.0.2.77/24"]);
        sim.run(ms(1100));
        assert!(addresses(sim.rows(client)[0]).contains(&"192.0.2.77:7777".into()));
        sim.run(secs(45));
        assert_eq!(sim.story(client), story);
        assert_eq!(addresses(sim.rows(client)[0]), ["192.0.2.77:7777"]);
    }
}

#[test]
fn a_container_behind_a_mapped_port_is_found_at_the_outer_address_once_it_allows_the_network() {
    let outer = "203.0.113.5:9901";
    for (allow, expected) in [(None, &[][..]), (Some("192.0.2.0/24"), &["203.0.113.5:7777"])] {
        let allow = allow.iter().map(|net| net.parse().unwrap()).collect();
        let config = Config { allow, ..Config::default() };
        let mut container = Announcer::new(info("Boxed", 7777), config, 1).unwrap();
        container.set_interfaces(secs(0), cards(&["198.51.100.2/24"]));
        let network = Config { targets: vec![outer.parse().unwrap()], ..Config::default() };
        let mut browser = Browser::new(BrowserConfig { network, ..BrowserConfig::for_game(GAME) });
        browser.set_interfaces(secs(0), cards(&["192.0.2.2/24"]));

        browser.handle_timeout(secs(0));
        while let Some(probe) = browser.poll_transmit() {
            if probe.to.to_string() == outer {
                container.handle_datagram(secs(0), from("192.0.2.2:40000"), probe.bytes);
            }
        }
        while let Some(answer) = container.poll_transmit() {
            browser.handle_datagram(secs(0), from(outer), answer.bytes);
        }
        assert_eq!(browser.servers().flat_map(addresses).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_server_that_stops_is_dropped_45_seconds_after_its_last_word() {
    let (mut sim, server, client) = one_link(0);
    sim.browse(client);
    sim.run(secs(2));
    sim.hosts[server].announcers.clear();
    sim.run(secs(100));
    let (when, event) = sim.hosts[client].browsers[0].1.last().unwrap();
    // The last word was the answer to the third probe, which left at 3.1 s.
    assert_eq!((*when, event.change), (ms(3102) + secs(45), Lost));
    assert_eq!(addresses(&event.server).len(), 2);
}

#[test]
fn a_lossy_network_still_tells_one_story() {
    for seed in 0..100 {
        let (mut sim, server, client) = one_link(seed);
        sim.loss_percent = 25;
        sim.browse(client);
        sim.run(secs(600));
        sim.hosts[server].announcers.clear();
        sim.serve(server, info("Attic, again", 7777));
        sim.run(secs(600));
        assert_eq!(sim.rows(client)[0].info.name, "Attic, again");
        sim.hosts[server].announcers.clear();
        sim.run(secs(46));
        assert_eq!(sim.story(client), [Found, Restarted, Lost], "seed {seed}");
    }
}

#[test]
fn a_whole_party_that_refreshes_at_once_is_served_within_a_second() {
    let mut sim = Sim::default();
    let server = sim.host(&["192.0.2.1/24"]);
    sim.serve(server, info("Party", 7777));
    sim.run(ms(500));
    let guests: Vec<_> = (2..250).map(|n| sim.host(&[&format!("192.0.2.{n}/24")])).collect();
    guests.iter().for_each(|&guest| sim.browse(guest));
    sim.run(ms(10));
    let served = |sim: &Sim| guests.iter().filter(|&&guest| sim.rows(guest).len() == 1).count();
    assert_eq!(served(&sim), 200);
    sim.run(ms(600));
    assert_eq!(served(&sim), guests.len());
}
