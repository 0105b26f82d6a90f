//! One node, and requests to it from any source address.

use std::io::{self, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use crate::service::{Process, eventually, listening_url, musterlist};

pub(super) const ADMIN_TOKEN: &str = "the-same-admin-token-on-every-node";
const SOURCE: &str = "192.0.2.1";

pub(super) struct Node {
    pub(super) process: Process,
    pub(super) api: Api,
}

/// A node's address.
#[derive(Clone)]
pub(super) struct Api(String);

/// A status, which is 0 if no answer came, and a body.
pub(super) type Answer = (u16, Value);

#[derive(Clone)]
pub(super) struct App {
    pub(super) id: String,
    pub(super) token: String,
}

/// `serve` behind a proxy on loopback, which is how a test chooses its source address.
pub(super) fn serve() -> Command {
    let mut command = musterlist();
    command.args(["serve", "--listen", "127.0.0.1:0", "--rate-limit", "0"]);
    command.args(["--trusted-proxy", "127.0.0.1"]).env("MUSTERLIST_ADMIN_TOKEN", ADMIN_TOKEN);
    command
}

pub(super) fn server(id: &str, players: u32) -> Value {
    json!({"serverId": id, "name": id, "port": 7777, "players": players, "maxPlayers": 16})
}

impl Node {
    pub(super) fn start(valkey: &str, flags: &[&str]) -> Self {
        Self::launch(serve().args(["--valkey", valkey]).args(flags)).when_ready()
    }

    pub(super) fn launch(command: &mut Command) -> Self {
        let process = Process::spawn(command);
        Self { api: Api(listening_url(&process)), process }
    }

    pub(super) fn when_ready(self) -> Self {
        eventually("a node to be ready", || (self.get("/ready").0 == 200).then_some(()));
        self
    }
}

impl std::ops::Deref for Node {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Api {
    pub(super) fn command(&self, words: &[&str]) -> Command {
        let mut command = musterlist();
        command.args(words).env("MUSTERLIST_URL", &self.0);
        command.env("MUSTERLIST_ADMIN_TOKEN", ADMIN_TOKEN);
        command
    }

    pub(super) fn send(&self, request: &str, token: &str, source: &str, body: &Value) -> Answer {
        let exchange = || {
            let body = if body.is_null() { String::new() } else { body.to_string() };
            let mut stream = TcpStream::connect(self.0.trim_start_matches("http://")).ok()?;
            stream.set_read_timeout(Some(Duration::from_secs(30))).ok()?;
            let request = format!(
                "{request} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nAuthorization: \
                 Bearer {token}\r\nX-Forwarded-For: {source}\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            stream.write_all(request.as_bytes()).ok()?;
            let answer = io::read_to_string(stream).ok()?;
            let (head, body) = answer.split_once("\r\n\r\n")?;
            Some((head[9..12].parse().ok()?, serde_json::from_str(body).ok()?))
        };
        exchange().unwrap_or_default()
    }

    pub(super) fn get(&self, path: &str) -> Answer {
        self.send(&format!("GET {path}"), ADMIN_TOKEN, SOURCE, &Value::Null)
    }

    #[track_caller]
    pub(super) fn admin(&self, method: &str, path: &str, body: Value) -> Value {
        let request = format!("{method} /admin/v1{path}");
        let (status, body) = self.send(&request, ADMIN_TOKEN, SOURCE, &body);
        assert!((200..300).contains(&status), "{request}: {status} {body}");
        body
    }

    /// An app that lists servers unprobed, unless `settings` differ.
    #[track_caller]
    pub(super) fn create_app(&self, name: &str, mut settings: Value) -> App {
        settings["name"] = name.into();
        settings.as_object_mut().unwrap().entry("verification").or_insert("none".into());
        let created = self.admin("POST", "/apps", settings);
        let text = |key: &str| created[key].as_str().unwrap().to_owned();
        App { id: text("publicId"), token: text("token") }
    }

    pub(super) fn beat_from(&self, app: &App, source: &str, body: &Value) -> Answer {
        self.send("POST /v1/heartbeat", &app.token, source, body)
    }

    pub(super) fn beat(&self, app: &App, id: &str, players: u32) -> u16 {
        self.beat_from(app, SOURCE, &server(id, players)).0
    }

    /// Heartbeats until one is acknowledged.
    #[track_caller]
    pub(super) fn list_server(&self, app: &App, id: &str) {
        eventually("a heartbeat to be taken", || (self.beat(app, id, 0) == 200).then_some(()));
    }

    pub(super) fn delist(&self, app: &App, source: &str, id: &str) -> Answer {
        self.send(&format!("DELETE /v1/servers/{id}"), &app.token, source, &Value::Null)
    }

    pub(super) fn rows(&self, app: &App, query: &str) -> Option<Vec<Value>> {
        let (_, page) = self.get(&format!("/v1/apps/{}/servers?limit=500&{query}", app.id));
        page["servers"].as_array().cloned()
    }

    /// The listed ids, sorted, if the list is served.
    pub(super) fn ids(&self, app: &App) -> Option<Vec<String>> {
        let rows = self.rows(app, "")?.into_iter();
        let mut ids: Vec<String> =
            rows.map(|row| row["serverId"].as_str().unwrap().into()).collect();
        ids.sort();
        Some(ids)
    }

    #[track_caller]
    pub(super) fn await_ids(&self, app: &App, ids: &[&str]) {
        eventually(&format!("the list to be {ids:?}"), || self.ids(app).filter(|got| got == ids));
    }

    /// Waits until `/health` names exactly `parts`.
    #[track_caller]
    pub(super) fn await_health(&self, parts: &[&str]) {
        let status = if parts.is_empty() { 200 } else { 503 };
        eventually(&format!("the health to be {parts:?}"), || {
            let (got, health) = self.get("/health");
            (got == status && health["degraded"] == json!(parts)).then_some(())
        });
    }
}
