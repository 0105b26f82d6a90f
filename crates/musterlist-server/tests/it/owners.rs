//! Secrets, trusted tokens, counts and the newer heartbeat fields, over HTTP.

use serde_json::{Value, json};

use crate::harness::{App, Harness, Responder, eventually};

const SECRET: &str = "sixteen letters!";

fn open_app(harness: &Harness) -> App {
    harness.app(json!({"open": true, "verification": "udp-echo"}))
}

fn issue(harness: &Harness, app: &App, request: Value) -> App {
    let issued = harness.admin("POST", &format!("/apps/{}/tokens", app.id), request);
    App { id: app.id.clone(), token: issued["token"].as_str().unwrap().into() }
}

#[test]
fn a_secret_guards_its_entry_across_a_restart_and_is_never_shown_or_stored() {
    let (harness, echo) = (Harness::new(), Responder::echo());
    let app = open_app(&harness);
    let fields = json!({"serverId": "a", "port": echo.port, "visibility": "unlisted"});
    let beat = |harness: &Harness| harness.heartbeat(&app, fields.clone());
    let code = beat(&harness).header("Server-Secret", SECRET).send().ok()["joinCode"].clone();
    assert!(!harness.verdict(&app, "a", "verified").to_string().contains(SECRET));

    let data = harness.stop();
    for file in std::fs::read_dir(data.path()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(SECRET));
    }
    let harness = Harness::loading(data, |_| {});
    harness.loaded();
    beat(&harness).send().refused(403, "not_owner");
    beat(&harness).header("Server-Secret", &SECRET.repeat(2)).send().refused(403, "not_owner");
    harness.heartbeat(&app, json!({"port": echo.port})).send().refused(403, "not_owner");
    harness.delist(&app, "a").send().refused(403, "not_owner");
    let again = beat(&harness).header("Server-Secret", SECRET).send().ok();
    assert_eq!((&again["joinCode"], &again["verified"]), (&code, &json!("verified")));
    let from_elsewhere =
        harness.delist(&app, "a").from("192.0.2.9").header("Server-Secret", SECRET);
    assert_eq!(from_elsewhere.send().ok()["removed"], true);
}

#[test]
fn a_host_with_a_secret_leaves_no_row_at_its_old_address() {
    let harness = Harness::new();
    let app = open_app(&harness);
    let beat = |source, fields| {
        harness.heartbeat(&app, fields).from(source).header("Server-Secret", SECRET)
    };
    let first = beat("192.0.2.1", json!({})).send().ok()["serverId"].clone();
    let second = beat("192.0.2.2", json!({"serverId": first})).send().ok();
    assert_eq!(second["serverId"], "192.0.2.2:7777");
    assert_eq!(harness.live(&app, "192.0.2.1:7777"), Value::Null);
}

#[test]
fn two_families_are_one_row_that_each_filter_and_address_finds() {
    let harness = Harness::new();
    let app = harness.app(json!({}));
    let beat = |source, fields| {
        harness.heartbeat(&app, fields).from(source).header("Server-Secret", SECRET)
    };
    beat("2001:db8::7", json!({"serverId": "both"})).send().ok();
    assert_eq!((harness.ids(&app, "family=4").len(), harness.ids(&app, "family=6").len()), (0, 1));
    beat("203.0.113.7", json!({"serverId": "both", "port": 40000, "localPort": 7777})).send().ok();
    beat("2001:db8::7", json!({"serverId": "both", "players": 1})).send().ok();
    let row = &harness.get(&format!("/v1/apps/{}/servers/both", app.id)).ok()["server"];
    assert_eq!(row["addresses"], json!(["203.0.113.7:40000", "[2001:db8::7]:7777"]));
    assert_eq!(
        json!([row["ip"], row["port"], row["localPort"], row["players"]]),
        json!(["203.0.113.7", 40000, 7777, 1])
    );
    for query in ["family=4", "family=6", "q=203.0.113.7", "q=%5B2001:DB8::7%5D:7777", "q=both"] {
        assert_eq!(harness.ids(&app, query), ["both"], "{query}");
    }
    assert_eq!(harness.list(&app, "family=5").ok()["ignored"], json!(["family"]));
}

#[test]
fn only_a_token_gives_tags_and_a_tag_makes_it_trusted() {
    let (harness, echo) = (Harness::new(), Responder::echo());
    let app = open_app(&harness);
    let official = issue(&harness, &app, json!({"tags": ["official"], "label": "our fleet"}));
    let fields =
        json!({"serverId": "a", "ip": "127.0.0.1", "port": echo.port, "tags": ["official"]});
    harness.heartbeat(&app, fields.clone()).send().ok();
    assert_eq!(harness.verdict(&app, "a", "verified")["server"].get("tags"), None);
    assert!(harness.ids(&app, "tag=official").is_empty());

    // More than the 120 writes a minute that one address has with the game's own token.
    for _ in 0..130 {
        harness.heartbeat(&official, fields.clone()).from("192.0.2.1").send().ok();
    }
    assert_eq!(harness.verdict(&app, "a", "verified")["server"]["tags"], json!(["official"]));
    assert_eq!(harness.ids(&app, "tag=official"), ["a"]);
    harness.heartbeat(&app, fields).send().refused(403, "not_owner");

    let path = format!("/admin/v1/apps/{}/tokens", app.id);
    let tokens = harness.admin("GET", &path["/admin/v1".len()..], Value::Null);
    assert!(
        tokens
            .as_array()
            .unwrap()
            .iter()
            .any(|t| t["trusted"] == true && t["label"] == "our fleet")
    );
    let bad = harness
        .request("POST", &path)
        .token(harness.server.admin_token())
        .body(r#"{"tags":["a b"]}"#);
    bad.send().refused(400, "tags");
}

#[test]
fn a_players_counts_are_bounded_in_an_open_app_alone() {
    let harness = Harness::new();
    let app = open_app(&harness);
    let players = |app: &App, fields: Value| {
        let answer = harness.heartbeat(app, fields).from("192.0.2.1").send().ok();
        harness.live(app, answer["serverId"].as_str().unwrap())["server"]["players"].clone()
    };
    let boast = json!({"players": 1_000_000});
    let endless = json!({"players": 1_000_000, "maxPlayers": 0, "unlimited": true});
    assert_eq!([players(&app, boast.clone()), players(&app, endless.clone())], [8, 128]);
    let large = json!({"maxPlayers": 129});
    harness.heartbeat(&app, large.clone()).from("192.0.2.1").send().refused(400, "--max-players");

    harness.admin("PATCH", &format!("/apps/{}", app.id), json!({"maxPlayers": 0}));
    assert_eq!([players(&app, endless), players(&app, large)], [1_000_000, 0]);
    let trusted = issue(&harness, &app, json!({"trusted": true}));
    assert_eq!(players(&trusted, boast.clone()), 1_000_000);
    assert_eq!(players(&harness.app(json!({})), boast), 1_000_000);
}

#[test]
fn locked_and_unlimited_decide_who_has_room_and_a_plain_row_gains_no_field() {
    let harness = Harness::new();
    let app = harness.app(json!({}));
    for fields in [
        json!({"serverId": "endless", "players": 9, "maxPlayers": 0, "unlimited": true}),
        json!({"serverId": "locked", "players": 1, "locked": true}),
        json!({"serverId": "plain", "players": 5, "localPort": 7777, "version": " 1.0 "}),
        json!({"serverId": "zero", "maxPlayers": 0, "locked": false, "visibility": "public"}),
    ] {
        let answer = harness.heartbeat(&app, fields).send().ok();
        assert_eq!(answer.as_object().unwrap().len(), 7, "{answer}");
    }
    for (query, expected) in [
        ("hasSlots=true", &["endless", "plain"][..]),
        ("hasSlots=false", &["locked", "zero"]),
        ("minFreeSlots=3", &["endless", "plain"]),
        ("minFreeSlots=4", &["endless"]),
        ("version=1.0+", &["plain"]),
    ] {
        assert_eq!(harness.ids(&app, query), expected, "{query}");
    }
    let rows = harness.list(&app, "sort=serverId").ok()["servers"].clone();
    assert_eq!([&rows[0]["unlimited"], &rows[1]["locked"]], [true, true]);
    assert_eq!([2, 3].map(|plain| rows[plain].as_object().unwrap().len()), [8, 8]);
}

#[test]
fn a_shorter_life_is_granted_and_a_longer_one_is_not() {
    let harness = Harness::new();
    let app = harness.app(json!({}));
    for (id, ttl, granted) in [("brief", 15, 15), ("long", 9000, 90)] {
        let answer = harness.heartbeat(&app, json!({"serverId": id, "ttl": ttl})).send().ok();
        assert_eq!(answer["expiresIn"], granted);
    }
    harness.skip(16);
    eventually("the expiry", || (harness.ids(&app, "") == ["long"]).then_some(()));
}

#[test]
fn bad_input_names_its_field_and_leaves_the_entry_as_it_was() {
    let harness = Harness::new();
    let app = harness.app(json!({"otherVerifications": ["websocket"]}));
    harness.heartbeat(&app, json!({})).send().ok();
    let before = harness.list(&app, "").ok();
    for (field, mut fields) in [
        ("ttl", json!({"ttl": 14})),
        ("ttl", json!({"ttl": "90"})),
        ("unlimited", json!({"unlimited": true})),
        ("unlimited", json!({"unlimited": 1, "maxPlayers": 0})),
        ("locked", json!({"locked": "true"})),
        ("localPort", json!({"localPort": 65536})),
        ("verify", json!({"verify": "enet"})),
        ("verify", json!({"verify": "ping"})),
        ("url", json!({"verify": "websocket"})),
        ("url", json!({"url": "ws://127.0.0.1/"})),
        ("url", json!({"verify": "websocket", "url": "http://127.0.0.1/"})),
        ("visibility", json!({"visibility": "private"})),
        ("visibility", json!({"visibility": ""})),
        ("visibility", json!({"visibility": true})),
        ("name", json!({"name": "\u{200b}"})),
    ] {
        fields["players"] = json!(1);
        let refusal = harness.heartbeat(&app, fields).send().refused(400, field);
        assert!(refusal["message"].as_str().unwrap().starts_with(field), "{refusal}");
    }
    for secret in ["", &SECRET[1..], &"s".repeat(129), "sixteen létters!", "sixteen\tletters!"] {
        let changed = harness.heartbeat(&app, json!({"players": 1}));
        changed.header("Server-Secret", secret).send().refused(400, "Server-Secret");
        let delist = harness.delist(&app, "127.0.0.1:7777");
        delist.header("Server-Secret", secret).send().refused(400, "Server-Secret");
    }
    assert_eq!(harness.list(&app, "").ok(), before);
}

#[test]
fn whoami_tells_any_origin_its_address() {
    let harness = Harness::new();
    let reply = harness.request("GET", "/v1/whoami").from("2001:db8::7").send();
    assert_eq!(reply.ok(), json!({"error": false, "ip": "2001:db8::7"}));
    assert_eq!(reply.header("cache-control"), Some("no-store"));
    assert_eq!(reply.header("access-control-allow-origin"), Some("*"));
}
