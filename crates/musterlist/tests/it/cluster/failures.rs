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
fn apps_made_on_an_emptied_valkey_join_those_that_a_node_still_holds() {
    let mut valkey = Valkey::start(&[]);
    let relay = Relay::to(&valkey);
    let old = Node::start(&relay.url(), &[]);
    let app = old.create_app("game", json!({}));
    relay.cut();
    valkey.restart_empty();
    let fresh = Node::start(&valkey.url(), &[]);
    fresh.create_app("game", json!({}));
    relay.lead_to(&valkey);
    old.await_health(&["valkey-conflict"]);
    assert!(output(&mut old.command(&["export"])).contains(&app.id));

    fresh.admin("PATCH", "/apps/game", json!({"name": "other"}));
    old.list_server(&app, "one");
    assert_eq!([app_names(&old), app_names(&fresh)], [["game", "other"]; 2]);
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
