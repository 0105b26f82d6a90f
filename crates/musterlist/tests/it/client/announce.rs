//! One server, listed by `announce`.

use std::fs;
use std::net::UdpSocket;

use serde_json::json;

use super::mocks::Mock;
use super::{World, game_socket};
use crate::service::{Process, Served, failure};

#[test]
fn a_server_is_verified_listed_and_gone_on_sigterm() {
    let (world, (_game, port), key) = (World::new("udp-echo"), game_socket(), "ab".repeat(32));
    let mut host = world.announce(&format!(
        "--name Attic --port {port} --players 3 --max-players 8 --game-version 1.4.2 --key {key} \
         --server-id attic --meta wave=7 --meta rule=a=b --host play.example.com"
    ));
    host.line_with(&format!("listed at 127.0.0.1:{port}"));
    let expected = json!({
        "serverId": "attic", "name": "Attic", "ip": "127.0.0.1", "port": port, "players": 3,
        "maxPlayers": 8, "version": "1.4.2", "identityKey": key,
        "meta": {"wave": "7", "rule": "a=b", "host": "play.example.com"},
    });
    assert_eq!(world.rows(), [expected]);

    host.signal("TERM");
    assert!(host.wait().success() && world.rows().is_empty());
    assert!(!host.text().contains(world.token()));
}

#[test]
fn a_host_is_never_told_listed_before_its_probe_has_passed() {
    let (world, (_game, port)) = (World::new("udp-echo"), game_socket());
    let squatter = UdpSocket::bind(("127.0.0.1", port + 1)).unwrap();
    let host = world.announce(&format!("--name Attic --port {port}"));
    let line = host.line_with("unverified");
    assert!(line.contains(&format!("UDP {}", port + 1)) && line.contains("--query-port"), "{line}");
    assert!(!host.text().contains("listed") && world.rows().is_empty());

    drop(squatter);
    host.line_with("listed at");
}

#[test]
fn an_app_with_no_echo_gets_no_echo_port_and_its_own_probe_error() {
    let (world, (_game, port)) = (World::new("enet"), game_socket());
    let host = world.announce(&format!("--name Attic --port {port}"));
    host.line_with(&format!("unverified: enet probe of 127.0.0.1:{port}"));
    UdpSocket::bind(("127.0.0.1", port + 1)).expect("the port above the game's stays free");
}

#[test]
fn heartbeats_leave_from_the_games_address() {
    let (world, (_game, port)) = (World::new("udp-echo"), game_socket());
    let _host = world.announce(&format!("--name Second --port {port} --bind 127.0.0.2"));
    world.row_with("ip", "127.0.0.2");
}

#[test]
fn hosts_return_to_a_service_that_comes_back_empty() {
    let mut world = World::on(Served::start(&["--server-ttl", "6"]), "none");
    let host = world.announce("--name Attic --port 7777");
    host.line_with("listed at");
    let export = tempfile::NamedTempFile::new().unwrap();
    fs::write(&export, crate::service::output(&mut world.command("export"))).unwrap();
    world.served.process.kill();
    host.line_with("retrying");

    // The app is imported before the port is back, or the hosts would be told of a bad token.
    let mut empty = Served::start(&[]);
    crate::service::output(empty.command(["import"]).arg(export.path()));
    empty.process.kill();
    let listen = world.served.url.trim_start_matches("http://").to_owned();
    world.served = Served::start_in(empty.data.clone(), &["--listen", &listen]);
    world.row_with("name", "Attic");
}

#[test]
fn a_status_file_overrides_the_flags_and_a_bad_one_changes_nothing() {
    let (world, folder) = (World::new("none"), tempfile::tempdir().unwrap());
    let file = folder.path().join("status.json");
    let flags = "--name Flag --port 7777 --max-players 8 --status-file";
    let host = world.announce(&format!("{flags} {}", file.display()));
    host.line_with("No such file");
    world.row_with("name", "Flag");

    fs::write(&file, "\u{feff}{\r\n\"players\": 5.0, \"name\": \"File\", \"port\": 7778}\r\n")
        .unwrap();
    let good = world.row_with("players", 5);
    assert_eq!(
        json!([good["name"], good["maxPlayers"], good["serverId"]]),
        json!(["File", 8, "127.0.0.1:7778"])
    );

    for (content, cause) in [
        (r#"{"players": 6, "na"#, "EOF while parsing a string"),
        (r#"{"players":-1}"#, "players must be"),
    ] {
        fs::write(&file, content).unwrap();
        assert!(host.line_with(cause).contains("keeping the last good state"));
        assert_eq!(world.rows(), std::slice::from_ref(&good));
    }
    fs::write(&file, r#"{"players": 7, "max_players": 9}"#).unwrap();
    host.line_with("max_players is no heartbeat field");
    assert_eq!(world.row_with("players", 7)["name"], "Flag");
}

#[test]
fn a_source_server_is_verified_on_its_query_port_and_listed_only_while_it_answers() {
    let (world, mock) =
        (World::new("a2s"), Mock::a2s("127.0.0.1:0", &format!("\x01{}", "n".repeat(150))));
    let (_game, port) = game_socket();
    let host = world.announce(&format!(
        "--port {port} --a2s localhost:{} --meta region=eu",
        mock.address.port()
    ));
    let row = world.row_with("name", "n".repeat(99));
    assert_eq!(json!([row["maxPlayers"], row["version"]]), json!([16, "1.0.0.22"]));
    assert_eq!(row["meta"], json!({"region": "eu", "map": "de_dust", "bots": 2, "password": true}));

    mock.set_running(false);
    world.becomes_empty();
    host.line_with("no Source query (A2S_INFO) answer from localhost");
    mock.set_players(9);
    mock.set_running(true);
    world.row_with("players", 9);
}

#[test]
fn a_wrapped_game_is_listed_while_it_runs_and_its_status_is_ours() {
    let (world, folder) = (World::new("none"), tempfile::tempdir().unwrap());
    let wrap = |script: &str| {
        let mut command = world.command("announce --name Attic --port 7777 -- sh -c");
        let game = Process::spawn(command.arg(script).current_dir(&folder));
        game.line_with("listed at");
        game
    };
    let mut game =
        wrap("echo \"token=$MUSTERLIST_TOKEN.\"; until [ -e end ]; do sleep 0.1; done; exit 7");
    game.line_with("token=.");
    fs::write(folder.path().join("end"), "").unwrap();
    assert_eq!((game.wait().code(), world.rows().len()), (Some(7), 0));

    for (signal, trap, code) in
        [("TERM", "trap 'exit 3' TERM", 3), ("INT", "trap 'exit 4' INT", 4), ("TERM", ":", 143)]
    {
        let mut game =
            wrap(&format!("{trap}; echo ready; for n in $(seq 600); do sleep 0.1; done"));
        game.line_with("ready");
        game.signal(signal);
        assert_eq!((game.wait().code(), world.rows().len()), (Some(code), 0));
    }
}

#[cfg(unix)]
#[test]
fn a_second_sigterm_does_not_cut_the_delist_short() {
    let world = World::new("none");
    let mut host = world.announce("--name Attic --port 7777");
    host.line_with("listed at");
    // With the service frozen, the delist is still under way when the second signal comes.
    world.served.process.signal("STOP");
    (0..2).for_each(|_| host.signal("TERM"));
    world.served.process.signal("CONT");
    assert_eq!((host.wait().code(), world.rows().len()), (Some(0), 0));
}

#[test]
fn mistakes_end_the_command_and_name_their_cure() {
    let world = World::new("none");
    for (flags, cause) in [
        ("--port 1", "--name is required"),
        ("--name A", "--port is required"),
        ("--name A --port 1 --token=", "--game ID"),
        ("--name A --port 1 --token dsc_unknown", "HTTP 401"),
        ("--name A --port 1 --url 127.0.0.1:1", "https://list.example.com"),
        ("--name A --port 1 --server-id a/b", "serverId must be"),
        ("--name A --port 1 --players 1000001", "players must be"),
        ("--name A --port 1 --meta wave", "KEY=VALUE"),
        ("--port 1 --a2s 27015", "127.0.0.1:27015"),
        ("--name A --port 1 -- /nonexistent", "cannot run /nonexistent"),
    ] {
        let message = failure(&mut world.command(&format!("announce {flags}")));
        assert!(message.contains(cause), "{flags}: {message}");
    }
}
