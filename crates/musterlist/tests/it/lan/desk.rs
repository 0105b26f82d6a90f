//! One machine with no network: what the commands take, and what they print.

use std::net::UdpSocket;
use std::time::Duration;

use musterlist_lan::ServerInfo;
use musterlist_lan::beacon::{Packet, game_id};
use musterlist_lan::socket::LanAnnouncer;
use serde_json::{Value, json};

use super::namespace::{Running, isolated, text};

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn every_flag_reaches_the_row() {
    isolated(|desk| {
        let key = "ab".repeat(32);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("\u{feff}# ours\r\nattic.example {key}\r\n")).unwrap();
        let options = format!("--lan-port 9000 --known-hosts {}", file.path().display());
        let server = desk.announce(&format!(
            "--name Attic --port 7777 --players 3 --max-players 70000 --game-version 1.4.2 --wire 2 \
             --modes 0x9 --flags 3 --contact upstairs --key {key} --lan-port 9000"
        ));

        let rows = desk.browse(&options);
        let instance = rows[0]["instance"].as_u64().unwrap();
        let expected = json!({
            "serverId": "127.0.0.1:7777", "name": "Attic", "ip": "127.0.0.1", "port": 7777,
            "players": 3, "maxPlayers": 65535, "version": "1.4", "meta": null, "identityKey": key,
            "instance": instance, "sources": ["lan"], "addresses": ["127.0.0.1:7777"],
            "knownHost": "attic.example",
            "beacon": {
                "game": game_id("demo").unwrap(), "wire": 2, "major": 1, "minor": 4, "port": 7777,
                "players": 3, "capacity": 65535, "modes": 9, "flags": 3, "instance": instance,
                "name": "Attic", "contact": "upstairs", "key": key,
            },
        });
        assert_eq!(rows, [expected]);

        let table = text(&desk.run(&format!("browse --game demo {options}")).stdout);
        let cells = "Attic 3/65535 1.4 127.0.0.1:7777 \
                     login needed, open for sign-up, claims the key of attic.example upstairs";
        assert!(table.lines().nth(1).unwrap().split_whitespace().eq(cells.split(' ')), "{table}");
        server.stop();
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn two_browsers_see_three_servers() {
    isolated(|desk| {
        let _servers =
            [1, 2, 3].map(|n| desk.announce(&format!("--name Same --port 777{n} --players {n}")));
        let ports = || desk.browse("").iter().map(|row| row["port"].clone()).collect::<Vec<_>>();
        std::thread::scope(|scope| {
            for browser in [scope.spawn(ports), scope.spawn(ports)] {
                assert_eq!(browser.join().unwrap(), [7773, 7772, 7771]);
            }
        });
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn a_probe_to_the_limited_broadcast_address_is_answered_from_the_beacon_port() {
    isolated(|desk| {
        let _server = desk.announce("--name Attic --port 7777");
        let probe = [&b"NCB1\x02\x0a"[..], &game_id("demo").unwrap().to_le_bytes()].concat();
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_broadcast(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        for junk in [&[][..], &[0; 2000], b"NCB1\x02\x0a"] {
            socket.send_to(junk, "127.0.0.1:9901").unwrap();
        }
        socket.send_to(&probe, "255.255.255.255:9901").unwrap();

        let mut buffer = [0; 600];
        let (length, source) = socket.recv_from(&mut buffer).unwrap();
        let Ok(Packet::Announce(announce)) = Packet::parse(&buffer[..length]) else { panic!() };
        assert_eq!((announce.name, announce.contact), ("Attic".into(), "".into()));
        assert_eq!(source.port(), 9901);
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn watching_tells_of_a_restart_and_listening_hears_every_game() {
    isolated(|desk| {
        let table = Running::start(desk.musterlist("browse --watch"));
        table.logs("listening to every game");
        let events = Running::start(desk.musterlist("browse --game demo --watch --json"));
        for (name, event) in [("First", "found"), ("Second", "restarted")] {
            let server = desk.announce(&format!("--name {name} --port 7777"));
            let line: Value = serde_json::from_str(&events.prints("")).unwrap();
            assert_eq!([&line["event"], &line["server"]["name"]], [event, name]);
            assert!(table.prints(name).starts_with(&format!("{:#010x}", game_id("demo").unwrap())));
            server.stop();
        }
        events.stop();
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn names_are_cleaned_shortened_whole_and_cannot_drive_a_terminal() {
    isolated(|desk| {
        let kept = "n".repeat(62);
        let arguments =
            format!("announce --game demo --port 7777 --name \x1b[2J\u{9b}1m\n{kept}🎮");
        let server = Running::start(desk.musterlist(&arguments));
        let warning = server.logs("shortened");
        server.logs("beacons go to");
        assert_eq!(desk.browse("")[0]["beacon"]["name"], kept);

        // Another program's beacon may hold anything.
        let name = "\x1b[2Jnnn\u{9b}1m".into();
        let raw = ServerInfo {
            game: game_id("demo").unwrap(),
            port: 7778,
            players: 1,
            name,
            ..Default::default()
        };
        let mut stranger = LanAnnouncer::open(raw, Default::default()).unwrap();
        std::thread::spawn(move || {
            loop {
                stranger.poll();
                stranger.wait(Duration::MAX);
            }
        });
        assert_eq!(desk.browse("")[0]["name"], "nnn");
        let [table, json] =
            ["", " --json"].map(|flag| desk.run(&format!("browse --game demo{flag}")));
        for shown in [warning, text(&table.stdout), text(&json.stdout)] {
            assert!(shown.contains("nnn") && !shown.contains(['\x1b', '\u{9b}']), "{shown:?}");
        }
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn finding_nothing_says_where_it_looked() {
    isolated(|desk| {
        let output = desk.run("browse --game demo --json --to 192.0.2.1");
        assert_eq!((output.status.code(), text(&output.stdout).trim()), (Some(0), "[]"));
        let hint = text(&output.stderr);
        for part in
            ["127.255.255.255:9901 (lo)", "192.0.2.1:9901 (unicast): cannot send", "firewall"]
        {
            assert!(hint.contains(part), "{hint}");
        }
    });
}

#[test]
#[ignore = "needs network namespaces; scripts/test runs it"]
fn failures_name_their_cause() {
    isolated(|desk| {
        let _holder = UdpSocket::bind("0.0.0.0:9000").unwrap();
        let announce = "announce --game demo --name Attic --port 7777";
        for (arguments, cause) in [
            (format!("{announce} --lan-port 9000"), "cannot open UDP port 9000"),
            (format!("{announce} --lan-port 7777"), "cannot share port 7777"),
            (format!("{announce} --contact {}", "c".repeat(65)), "--contact is over 64 bytes"),
            (format!("{announce} --key abcd"), "64 hex digits"),
            (format!("{announce} --allow-from everyone"), "192.0.2.0/24"),
            ("browse --game 4294967296".into(), "a number up to 4294967295"),
            ("browse --known-hosts /nonexistent".into(), "--known-hosts /nonexistent"),
            ("browse --lan-port 9000".into(), "cannot open UDP port 9000"),
        ] {
            let output = desk.run(&arguments);
            let message = text(&output.stderr);
            assert!(!output.status.success() && message.contains(cause), "{arguments}: {message}");
        }
        assert!(desk.run("browse --game demo --lan-port 9000 --seconds 0").status.success());
    });
}
