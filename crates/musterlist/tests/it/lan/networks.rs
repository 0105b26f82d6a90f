//! Several machines: two links, IPv6 alone, a router, a port mapping, a cable pulled, a flood.

use std::net::{Ipv6Addr, UdpSocket};
use std::time::{Duration, Instant};

use musterlist_lan::beacon::{Packet, game_id};
use quinn_udp::{Transmit, UdpSocketState};
use serde_json::{Value, json};

use super::namespace::{Host, Running, isolated};

const ATTIC: &str = "--name Attic --port 7777 --players 3";

fn addresses(rows: Vec<Value>) -> Value {
    rows.iter().map(|row| row["addresses"].clone()).collect()
}

fn index_of(host: &Host, link: &str) -> String {
    host.sh(&format!("ip link show {link}")).split(':').next().unwrap().to_owned()
}

fn drop_in(host: &Host, hook: &str, rule: &str) {
    host.sh(&format!(
        "nft 'add table inet t; add chain inet t {hook} {{ type filter hook {hook} priority 0; }};
         add rule inet t {hook} {rule} drop'"
    ));
}

#[test]
#[ignore = "needs network namespaces and nft; scripts/test runs it"]
fn two_links_give_one_row_and_one_failing_link_stops_nothing() {
    isolated(|client| {
        let server = Host::new();
        client.link("one", "192.0.2.2/24 fe80::2/64", &server, "192.0.2.1/24 fe80::1/64");
        client.link("two", "198.51.100.2/24 fe80::2/64", &server, "198.51.100.1/24 fe80::1/64");
        let _server = server.announce(ATTIC);
        let [one, two] =
            ["one", "two"].map(|link| format!("[fe80::1%{}]:7777", index_of(&client, link)));
        let all = json!([["192.0.2.1:7777", "198.51.100.1:7777", one, two]]);
        assert_eq!(addresses(client.browse("")), all);

        drop_in(&client, "output", "oifname one");
        drop_in(&client, "input", "iifname one");
        assert_eq!(addresses(client.browse("")), json!([["198.51.100.1:7777", two]]));
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn ipv6_alone_is_enough_to_probe_and_to_listen() {
    isolated(|client| {
        let server = Host::new();
        client.link("six", "fe80::2/64", &server, "fe80::1/64");
        let listener = Running::start(client.musterlist("browse --watch --json"));
        listener.logs("listening to every game");
        let _server = server.announce(ATTIC);
        let address = format!("[fe80::1%{}]:7777", index_of(&client, "six"));
        listener.prints(&address);
        assert_eq!(addresses(client.browse("")), json!([[address]]));
    });
}

#[test]
#[ignore = "needs network namespaces and nft; scripts/test runs it"]
fn a_client_that_hears_no_broadcasts_finds_by_probing() {
    isolated(|phone| {
        let server = Host::new();
        phone.link("wifi", "192.0.2.2/24", &server, "192.0.2.1/24");
        drop_in(&phone, "input", "udp dport 9901");
        let _server = server.announce(ATTIC);
        assert_eq!(addresses(phone.browse("")), json!([["192.0.2.1:7777"]]));
    });
}

/// A router, and behind it a server with two addresses.
fn routed(client: &Host) -> (Host, Host) {
    let (router, server) = (Host::new(), Host::new());
    client.link("near", "192.0.2.2/24", &router, "192.0.2.1/24");
    server.link("far", "198.51.100.2/24 198.51.100.3/24", &router, "198.51.100.1/24");
    router.sh("echo 1 > /proc/sys/net/ipv4/ip_forward");
    client.sh("ip route add default via 192.0.2.1");
    server.sh("ip route add default via 198.51.100.1");
    (router, server)
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn a_routed_prober_is_refused_until_its_network_is_allowed() {
    isolated(|client| {
        let (_router, server) = routed(&client);
        let closed = server.announce(ATTIC);
        assert_eq!(addresses(client.browse("--to 198.51.100.3")), json!([]));
        closed.logs("probe refused from 192.0.2.2: off-link");
        closed.stop();

        let _open = server.announce(&format!("{ATTIC} --allow-from 192.0.2.0/24"));
        assert_eq!(addresses(client.browse("--to 198.51.100.3")), json!([["198.51.100.3:7777"]]));
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn a_routed_announce_counts_only_where_its_network_is_allowed() {
    isolated(|client| {
        let (_router, server) = routed(&client);
        let [closed, open] = ["9001", "9002 --allow-from 198.51.100.0/24"].map(|rest| {
            let browser = Running::start(
                client.musterlist(&format!("browse --watch --json --lan-port {rest}")),
            );
            browser.logs("listening to every game");
            browser
        });
        let _far = server.announce(&format!("{ATTIC} --to 192.0.2.2:9001 --to 192.0.2.2:9002"));
        open.prints("198.51.100.2:7777");
        let _near = client.announce("--name Near --port 7777 --lan-port 9001");
        assert!(closed.prints("found").contains("Near"));
    });
}

#[test]
#[ignore = "needs network namespaces and nft; scripts/test runs it"]
fn a_container_is_found_at_its_mapped_address() {
    isolated(|client| {
        let (outer, container) = routed(&client);
        outer.sh("nft 'add table ip t; add chain ip t ports { type nat hook prerouting priority -100; }'");
        outer.sh("nft add rule ip t ports udp dport 19901 dnat to 198.51.100.3:9901");
        let _server = container.announce(&format!("{ATTIC} --allow-from 192.0.2.0/24"));
        assert_eq!(addresses(client.browse("--to 192.0.2.1:19901")), json!([["192.0.2.1:7777"]]));
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn a_link_that_returns_with_other_addresses_is_one_lost_and_one_found() {
    isolated(|client| {
        let server = Host::new();
        client.link("wifi", "192.0.2.2/24", &server, "192.0.2.1/24");
        let _server = server.announce(ATTIC);
        let browser = Running::start(client.musterlist("browse --game demo --watch --json"));
        let next = || {
            let line: Value = serde_json::from_str(&browser.prints("")).unwrap();
            json!([line["event"], line["server"]["addresses"]])
        };
        assert_eq!(next(), json!(["found", ["192.0.2.1:7777"]]));

        client.sh("ip link set wifi down");
        assert_eq!(next(), json!(["lost", ["192.0.2.1:7777"]]));
        server.sh("ip address flush dev wifi; ip address add 198.51.100.1/24 dev wifi");
        client.sh("ip address flush dev wifi; ip address add 198.51.100.2/24 dev wifi; ip link set wifi up");
        assert_eq!(next(), json!(["found", ["198.51.100.1:7777"]]));

        client.link("cable", "fe80::2/64", &server, "fe80::1/64");
        let cable = format!("[fe80::1%{}]:7777", index_of(&client, "cable"));
        assert_eq!(next(), json!(["updated", ["198.51.100.1:7777", cable]]));
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn a_flood_from_thousands_of_addresses_is_held_to_the_limit_in_flat_memory() {
    const ROUNDS: u16 = 400;
    isolated(|crowd| {
        let host = Host::new();
        crowd.link("party", "2001:db8::2/64 fe80::2/64", &host, "2001:db8::1/64 fe80::1/64");
        // The whole crowd lives behind one neighbour, so that every answer can be counted.
        crowd.sh("ip route add local 2001:db8::1:0:0/96 dev lo
                  echo 1 > /proc/sys/net/ipv6/ip_nonlocal_bind");
        host.sh("ip route add 2001:db8::1:0:0/96 via 2001:db8::2");
        let server = host.announce(ATTIC);

        let socket = UdpSocket::bind("[::]:0").unwrap();
        let sender = UdpSocketState::new((&socket).into()).unwrap();
        let mut probe = [0; 10];
        Packet::Probe { game: game_id("demo").unwrap() }.build(&mut probe).unwrap();
        let (start, mut answers, mut memory) = (Instant::now(), 0, Vec::new());
        for round in 0..ROUNDS {
            for n in 0..100 {
                let transmit = Transmit {
                    destination: "[2001:db8::1]:9901".parse().unwrap(),
                    src_ip: Some(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 1, round, n).into()),
                    contents: &probe,
                    ecn: None,
                    segment_size: None,
                };
                // A full send buffer only thins the flood, and the count below would show that.
                let _ = sender.try_send((&socket).into(), &transmit);
            }
            std::thread::sleep(Duration::from_millis(10));
            answers += std::iter::from_fn(|| socket.recv(&mut [0; 512]).ok()).count();
            memory.push(server.resident_kilobytes());
        }

        let limit = 200 + start.elapsed().as_millis() as usize / 10;
        assert!((300..=limit).contains(&answers), "{answers} answers, at most {limit}");
        assert!(memory[memory.len() - 1] <= memory[0] + 256, "{memory:?}");
        let log = server.stop().join("\n");
        assert!(log.contains("too many probes") && !log.contains("probe refused"), "{log}");
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn a_game_bound_to_one_address_is_found_there_alone() {
    isolated(|client| {
        let server = Host::new();
        let cards = "192.0.2.1/24 192.0.2.3/24 fe80::1/64";
        client.link("one", "192.0.2.2/24 fe80::2/64", &server, cards);
        let listener = Running::start(client.musterlist("browse --watch --json"));
        listener.logs("listening to every game");
        let _server = server.announce(&format!("{ATTIC} --bind 192.0.2.3"));
        listener.prints(r#""addresses":["192.0.2.3:7777"]"#);
        for host in [&client, &server] {
            assert_eq!(addresses(host.browse("")), json!([["192.0.2.3:7777"]]));
        }
    });
}
