//! The LAN and the list together, and names that resolve as the test says.

use std::collections::BTreeMap;
use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};
use std::time::{Duration, Instant};

use musterlist_client::{
    Browser, BrowserConfig, Description, Host, HostConfig, ListingState, Service,
};
use serde_json::json;
use tempfile::NamedTempFile;

use super::browse::add_locations;
use super::mocks::{Mock, name_server};
use super::{World, column};
use crate::lan::namespace::{self, isolated};
use crate::service::{Process, Served, eventually, failure};

/// Covers a file of `/etc`, for this test's namespace alone.
pub(super) fn cover(desk: &namespace::Host, path: &str, content: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    desk.sh(&format!("mount --bind {} {path}", file.path().display()));
    file
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn two_hosts_are_verified_merged_sorted_by_latency_and_gone_on_sigterm() {
    isolated(|desk| {
        let barn = namespace::Host::new();
        desk.link("home", "10.0.0.1/24", &barn, "10.0.0.2/24");
        let mut served = Served::start(&["--listen", "0.0.0.0:8080", "--plain-http"]);
        served.url = "http://127.0.0.1:8080".into();
        let world = World::on(served, "udp-echo");
        add_locations(&world);
        let flags = format!(
            "announce --game demo --port 7777 --token {} --url http://10.0.0.1:8080",
            world.token()
        );
        assert!(
            failure(&mut barn.musterlist(&format!("{flags} --name Leak"))).contains("--plain-http")
        );
        let mut hosts = [
            (&barn, "--name Far --players 9 --meta location=far"),
            (&desk, "--name Near --players 1 --meta location=near"),
        ]
        .map(|(host, own)| {
            Process::spawn(&mut host.musterlist(&format!("{flags} --plain-http {own}")))
        });
        hosts.iter().for_each(|host| drop(host.line_with("listed at")));

        let rows = world.browse("--game demo --seconds 2 --sort latency");
        assert_eq!(column(&rows, "name"), ["Near", "Far"]);
        assert_eq!(column(&rows, "ip"), ["10.0.0.1", "10.0.0.2"]);
        assert!(rows.iter().all(|row| row["sources"] == json!(["lan", "list"])), "{rows:?}");

        for host in &mut hosts {
            host.signal("TERM");
            assert!(host.wait().success());
        }
        assert!(world.browse("--game demo").is_empty());
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn a_host_behind_its_own_router_is_one_row_with_both_addresses() {
    isolated(|_| {
        let world = World::new("none");
        let flags = format!(
            "--game demo --name Attic --port 7777 --ip 203.0.113.9 --key {}",
            "ab".repeat(32)
        );
        let host = world.announce(&flags);
        host.line_with("listed at");
        let [row] = world.browse("--game demo --seconds 2").try_into().unwrap();
        assert_eq!(row["ip"], "203.0.113.9");
        assert_eq!(row["addresses"], json!(["127.0.0.1:7777", "203.0.113.9:7777"]));
        crate::service::output(&mut world.command(&format!("doctor {flags}")));
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn a_service_or_dns_that_hangs_holds_up_neither_the_frame_nor_the_lan() {
    isolated(|desk| {
        let _silent = (
            UdpSocket::bind("127.0.0.1:53").unwrap(),
            TcpListener::bind("127.0.0.1:8080").unwrap(),
        );
        let _dns = cover(&desk, "/etc/resolv.conf", "nameserver 127.0.0.1\noptions timeout:30\n");
        for (game, url) in [(1, "http://127.0.0.1:8080"), (2, "https://list.example.com")] {
            let (service, start) = (Service::new(url).unwrap(), Instant::now());
            let server = Description { name: "Attic".into(), port: 7777, ..Default::default() };
            let mut host =
                Host::start(server, HostConfig::new().lan(game).list(&service, "dsc_x")).unwrap();
            let mut browser =
                Browser::open(BrowserConfig::new().lan(game).list(&service, "dscp_x")).unwrap();
            eventually("the LAN row, with its change", || {
                host.update(|server| server.players = 3).unwrap();
                host.poll();
                browser.refresh();
                browser.poll();
                browser.servers().first().filter(|server| server.row.players == 3).map(drop)
            });
            assert!(browser.status().loading && browser.status().stale.is_none());
            assert_eq!(host.listing().state, ListingState::Starting);
            drop((host, browser));
            assert!(
                start.elapsed() < Duration::from_secs(8),
                "the shortest timeout was waited for"
            );
        }
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn a_server_is_listed_in_the_families_that_it_listens_on() {
    isolated(|desk| {
        let _hosts = cover(&desk, "/etc/hosts", "::1 list.test\n127.0.0.1 list.test\n");
        let mut served = Served::start(&["--listen", "[::]:8080", "--plain-http"]);
        served.url = "http://127.0.0.1:8080".into();
        let world = World::on(served, "udp-echo");
        let both = "127.0.0.1:7777 and [::1]:7777 with id h-";
        let ipv4 = "127.0.0.1:7777 with id 127.0.0.1:7777";
        for (game, flags, listed) in [
            ("0.0.0.0", "", ipv4),
            ("::", "", both),
            ("::", "--bind 0.0.0.0", ipv4),
            ("::", "--bind ::", both),
            ("::", "--bind :: --family 6", "[::1]:7777 with id [::1]:7777"),
            ("::", "--public-port 8000", "127.0.0.1:8000 with id 127.0.0.1:8000"),
        ] {
            let _game = UdpSocket::bind((game, 7777)).unwrap();
            let mut host = world.announce(&format!(
                "--name A --port 7777 --url http://list.test:8080 --plain-http {flags}"
            ));
            host.line_with(&format!("listed at {listed}"));
            assert_eq!(world.rows().len(), 1);
            host.signal("TERM");
            assert!(host.wait().success() && world.rows().is_empty());
        }

        // A game that starts late takes the place of what was listed before it could be seen.
        world.served.json("app set game --verify none");
        let host = world.announce("--name A --port 7777 --url http://list.test:8080 --plain-http");
        host.line_with(ipv4);
        let _game = UdpSocket::bind("[::]:7777").unwrap();
        host.line_with(both);
        assert_eq!(world.rows().len(), 1);
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn a_rented_server_is_followed_to_its_new_address_by_name() {
    isolated(|desk| {
        desk.sh("ip address add 203.0.113.1/32 dev lo; ip address add 203.0.113.2/32 dev lo");
        let hosts = cover(&desk, "/etc/hosts", "203.0.113.1 play.example.com\n");
        let _mocks = [
            Mock::minecraft("203.0.113.1:25565", "Old"),
            Mock::minecraft("203.0.113.2:25565", "New"),
        ];
        let world = World::new("none");
        let _host = world.announce("--minecraft play.example.com");
        let row = world.row_with("serverId", "203.0.113.1:25565");
        assert_eq!(row["meta"], json!({"host": "play.example.com"}));

        fs::write(&hosts, "203.0.113.2 play.example.com\n").unwrap();
        assert_eq!(world.row_with("ip", "203.0.113.2")["name"], "New");
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn a_minecraft_name_is_followed_through_its_srv_record() {
    isolated(|desk| {
        desk.sh("ip address add 203.0.113.1/32 dev lo");
        let _dns = cover(&desk, "/etc/resolv.conf", "nameserver 127.0.0.1\n");
        let _hosts = cover(&desk, "/etc/hosts", "203.0.113.1 node7.example.net\n");
        let port = Arc::new(AtomicU16::new(25570));
        let record = "_minecraft._tcp.play.example.com";
        name_server("127.0.0.1:53", record, "node7.example.net", port.clone());
        let _mocks = [
            Mock::minecraft("203.0.113.1:25570", "Old"),
            Mock::minecraft("203.0.113.1:25571", "New"),
        ];
        let world = World::new("none");
        let _host = world.announce("--minecraft play.example.com");
        let row = world.row_with("serverId", "203.0.113.1:25570");
        assert_eq!(row["meta"], json!({"host": "play.example.com"}));

        port.store(25571, Ordering::Relaxed);
        assert_eq!(world.row_with("port", 25571)["name"], "New");

        let with_port = failure(&mut world.command("doctor --minecraft play.example.com:25570"));
        assert!(with_port.contains("does not resolve"), "{with_port}");
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn sixteen_locations_over_a_slow_uplink_measure_as_one_does_alone() {
    isolated(|desk| {
        let home = namespace::Host::new();
        desk.link("uplink", "192.0.2.1/24", &home, "192.0.2.2/24");
        home.sh("tc qdisc add dev uplink root tbf rate 256kbit burst 600 limit 100000");
        let mut served = Served::start(&["--listen", "0.0.0.0:8080", "--plain-http"]);
        served.url = "http://127.0.0.1:8080".into();
        let measure_with = |ids: std::ops::Range<u32>| {
            for id in ids {
                served.json(&format!("location add l{id} --ping-url ws://192.0.2.1:8080/ws/"));
            }
            let output = home.run("latency --json --url http://192.0.2.1:8080");
            serde_json::from_slice::<BTreeMap<String, u32>>(&output.stdout).unwrap()
        };
        let alone = measure_with(0..1)["l0"];
        let together = measure_with(1..16);
        assert_eq!(together.len(), 16);
        assert!(together.values().all(|&ms| ms <= alone + 10), "{alone} alone, but {together:?}");
    });
}

#[test]
fn a_host_at_its_cap_moves_to_another_port_and_the_next_gets_in_once_there_is_room() {
    let world = World::new("none");
    world.served.json("app set game --max-servers 1");
    let server = Description { name: "Attic".into(), port: 7777, ..Default::default() };
    let mut config =
        HostConfig::new().list(&Service::new(&world.served.url).unwrap(), world.token());
    config.list.as_mut().unwrap().secret = "a secret of the test".parse().ok();
    let mut first = Host::start(server, config).unwrap();
    world.row_with("port", 7777);
    first.update(|server| server.port = 7778).unwrap();
    world.row_with("port", 7778);

    let second = world.announce("--name Barn --port 7779");
    second.line_with("capped");
    first.shutdown(Duration::from_secs(30)).unwrap();
    world.row_with("name", "Barn");
}
