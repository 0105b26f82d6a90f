//! The saved list.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Harness, Responder, eventually};

fn saved_list(data: &TempDir) -> PathBuf {
    data.path().join("live-list.jsonl")
}

fn start(data: TempDir) -> Harness {
    let service = Harness::loading(data, |_| {});
    service.loaded();
    service
}

/// Edits the file as a service with another date would have written it.
fn move_date(data: &TempDir, seconds: i64) {
    let text = fs::read_to_string(saved_list(data)).unwrap();
    let mut lines: Vec<Value> =
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    lines.pop();
    let saved_at = &mut lines[0]["header"]["savedAt"];
    *saved_at = json!(saved_at.as_i64().unwrap() + seconds);
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    let checksum = json!({"checksum": xxhash_rust::xxh3::xxh3_64(text.as_bytes())});
    fs::write(saved_list(data), format!("{text}{checksum}\n")).unwrap();
}

#[test]
fn entries_return_with_their_verdict_and_owner_and_get_time_to_report() {
    let service = Harness::new();
    let app = service.app(json!({"open": true, "verification": "udp-echo"}));
    let game = Responder::echo();
    service
        .heartbeat(&app, json!({"serverId": "up", "port": game.port, "meta": {"n": 1.0}}))
        .send()
        .ok();
    service.heartbeat(&app, json!({"serverId": "hidden"})).from("192.0.2.1").send().ok();
    service.verdict(&app, "up", "verified");
    let list = service.list(&app, "").body;
    service.skip(60);

    let data = service.stop();
    move_date(&data, -120);
    let service = start(data);
    assert_eq!(service.list(&app, "").body, list);
    assert_eq!(service.live(&app, "hidden")["verified"], "unverified");
    service.delist(&app, "hidden").from("192.0.2.2").send().refused(403, "not_owner");
    service.skip(30);
    std::thread::sleep(std::time::Duration::from_millis(600));
    assert_eq!(service.ids(&app, ""), ["up"]);
    service.skip(10);
    eventually("expiry", || service.ids(&app, "").is_empty().then_some(()));
}

#[test]
fn it_is_saved_while_running_and_later_bans_apply_to_it() {
    let service = Harness::new();
    let app = service.app(json!({}));
    for id in ["good", "bad"] {
        service.heartbeat(&app, json!({"serverId": id})).send().ok();
    }
    service.skip(25);
    let saved = eventually("a save", || fs::read(saved_list(&service.data)).ok());
    service.admin("POST", &format!("/apps/{}/bans", app.id), json!({"target": "bad"}));
    let data = service.stop();
    fs::write(saved_list(&data), saved).unwrap();
    assert_eq!(start(data).ids(&app, ""), ["good"]);
}

#[test]
fn an_old_or_damaged_list_is_skipped_and_the_apps_stay() {
    let mut service = Harness::new();
    let app = service.app(json!({}));
    let edit = |data: &TempDir, change: fn(String) -> String| {
        fs::write(saved_list(data), change(fs::read_to_string(saved_list(data)).unwrap())).unwrap();
    };
    type Harm<'a> = &'a dyn Fn(&TempDir);
    let cases: [(Harm, usize); 6] = [
        (&|data| move_date(data, -540), 1),
        (&|data| move_date(data, 86_400), 1),
        (&|data| move_date(data, -610), 0),
        (&|data| edit(data, |text| text.replace("7777", "7778")), 0),
        (&|data| edit(data, |text| text[..text.len() - 40].into()), 0),
        (&|data| edit(data, |_| String::new()), 0),
    ];
    for (number, (harm, restored)) in cases.into_iter().enumerate() {
        service.heartbeat(&app, json!({})).send().ok();
        let data = service.stop();
        harm(&data);
        service = start(data);
        assert_eq!(service.ids(&app, "").len(), restored, "case {number}");
    }
}

/// A named pipe in the list's place keeps the service loading until the test opens it.
#[cfg(unix)]
#[test]
fn while_loading_the_list_is_503_and_a_heartbeat_is_held() {
    let service = Harness::new();
    let app = service.app(json!({}));
    let data = service.stop();
    let pipe = saved_list(&data);
    fs::remove_file(&pipe).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let service = Harness::loading(data, |_| {});

    let reply = service.list(&app, "");
    reply.refused(503, "starting");
    assert_eq!(reply.header("retry-after"), Some("1"));
    service.get("/v1/apps/dscp_unknown/servers").refused(503, "starting");
    assert_eq!(service.get("/health").refused(503, "")["degraded"], json!(["loading"]));
    service.get("/ready").refused(503, "loading");
    service.request("POST", "/v1/heartbeat").token("dsc_unknown").send().refused(503, "starting");

    let request = service.heartbeat(&app, json!({}));
    let held = std::thread::spawn(|| request.send());
    std::thread::sleep(std::time::Duration::from_millis(300));
    assert!(!held.is_finished());
    fs::write(&pipe, "").unwrap();
    held.join().unwrap().ok();
    service.get("/ready").ok();
}
