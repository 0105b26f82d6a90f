//! The `enet` probe against real ENet games, on the one port that the engine owns.

use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::harness::{Harness, Responder, eventually};
use crate::probes::{CLOSED_PORT, probe_error};

const GAMES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/games");

struct Game {
    child: Child,
    port: u16,
    lines: Arc<Mutex<Vec<String>>>,
}

impl Game {
    fn start(command: &mut Command) -> Self {
        let (output, writer) = std::io::pipe().unwrap();
        command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let mut game = Self { child: command.spawn().unwrap(), port: 0, lines: Arc::default() };
        let lines = game.lines.clone();
        std::thread::spawn(move || {
            let output = BufReader::new(output).lines().map_while(Result::ok);
            output.for_each(|line| lines.lock().unwrap().push(line));
        });
        game.port = eventually("the game's port", || {
            game.lines().iter().find_map(|line| line.strip_prefix("port ")?.parse().ok())
        });
        game
    }

    fn libenet(arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("game");
        let mut cc = Command::new("cc");
        cc.args(["-Wall", "-Wextra", "-Werror", &format!("{GAMES}/enet_server.c"), "-lenet", "-o"]);
        assert!(cc.arg(&program).status().unwrap().success());
        Self::start(Command::new(program).args(arguments))
    }

    fn lines(&self) -> Vec<String> {
        self.lines.lock().unwrap().clone()
    }

    /// Lists the game in an open app, as a player at home would.
    #[track_caller]
    fn is_listed(&self) {
        let service = Harness::new();
        let app = service.app(json!({"verification": "enet", "open": true}));
        let fields = json!({"serverId": "home", "port": self.port, "queryPort": CLOSED_PORT});
        service.heartbeat(&app, fields).send().ok();
        service.verdict(&app, "home", "verified");
        assert_eq!(service.ids(&app, ""), ["home"]);
    }

    #[track_caller]
    fn saw_nobody_join(&self) {
        std::thread::sleep(std::time::Duration::from_millis(300));
        assert!(!self.lines().concat().contains("event"), "{:?}", self.lines());
    }
}

impl Drop for Game {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

#[test]
#[ignore = "needs libenet; scripts/test runs it"]
fn a_libenet_game_verifies_and_gets_its_only_slot_back() {
    for game in [Game::libenet(&[]), Game::libenet(&["compress"])] {
        for round in 1..=3 {
            game.is_listed();
            eventually("the slot to be free", || {
                let last = game.lines().pop()?;
                let received = last.strip_prefix("received ")?.strip_suffix(", taken 0")?;
                (received.parse::<u32>().ok()? >= 2 * round).then_some(())
            });
        }
        game.saw_nobody_join();
    }
}

#[test]
#[ignore = "needs godot3-server; scripts/test runs it"]
fn a_godot_game_verifies_in_every_compression_mode() {
    for compression in 0..=4 {
        let home = tempfile::tempdir().unwrap();
        let port = UdpSocket::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut godot = Command::new("godot3-server");
        godot.args(["--script", &format!("{GAMES}/godot_server.gd")]).current_dir(&home);
        godot.env("HOME", home.path()).env("PORT", port.to_string());
        let game = Game::start(godot.env("COMPRESSION", compression.to_string()));
        game.is_listed();
        // It has one slot, so it can answer again only if that was freed.
        game.is_listed();
        game.saw_nobody_join();
    }
}

/// A compressed VERIFY_CONNECT for `connect`, with `mistake` XORed into its header.
fn compressed_answer(connect: &[u8], mistake: u16) -> Option<Vec<u8>> {
    // Our disconnects are 10 bytes, and get no answer.
    let peer_id = connect.get(8..10).filter(|_| connect.len() > 10)?;
    let header = (0xd000 | u16::from_be_bytes([peer_id[0], peer_id[1]])) ^ mistake;
    Some([&header.to_be_bytes()[..], &[0x5a; 38]].concat())
}

#[test]
fn only_an_answer_to_our_own_request_verifies() {
    let game = Responder::new(|connect| compressed_answer(connect, 0));
    assert_eq!(probe_error("enet", json!({"port": game.port})), None);

    let mut rng = rand::rngs::StdRng::seed_from_u64(7);
    let impostors = [
        Responder::echo(),
        Responder::new(move |_| Some((0..rng.random_range(0..64)).map(|_| rng.random()).collect())),
        Responder::new(|connect| compressed_answer(connect, 1)),
        Responder::new(|connect| {
            let header = compressed_answer(connect, 0x4000)?;
            Some([&header[..4], &[0x83, 0xff], &[0; 42]].concat())
        }),
    ];
    std::thread::scope(|threads| {
        for port in impostors.iter().map(|impostor| impostor.port) {
            threads.spawn(move || {
                let error = probe_error("enet", json!({"port": port})).unwrap();
                assert!(
                    error.starts_with(&format!("enet probe of 127.0.0.1:{port}: a wrong answer"))
                );
            });
        }
        assert!(probe_error("enet", json!({"port": CLOSED_PORT})).unwrap().contains("refused"));
    });
}

#[test]
fn a_game_on_enet_csharp_verifies_and_gets_its_slot_back() {
    let is_freed = Arc::new(Mutex::new(false));
    let record = is_freed.clone();
    // It reads bit 15 as part of the peer id, and so ignores ENet's own form.
    let game = Responder::new(move |packet| match packet {
        [0x4f, 0xff, _, _, 0x82, 0xff, _, _, high, low, ..] => {
            let start = [0x50 | high, *low, 0, 0, 0x83, 0xff, 0, 1, 0, 5, 1, 1];
            Some([&start[..], &packet[12..48]].concat())
        }
        [0x10, 5, 0x44, ..] => {
            *record.lock().unwrap() = true;
            None
        }
        _ => None,
    });
    assert_eq!(probe_error("enet", json!({"port": game.port})), None);
    eventually("the disconnect", || is_freed.lock().unwrap().then_some(()));
}
