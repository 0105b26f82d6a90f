//! `browse` and `latency` on the list.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread;
use std::time::Duration;

use musterlist_client::{Query, Service};
use serde_json::{Value, json};

use super::mocks::detour;
use super::{World, column};
use crate::service::{Process, failure, musterlist, output};

/// Adds the locations `near` and `far`, which are the service's own `/ws/` by two ways.
pub(super) fn add_locations(world: &World) {
    let near = world.served.url.trim_start_matches("http://");
    let far = detour(near, Duration::from_millis(400)).to_string();
    for (id, address) in [("near", near), ("far", &far)] {
        output(&mut world.command(&format!("location add {id} --ping-url ws://{address}/ws/")));
    }
}

#[test]
fn each_filter_and_order_reaches_the_service() {
    let world = World::new("none");
    for (name, players, version, wave) in
        [("Straße", 8, "1.4.2", 9), ("Attic", 3, "1.4.2", 5), ("Barn", 5, "1.5", 2)]
    {
        world.list(json!({"name": name, "serverId": wave.to_string(), "players": players, "version": version, "meta": {"wave": wave}}));
    }
    for (flags, expected) in [
        ("", &["Straße", "Barn", "Attic"][..]),
        ("--sort name --limit 2", &["Attic", "Barn"]),
        ("--sort -meta.wave --all", &["Straße", "Attic", "Barn"]),
        ("--sort -updatedAt --all --ids 5", &["Attic"]),
        ("--search STRASSE", &["Straße"]),
        ("--game-version 1.4.2 --has-slots", &["Attic"]),
        ("--where wave>=5 --where wave!=9", &["Attic"]),
        ("--search àttic", &["Attic"]),
        ("--min-free-slots 4", &["Attic"]),
        ("--family 6", &[]),
        ("--tag official", &[]),
        ("--search nothing", &[]),
        ("--ids=", &[]),
    ] {
        assert_eq!(column(&world.browse(flags), "name"), expected, "{flags}");
    }
    let expected = json!({
        "serverId": "2", "name": "Barn", "ip": "127.0.0.1", "port": 7777, "players": 5, "maxPlayers": 8,
        "version": "1.5", "meta": {"wave": 2}, "sources": ["list"], "addresses": ["127.0.0.1:7777"], "knownHost": null,
    });
    assert_eq!(world.browse("--ids 2"), [expected]);
}

#[test]
fn a_row_shows_its_tags_its_room_and_both_addresses() {
    let mut page = page_with("Attic");
    let more = json!({"maxPlayers": 0, "unlimited": true, "locked": true, "tags": ["eu", "official"],
                      "addresses": ["192.0.2.1:1", "[2001:db8::1]:1"]});
    page["servers"][0].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    let browse =
        |flags| output(&mut browse_scripted_service(vec![("200 OK", page.clone())], flags));

    let table = browse(&[]);
    let cells = "Attic 0/any 192.0.2.1:1 [2001:db8::1]:1 eu,official locked";
    assert!(table.lines().nth(1).unwrap().split_whitespace().eq(cells.split(' ')), "{table}");
    let json = browse(&["--json"]);
    assert_eq!(json.matches(r#""addresses""#).count(), 1, "{json}");
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()[0]["addresses"], more["addresses"]);
}

#[test]
fn a_crawl_meets_each_lasting_server_once_while_others_come_and_go() {
    let world = World::new("none");
    let service = Service::new(&world.served.url).unwrap();
    let list = |id: String, players: usize| {
        let body =
            json!({"name": "n", "serverId": id, "port": 1, "players": players, "maxPlayers": 8});
        service
            .request::<Value>(
                "POST",
                "/v1/heartbeat",
                Some(world.token()),
                Some(body.to_string().as_bytes()),
            )
            .unwrap();
    };
    (0..1100).for_each(|n| list(format!("s{n:04}"), n % 7));
    assert_eq!(world.browse("--all").len(), 1100);
    assert_eq!(world.browse("--all --sort updatedAt").len(), 1100);
    assert_eq!(world.browse("--limit 600").len(), 600);

    let mut seen = BTreeSet::new();
    for (n, row) in service.crawl(world.id(), &Query::new()).enumerate() {
        let id = row.unwrap().server_id;
        if n % 50 == 0 {
            assert!(service.delist(world.token(), &id).unwrap());
            list(format!("s{:04}", 1099 - n / 2), 8);
        }
        assert!(seen.insert(id));
    }
    assert_eq!(seen.len(), 1100);
}

#[test]
fn latency_is_measured_and_a_dead_location_left_out() {
    let world = World::new("none");
    add_locations(&world);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    output(&mut world.command(&format!(
        "location add dead --ping-url ws://{}/ws/",
        silent.local_addr().unwrap()
    )));
    let measured = world.served.json("latency");
    let [near, far] = ["near", "far"].map(|id| measured[id].as_u64().unwrap());
    assert!(near >= 1 && near < far && far >= 400 && measured.get("dead").is_none(), "{measured}");

    output(&mut world.command("location remove dead"));
    for (port, location) in [(1, "far"), (2, "near"), (3, "nowhere")] {
        world.list(json!({"name": location, "port": port, "meta": {"location": location}}));
    }
    assert_eq!(column(&world.browse("--sort latency"), "name"), ["near", "far", "nowhere"]);
    assert_eq!(column(&world.browse("--max-latency 399"), "name"), ["near"]);
}

#[test]
fn rows_come_with_a_warning_while_no_location_answers() {
    let world = World::new("none");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}/ws/", silent.local_addr().unwrap());
    output(&mut world.command(&format!("location add dead --ping-url {url}")));
    world.list(json!({"name": "Attic"}));
    let browse = format!("browse --app {} --sort latency", world.id());
    let done = world.command(&browse).output().unwrap();
    assert!(done.status.success() && String::from_utf8_lossy(&done.stdout).contains("Attic"));
    assert!(String::from_utf8_lossy(&done.stderr).contains("no location could be measured"));
}

#[test]
fn a_favourite_that_moves_is_found_by_its_id_and_an_outage_loses_no_row() {
    let mut world = World::new("none");
    let browse =
        |flags: &str| world.command(&format!("browse --app {} --ids fav {flags}", world.id()));
    let (mut once, mut events, mut table) =
        (browse("--json"), browse("--watch --json"), browse("--watch"));
    world.list(json!({"name": "Attic", "serverId": "fav", "ip": "203.0.113.1"}));
    let (events, table) = (Process::spawn(&mut events), Process::spawn(&mut table));
    assert!(events.line_with("203.0.113.1").starts_with(r#"{"event":"found""#));
    world.list(json!({"name": "Attic", "serverId": "fav", "ip": "203.0.113.2"}));
    assert!(events.line_with("203.0.113.2").starts_with(r#"{"event":"updated""#));
    table.line_with("203.0.113.2");

    world.served.process.kill();
    events.line_with("stale: cannot reach");
    table.line_with("STALE");
    assert!(!events.text().contains("lost"));
    assert!(table.text().rsplit("NAME").next().unwrap().contains("Attic"));
    let message = failure(&mut once);
    assert!(message.contains("cannot reach") && !message.contains("[]"), "{message}");
}

/// `browse` against a service that gives these answers, each a status and a body, in turn.
fn browse_scripted_service(answers: Vec<(&'static str, Value)>, flags: &[&str]) -> Command {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (status, body) in answers {
            let (mut stream, _) = listener.accept().unwrap();
            // The request is read to its end, or closing the socket would reset the connection.
            BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
            let answer = format!("HTTP/1.1 {status}\r\nConnection: close\r\n\r\n{body}");
            // The command hangs up on an answer that is too large.
            let _ = stream.write_all(answer.as_bytes());
        }
    });
    let mut command = musterlist();
    command.args(["browse", "--app", "dscp_game", "--url", &url]).args(flags);
    command
}

fn page_with(name: &str) -> Value {
    json!({
        "error": false, "totalServers": 1, "returned": 1, "limit": 100, "offset": 0,
        "servers": [{"serverId": "a", "name": name, "ip": "192.0.2.1", "port": 1,
                     "players": 0, "maxPlayers": 1, "version": null, "meta": null}],
    })
}

/// `browse` against a service that gives one answer for each of `ages`, with that `staleSeconds`.
fn browse_stale_service(ages: &[Option<u32>], flags: &[&str]) -> Command {
    let answers = ages.iter().map(|age| {
        let mut page = page_with("Attic");
        if let Some(seconds) = *age {
            page["staleSeconds"] = seconds.into();
        }
        ("200 OK", page)
    });
    browse_scripted_service(answers.collect(), flags)
}

#[test]
fn a_service_can_neither_fill_the_memory_nor_forge_a_line() {
    let huge = vec![("200 OK", page_with(&"x".repeat(20_000_000)))];
    let message = failure(&mut browse_scripted_service(huge, &["--all"]));
    assert!(message.contains("an answer of over 8 MiB"), "{message}");

    let forged = vec![("403 No", json!({"error": true, "message": "no\nok: all is well"}))];
    let message = failure(&mut browse_scripted_service(forged, &["--all"]));
    assert_eq!(message, "error: no\u{fffd}ok: all is well (HTTP 403)\n");
}

#[test]
fn an_old_copy_of_the_list_adds_one_warning_and_changes_no_output() {
    for flags in [&[][..], &["--json"]] {
        let current = browse_stale_service(&[None], flags).output().unwrap();
        let stale = browse_stale_service(&[Some(200)], flags).output().unwrap();
        assert!(current.status.success() && stale.status.success());
        assert!(String::from_utf8_lossy(&stale.stdout).contains("Attic"));
        assert_eq!(stale.stdout, current.stdout);
        assert_eq!(String::from_utf8_lossy(&current.stderr), "");
        assert_eq!(
            String::from_utf8_lossy(&stale.stderr),
            "warning: the list may be out of date: the service last updated it 3m 20s ago\n"
        );
    }
}

#[test]
fn a_watch_warns_once_of_an_old_copy_and_tells_when_it_is_current() {
    let mut command = browse_stale_service(&[Some(60), Some(65), None], &["--watch"]);
    let watch = Process::spawn(&mut command);
    watch.line_with("last updated it 1m ago");
    watch.line_with("STALE: the service answers from an old copy");
    watch.line_with("the list is current again");
    assert_eq!(watch.text().matches("may be out of date").count(), 1, "{}", watch.text());
}

#[test]
fn what_hosts_send_reaches_the_terminal_as_text() {
    let world = World::new("none");
    let escape = "\x1b[2J\u{9b}\u{202e}<b>";
    world.list(json!({"name": "<script>", "version": escape, "meta": {"map": escape, escape: "javascript:x"}}));
    for flags in ["", "--json"] {
        let shown = output(
            &mut world.command(&format!("browse --app {} --sort meta.map {flags}", world.id())),
        );
        assert!(shown.contains("<script>") && shown.matches("<b>").count() >= 2, "{shown}");
        assert!(!shown.contains(['\x1b', '\u{9b}', '\u{202e}']), "{shown:?}");
    }
    assert_eq!(world.browse("")[0]["version"], escape);
    assert!(failure(&mut world.command("browse --app dscp_unknown")).contains("HTTP 404"));
}
