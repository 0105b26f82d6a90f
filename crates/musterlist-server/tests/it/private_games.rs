//! Unlisted servers, and their join codes.

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::harness::{App, Harness, Reply};

fn by_code(harness: &Harness, app: &App, code: &str, source: &str) -> Reply {
    harness.request("GET", &format!("/v1/apps/{}/codes/{code}", app.id)).from(source).send()
}

fn host_privately(harness: &Harness, app: &App) -> String {
    let fields = json!({"serverId": "den", "ip": "192.0.2.1", "visibility": "unlisted"});
    harness.heartbeat(app, fields).send().ok()["joinCode"].as_str().unwrap().to_owned()
}

#[test]
fn a_code_finds_its_game_however_it_is_typed_and_operators_see_the_game() {
    let harness = Harness::new();
    let app = harness.app(json!({}));
    let code = host_privately(&harness, &app);
    let sloppy = code.replace('0', "O").replace('1', "L").replace('-', "%20").to_lowercase();
    for typed in [&code, &sloppy] {
        let reply = by_code(&harness, &app, typed, "192.0.2.9");
        assert_eq!(reply.ok()["server"]["serverId"], "den");
        assert_eq!(reply.header("cache-control"), Some("no-store"));
    }
    let live = harness.live(&app, "den");
    assert_eq!((&live["listed"], &live["visibility"]), (&json!(false), &json!("unlisted")));
    by_code(&harness, &harness.app(json!({})), &code, "192.0.2.9").refused(404, "code");
}

#[test]
fn an_unreachable_game_looks_like_an_unknown_code() {
    let harness = Harness::new();
    let app = harness.app(json!({"verification": "udp-echo"}));
    let code = host_privately(&harness, &app);
    let [unreachable, unknown] =
        [&code, "0000-0000"].map(|code| by_code(&harness, &app, code, "192.0.2.9"));
    assert_eq!(unreachable.refused(404, "code"), unknown.refused(404, "code"));
}

#[test]
fn after_twenty_misses_an_address_gets_429_for_every_code() {
    let harness = Harness::new();
    let app = harness.app(json!({}));
    let code = host_privately(&harness, &app);
    let started = std::time::Instant::now();
    let misses = (0..).take_while(|guess| {
        by_code(&harness, &app, &format!("{guess:08}"), "2001:db8::1").status == 404
            && by_code(&harness, &app, &code, "2001:db8::1").status == 200
    });
    // The twentieth miss is what shuts out the right code. One more is earned every 3 s.
    let misses = misses.count() as u64 + 1;
    assert!((20..=20 + started.elapsed().as_secs() / 3).contains(&misses), "{misses}");
    by_code(&harness, &app, &code, "2001:db8:1::1").ok();
    harness.skip(60);
    by_code(&harness, &app, &code, "2001:db8::2").ok();
}

/// A heartbeat of one of six servers, which share names, versions and meta values.
fn heartbeats() -> impl Strategy<Value = (Value, bool)> {
    (0..6, 0..3, 0..9, any::<[bool; 3]>()).prop_map(|(id, kind, players, [is_unlisted, is_ipv6, locked])| {
        let ip = if is_ipv6 { format!("2001:db8::{id}") } else { format!("192.0.2.{id}") };
        let fields = json!({
            "serverId": format!("s{id}"), "ip": ip, "name": format!("Den {kind}"), "players": players,
            "version": format!("1.{kind}"), "meta": {"map": format!("m{kind}"), format!("k{id}"): 1},
            "locked": locked, "visibility": if is_unlisted { "unlisted" } else { "public" },
        });
        (fields, is_unlisted)
    })
}

/// Two apps get the same heartbeats, but for one a delist takes the place of each unlisted one.
#[test]
fn every_public_answer_is_as_if_unlisted_servers_did_not_exist() {
    let harness = Harness::new();
    let mut paths = vec!["summary".to_owned()];
    paths.extend((0..6).map(|id| format!("servers/s{id}")));
    let queries = "|q=den|q=s1|q=192.0.2.2|search=den+1|ids=s0,s1,s2,s3|family=6|hasSlots=false|\
        minFreeSlots=2|version=1.0|meta.map=m2|meta.k3[ne]=0|sort=meta.k4|sort=name&offset=1|\
        sort=-updatedAt&limit=1|sort=serverId&after=s2";
    paths.extend(queries.split('|').map(|query| format!("servers?{query}")));
    let seeded = ProptestConfig {
        cases: 20,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(seeded, |(heartbeats in proptest::collection::vec(heartbeats(), 1..25))| {
        let [with, without] = [(); 2].map(|()| harness.app(json!({})));
        for (fields, is_unlisted) in heartbeats {
            harness.heartbeat(&with, fields.clone()).send().ok();
            match is_unlisted {
                true => harness.delist(&without, fields["serverId"].as_str().unwrap()).send().ok(),
                false => harness.heartbeat(&without, fields).send().ok(),
            };
        }
        for path in &paths {
            let [ours, theirs] = [&with, &without].map(|app| harness.get(&format!("/v1/apps/{}/{path}", app.id)));
            prop_assert_eq!((ours.status, ours.text()), (theirs.status, theirs.text()), "{}", path);
        }
    });
}
