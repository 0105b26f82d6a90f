//! Apps whose token anyone can hold. Sources are documentation addresses, which are never probed.

use serde_json::{Value, json};

use crate::harness::{App, Harness, Responder};

fn open_app(service: &Harness) -> App {
    service.app(json!({"open": true, "verification": "udp-echo"}))
}

fn live_count(service: &Harness, app: &App) -> Value {
    service.admin("GET", &format!("/apps/{}/servers", app.id), Value::Null)["totalServers"].take()
}

#[test]
fn nobody_can_list_replace_remove_or_probe_another() {
    let service = Harness::new();
    let (app, victim) = (open_app(&service), Responder::echo());
    let fields = json!({"serverId": "mine", "ip": "127.0.0.1", "port": victim.port});
    let aimed = service.heartbeat(&app, fields).from("192.0.2.66");
    assert_eq!(aimed.send().refused(400, "192.0.2.66")["reason"], "ip_mismatch");

    let beat = |source| service.heartbeat(&app, json!({"serverId": "mine"})).from(source).send();
    beat("2001:db8::1").ok();
    assert_eq!(beat("2001:db8:0:1::1").refused(403, "")["reason"], "not_owner");
    let delist = |source| service.delist(&app, "mine").from(source).send();
    assert_eq!(delist("192.0.2.66").refused(403, "")["reason"], "not_owner");
    assert_eq!(beat("2001:db8::2").ok()["ip"], "2001:db8::2", "the same /64 is the same owner");
    assert_eq!(delist("2001:db8::3").ok()["removed"], true);

    // Once a later probe has passed, an earlier one would have been sent.
    let honest = Responder::echo();
    service.heartbeat(&app, json!({"serverId": "honest", "port": honest.port})).send().ok();
    service.verdict(&app, "honest", "verified");
    assert_eq!(victim.heard(), 0);
}

#[test]
fn an_address_id_cannot_be_squatted_and_a_moved_host_carries_on() {
    let service = Harness::new();
    let app = open_app(&service);
    for source in ["192.0.2.66", "192.0.2.1", "198.51.100.2"] {
        let beat = service.heartbeat(&app, json!({"serverId": "192.0.2.1:7777"})).from(source);
        assert_eq!(beat.send().ok()["serverId"], format!("{source}:7777"));
    }
}

#[test]
fn a_host_at_its_cap_carries_on_from_a_new_privacy_address() {
    let service = Harness::new();
    let app = service.app(json!({"open": true, "verification": "udp-echo", "maxPerAddress": 1}));
    let mut id = Value::Null;
    for source in ["2001:db8::1", "2001:db8::2", "2001:db8::3"] {
        id = service.heartbeat(&app, json!({"serverId": id})).from(source).send().ok()["serverId"]
            .take();
        assert_eq!(
            (&id, live_count(&service, &app)),
            (&json!(format!("[{source}]:7777")), json!(1))
        );
    }
}

#[test]
fn a_host_over_the_cap_is_told_and_the_operator_can_raise_it() {
    let service = Harness::new();
    let app = open_app(&service);
    let beat = |port| service.heartbeat(&app, json!({"port": port})).from("192.0.2.1").send();
    for port in 1..=10 {
        beat(port).ok();
    }
    for port in 11..=16 {
        let refusal = beat(port).refused(409, "raise the limit");
        assert_eq!((&refusal["reason"], &refusal["limit"]), (&json!("ip_cap"), &json!(10)));
    }
    let restarted = json!({"serverId": "after-a-crash", "port": 3});
    service.heartbeat(&app, restarted).from("192.0.2.1").send().ok();
    assert_eq!(
        (live_count(&service, &app), service.live(&app, "192.0.2.1:3")),
        (json!(10), Value::Null)
    );

    service.admin(
        "PATCH",
        &format!("/apps/{}", app.id),
        json!({"networkCaps": {"192.0.2.0/28": 16}}),
    );
    for port in 11..=16 {
        beat(port).ok();
    }
    assert_eq!(beat(17).refused(409, "")["limit"], 16);
}

#[test]
fn a_flood_from_one_network_is_capped_and_a_ban_clears_it() {
    let service = Harness::new();
    let (app, honest) = (open_app(&service), Responder::echo());
    let mut accepted = 0;
    for n in 1..=5000 {
        let beat = service.heartbeat(&app, json!({"port": n})).from(&format!("2001:db8::{n:x}"));
        let status = beat.send().status;
        assert!([200, 409, 429].contains(&status));
        accepted += usize::from(status == 200);
    }
    assert_eq!(accepted, 10);
    service.heartbeat(&app, json!({"serverId": "honest", "port": honest.port})).send().ok();
    service.verdict(&app, "honest", "verified");
    service.admin("POST", &format!("/apps/{}/bans", app.id), json!({"target": "2001:db8::/64"}));
    assert_eq!(
        (live_count(&service, &app), service.ids(&app, "")),
        (json!(1), vec!["honest".into()])
    );
}

#[test]
fn each_source_has_its_own_allowance_of_writes() {
    let service = Harness::new();
    let app = open_app(&service);
    service.admin("PATCH", &format!("/apps/{}", app.id), json!({"networkCaps": {"192.0.2.3": 50}}));
    let status = |source| service.heartbeat(&app, json!({})).from(source).send().status;
    let passed = |source| (0..2000).take_while(|_| status(source) == 200).count();
    // Tokens come back while the loop runs, so only the lower bound is exact.
    assert!((120..300).contains(&passed("192.0.2.1")));
    assert_eq!(status("192.0.2.2"), 200);
    assert!((600..2000).contains(&passed("192.0.2.3")));
}
