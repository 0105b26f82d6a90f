//! A cluster and a single node, given the same requests, give the same answers.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::node::{ADMIN_TOKEN, Answer, Api, App, Node, serve, server};
use super::probes::Echo;
use super::valkey::Valkey;
use crate::service::eventually;

/// Documentation addresses, which are never probed and so never pass.
const SOURCES: [&str; 6] =
    ["192.0.2.1", "192.0.2.2", "198.51.100.7", "2001:db8::1", "2001:db8::2", "2001:db8:0:1::1"];

struct Pair {
    single: Node,
    cluster: [Node; 2],
    rng: StdRng,
    /// The statuses and reasons that have come up.
    seen: BTreeSet<String>,
    _stores: (Valkey, tempfile::TempDir),
}

impl Pair {
    fn start(seed: u64) -> Self {
        let (valkey, data) =
            (Valkey::start(&["--appendfsync", "no"]), tempfile::tempdir().unwrap());
        Self {
            single: Node::launch(serve().arg("--data").arg(data.path())).when_ready(),
            cluster: [(); 2].map(|()| Node::start(&valkey.url(), &[])),
            rng: StdRng::seed_from_u64(seed),
            seen: BTreeSet::new(),
            _stores: (valkey, data),
        }
    }

    fn create_app(&self, name: &str, settings: Value) -> App {
        let app = self.single.create_app(name, settings);
        self.cluster[0].admin("POST", "/import", self.single.admin("GET", "/export", Value::Null));
        app
    }

    #[track_caller]
    fn both(&mut self, request: impl Fn(&Api) -> Answer) {
        let expected = request(&self.single);
        assert_eq!(request(self.cluster.choose(&mut self.rng).unwrap()), expected);
        self.seen.insert(format!("{} {}", expected.0, expected.1["reason"].as_str().unwrap_or("")));
    }

    fn edit(&mut self, request: String, body: Value) {
        self.both(|node| (node.send(&request, ADMIN_TOKEN, SOURCES[0], &body).0, Value::Null));
        // An admin request brings a node up to date.
        self.cluster.iter().for_each(|node| _ = node.get("/admin/v1/apps"));
    }

    fn compare_lists(&mut self, app: &App) {
        self.both(|node| {
            let (status, mut live) = node.get(&format!("/admin/v1/apps/{}/servers", app.id));
            for server in live["servers"].as_array_mut().unwrap() {
                server["secondsSinceHeartbeat"].take();
            }
            (status, live)
        });
    }

    fn random_step(&mut self, app: &App) {
        let rng = &mut self.rng;
        let (id, source) = (format!("s{}", rng.random_range(0..14)), *SOURCES.choose(rng).unwrap());
        let (path, banned) =
            (format!("/admin/v1/apps/{}", app.id), *["s1", SOURCES[1]].choose(rng).unwrap());
        let mut body = server(&id, rng.random_range(0..2));
        body["port"] = rng.random_range(1..5).into();
        let caps =
            json!({"maxServers": rng.random_range(4..12), "maxPerAddress": rng.random_range(1..4)});
        match rng.random_range(0..100) {
            0..2 => self.edit(format!("POST {path}/bans"), json!({"target": banned})),
            2..6 => self.edit(format!("DELETE {path}/bans?target={banned}"), Value::Null),
            6..9 => self.edit(format!("PATCH {path}"), caps),
            9..25 => self.both(|node| node.delist(app, source, &id)),
            _ => self.both(|node| node.beat_from(app, source, &body)),
        }
        self.compare_lists(app);
    }
}

fn open_app() -> Value {
    json!({"open": true, "verification": "udp-echo", "allowPrivate": true, "maxPerAddress": 2})
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn a_seeded_sequence_gets_the_same_answers() {
    let mut pair = Pair::start(8);
    let apps = [pair.create_app("closed", json!({})), pair.create_app("open", open_app())];
    // Few enough that no source uses up its writes, which each node counts for itself.
    for _ in 0..330 {
        apps.iter().for_each(|app| pair.random_step(app));
    }
    for outcome in ["200 ", "403 banned", "403 not_owner", "409 ip_cap", "409 self_hosted_cap"] {
        assert!(pair.seen.contains(outcome), "{outcome} is not among {:?}", pair.seen);
    }
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn so_do_a_full_site_a_cap_of_verified_servers_and_an_app_that_opens() {
    let mut pair = Pair::start(9);
    let app = pair.create_app("game", json!({"verification": "udp-echo", "allowPrivate": true}));
    let change = format!("PATCH /admin/v1/apps/{}", app.id);
    let beat = |pair: &mut Pair, n: u32| {
        let (source, body) = (format!("2001:db8:0:{n}::1"), server(&format!("s{n}"), 0));
        pair.both(|node| node.beat_from(&app, &source, &body));
    };
    (0..10).for_each(|n| beat(&mut pair, n));
    pair.edit(change.clone(), json!({"open": true, "maxPerAddress": 1}));
    (10..18).for_each(|n| beat(&mut pair, n));
    assert!(pair.seen.contains("409 ip_cap"));
    pair.compare_lists(&app);

    let small = pair.create_app("small", open_app());
    pair.edit("PATCH /admin/v1/apps/small".into(), json!({"maxServers": 1}));
    let (echo, mut body) = (Echo::open(true), server("live", 0));
    body["port"] = echo.port.into();
    pair.both(|node| node.beat_from(&small, SOURCES[0], &server("unreachable", 0)));
    for node in [&pair.single, &pair.cluster[0]] {
        assert_eq!(node.beat_from(&small, "127.0.0.1", &body).0, 200);
        eventually("the verdict", || node.ids(&small).filter(|ids| *ids == ["live"]));
    }
    pair.both(|node| node.beat_from(&small, SOURCES[0], &server("unreachable", 0)));
    assert!(pair.seen.contains("409 self_hosted_cap"));
    pair.compare_lists(&small);
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn both_keep_the_newer_of_two_servers_at_one_address_when_an_app_opens() {
    let mut pair = Pair::start(10);
    let app = pair.create_app("game", json!({"verification": "udp-echo"}));
    for id in ["older", "newer"] {
        pair.both(|node| node.beat_from(&app, SOURCES[0], &server(id, 0)));
    }
    pair.edit("PATCH /admin/v1/apps/game".into(), json!({"open": true}));
    pair.compare_lists(&app);
    let live = pair.single.admin("GET", "/apps/game/servers", Value::Null);
    assert_eq!(
        (&live["totalServers"], &live["servers"][0]["server"]["name"]),
        (&json!(1), &json!("newer"))
    );
}
