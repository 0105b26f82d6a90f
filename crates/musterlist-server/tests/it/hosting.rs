//! Heartbeats, delisting, tokens, caps, addresses and bans.

use serde_json::{Value, json};

use crate::harness::{App, Harness, eventually};

#[test]
fn a_heartbeat_creates_then_replaces_and_a_delist_removes() {
    let service = Harness::new();
    let (app, other) = (service.app(json!({})), service.app(json!({})));
    let answer = service.heartbeat(&app, json!({"version": "1"})).from("2001:DB8::1").send().ok();
    let expected = json!({"error": false, "serverId": "[2001:db8::1]:7777", "ip": "2001:db8::1",
        "expiresIn": 90, "verificationMode": "none", "verified": null, "lastProbeError": null});
    assert_eq!(answer, expected);
    let again = json!({"serverId": answer["serverId"], "players": 5});
    service.heartbeat(&app, again).header("Content-Type", "text/plain").send().ok();
    let page = service.list(&app, "").ok();
    let row = &page["servers"][0];
    assert_eq!(
        (&page["totalServers"], &row["players"], &row["version"]),
        (&json!(1), &json!(5), &Value::Null)
    );

    let delist = |app, id| service.delist(app, id).send().ok();
    assert!(service.ids(&other, "").is_empty());
    assert_eq!(delist(&other, "[2001:db8::1]:7777")["removed"], false);
    assert_eq!(
        delist(&app, "%5B2001%3Adb8%3A%3A1%5D%3A7777"),
        json!({"error": false, "serverId": "[2001:db8::1]:7777", "removed": true})
    );
    assert!(service.ids(&app, "").is_empty());
    assert_eq!(delist(&app, "[2001:db8::1]:7777")["removed"], false);
}

#[test]
fn a_bad_heartbeat_names_its_field_and_harms_no_row() {
    let service = Harness::new();
    let app = service.app(json!({}));
    service.heartbeat(&app, json!({"name": "good"})).send().ok();
    let before = service.list(&app, "").body;
    let raw =
        |body: &[u8]| service.request("POST", "/v1/heartbeat").token(&app.token).body(body).send();
    raw(br#"{"name":"\ud83d","port":7777,"players":0,"maxPlayers":0}"#).refused(400, "name must");
    raw(b"{\"name\":\"\xf0\x9f\"}").refused(400, "UTF-8");
    raw(&[b' '; 16 * 1024 + 1]).refused(400, "16 KiB");
    raw(b"").refused(400, "JSON object");
    for players in [json!("<img src=x>"), json!(-1)] {
        service.heartbeat(&app, json!({"players": players})).send().refused(400, "players must");
    }
    assert_eq!(service.list(&app, "").body, before);
}

#[test]
fn an_entry_lives_90_seconds_from_its_last_heartbeat() {
    let service = Harness::new();
    let app = service.app(json!({}));
    let beat = |id| service.heartbeat(&app, json!({"serverId": id})).send().ok();
    beat("a");
    beat("b");
    service.skip(60);
    beat("b");
    service.skip(30);
    eventually("a to expire", || (service.ids(&app, "") == ["b"]).then_some(()));
    service.skip(60);
    eventually("b to expire", || service.ids(&app, "").is_empty().then_some(()));
}

#[test]
fn tokens_are_equal_until_one_is_revoked_or_the_app_disabled() {
    let service = Harness::new();
    let app = service.app(json!({}));
    let path = format!("/apps/{}", app.id);
    let issued = service.admin("POST", &format!("{path}/tokens"), Value::Null);
    let second = App { id: app.id.clone(), token: issued["token"].as_str().unwrap().into() };
    service.heartbeat(&app, json!({"serverId": "a"})).send().ok();
    assert_eq!(service.delist(&second, "a").send().ok()["removed"], true);

    let bare = || service.request("POST", "/v1/heartbeat");
    bare().send().refused(401, "token");
    bare().token("dsc_unknown").send().refused(401, "token");
    bare().token(service.server.admin_token()).send().refused(401, "token");
    service.request("GET", "/admin/v1/apps").token(&app.token).send().refused(401, "token");

    let token_id = issued["tokenId"].as_str().unwrap();
    service.admin("DELETE", &format!("{path}/tokens/{token_id}"), Value::Null);
    service.heartbeat(&second, json!({})).send().refused(403, "revoked");
    service.delist(&second, "a").send().refused(403, "revoked");
    service.heartbeat(&app, json!({})).send().ok();
    service.admin("PATCH", &path, json!({"disabled": true}));
    service.heartbeat(&app, json!({})).send().refused(403, "disabled");
    service.admin("DELETE", &path, Value::Null);
    service.heartbeat(&app, json!({})).send().refused(401, "token");
}

#[test]
fn a_tokens_location_overrides_what_the_server_says() {
    let service = Harness::new();
    let app = service.app(json!({}));
    service.admin("PUT", "/locations/ams", Value::Null);
    let issued =
        service.admin("POST", &format!("/apps/{}/tokens", app.id), json!({"location": "ams"}));
    let zoned = App { id: app.id.clone(), token: issued["token"].as_str().unwrap().into() };
    let meta_after = |app, fields| {
        service.heartbeat(app, fields).send().ok();
        service.list(app, "").ok()["servers"][0]["meta"].take()
    };
    let claim = json!({"meta": {"location": "moon", "map": "bay"}});
    assert_eq!(meta_after(&app, claim.clone())["location"], "moon");
    assert_eq!(meta_after(&zoned, claim), json!({"location": "ams", "map": "bay"}));
    assert_eq!(meta_after(&zoned, json!({})), json!({"location": "ams"}));
}

#[test]
fn the_cap_counts_hidden_servers_and_refuses_only_new_ids() {
    let service = Harness::new();
    let app = service.app(json!({"maxServers": 2, "verification": "tcp"}));
    let beat = |id, players| {
        service
            .heartbeat(&app, json!({"serverId": id, "ip": "192.0.2.1", "players": players}))
            .send()
    };
    beat("a", 0).ok();
    beat("b", 0).ok();
    let refusal = beat("c", 0).refused(409, "2");
    assert_eq!((&refusal["reason"], &refusal["limit"]), (&json!("self_hosted_cap"), &json!(2)));
    service.admin("PATCH", &format!("/apps/{}", app.id), json!({"maxServers": 1}));
    beat("a", 1).ok();
    beat("b", 1).ok();
}

/// In mode `none`, so nothing is sent to any of these addresses.
#[test]
fn addresses_that_players_cannot_reach_are_refused() {
    let service = Harness::new();
    let (strict, lax) = (service.app(json!({"allowPrivate": false})), service.app(json!({})));
    let beat = |app, ip| service.heartbeat(app, json!({"ip": ip})).send();
    for ip in ["10.1.2.3", "100.64.0.1", "fd00::1", "::ffff:192.168.0.1", "64:ff9b::10.0.0.1"] {
        beat(&strict, ip).refused(400, "--allow-private");
        beat(&lax, ip).ok();
    }
    for ip in ["169.254.0.9", "224.0.0.1", "0.0.0.0", "fe80::1", "198.18.0.1"] {
        beat(&lax, ip).refused(400, "reserved");
    }
    assert_eq!(beat(&strict, "::ffff:203.0.113.9").ok()["serverId"], "203.0.113.9:7777");
    let own = service.heartbeat(&strict, json!({})).send();
    own.refused(400, "local test");
    own.refused(400, "--trusted-proxy");

    service.admin("PATCH", &format!("/apps/{}", lax.id), json!({"allowPrivate": false}));
    assert!(service.ids(&lax, "").is_empty());
}

#[cfg_attr(not(target_os = "linux"), ignore = "needs all of 127/8 on loopback")]
#[test]
fn only_a_trusted_proxy_can_name_the_source() {
    let service = Harness::new();
    let app = service.app(json!({}));
    let forwarded = || service.heartbeat(&app, json!({})).from("192.0.2.66, 203.0.113.5");
    assert_eq!(forwarded().send().ok()["ip"], "203.0.113.5");
    assert_eq!(forwarded().peer("127.0.0.2").send().ok()["ip"], "127.0.0.2");
}

#[test]
fn a_ban_clears_matching_servers_at_once_and_tells_them_why() {
    let service = Harness::new();
    let (app, other) = (service.app(json!({})), service.app(json!({})));
    let beat = |app, (id, ip, source)| {
        service.heartbeat(app, json!({"serverId": id, "ip": ip})).from(source).send()
    };
    let banned = [
        ("by-id", "192.0.2.1", "192.0.2.1"),
        ("by-ip", "198.51.100.7", "192.0.2.1"),
        ("by-source", "192.0.2.1", "2001:db8:5::1"),
    ];
    for server in banned.into_iter().chain([("honest", "192.0.2.1", "2001:db8:6::1")]) {
        beat(&app, server).ok();
    }
    let bans = format!("/apps/{}/bans", app.id);
    for target in ["by-id", "::ffff:198.51.100.0/120", "2001:db8:5::/48"] {
        service.admin("POST", &bans, json!({"target": target, "reason": "fake players"}));
    }
    assert_eq!(service.ids(&app, ""), ["honest"]);
    for server in banned {
        assert_eq!(beat(&app, server).refused(403, "fake players")["reason"], "banned");
        beat(&other, server).ok();
    }
    service.admin("DELETE", &format!("{bans}?target=198.51.100.0/24"), Value::Null);
    beat(&app, banned[1]).ok();
}

#[test]
fn the_admin_api_names_a_mistyped_field() {
    let service = Harness::new();
    let create = |body: &str| {
        service
            .request("POST", "/admin/v1/apps")
            .token(service.server.admin_token())
            .body(body)
            .send()
    };
    create(r#"{"name":"a","maxServer":1}"#).refused(400, "maxServer");
    create(r#"{"name":"a","maxServers":"many"}"#).refused(400, "maxServers");
    create(r#"{"name":"a\u001b"}"#).refused(400, "name must");
    create("").refused(400, "name is required");
    create("[]").refused(400, "starting with {");
    assert_eq!(service.server.app_count(), 0);
}

#[test]
fn a_heartbeat_that_replaces_one_from_elsewhere_is_told_where() {
    let service = Harness::new();
    let app = service.app(json!({}));
    let previous = [7777, 7777, 7778, 7778].map(|port| {
        let answer = service.heartbeat(&app, json!({"serverId": "a", "port": port})).send().ok();
        answer.get("previousAddress").cloned()
    });
    assert_eq!(previous, [None, None, Some(json!("127.0.0.1:7777")), None]);
}

#[test]
fn a_ban_holds_for_the_address_inside_a_tunnel() {
    let service = Harness::new();
    let app = service.app(json!({}));
    service.admin("POST", &format!("/apps/{}/bans", app.id), json!({"target": "192.0.2.1"}));
    for source in ["2002:c000:201::1", "64:ff9b::192.0.2.1"] {
        service.heartbeat(&app, json!({})).from(source).send().refused(403, "banned");
    }
    service.heartbeat(&app, json!({})).from("64:ff9b::192.0.2.2").send().ok();

    let bans = format!("/apps/{}/bans", app.id);
    for target in ["64:ff9b::c000:203", "2002:c000:203::/48", "2002:c000:203::1"] {
        service.admin("POST", &bans, json!({"target": target}));
        for source in ["192.0.2.3", "2002:c000:203::2"] {
            service.heartbeat(&app, json!({})).from(source).send().refused(403, "banned");
        }
        service.admin("DELETE", &format!("{bans}?target={target}"), json!(null));
    }
    service.admin("POST", &bans, json!({"target": "2002::/16"}));
    service.heartbeat(&app, json!({})).from("192.0.2.3").send().ok();
}
