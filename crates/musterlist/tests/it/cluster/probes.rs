//! Probing as a cluster.

use std::collections::HashSet;
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::node::{App, Node, server};
use super::valkey::Valkey;
use crate::service::eventually;

/// A game server's port on loopback. Each round of probes comes from a port of its own.
pub(super) struct Echo {
    pub(super) port: u16,
    answers: Arc<AtomicBool>,
    probers: Arc<Mutex<HashSet<SocketAddr>>>,
}

impl Echo {
    pub(super) fn open(answering: bool) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let (answers, probers) = (Arc::new(AtomicBool::new(answering)), Arc::default());
        let echo = Self { port: socket.local_addr().unwrap().port(), answers, probers };
        let (answers, probers) = (echo.answers.clone(), echo.probers.clone());
        thread::spawn(move || {
            let mut packet = [0; 64];
            while let Ok((length, from)) = socket.recv_from(&mut packet) {
                probers.lock().unwrap().insert(from);
                if answers.load(Ordering::Relaxed) {
                    _ = socket.send_to(&packet[..length], from);
                }
            }
        });
        echo
    }

    fn rounds(&self) -> usize {
        self.probers.lock().unwrap().len()
    }

    fn beat(&self, node: &Node, app: &App, id: &str) -> Value {
        let mut body = server(id, 0);
        body["port"] = self.port.into();
        node.beat_from(app, "127.0.0.1", &body).1
    }
}

fn probed_app(node: &Node) -> App {
    node.create_app("game", json!({"verification": "udp-echo", "allowPrivate": true}))
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn one_node_probes_and_every_node_sees_the_verdict() {
    let valkey = Valkey::start(&[]);
    let nodes = [(); 3].map(|()| Node::start(&valkey.url(), &[]));
    let app = probed_app(&nodes[0]);
    let (ids, silent) = (["a", "b", "c", "d", "e", "f"], Echo::open(false));
    let echoes = ids.map(|_| Echo::open(true));
    for (n, echo) in echoes.iter().enumerate() {
        echo.beat(&nodes[n % 3], &app, ids[n]);
    }
    assert_eq!(silent.beat(&nodes[0], &app, "silent")["verified"], "pending");
    for node in &nodes {
        node.await_ids(&app, &ids);
        let error = eventually("the failure", || {
            let hidden = node.admin("GET", "/apps/game/servers?show=hidden", Value::Null);
            hidden["servers"][0]["lastProbeError"].as_str().map(str::to_owned)
        });
        assert!(error.contains("silence"), "{error}");
    }
    let late = Node::start(&valkey.url(), &[]);
    assert_eq!(late.ids(&app).unwrap(), ids);
    assert_eq!(silent.rounds(), 1);

    silent.answers.store(true, Ordering::Relaxed);
    eventually("another round", || {
        (silent.beat(&late, &app, "silent")["verified"] == "verified").then_some(())
    });
    assert_eq!(silent.rounds(), 2);
    assert_eq!(echoes.each_ref().map(Echo::rounds), [1; 6]);

    // The echo ports take no TCP, so no verdict may outlive this, on old nodes or new.
    late.admin("PATCH", "/apps/game", json!({"verification": "tcp"}));
    assert_eq!(Node::start(&valkey.url(), &[]).ids(&app).unwrap(), [""; 0]);
    nodes[0].admin("PATCH", "/apps/game", json!({"verification": "udp-echo"}));
    late.await_ids(&app, &["a", "b", "c", "d", "e", "f", "silent"]);
}

#[test]
#[ignore = "needs valkey-server or redis-server; scripts/test runs it"]
fn probing_goes_on_when_the_probing_node_dies() {
    let valkey = Valkey::start(&[]);
    let (first, echo) = (Node::start(&valkey.url(), &[]), Echo::open(false));
    let app = probed_app(&first);
    echo.beat(&first, &app, "one");
    eventually("the first round", || (echo.rounds() == 1).then_some(()));
    drop(first);
    thread::sleep(Duration::from_millis(100));
    echo.answers.store(true, Ordering::Relaxed);
    let others = [(); 2].map(|()| Node::start(&valkey.url(), &[]));
    others.iter().for_each(|node| node.await_ids(&app, &["one"]));
    assert_eq!(echo.rounds(), 2);
}
