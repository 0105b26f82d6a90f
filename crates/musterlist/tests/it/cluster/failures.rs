//! What nodes do when Valkey stalls, forgets, fills up or is replaced.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::node::{App, Node, serve};
use super::valkey::{Relay, Valkey};
use crate::service::{eventually, output};

fn app_names(node: &Node) -> Vec<String> {
    let apps = node.admin("GET", "/apps", Value::Null);
    apps.as_array().unwrap().iter().map(|app| app["name"].as_str().unwrap().into()).collect()
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn an_outage_refuses_writes_and_empties_no_list() {
    const LIFE: Duration = Duration::from_secs(6);
    let valkey = Valkey::start(&[]);
    let node = Node::start(&valkey.url(), &["--server-ttl", "6"]);
    let app = node.create_app("game", json!({}));
    node.list_server(&app, "kept");
    sleep(LIFE / 2);
    valkey.process.signal("STOP");
    let start = Instant::now();
    assert_eq!(node.delist(&app, "192.0.2.1", "kept").0, 503);
    assert!(start.elapsed() < Duration::from_secs(2), "{:?}", start.elapsed());
    node.await_health(&["valkey-unreachable"]);
    assert_eq!(node.get("/ready").0, 200);
    assert_eq!(node.beat(&app, "refused", 0), 503);
    assert_eq!(node.beat(&App { token: "dsc_new".into(), ..app.clone() }, "new", 0), 503);
    assert!(output(&mut node.command(&["export"])).contains(&app.id));
    sleep(LIFE);
    assert_eq!(node.ids(&app).unwrap(), ["kept"]);

    let back = Instant::now();
    valkey.process.signal("CONT");
    node.await_health(&[]);
    // The delist reaches Valkey only now, too late to count, and the server gets a whole life.
    node.await_ids(&app, &[]);
    assert!(back.elapsed() > LIFE - Duration::from_millis(100), "{:?}", back.elapsed());
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_node_that_starts_in_an_outage_answers_503_until_it_has_the_list() {
    let mut valkey = Valkey::start(&[]);
    let first = Node::start(&valkey.url(), &[]);
    let app = first.create_app("game", json!({}));
    let mut ids: Vec<String> = (0..400).map(|n| format!("s{n}")).collect();
    ids.sort();
    ids.iter().for_each(|id| first.list_server(&app, id));
    drop(first);
    valkey.process.kill();

    let node = Node::launch(serve().args(["--valkey", &valkey.url()]));
    node.await_health(&["loading", "valkey-unreachable"]);
    assert_eq!([node.get("/ready").0, node.beat(&app, "s0", 0)], [503; 2]);
    valkey.restart();
    let first_page = eventually("the list", || {
        let (status, page) = node.get(&format!("/v1/apps/{}/servers", app.id));
        (status != 503).then_some(page)
    });
    assert_eq!(first_page["totalServers"], 400);
    assert_eq!(node.ids(&app).unwrap(), ids);
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_list_that_nobody_kept_up_for_ten_minutes_is_dropped() {
    let valkey = Valkey::start(&[]);
    let app = Node::start(&valkey.url(), &[]).create_app("game", json!({}));
    Node::start(&valkey.url(), &[]).list_server(&app, "old");
    for (minutes, left) in [(9, 1), (11, 0)] {
        valkey.run(&format!("HINCRBY {{musterlist}}:state wall -{}", minutes * 60_000_000));
        assert_eq!(Node::start(&valkey.url(), &[]).ids(&app).unwrap().len(), left);
    }
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_node_that_fell_behind_the_stream_loads_again() {
    let valkey = Valkey::start(&[]);
    let relay = Relay::to(&valkey);
    let (near, far) = (Node::start(&valkey.url(), &[]), Node::start(&relay.url(), &[]));
    let app = near.create_app("game", json!({}));
    ["dead", "live"].into_iter().for_each(|id| far.list_server(&app, id));
    relay.cut();
    far.await_health(&["valkey-unreachable"]);
    assert_eq!(near.delist(&app, "192.0.2.1", "dead").0, 200);
    let other = near.create_app("other", json!({}));
    near.list_server(&app, "new");
    valkey.run("XTRIM {musterlist}:log MAXLEN 1");
    relay.lead_to(&valkey);
    far.await_ids(&app, &["live", "new"]);
    far.process.line_with("fell behind");
    far.list_server(&other, "one");
    far.await_health(&[]);
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_valkey_that_comes_back_empty_is_reported_and_refilled() {
    let mut valkey = Valkey::start(&[]);
    let nodes = [(); 2].map(|()| Node::start(&valkey.url(), &[]));
    let app = nodes[0].create_app("game", json!({}));
    nodes[1].list_server(&app, "one");
    nodes[0].await_ids(&app, &["one"]);
    let export = output(&mut nodes[0].command(&["export"]));
    valkey.restart_empty();
    for node in &nodes {
        eventually("the alarm", || {
            assert_eq!(node.ids(&app).unwrap(), ["one"]);
            (node.get("/health").1["degraded"] == json!(["valkey-lost-data"])).then_some(())
        });
        assert!(node.process.line_with("VALKEY HAS LOST DATA").contains("ERROR"));
        assert_eq!(output(&mut node.command(&["export"])), export);
    }
    drop(nodes);
    let fresh = Node::start(&valkey.url(), &[]);
    assert_eq!(fresh.ids(&app).unwrap(), ["one"]);
    assert_eq!(fresh.beat(&app, "two", 0), 200);
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_fork_is_reported_and_never_merged_and_the_cure_that_it_names_works() {
    let mut valkey = Valkey::start(&[]);
    let relay = Relay::to(&valkey);
    let old = Node::start(&relay.url(), &[]);
    let app = old.create_app("game", json!({}));
    relay.cut();
    valkey.restart_empty();
    let fresh = Node::start(&valkey.url(), &[]);
    fresh.create_app("other", json!({}));
    relay.lead_to(&valkey);
    old.await_health(&["valkey-conflict"]);
    old.process.line_with("'musterlist export' from this node");
    assert_eq!(old.beat(&app, "one", 0), 503);
    assert_eq!([app_names(&old), app_names(&fresh)], [["game"], ["other"]]);

    fresh.admin("POST", "/import", old.admin("GET", "/export", Value::Null));
    let restarted = Node::start(&relay.url(), &[]);
    assert_eq!(restarted.beat(&app, "one", 0), 200);
    assert_eq!(app_names(&restarted), ["game", "other"]);
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_node_that_was_away_undoes_no_change() {
    let mut valkey = Valkey::start(&[]);
    let [present, away] = [(); 2].map(|()| Node::start(&valkey.url(), &[]));
    let apps = ["deleted", "disabled", "kept"].map(|name| present.create_app(name, json!({})));
    away.admin("POST", "/apps/kept/bans", json!({"target": "forgiven"}));
    away.process.signal("STOP");
    present.admin("DELETE", "/apps/deleted", Value::Null);
    present.admin("PATCH", "/apps/disabled", json!({"disabled": true}));
    present.admin("DELETE", "/apps/kept/bans?target=forgiven", Value::Null);
    valkey.restart_empty();
    present.await_health(&["valkey-lost-data"]);
    away.process.signal("CONT");
    away.await_health(&["valkey-lost-data"]);
    for node in [&present, &away, &Node::start(&valkey.url(), &[])] {
        assert_eq!(apps.each_ref().map(|app| node.beat(app, "forgiven", 0)), [401, 403, 200]);
    }
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_node_that_is_cut_off_says_how_stale_its_answers_are() {
    let valkey = Valkey::start(&[]);
    let relay = Relay::to(&valkey);
    let (near, far) = (Node::start(&valkey.url(), &[]), Node::start(&relay.url(), &[]));
    let app = far.create_app("game", json!({}));
    far.list_server(&app, "cheat");
    let staleness = |node: &Node, route: &str| {
        node.get(&format!("/v1/apps/{}/{route}", app.id)).1["staleSeconds"].as_u64()
    };
    relay.cut();
    near.admin("POST", "/apps/game/bans", json!({"target": "cheat"}));
    for route in ["servers", "summary"] {
        eventually("a stale answer", || staleness(&far, route).filter(|&seconds| seconds >= 4));
    }
    assert_eq!((far.ids(&app).unwrap(), far.get("/ready").0), (vec!["cheat".into()], 200));
    relay.lead_to(&valkey);
    far.await_ids(&app, &[]);
    eventually("current answers", || staleness(&far, "servers").is_none().then_some(()));
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_node_loads_and_serves_from_a_valkey_that_is_full_or_read_only() {
    let valkey = Valkey::start(&[]);
    let app = Node::start(&valkey.url(), &[]).create_app("game", json!({}));
    Node::start(&valkey.url(), &[]).list_server(&app, "one");
    let replica = valkey.replica();
    valkey.run("CONFIG SET maxmemory 1");
    for (store, trouble) in [(&valkey, "valkey-full"), (&replica, "valkey-read-only")] {
        let node = Node::start(&store.url(), &[]);
        assert_eq!(node.ids(&app).unwrap(), ["one"]);
        node.await_health(&[trouble]);
    }

    // A list that is too old cannot be replaced there either, but the apps can still be served.
    valkey.run("CONFIG SET maxmemory 0");
    valkey.run(&format!("HINCRBY {{musterlist}}:state wall -{}", 11 * 60_000_000));
    valkey.run("CONFIG SET maxmemory 1");
    let node = Node::start(&valkey.url(), &[]);
    assert_eq!(node.ids(&app).unwrap(), [""; 0]);
    valkey.run("CONFIG SET maxmemory 0");
    node.list_server(&app, "two");
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_node_that_starts_beside_a_very_large_catalog_harms_no_other() {
    const BANS: usize = 160_000;
    let valkey = Valkey::start(&["--appendfsync", "no"]);
    let first = Node::start(&valkey.url(), &[]);
    let app = first.create_app("game", json!({}));
    let mut export = first.admin("GET", "/export", Value::Null);
    for start in (0..BANS).step_by(8000) {
        let ban = |number| json!({"target": format!("cheat-{number}"), "reason": "x".repeat(200)});
        export["apps"][0]["bans"] = (start..start + 8000).map(ban).collect();
        first.admin("POST", "/import", export.clone());
    }
    first.list_server(&app, "one");

    // No answer of Valkey's may be large, since it serves nobody while it makes one.
    valkey.run_words(&["CONFIG", "SET", "client-output-buffer-limit", "normal 24mb 0 0"]);
    let second = Node::launch(serve().args(["--valkey", &valkey.url()]));
    while second.get("/ready").0 != 200 {
        assert_eq!(first.beat(&app, "one", 0), 200);
        assert!(!second.process.text().contains("cannot use Valkey"));
        sleep(Duration::from_millis(20));
    }
    assert_eq!(second.beat(&app, &format!("cheat-{}", BANS - 1), 0), 403);
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_node_that_cannot_follow_a_newer_version_leaves_ready() {
    let valkey = Valkey::start(&[]);
    let node = Node::start(&valkey.url(), &[]);
    valkey.run("HSET {musterlist}:state format 3");
    node.await_health(&["outdated"]);
    assert_eq!(node.get("/ready").0, 503);
    node.process.line_with("upgrade it");
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_full_valkey_is_named_and_takes_writes_again_once_it_has_room() {
    let valkey = Valkey::start(&[]);
    let node = Node::start(&valkey.url(), &[]);
    let app = node.create_app("game", json!({}));
    node.list_server(&app, "one");
    valkey.run("CONFIG SET maxmemory 1");
    node.await_health(&["valkey-full"]);
    assert_eq!(node.beat(&app, "two", 0), 503);
    valkey.run("CONFIG SET maxmemory 0");
    node.list_server(&app, "three");
    assert_eq!(node.ids(&app).unwrap(), ["one", "three"]);
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn nodes_follow_a_failover_to_a_replica_and_back() {
    let mut primary = Valkey::start(&[]);
    let (replica, relay) = (primary.replica(), Relay::to(&primary));
    let nodes = [(); 3].map(|()| Node::start(&relay.url(), &[]));
    let app = nodes[0].create_app("game", json!({}));
    nodes[1].list_server(&app, "a");
    replica.await_copy_of(&primary);

    primary.process.kill();
    relay.lead_to(&replica);
    nodes[0].await_health(&["valkey-read-only"]);
    replica.run("REPLICAOF NO ONE");
    nodes[2].list_server(&app, "b");
    nodes.iter().for_each(|node| node.await_ids(&app, &["a", "b"]));

    // A planned switch: the old primary lives on as a replica, and keeps its connections.
    let next = replica.replica();
    next.run("REPLICAOF NO ONE");
    relay.lead_to(&next);
    replica.run(&format!("REPLICAOF 127.0.0.1 {}", next.port));
    nodes[0].list_server(&app, "c");
    for node in &nodes {
        node.await_ids(&app, &["a", "b", "c"]);
        node.await_health(&[]);
        assert!(!node.process.text().contains("fell behind"));
    }
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_replica_that_lagged_loses_no_app_and_leaves_all_nodes_agreed() {
    let mut primary = Valkey::start(&[]);
    let (replica, relay) = (primary.replica(), Relay::to(&primary));
    let nodes = [(); 2].map(|()| Node::start(&relay.url(), &[]));
    let app = nodes[0].create_app("game", json!({}));
    nodes[0].create_app("deleted", json!({}));
    nodes[1].list_server(&app, "copied");
    replica.await_copy_of(&primary);
    replica.run("REPLICAOF NO ONE");
    nodes[0].admin("DELETE", "/apps/deleted", Value::Null);
    let late = nodes[0].create_app("late", json!({}));
    nodes[1].list_server(&app, "lost");

    primary.process.kill();
    relay.lead_to(&replica);
    nodes[1].list_server(&app, "new");
    nodes.iter().for_each(|node| node.await_ids(&app, &["copied", "new"]));
    let fresh = Node::start(&replica.url(), &[]);
    assert_eq!(app_names(&fresh), ["game", "late"]);
    assert_eq!(fresh.beat(&late, "one", 0), 200);
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn an_admin_change_is_acknowledged_only_once_the_replica_has_it() {
    let primary = Valkey::start(&[]);
    let (replica, node) = (primary.replica(), Node::start(&primary.url(), &[]));
    let app = node.create_app("game", json!({}));
    replica.process.signal("STOP");
    let refusal = crate::service::failure(&mut node.command(&["app", "create", "other"]));
    assert!(refusal.contains("a replica did not confirm it"), "{refusal}");
    assert_eq!(node.beat(&app, "one", 0), 200);
}
