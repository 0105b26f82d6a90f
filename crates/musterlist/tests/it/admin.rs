//! The administration commands, through the real binary.

use serde_json::json;

use crate::service::{Served, failure, musterlist, output};

#[test]
fn an_app_goes_from_creation_to_deletion() {
    let served = Served::start(&[]);
    let created = served.json("app create Größe/1 --verify TCP --max-servers 5");
    let id = created["publicId"].as_str().unwrap();
    assert_eq!((id.len(), &id[..5]), (37, "dscp_"));
    assert_eq!(created["listUrl"], format!("{}/v1/apps/{id}/servers", served.url));
    assert!(created["token"].as_str().unwrap().starts_with("dsc_"));
    assert_eq!(served.json("token list größe/1")[0]["tokenId"], created["tokenId"]);

    let set =
        format!("app set {id} --name game --verify enet --open --network-cap 192.0.2.9/24=50");
    let changed = served.json(&set);
    assert_eq!((&changed["open"], &changed["maxServers"]), (&json!(true), &json!(5)));
    assert_eq!(changed["networkCaps"], json!({"192.0.2.0/24": 50}));
    let changed = served.json("app set game --open=false --network-cap 192.0.2.0/24=none");
    assert_eq!((&changed["open"], &changed["networkCaps"]), (&json!(false), &json!({})));
    assert_eq!(served.json("app disable game")["disabled"], true);
    assert!(output(&mut served.command(["app", "list"])).contains("disabled"));
    assert_eq!(served.json("app enable game"), served.json("app show game"));
    served.json("app delete game");
    assert_eq!(served.json("app list"), json!([]));
}

#[test]
fn changing_a_location_keeps_what_was_not_mentioned() {
    let served = Served::start(&[]);
    let mut location = served.json("location add ams --name Amsterdam --ping-url ws://a.example/");
    location["enabled"] = json!(false);
    assert_eq!(served.json("location add ams --disabled"), location);
    let cleared = json!({"id": "ams", "name": "Amsterdam", "pingUrl": null, "enabled": true});
    assert_eq!(served.json("location add ams --ping-url none"), cleared);
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let served = Served::start(&[]);
    served.json("app create game --public-id dscp_shipped");
    let before = served.json("export");
    for (words, cause) in [
        ("app create GAME", "another app has the name"),
        ("app create other --public-id dscp_shipped", "already has the public id"),
        ("app create other --public-id shipped", "publicId must be dscp_"),
        ("app create other --open --verify tcp", "in an open app"),
        ("app create other --open --dev", "in an open app"),
        ("app create other --verify echo", "udp-echo"),
        ("app set game --max-servers 0", "maxServers"),
        ("app set game", "give a setting"),
        ("app show gaem", "\"gaem\""),
        ("token create game --location ams", "\"ams\" is not known"),
        ("token revoke game tok_nope", "no token with that id"),
        ("location add a.b", "location id"),
        ("location add ams --ping-url https://example.com", "pingUrl"),
        ("location remove ams", "no location"),
        ("ban add game 10.0.0.0/33", "CIDR"),
        ("ban add game 203.0.113.07", "must be an address"),
        ("ban remove game 10.0.0.0/8", "no ban on 10.0.0.0/8"),
    ] {
        let message = failure(&mut served.command(words.split(' ')));
        assert!(message.contains(cause), "{words}: {message}");
    }
    assert_eq!(served.json("export"), before);
}

#[test]
fn the_admin_token_goes_only_where_it_is_safe() {
    let served = Served::start(&[]);
    let wrong = failure(served.command(["app", "list"]).env("MUSTERLIST_ADMIN_TOKEN", "wrong"));
    assert!(wrong.contains("refused the admin token"), "{wrong}");
    // Both are refused before anything is sent.
    let plain = failure(&mut served.command(["app", "list", "--url", "http://192.0.2.1"]));
    assert!(plain.contains("--plain-http"), "{plain}");
    let remote = failure(musterlist().args(["app", "list", "--url", "https://192.0.2.1"]));
    assert!(remote.contains("set MUSTERLIST_ADMIN_TOKEN"), "{remote}");
}

#[test]
fn export_and_import_move_everything_and_never_unrevoke() {
    let (old, new) = (Served::start(&[]), Served::start(&[]));
    old.json("location add ams");
    let app = old.json("app create game --dev");
    old.json("ban add game cheater --reason speed");
    let file = old.data.path().join("export.json");
    let pretty = serde_json::to_string_pretty(&old.json("export")).unwrap();
    std::fs::write(&file, format!("\u{feff}{}\r\n", pretty.replace('\n', "\r\n"))).unwrap();
    let import = || output(new.command(["import"]).arg(&file));

    assert!(import().contains("apps: 1, tokens: 1, bans: 1, locations: 1"));
    assert_eq!(new.json("export"), old.json("export"));
    let beat = json!({"name": "a", "port": 1, "players": 0, "maxPlayers": 0});
    assert!(new.heartbeat(&app, &beat).is_ok());
    new.json(&format!("token revoke game {}", app["tokenId"].as_str().unwrap()));
    import();
    assert_eq!(new.heartbeat(&app, &beat).unwrap_err().status(), Some(403));

    std::fs::write(
        &file,
        pretty.replace("\"maxServers\": 100000", "\"maxServers\": 0").replace("ams", "fra"),
    )
    .unwrap();
    assert!(failure(new.command(["import"]).arg(&file)).contains("maxServers"));
    assert_eq!(new.json("location list").as_array().unwrap().len(), 1, "all or nothing");
}
