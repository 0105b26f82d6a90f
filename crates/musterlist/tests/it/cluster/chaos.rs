//! Three nodes under random writes and random harm, against a model of what was acknowledged.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::node::{Api, App, Node, serve};
use super::valkey::Valkey;
use crate::service::eventually;

const WRITERS: u64 = 4;
const FLAGS: [&str; 2] = ["--server-ttl", "3600"];

/// For each id, the player counts that it may have; `None` is not listed.
type Model = BTreeMap<String, BTreeSet<Option<u64>>>;

#[derive(Clone, Copy, Debug)]
enum Harm {
    KillNode,
    StallValkey,
    RestartValkey,
    /// While a node is frozen, so that it finds a gap.
    TrimStream,
}

#[derive(Default)]
struct Traffic {
    nodes: RwLock<Vec<Api>>,
    is_over: AtomicBool,
    acknowledged: AtomicU32,
    unknown: AtomicU32,
}

impl Traffic {
    /// Writes to ids of its own. Old ones fall out of use, so that no later write hides a loss.
    fn write(&self, app: &App, writer: u64, seed: u64) -> Model {
        let (mut rng, mut model) = (StdRng::seed_from_u64(seed + writer), Model::new());
        for step in (0..).take_while(|_| !self.is_over.load(Ordering::Relaxed)) {
            let id = format!("w{writer}-{}", step / 8 + rng.random_range(0..6));
            let node = self.nodes.read().unwrap()[rng.random_range(0..3)].clone();
            let state = rng.random_ratio(3, 4).then(|| rng.random_range(0..3));
            let status = match state {
                Some(players) => node.beat(app, &id, players as u32),
                None => node.delist(app, "192.0.2.1", &id).0,
            };
            assert!(matches!(status, 0 | 200 | 503), "{id}: {status}");
            let possible = model.entry(id).or_insert([None].into());
            if status == 200 {
                possible.clear();
            }
            possible.insert(state);
            let count = if status == 200 { &self.acknowledged } else { &self.unknown };
            count.fetch_add(1, Ordering::Relaxed);
            sleep(Duration::from_millis(if status == 200 { 2 } else { 20 }));
        }
        model
    }

    fn await_progress(&self) {
        let acknowledged = || self.acknowledged.load(Ordering::Relaxed);
        let goal = acknowledged() + 100;
        eventually("writes to be taken", || (acknowledged() >= goal).then_some(()));
    }
}

/// Ends the writers, also when the test fails.
struct Ending<'a>(&'a Traffic);

impl Drop for Ending<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

fn list(node: &Node, app: &App) -> Option<BTreeMap<String, u64>> {
    let mut list = BTreeMap::new();
    loop {
        let rows = node.rows(app, &format!("offset={}", list.len()))?;
        if rows.is_empty() {
            return Some(list);
        }
        for row in rows {
            list.insert(row["serverId"].as_str()?.to_owned(), row["players"].as_u64()?);
        }
    }
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn every_list_equals_what_was_acknowledged() {
    let seed = std::env::var("CHAOS_SEED").map_or(8, |seed| seed.parse().unwrap());
    let mut rng = StdRng::seed_from_u64(seed);
    let mut valkey = Valkey::start(&[]);
    let mut nodes = [(); 3].map(|()| Node::start(&valkey.url(), &FLAGS));
    let app = nodes[0].create_app("game", json!({}));
    let traffic = Traffic::default();
    traffic.nodes.write().unwrap().extend(nodes.iter().map(|node| node.api.clone()));
    let mut harms =
        [Harm::KillNode, Harm::StallValkey, Harm::RestartValkey, Harm::TrimStream].repeat(4);
    harms.shuffle(&mut rng);

    let model: Model = thread::scope(|scope| {
        let (traffic, app) = (&traffic, &app);
        let ending = Ending(traffic);
        let writers: Vec<_> = (0..WRITERS)
            .map(|writer| scope.spawn(move || traffic.write(app, writer, seed)))
            .collect();
        for harm in harms {
            traffic.await_progress();
            let (victim, pause) = (rng.random_range(0..3), rng.random_range(200..3500));
            let pause = Duration::from_millis(pause);
            match harm {
                Harm::KillNode => {
                    nodes[victim].process.kill();
                    nodes[victim] =
                        Node::launch(serve().args(["--valkey", &valkey.url()]).args(FLAGS));
                    traffic.nodes.write().unwrap()[victim] = nodes[victim].api.clone();
                }
                Harm::StallValkey => {
                    valkey.process.signal("STOP");
                    sleep(pause);
                    valkey.process.signal("CONT");
                }
                Harm::RestartValkey => {
                    valkey.process.kill();
                    sleep(pause / 4);
                    valkey.restart();
                }
                Harm::TrimStream => {
                    traffic.nodes.write().unwrap()[victim] = nodes[(victim + 1) % 3].api.clone();
                    sleep(Duration::from_millis(100));
                    nodes[victim].process.signal("STOP");
                    traffic.await_progress();
                    valkey.run(&format!("XTRIM {{musterlist}}:log MAXLEN {}", victim));
                    nodes[victim].process.signal("CONT");
                    traffic.nodes.write().unwrap()[victim] = nodes[victim].api.clone();
                    nodes[victim].process.line_with("fell behind");
                }
            }
        }
        traffic.await_progress();
        drop(ending);
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });

    let truth = list(&Node::start(&valkey.url(), &FLAGS), &app).unwrap();
    for (id, possible) in &model {
        let state = truth.get(id).copied();
        assert!(possible.contains(&state), "seed {seed}: {id} is {state:?}, not in {possible:?}");
    }
    assert!(truth.keys().all(|id| model.contains_key(id)));
    for node in &nodes {
        node.await_health(&[]);
        eventually("every node to agree", || list(node, &app).filter(|list| *list == truth));
    }
    let certain = model.values().filter(|possible| possible.len() == 1).count();
    assert!(certain > 100 && traffic.unknown.into_inner() > 0, "the test proved too little");
}
