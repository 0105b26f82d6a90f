//! Stand-ins for games, written from the published formats and sharing no code with our readers.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::World;
use crate::service::output;

/// It keeps its port while it is stopped, so that nobody else comes to answer there.
pub(super) struct Mock {
    pub(super) address: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    stopped: AtomicBool,
    players: AtomicU8,
}

impl Mock {
    pub(super) fn set_running(&self, running: bool) {
        self.state.stopped.store(!running, Relaxed);
    }

    pub(super) fn set_players(&self, players: u8) {
        self.state.players.store(players, Relaxed);
    }

    /// A Source server that demands a challenge, and sends the optional fields too.
    pub(super) fn a2s(address: &str, name: &str) -> Self {
        let socket = UdpSocket::bind(address).unwrap();
        let mock = Self { address: socket.local_addr().unwrap(), state: Arc::default() };
        let (state, name) = (mock.state.clone(), name.to_owned());
        thread::spawn(move || {
            let mut buffer = [0; 1400];
            while let Ok((length, source)) = socket.recv_from(&mut buffer) {
                let challenge = (u32::from(source.port()) * 40_503).to_le_bytes();
                let answer = match buffer[..length]
                    .strip_prefix(b"\xff\xff\xff\xffTSource Engine Query\0")
                {
                    _ if state.stopped.load(Relaxed) => continue,
                    None => continue,
                    Some(given) if given != challenge => {
                        [&b"\xff\xff\xff\xffA"[..], &challenge].concat()
                    }
                    Some(_) => [
                        &b"\xff\xff\xff\xffI\x11"[..],
                        name.as_bytes(),
                        b"\0de_dust\0cstrike\0Counter-Strike: Source\0\xf0\0",
                        &[state.players.load(Relaxed), 16, 2, b'd', b'l', 1, 0],
                        b"1.0.0.22\0\xa0\x87\x69alltalk\0",
                    ]
                    .concat(),
                };
                _ = socket.send_to(&answer, source);
            }
        });
        mock
    }

    /// A Minecraft server with a formatted message and an icon. Stopped, it hangs.
    pub(super) fn minecraft(address: &str, name: &str) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let mock = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let (state, name) = (mock.state.clone(), name.to_owned());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let status = json!({
                    "version": {"name": "1.21.4", "protocol": 769},
                    "players": {"max": 20, "online": state.players.load(Relaxed)},
                    "description": {"text": "§6", "extra": [{"text": name, "bold": true}]},
                    "favicon": format!("data:image/png;base64,{}", "A".repeat(20_000)),
                });
                let status = Some(status).filter(|_| !state.stopped.load(Relaxed));
                thread::spawn(move || tell_status(&mut stream, status));
            }
        });
        mock
    }
}

fn tell_status(stream: &mut TcpStream, status: Option<Value>) -> io::Result<()> {
    let mut read_short_packet = || {
        let mut length = [0];
        stream.read_exact(&mut length)?;
        let mut packet = vec![0; length[0].into()];
        stream.read_exact(&mut packet).map(|()| packet)
    };
    let (handshake, request) = (read_short_packet()?, read_short_packet()?);
    if let (Some(status), [0, .., 1], [0]) = (status, &handshake[..], &request[..]) {
        let sized = |bytes: &[u8]| {
            let n = bytes.len();
            [&[n as u8 | 0x80, (n >> 7) as u8 | 0x80, (n >> 14) as u8], bytes].concat()
        };
        let packet = sized(&[&[0], &*sized(status.to_string().as_bytes())].concat());
        packet.chunks(1500).try_for_each(|piece| stream.write_all(piece))?;
    }
    io::copy(stream, &mut io::sink()).map(drop)
}

/// A name server at `address` that knows one name's SRV record, whose time to live is 0.
#[cfg(target_os = "linux")]
pub(super) fn name_server(
    address: &str,
    name: &str,
    target: &str,
    port: Arc<std::sync::atomic::AtomicU16>,
) {
    let encode = |name: &str| -> Vec<u8> {
        let labels = name.split('.').chain([""]);
        labels.flat_map(|label| [&[label.len() as u8], label.as_bytes()].concat()).collect()
    };
    let (socket, target) = (UdpSocket::bind(address).unwrap(), encode(target));
    let srv_question = [&encode(name)[..], &[0, 33, 0, 1]].concat();
    thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((_, source)) = socket.recv_from(&mut query) {
            let name_length = query[12..].iter().position(|&byte| byte == 0).unwrap() + 1;
            let (id, question) = (&query[..2], &query[12..12 + name_length + 4]);
            let answer = if question.eq_ignore_ascii_case(&srv_question) {
                let data = [&[0, 0, 0, 5][..], &port.load(Relaxed).to_be_bytes(), &target].concat();
                let record = [0xc0, 12, 0, 33, 0, 1, 0, 0, 0, 0, 0, data.len() as u8];
                [id, &[0x85, 0x80, 0, 1, 0, 1, 0, 0, 0, 0], question, &record, &data].concat()
            } else {
                let no_such_name = [0x85, 0x83, 0, 1, 0, 0, 0, 0, 0, 0];
                [id, &no_such_name, question].concat()
            };
            _ = socket.send_to(&answer, source);
        }
    });
}

/// A way to `target` on which every request is held up by `delay`.
pub(super) fn detour(target: &str, delay: Duration) -> SocketAddr {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), target.to_owned());
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&target).unwrap();
            let back = (far.try_clone().unwrap(), near.try_clone().unwrap(), Duration::ZERO);
            for (mut from, mut to, delay) in [back, (near, far, delay)] {
                thread::spawn(move || {
                    let mut buffer = [0; 4096];
                    while let Ok(length @ 1..) = from.read(&mut buffer) {
                        thread::sleep(delay);
                        _ = to.write_all(&buffer[..length]);
                    }
                    to.shutdown(Shutdown::Both)
                });
            }
        }
    });
    address
}

/// What the script prints as JSON, given the mock's port.
fn third_party(script: &str, mock: &Mock) -> Value {
    let script = format!("import json\nport = {}\n{script}", mock.address.port());
    serde_json::from_str(&output(Command::new("python3").args(["-c", &script]))).unwrap()
}

#[test]
#[ignore = "needs python-a2s; scripts/test runs it"]
fn python_a2s_reads_the_source_mock_as_we_do() {
    let (world, mock) = (World::new("none"), Mock::a2s("127.0.0.1:0", "Größe 🎮"));
    mock.set_players(5);
    let _announce = world.announce(&format!("--port 27015 --a2s {}", mock.address));
    let theirs = third_party(
        "import a2s\ni = a2s.info(('127.0.0.1', port), timeout=30)
print(json.dumps([i.server_name, i.player_count, i.max_players, i.version,
    {'map': i.map_name, 'bots': i.bot_count, 'password': i.password_protected}]))",
        &mock,
    );
    let row = world.row_with("players", 5);
    assert_eq!(
        json!([row["name"], row["players"], row["maxPlayers"], row["version"], row["meta"]]),
        theirs
    );
}

#[test]
#[ignore = "needs mcstatus; scripts/test runs it"]
fn mcstatus_reads_the_minecraft_mock_as_we_do() {
    let (world, mock) = (World::new("none"), Mock::minecraft("127.0.0.1:0", "Größe 🎮"));
    mock.set_players(5);
    let _announce = world.announce(&format!("--minecraft {}", mock.address));
    let theirs = third_party(
        "import mcstatus\ns = mcstatus.JavaServer('127.0.0.1', port, timeout=30).status()
print(json.dumps([s.motd.to_plain(), s.players.online, s.players.max, s.version.name]))",
        &mock,
    );
    let row = world.row_with("players", 5);
    assert_eq!(json!([row["name"], row["players"], row["maxPlayers"], row["version"]]), theirs);
}
